//! Grids, points and series for ParaView, as VTK's own readers see them.

use serde_json::{Value, json};

use crate::readers::{MISSING, Readers};
use crate::sandbox::*;
use crate::skip::skip;

/// A tensor `bodies` of structs with these `members`.
fn bodies(members: &str, keys: &str) -> String {
    format!(
        "tensors.bodies = {{ {keys} }}
        [algorithms.layout]\nbind = ['bodies']\nglsl = '''#version 450
        struct Body {{ {members} }};
        layout(binding = 0) buffer Bodies {{ Body bodies[]; }};
        void main() {{ bodies[0] = bodies[1]; }}'''"
    )
}

fn array(kind: &str, components: usize, values: Value) -> Value {
    json!({ "type": kind, "components": components, "values": values })
}

#[test]
fn grids_keep_their_sides_and_values() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let counting = |count: u8| json!((0..count).collect::<Vec<_>>());
    let cases = [
        ("[2, 3]", [3, 2, 1], array("int", 1, counting(6))),
        ("[2, 3, 5]", [5, 3, 2], array("int", 1, counting(30))),
        ("[2, 5, 3]", [5, 2, 1], array("int", 3, counting(30))),
        ("[1, 2, 2]", [2, 1, 1], array("int", 3, json!([0, 1, 0, 2, 3, 0]))),
        ("[4, 3, 2, 3]", [2, 3, 4], array("int", 3, counting(72))),
    ];
    let sandbox = Sandbox::new();
    let steps = (0..cases.len()).map(|n| format!("[[steps]]\nsave = 't{n}'\nfile = '{n}.vti'\n"));
    let tensor =
        |(n, case): (usize, &(&str, _, _))| format!("t{n} = {{ dtype = 'i32', shape = {}, range = {{}} }}\n", case.0);
    let tensors: String = cases.iter().enumerate().map(tensor).collect();
    sandbox.run(&format!("{}[tensors]\n{tensors}", steps.collect::<String>())).passes();
    for (n, (shape, sides, values)) in cases.into_iter().enumerate() {
        let grid = readers.read(&sandbox, &format!("{n}.vti"));
        assert_eq!([&grid["sides"], &grid["arrays"]], [&json!(sides), &json!({ format!("t{n}"): values })], "{shape}");
        assert_eq!(grid["points"][1], json!([1.0, 0.0, 0.0]));
    }
}

#[test]
fn every_type_keeps_its_extremes() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let cases = [
        ("f16", json!([-65504.0, 0.5])),
        ("f32", json!([-16777216.0, 0.25])),
        ("f64", json!([1e300, 0.1])),
        ("i8", json!([i8::MIN, i8::MAX])),
        ("u8", json!([0, u8::MAX])),
        ("i16", json!([i16::MIN, i16::MAX])),
        ("u16", json!([0, u16::MAX])),
        ("i32", json!([i32::MIN, i32::MAX])),
        ("u32", json!([0, u32::MAX])),
        ("i64", json!([i64::MIN, i64::MAX])),
        ("u64", json!([0, i64::MAX])),
    ];
    let mut scenario = String::new();
    for (dtype, data) in &cases {
        scenario += &format!("[tensors.{dtype}]\ndtype = '{dtype}'\ndata = {data}\n");
        scenario += &format!("[[steps]]\nsave = '{dtype}'\nfile = 'all.pvd'\nformat = 'vti'\nappend = true\n");
    }
    let sandbox = Sandbox::new();
    sandbox.run(&scenario).passes();
    let frames = readers.read(&sandbox, "all.pvd");
    for (nth, (dtype, data)) in cases.iter().enumerate() {
        assert_eq!(&frames[nth]["arrays"][dtype]["values"], data, "{dtype}");
    }
}

#[test]
fn points_come_from_columns() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let scenario = "tensors.p = { shape = [2, 5], range = {} }
        steps = [
            { save = 'p', file = 'plain.vtp' },
            { save = 'p', file = 'named.vtp', columns = ['mass', 'v.x', 'v.y', 'y', 'x'] },
            { save = 'p', file = 'flat.vtp', slice = '1:2, 1:3' },
            { save = 'p', file = 'none.vtp', slice = '0:0' },
        ]";
    sandbox.run(scenario).passes();
    let plain = json!({
        "points": [[0.0, 1.0, 2.0], [5.0, 6.0, 7.0]],
        "cells": [0, 1],
        "arrays": { "p[3]": array("float", 1, json!([3.0, 8.0])), "p[4]": array("float", 1, json!([4.0, 9.0])) },
        "active": ["p[3]", null],
    });
    assert_eq!(readers.read(&sandbox, "plain.vtp"), plain);
    let velocities = array("float", 3, json!([1.0, 2.0, 0.0, 6.0, 7.0, 0.0]));
    let named = json!({
        "points": [[4.0, 3.0, 0.0], [9.0, 8.0, 0.0]],
        "cells": [0, 1],
        "arrays": { "mass": array("float", 1, json!([0.0, 5.0])), "v": velocities },
        "active": ["mass", "v"],
    });
    assert_eq!(readers.read(&sandbox, "named.vtp"), named);
    assert_eq!(readers.read(&sandbox, "flat.vtp")["points"], json!([[6.0, 7.0, 0.0]]));
    assert_eq!(readers.read(&sandbox, "none.vtp")["points"], json!([]));
}

#[test]
fn structs_give_an_array_for_each_member() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let data = "shape = [1, 2], data = [
        { id = 7, velocity = [1, 2, 3], position = [4, 5, 6, 0.5], links = [1, 2, 3, 4, -5] },
        { id = 8, position = [9, 8, 7, 1.5] }]";
    let steps = "steps = [{ save = 'bodies', file = 'b.vtp' }, { save = 'bodies', file = 'b.vti' },
        { save = 'bodies', member = 'velocity', file = 'v.vtp' }]";
    sandbox.run(&format!("{steps}\n{}", bodies("uint id; vec3 velocity; vec4 position; int links[5];", data))).passes();
    let mut arrays = json!({
        "id": array("unsigned int", 1, json!([7, 8])),
        "velocity": array("float", 3, json!([1.0, 2.0, 3.0, 0.0, 0.0, 0.0])),
        "position.w": array("float", 1, json!([0.5, 1.5])),
        "links": array("int", 5, json!([1, 2, 3, 4, -5, 0, 0, 0, 0, 0])),
    });
    let points = readers.read(&sandbox, "b.vtp");
    assert_eq!([&points["points"], &points["arrays"]], [&json!([[4.0, 5.0, 6.0], [9.0, 8.0, 7.0]]), &arrays]);
    assert_eq!(readers.read(&sandbox, "v.vtp")["points"], json!([[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]]));

    arrays.as_object_mut().unwrap().remove("position.w");
    arrays["position"] = array("float", 4, json!([4.0, 5.0, 6.0, 0.5, 9.0, 8.0, 7.0, 1.5]));
    let grid = readers.read(&sandbox, "b.vti");
    assert_eq!([&grid["sides"], &grid["arrays"]], [&json!([2, 1, 1]), &arrays]);
}

#[test]
fn a_series_lists_the_frames_of_the_last_run_only() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let turn = "[{ save = 'a', file = 'out/a.pvd', format = 'vti', append = true }, { run = 'main' }]";
    let scenario = format!("params.n = 0\nsteps = [{{ repeat = '$n', steps = {turn} }}]\n{ADD_ONE}");
    // The first list is longer than a page.
    for count in [200, 3] {
        sandbox.run_with(&scenario, &["--set", &format!("n={count}")]).passes();
        let frames = readers.read(&sandbox, "out/a.pvd");
        let found = frames.as_array().unwrap().iter().map(|it| json!([it["time"], it["arrays"]["a"]["values"]]));
        let expected = (0..count).map(f64::from).map(|n| json!([n, [n + 1.0, n + 2.0, n + 3.0]]));
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        assert_eq!(sandbox.path("out/a_frames").read_dir().unwrap().count(), count as usize);
        assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 2);
    }
}

#[test]
fn names_stay_text() {
    let Some(readers) = Readers::find() else { return skip(MISSING) };
    let sandbox = Sandbox::new();
    let name = "é\"/><AppendedData> &amp; '";
    let scenario = format!(
        "tensors.p.data = [[1, 2, 3]]
        steps = [{{ save = 'p', file = \"R&D's.pvd\", format = 'vtp', append = true, columns = ['x', 'y', {name:?}] }}]"
    );
    sandbox.run(&scenario).passes();
    let frame = &readers.read(&sandbox, "R&D's.pvd")[0];
    assert_eq!(
        [&frame["arrays"], &frame["active"][0]],
        [&json!({ name: array("float", 1, json!([3.0])) }), &json!(name)]
    );
}

#[test]
fn what_vtk_cannot_hold_is_refused_before_the_run() {
    for (shape, keys, message) in [
        ("[2, 2, 2, 2, 2]", "file = 'a.vti'", "1 to 3 sides"),
        ("[0, 2]", "file = 'a.vti'", "the shape is [0, 2]"),
        ("[1, 1, 1, 65537]", "file = 'a.vti'", "65537 numbers, and may have 1 to 65536"),
        ("[4]", "file = 'a.vtp'", "not [4]"),
        ("[4, 3]", "file = 'a.vtp', columns = ['x', 'y']", "2 names, and each point has 3"),
        ("[4, 2]", "file = 'a.vtp', columns = ['u', 'v']", "none of `u`, `v` are the points' coordinates"),
        ("[4, 4, 2]", "file = 'a.vti', columns = ['u', 'u']", "two arrays would be called `u`"),
        ("[4, 4]", "file = 'a.vti', columns = [\"a\\nb\"]", "control characters"),
        ("[4, 4]", "file = 'a.pvd', append = true", "`format` set to \"vti\""),
        ("[4, 4]", "file = 'a.pvd', format = 'vti'", "needs `append = true`"),
        ("[4, 4]", "file = 'a.vti', append = true", "needs a .pvd `file`"),
    ] {
        refused(&format!("tensors.t.shape = {shape}\nsteps = [{{ save = 't', {keys} }}]"), &[message]);
    }
    let steps = "steps = [{ save = 'bodies', file = 'b.vtp' }]";
    refused(&format!("{steps}\n{}", bodies("vec2 place;", "dtype = 'struct', shape = [2]")), &["`place.x`", "`pos`"]);
    let steps = "steps = [{ save = 't', file = 't.vti' }, { expect = 't', file = 't.vti' }]";
    refused(&format!("tensors.t.shape = [2, 2]\n{steps}"), &["can only be saved"]);
}
