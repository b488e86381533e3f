//! What interrupts, kills and full disks leave of gathered arrays and appended files, and what appending costs.
//!
//! A scenario stops at a *gate*, which is a save to a pipe that the test holds, so no test depends on timing.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use crate::processes::{signal, wait_until};
use crate::readers::{MISSING, Readers};
use crate::sandbox::*;
use crate::skip::skip;

const TENSORS: &str = "sequences.fetch.ops = [{ download = ['t'] }]
    tensors.large.shape = [1_000_000]
    tensors.t = { dtype = 'u8', shape = [40, 40], random = { seed = 1, integer = [0, 256] } }";
const GATE: &str = "{ save = 'large', file = 'gate', format = 'raw' }";

/// Starts `command` on a scenario with these steps, and waits until it is at the gate.
fn at_gate(sandbox: &Sandbox, steps: &str, mut command: Command) -> (Child, File) {
    sandbox.write("s.toml", format!("{TENSORS}\nsteps = [{steps}]"));
    assert!(Command::new("mkfifo").arg(sandbox.path("gate")).status().unwrap().success());
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    (child, File::open(sandbox.path("gate")).unwrap())
}

fn appends(count: u32, file: &str) -> String {
    format!("{{ repeat = {count}, steps = [{{ save = 't', file = {file}, append = true }}] }}")
}

fn hidden_files(sandbox: &Sandbox) -> usize {
    let names = sandbox.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.as_encoded_bytes().starts_with(b".")).count()
}

#[test]
fn only_a_kill_loses_gathered_arrays_or_leaves_a_spare() {
    let saves =
        ["p", "q", "r"].map(|key| format!("{{ save = 't', file = 'm.safetensors', key = '{key}' }}")).join(", ");
    let steps = format!("{}, {saves}, {GATE}", appends(3, "'t.png'"));
    for (command, name, arrays, spares) in
        [("run", "KILL", 1, 1), ("run", "INT", 3, 0), ("run", "TERM", 3, 0), ("test", "TERM", 3, 0)]
    {
        let sandbox = Sandbox::new();
        let (mut child, _gate) = at_gate(&sandbox, &steps, sandbox.command(&[command, "s.toml"]));
        let count = || safetensors::SafeTensors::deserialize(&sandbox.read("m.safetensors")).unwrap().len();
        assert_eq!((count(), hidden_files(&sandbox)), (1, 1));
        signal(name, child.id());
        assert_eq!(child.wait().unwrap().code(), (name != "KILL").then_some(130));
        if command == "test" {
            wait_until("the worker has written the arrays", || (count(), hidden_files(&sandbox)) == (arrays, spares));
        }
        assert_eq!((count(), hidden_files(&sandbox)), (arrays, spares), "{command} {name}");
    }
}

/// Lets no file grow beyond `bytes`, and gives the folder once the write that reaches that size has ended the process.
/// The limit stops that write part of the way, as a kill or a full disk does.
fn cut_short(file: &str, bytes: u64, is_killed: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    let command = sandbox.limited(if is_killed { "true" } else { "trap '' XFSZ" }, &["run", "s.toml"]);
    let steps = format!("{{ run = 'fetch' }}, {GATE}, {}", appends(1000, file));
    let (child, mut gate) = at_gate(&sandbox, &steps, command);
    // The limit comes once the device is open and has done all its work, as lavapipe's memory is a file too.
    let limit = Command::new("prlimit").args([format!("--pid={}", child.id()), format!("--fsize={bytes}")]).status();
    assert!(limit.unwrap().success());
    std::io::copy(&mut gate, &mut std::io::sink()).unwrap();
    let output = child.wait_with_output().unwrap();
    if is_killed {
        assert_eq!(output.status.signal(), Some(libc::SIGXFSZ));
    } else {
        contains_all(&String::from_utf8_lossy(&output.stderr), &["File too large"]);
        assert_eq!(hidden_files(&sandbox), 0);
    }
    sandbox
}

#[test]
fn a_kill_or_a_full_disk_leaves_whole_rows_and_frames() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    // A kill stops a write only at the end of a page.
    const BYTES: u64 = 12 * 4096;
    for is_killed in [true, false] {
        let sandbox = cut_short("'t.csv'", BYTES, is_killed);
        let text = sandbox.text("t.csv");
        let rows: Vec<_> = text.split_inclusive('\n').skip(1).collect();
        assert!(rows.len() > 1 && rows.iter().all(|row| *row == rows[0]));
        assert!((text.len() + rows[0].len()) as u64 > BYTES);

        let sandbox = cut_short("'t.png'", BYTES, is_killed);
        let picture = readers.read(&sandbox, "t.png");
        let frames = picture["frames"].as_array().unwrap();
        assert!(frames.len() > 20 && frames.iter().all(|frame| *frame == frames[0]));
        assert!(sandbox.read("t.png").ends_with(b"IEND\xae\x42\x60\x82"));
        // The next run removes the spare that a kill has left.
        sandbox.run(&format!("{TENSORS}\nsteps = [{}]", appends(1, "'t.png'"))).passes();
        assert_eq!(hidden_files(&sandbox), 0);

        let sandbox = cut_short("'t.pvd', format = 'vti'", 2 * 4096, is_killed);
        assert!(readers.read(&sandbox, "t.pvd").as_array().unwrap().len() > 100);
    }
}

#[test]
fn a_file_that_another_program_has_cut_is_not_gone_on_with() {
    let sandbox = Sandbox::new();
    let steps = format!("{0}, {GATE}, {0}", appends(1, "'t.csv'"));
    let (child, mut gate) = at_gate(&sandbox, &steps, sandbox.command(&["run", "s.toml"]));
    sandbox.write("t.csv", "cut");
    std::io::copy(&mut gate, &mut std::io::sink()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), sandbox.text("t.csv").as_str()), (Some(1), "cut"));
    contains_all(&String::from_utf8_lossy(&output.stderr), &["t.csv` has 3 bytes"]);
}

#[test]
fn appending_writes_each_byte_about_twice() {
    let sandbox = Sandbox::new();
    let steps = format!("{}, {}, {GATE}", appends(300, "'t.csv'"), appends(300, "'t.png'"));
    let (mut child, _gate) = at_gate(&sandbox, &steps, sandbox.command(&["run", "s.toml"]));
    let counts = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    let written: usize = counts.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap();
    let size = sandbox.read("t.csv").len() + sandbox.read("t.png").len();
    assert!((size..3 * size).contains(&written), "{written} bytes were written for {size}");
}
