//! Each run of a sweep appends to files of its own.

use serde_json::json;

use super::*;
use crate::readers::{MISSING, Readers};
use crate::skip::skip;

#[test]
fn runs_that_share_ticks_append_to_their_own_files() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = with_model(
        "{ resize = 'spare', shape = [1, 1] }, { repeat = 3, steps = [
            { run = 'main' },
            { save = 'x', slice = '0', file = 'x.csv', append = true },
            { save = 'x', file = 'series/x.pvd', format = 'vti', append = true },
            { save = 'spare', file = 'spare.png', append = true, range = [-1, '$seed'] },
        ] }",
    );
    sweep(&sandbox, "--vary seed=0,1").passes();
    for (seed, gray) in [(0, 255), (1, 128)] {
        let values = [1, 2, 3].map(|ticks| tripled(seed, 1, ticks));
        let rows = values.map(|value| format!("{value}\n")).concat();
        assert_eq!(sandbox.text(&format!("s.sweep/runs/{seed}/x.csv")), format!("x\n{rows}"));
        let frames = readers.read(&sandbox, &format!("s.sweep/runs/{seed}/series/x.pvd"));
        let firsts: Vec<_> = frames.as_array().unwrap().iter().map(|it| &it["arrays"]["x"]["values"][0]).collect();
        assert_eq!(json!(firsts), json!(values));
        let picture = readers.read(&sandbox, &format!("s.sweep/runs/{seed}/spare.png"));
        assert_eq!(picture["frames"], json!(vec![[gray, gray, gray, 255]; 3]));
    }

    // A run counts as finished only while its files have the sizes that were recorded.
    let before = sandbox.text("s.sweep/runs/1/x.csv");
    sandbox.write("s.sweep/runs/1/x.csv", "x\n");
    sandbox.write("s.sweep/runs/0/untouched", "");
    sweep(&sandbox, "--vary seed=0,1").passes();
    assert_eq!(sandbox.text("s.sweep/runs/1/x.csv"), before);
    assert!(sandbox.path("s.sweep/runs/0/untouched").exists());
}
