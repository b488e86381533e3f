//! Colormaps and animated PNG files, as Pillow sees them.

use serde_json::{Value, json};

use crate::readers::{MISSING, Readers};
use crate::sandbox::*;
use crate::skip::skip;

fn pixels(frame: &Value) -> Vec<[u8; 4]> {
    serde_json::from_value::<Vec<u8>>(frame.clone()).unwrap().as_chunks().0.to_vec()
}

#[test]
fn colormaps_have_their_published_colours() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    // The ends and the middle of Matplotlib's maps, of d3's Turbo and of ColorBrewer's RdBu.
    let maps = [
        ("viridis", [0x440154, 0x21918c, 0xfde725]),
        ("magma", [0x000004, 0xb73779, 0xfcfdbf]),
        ("inferno", [0x000004, 0xbc3754, 0xfcffa4]),
        ("plasma", [0x0d0887, 0xcc4778, 0xf0f921]),
        ("turbo", [0x23171b, 0x95fb51, 0x900c00]),
        ("gray", [0x000000, 0x808080, 0xffffff]),
        ("blue_red", [0x053061, 0xf2efee, 0x67001f_u32]),
    ];
    let step = |(map, _)| format!("[[steps]]\nsave = 't'\nfile = 't.png'\nappend = true\ncolormap = '{map}'\n");
    let sandbox = Sandbox::new();
    sandbox.run(&format!("tensors.t.data = [[-3, 1, 5]]\n{}", maps.map(step).concat())).passes();
    let picture = readers.read(&sandbox, "t.png");
    for (nth, (map, colours)) in maps.into_iter().enumerate() {
        let found = pixels(&picture["frames"][nth]).concat();
        let expected = colours.map(|colour| (colour << 8 | 0xff).to_be_bytes()).concat();
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(&expected).all(|(a, b)| a.abs_diff(*b) <= 2), "{map}: {found:?} for {expected:?}");
    }
}

#[test]
fn a_range_clamps_and_nan_is_transparent() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let scenario = "tensors.t = { dtype = 'f64', data = [[-inf, -4, 1, 12, inf, nan]] }
        steps = [
            { save = 't', file = 'still.png', range = [0, 4] },
            { save = 't', file = 't.png', append = true, range = [4, 0] },
            { save = 't', file = 't.png', append = true, colormap = 'gray' },
            { write = 't', data = [[-1.7e308, 0, 1.7e308, nan, nan, 0]] },
            { save = 't', file = 't.png', append = true, colormap = 'gray' },
            { write = 't', fill = 7 },
            { save = 't', file = 't.png', append = true, colormap = 'gray' },
        ]";
    sandbox.run(scenario).passes();
    const NAN: i32 = -1;
    let grays = |levels: [i32; 6]| levels.map(|it| u8::try_from(it).map_or([0; 4], |it| [it, it, it, 255])).to_vec();
    assert_eq!(pixels(&readers.read(&sandbox, "still.png")["frames"][0]), grays([0, 0, 64, 255, 255, NAN]));
    let expected = [[255, 255, 192, 0, 0, NAN], [0, 0, 80, 255, 255, NAN], [0, 128, 255, NAN, NAN, 128], [0; 6]];
    let frames = readers.read(&sandbox, "t.png")["frames"].as_array().unwrap().iter().map(pixels).collect::<Vec<_>>();
    assert_eq!(frames, expected.map(grays));
}

#[test]
fn an_animation_has_the_frames_of_the_last_run_only() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let scenario = "params.n = 0
        tensors.t = { dtype = 'u8', shape = [2, 4, 3] }
        steps = [{ repeat = '$n', index = 'i', steps = [
            { write = 't', range.start = '$i' }, { save = 't', file = 't.png', append = true },
        ] }]";
    for count in [100, 1] {
        sandbox.run_with(scenario, &["--set", &format!("n={count}")]).passes();
        let frames: Vec<Vec<_>> = (0..count).map(|first| (first..first + 24).collect()).collect();
        let expected = json!({ "mode": "RGB", "size": [4, 2], "duration": 40.0, "frames": frames });
        assert_eq!(readers.read(&sandbox, "t.png"), expected);
        assert_eq!(sandbox.path("").read_dir().unwrap().count(), 2);
    }
}

#[test]
fn colours_that_cannot_apply_are_refused() {
    for (shape, keys, message) in [
        ("[2, 2]", "file = 'a.npy', colormap = 'gray'", "`colormap` goes with a PNG"),
        ("[2, 2, 3]", "file = 'a.png', range = [0, 1]", "`range` needs shape [height, width], not [2, 2, 3]"),
        ("[2, 2]", "file = 'a.png', range = [1, 1]", "`range` is [1.0, 1.0]"),
        ("[2, 2]", "file = 'a.png', range = [0, inf]", "`range` is [0.0, inf]"),
        ("[2, 2]", "file = 'a.png', range = [0, 1, 2]", "two different finite numbers"),
        ("[2, 2]", "file = 'a.png', colormap = 'virdis'", "did you mean `viridis`"),
        ("[0, 2]", "file = 'a.png', colormap = 'gray'", "the shape is [0, 2]"),
    ] {
        refused(&format!("tensors.t.shape = {shape}\nsteps = [{{ save = 't', {keys} }}]"), &[message]);
    }
}
