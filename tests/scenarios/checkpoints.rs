//! The steps that save and load checkpoints, and runs that resume after a kill.

use tickgraph::{Manager, Tensor};

use crate::sandbox::*;

/// A chaotic map that the clock drives, so that a wrong bit or a wrong tick changes all later values.
fn chaos(steps: &str) -> String {
    format!(
        "params = {{ seed = 1 }}
        steps = [{steps}]
        sequences.main.ops = [{{ repeat = 3, ops = [{{ dispatch = 'map' }}, {{ swap = ['x', 'y'] }}] }}]
        [tensors]
        x = {{ shape = 64, random = {{ seed = '$seed', uniform = [0.1, 0.9] }} }}
        y.shape = 64
        old = {{ dtype = 'u8', shape = 4 }}
        picture = {{ image = '2d', shape = [2, 2] }}
        unused = {{ shape = 4, memory = 'scratch' }}
        now.clock.step = 0.1
        [algorithms.map]
        bind = ['y', 'x', 'now']
        push.rate = 3.7
        glsl = '''#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Y {{ float y[]; }};
        layout(binding = 1) buffer X {{ float x[]; }};
        layout(binding = 2) uniform Clock {{ uint tick; float time; float step; }};
        layout(push_constant) uniform Rate {{ float rate; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            y[i] = (rate + 0.01 * fract(time) + 0.001 * (tick % 7)) * x[i] * (1 - x[i]);
        }}'''"
    )
}

const RESUME: &str = "{ load_checkpoint = 'state.safetensors', resume = true }";
const SAVE: &str = "{ save_checkpoint = 'state.safetensors' }";

/// Each turn saves a checkpoint, ticks on, and then saves two files that are named after the turn.
#[cfg(target_os = "linux")]
fn long_run() -> String {
    chaos(&format!(
        "{RESUME},
        {{ write = 'old', data = [1, 2, 3, 4] }}, {{ destroy = 'old' }},
        {{ write = 'picture', fill = 0.5 }},
        {{ resize = 'x', shape = 128 }}, {{ resize = 'y', shape = 128 }}, {{ write = 'x', offset = 64, fill = 0.3 }},
        {{ repeat = 4, index = 'i', steps = [
            {{ change = 'map', push.rate = '$(3.8 + i / 20)' }},
            {{ change = 'now', step = '$(0.1 / (i + 1))' }},
            {{ save = 'x', file = 'frames.safetensors', key = 'x${{i}}' }},
            {{ repeat = 3, steps = [
                {{ run = 'main', ticks = 5 }},
                {SAVE},
                {{ run = 'main' }},
                {{ save = 'x', file = 'rows.csv', append = true }},
                {{ save = 'picture', file = 'film.png', append = true }},
                {{ save = 'picture', file = 'series.pvd', format = 'vti', append = true }},
            ] }},
            {{ save = 'x', file = 'before-${{i}}.bin' }},
            {{ save = 'x', file = 'after-${{i}}.bin' }},
        ] }},
        {{ expect = 'old', values = [1, 2, 3, 4] }}, {{ expect = 'old', live = false }},
        {{ expect = 'picture', fill = 0.5 }},
        {{ save = 'x', file = 'x.bin' }}, {{ save = 'now', file = 'now.bin' }}"
    ))
}

/// Runs `s.toml` and kills it at the end of a turn, where it waits to write to a pipe that nobody reads.
#[cfg(target_os = "linux")]
fn kill_in_turn(sandbox: &Sandbox, turn: u32) {
    use std::os::unix::process::ExitStatusExt;

    let pipe = sandbox.path(&format!("after-{turn}.bin"));
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut child = sandbox.command(&["run", "s.toml"]).spawn().unwrap();
    crate::processes::wait_until("the turn ends", || sandbox.path(&format!("before-{turn}.bin")).exists());
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    std::fs::remove_file(pipe).unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_run_ends_with_the_same_bits_as_an_unbroken_one() {
    let [unbroken, killed] = [Sandbox::new(), Sandbox::new()];
    unbroken.run(&long_run()).passes();
    killed.write("s.toml", long_run());
    kill_in_turn(&killed, 0);
    kill_in_turn(&killed, 2);
    assert!(!killed.path("x.bin").exists());
    let output = killed.tickgraph(&["run", "s.toml", "--validate", "--stats", "stats.json"]).passes();
    output.says(&["resuming from `state.safetensors`, after 53 ticks"]);
    assert_eq!(killed.json("stats.json")["ticks"], 4 * 18 - 53);
    assert_eq!(killed.text("rows.csv").lines().count(), 1 + 4 * 3);
    let appended = ["rows.csv", "film.png", "series.pvd"];
    for file in ["x.bin", "now.bin", "after-0.bin", "after-2.bin", "frames.safetensors"].into_iter().chain(appended) {
        assert_eq!(killed.read(file), unbroken.read(file), "{file}");
    }
}

/// A resume compares these words with its own, so other words would refuse the checkpoints that users have.
#[test]
fn a_checkpoint_describes_appended_frames_in_the_words_of_version_1() {
    let sandbox = Sandbox::new();
    let steps = "{ save = 't', file = 'film.png', append = true },
        { save = 't', file = 'grids.pvd', format = 'vti', append = true },
        { save = 't', file = 'points.pvd', format = 'vtp', append = true }";
    sandbox.run(&format!("tensors.t = {{ shape = [2, 3], fill = 0.5 }}\nsteps = [{RESUME}, {steps}, {SAVE}]")).passes();
    let stored = String::from_utf8_lossy(&sandbox.read("state.safetensors")).replace('\\', "");
    for form in ["frames of 3 × 2 pixels with 1 × 8 bits", "grids", "points"] {
        assert!(stored.contains(&format!("\"form\":\"{form}\"")), "{stored}");
    }
}

#[test]
fn a_stored_checkpoint_of_version_1_still_resumes() {
    let sandbox = Sandbox::new();
    let rows = "x[0],x[1]\n2.0,6.0\n4.0,12.0\n";
    sandbox.write("state.safetensors", include_bytes!("resume_version_1/state.safetensors"));
    sandbox.write("x.csv", format!("{rows}a row from after the checkpoint\n"));
    sandbox.run(include_str!("resume_version_1/s.toml")).passes().says(&["resuming from", "after 2 ticks"]);
    assert_eq!(sandbox.text("x.csv"), format!("{rows}8.0,24.0\n"));
}

#[test]
fn a_run_resumes_in_the_middle_of_a_group() {
    let sandbox = Sandbox::new();
    // The first run fails in the third turn, and the second has a limit that lets it go on.
    let turn =
        format!("{{ run = 'main' }}, {{ expect = 'a', slice = '0', at_most = LIMIT }}, {SAVE}, {{ print = 'a' }}");
    let steps = format!("[{RESUME}, {{ repeat = 5, steps = [{turn}] }}, {{ expect = 'a', values = [6, 7, 8] }}]");
    let with_limit = |limit| format!("steps = {}\n{ADD_ONE}", steps.replace("LIMIT", limit));
    sandbox.run(&with_limit("3")).exits(1).says(&["in turn 3 of 5"]);
    let output = sandbox.run(&with_limit("9")).passes().says(&["after 2 ticks", "the scenario has been edited"]);
    assert_eq!(output.stdout.matches("f32").count(), 4, "{}", output.stdout);
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused() {
    let sandbox = Sandbox::new();
    let scenario = chaos(&format!("{RESUME}, {{ repeat = 3, steps = [{{ run = 'main' }}, {SAVE}] }}"));
    sandbox.run(&scenario).passes();
    let refuses = |output: Output, part| drop(output.exits(2).says(&["checkpoint `state.safetensors`", part]));
    refuses(sandbox.run_with(&scenario, &["--set", "seed=2"]), "saved with `seed` = 1, and now that is 2");
    refuses(sandbox.run(&scenario.replace("repeat = 3, steps", "repeat = 2, steps")), "steps are no longer those");
    refuses(sandbox.run(&scenario.replace("{ run = 'main' }, ", "")), "steps are no longer those");
    refuses(sandbox.run(&scenario.replace("'u8'", "'i8'")), "its `old` is U8 [4], but the scenario's is I8 [4]");
    refuses(sandbox.run(&scenario.replace("old =", "other =")), "it has `old`");
    refuses(sandbox.run(&scenario.replace(", memory = 'scratch'", "")), "it lacks the scenario's tensor `unused`");

    let intact = sandbox.read("state.safetensors");
    let position = intact.windows(8).position(|bytes| bytes == b"position").unwrap();
    for at in [position, intact.len() - 1] {
        let mut damaged = intact.clone();
        damaged[at] ^= 1;
        refuses(sandbox.write("state.safetensors", damaged).run(&scenario), "it is damaged");
    }
    refuses(sandbox.write("state.safetensors", &intact[..100]).run(&scenario), "it is damaged");
}

#[test]
fn mistakes_show_without_a_run() {
    refused(&chaos(&format!("{SAVE}, {RESUME}")), &["must be the scenario's first"]);
    refused(&chaos(&format!("{{ repeat = 1, steps = [{RESUME}] }}")), &["not in a group"]);
    refused(&chaos("{ load_checkpoint = 'missing.safetensors' }"), &["cannot read `missing.safetensors`"]);
    refused(&format!("tensors.__metadata__.shape = 1\nsteps = [{SAVE}]"), &["`__metadata__`; rename it"]);
}

#[test]
fn loading_rewinds_and_only_run_resumes() {
    let sandbox = Sandbox::new();
    let load = "{ load_checkpoint = 'state.safetensors' }";
    let steps = format!(
        "{RESUME}, {{ run = 'main', ticks = 2 }}, {SAVE}, {{ run = 'main', ticks = 3 }}, {{ save = 'x', file = 'x.npy' }},
        {load}, {{ expect = 'now', member = 'tick', values = [2] }}, {{ run = 'main', ticks = 3 }}, {SAVE}"
    );
    let compared = chaos(&format!("{steps}, {{ expect = 'x', file = 'x.npy' }}"));
    sandbox.write("state.safetensors", "damaged").write("s.toml", compared).write("t.toml", chaos(&steps));
    sandbox.tickgraph(&["sweep", "s.toml", "--seeds", "3", "--out", "out"]).passes().prints(&["3 ok"]);
    assert_eq!(sandbox.text("state.safetensors"), "damaged");
    sandbox.tickgraph(&["test", "s.toml"]).passes();
    // The reruns write no files, and must not load the last checkpoint of the usual run.
    sandbox.tickgraph(&["test", "t.toml", "--paranoid"]).passes();
}

#[test]
fn programs_and_scenarios_load_each_others_checkpoints() {
    let sandbox = Sandbox::new();
    let gpu = Manager::new().unwrap();
    let tensor = gpu.add_tensor::<f32>(Tensor::new(&[10.0_f32, 20.0, 30.0]).named("a")).unwrap();
    gpu.save_checkpoint(sandbox.path("state.safetensors")).unwrap();
    sandbox.run(&format!("steps = [{RESUME}]\n{ADD_ONE}")).exits(2).says(&["no scenario saved it"]);
    let steps = format!("[{{ load_checkpoint = 'state.safetensors' }}, {{ run = 'main' }}, {SAVE}]");
    sandbox.run(&format!("steps = {steps}\n[tensors.now]\nclock.step = 1\n{ADD_ONE}")).passes();
    gpu.load_checkpoint(sandbox.path("state.safetensors")).unwrap();
    assert_eq!(tensor.read().unwrap(), [11.0, 21.0, 31.0]);
}
