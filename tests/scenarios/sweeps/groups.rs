//! Runs that share a world: their ticks, their files, their failures and their memory.

use super::*;

#[test]
fn runs_share_their_ticks_and_their_reads() {
    let sandbox = with_model(PLAIN_STEPS);
    let stats = |options: &str| {
        sweep(&sandbox, &format!("--set ticks=20 --stats stats.json {options}")).passes();
        ["groups", "ticks", "submits", "recordings"].map(|name| sandbox.json("stats.json")[name].as_u64().unwrap())
    };
    let (one, many) = (stats("--out one"), stats("--seeds 40 --out many"));
    assert_eq!((one[..2].to_vec(), many), (vec![1, 20], one));
    assert_eq!(stats("--seeds 40 --together 16 --out three")[..2], [3, 60]);
    assert_eq!(sandbox.text("many/results.csv"), sandbox.text("three/results.csv"));
    assert_eq!(words(&sandbox, "many/runs/39/x.bin"), [39, 40, 41].map(|x| tripled(x, 1, 20)));
}

#[test]
fn runs_batch_and_give_the_same_results() {
    let sandbox = with_model(PLAIN_STEPS);
    let dispatches = |options: &str| {
        sweep(&sandbox, &format!("--vary n=1,5 --vary gain=0:8 --stats stats.json {options}")).passes();
        sandbox.json("stats.json")["dispatches"].as_u64().unwrap()
    };
    assert_eq!(dispatches("--out apart --no-batching"), 32);
    assert!(dispatches("--out batched") <= 4);
    check_results(&sandbox, "apart", 16);
    check_results(&sandbox, "batched", 16);
}

#[test]
fn runs_may_differ_in_size_and_ticks() {
    let sandbox = with_model(PLAIN_STEPS);
    sweep(&sandbox, "--vary n=1,70 --vary ticks=0,5,2 --vary gain=1,9 --seeds 2").passes().prints(&["24 runs: 24 ok"]);
    check_results(&sandbox, "s.sweep", 24);
    assert!(
        sandbox.text("s.sweep/results.csv").starts_with("run,status,n,ticks,gain,seed,x[0],error\n0,ok,1,0,1,0,0,\n")
    );
}

#[test]
fn runs_may_differ_in_their_steps() {
    let sandbox = with_model(
        "{ repeat = '$size', index = 'i', steps = [
            { run = 'main', ticks = '$ticks' }, { save = 'x', file = 'frames/${i}.bin' }, { write = 'x', slice = '::2', fill = '$i' },
        ] }, { change = 'triple', push.gain = 7 }, { run = 'main' }, { print = 'x' }, { destroy = 'x' }",
    );
    sweep(&sandbox, "--vary size=1,3,2 --vary ticks=3,1 --scalar x[1:]").passes();
    for (run, row) in table(&sandbox, "s.sweep").iter().enumerate() {
        let mut x = [0, 1, 2];
        for turn in 0..row["size"].parse().unwrap() {
            x = x.map(|x| tripled(x, 1, row["ticks"].parse().unwrap()));
            assert_eq!(words(&sandbox, &format!("s.sweep/runs/{run}/frames/{turn}.bin")), x);
            x = [turn, x[1], turn];
        }
        let x = x.map(|x| tripled(x, 7, 1));
        assert_eq!(["x[0]", "x[1]", "x[2]"].map(|name| row[name].parse::<u32>().unwrap()), x);
        assert_eq!(sandbox.text(&format!("s.sweep/runs/{run}.log")), format!("x: u32 [3]\n{x:?}\n"));
    }
}

#[test]
fn a_run_reads_back_its_own_files() {
    let sandbox = with_model(
        "{ repeat = 2, steps = [{ write = 'x', file = './state.bin' }, { run = 'main' }, { save = 'x', file = 'state.bin' }] },
        { save = 'x', file = 'all.safetensors' }, { save = 'spare', file = 'all.safetensors' },
        { expect = 'x', file = 'all.safetensors' }, { expect = 'spare', file = 'all.safetensors' }",
    );
    sandbox.write("state.bin", bytemuck::cast_slice(&[5_u32, 6, 7]));
    sweep(&sandbox, "--vary gain=1,2").passes();
    assert_eq!(words(&sandbox, "s.sweep/runs/1/state.bin"), [5, 6, 7].map(|x| tripled(x, 2, 2)));
    assert_eq!(words(&sandbox, "state.bin"), [5, 6, 7]);
}

#[test]
fn struct_members_come_from_saved_and_given_files_and_go_into_the_table() {
    let sandbox = Sandbox::new();
    sandbox.write("given.csv", "b\n8\n9\n").write(
        "s.toml",
        "params.seed = 0
        tensors = { x = { dtype = 'u32', shape = [2], fill = '$seed' }, pairs = { dtype = 'struct', shape = [2] } }
        steps = [{ save = 'x', file = 'own.npy' }, { write = 'pairs', members = { a.file = 'own.npy', b.file = 'given.csv' } }]
        algorithms.k = { bind = ['pairs'], glsl = '''#version 450
        struct Pair { uint a; float b; }; layout(binding = 0) buffer P { Pair pairs[]; }; void main() { pairs[0].a++; }''' }",
    );
    sweep(&sandbox, "--vary seed=4 --scalar pairs[1].b --scalar pairs[0]").passes();
    let table = "run,status,seed,x[0],pairs[1].b,pairs[0].a,pairs[0].b,error\n0,ok,4,4,9.0,4,8.0,\n";
    assert_eq!(sandbox.text("s.sweep/results.csv"), table);
}

#[test]
fn a_save_cannot_leave_the_runs_folder() {
    let sandbox = with_model("{ save = 'x', file = '$label' }");
    let outside = sandbox.path("outside.bin");
    let labels = format!("label=in.bin,../0/in.bin,a/../../up.bin,..\\up.bin,{}", outside.display());
    sandbox.tickgraph(&args("--vary").into_iter().chain([labels.as_str()]).collect::<Vec<_>>()).exits(1);
    assert_eq!(column(&sandbox, "status"), ["ok", "invalid", "invalid", "invalid", "invalid"]);
    contains_all(&column(&sandbox, "error")[1], &["not inside the run's own folder"]);
    assert!(!outside.exists() && !sandbox.path("s.sweep/runs/up.bin").exists());
}

#[test]
fn a_failed_run_is_recorded_and_the_others_go_on() {
    let sandbox = with_model(
        "{ run = 'main' }, { expect = 'x', less_than = 100 }, { run = 'main' }, { save = 'x', file = 'x.bin' }",
    );
    let options = "--vary gain=-1,1,200,'$x',2";
    sweep(&sandbox, options).exits(1).prints(&["5 runs: 2 ok, 1 failed, 2 invalid"]).says(&["run 2 [gain=200] failed"]);
    assert_eq!(column(&sandbox, "status"), ["invalid", "ok", "failed", "invalid", "ok"]);
    assert_eq!(column(&sandbox, "x[0]"), ["", "4", "200", "", "8"]);
    contains_all(&sandbox.text("s.sweep/runs/2.log"), &["failed: ", "less_than = 100"]);
    assert!(!sweep(&sandbox, options).exits(1).stderr.contains("running"));
    sweep(&sandbox, &format!("{options} --retry-failed")).exits(1).says(&["running 3 of 5 runs"]);
    assert_eq!(sandbox.text("s.sweep/runs/2.log").matches("failed: ").count(), 1);
}

#[test]
fn a_run_that_fails_an_expectation_keeps_its_scalars_and_names_the_turn() {
    let sandbox =
        with_model("{ repeat = 3, index = 'i', steps = [{ run = 'main' }, { expect = 'x', less_than = 100 }] }");
    // With a gain of 30, the second turn passes 100. Only those runs have several numbers in `spare`.
    sandbox.write("list.csv", "gain,size\n1,1\n30,2\n");
    sweep(&sandbox, "--params list.csv --scalar spare").exits(1);
    assert_eq!(column(&sandbox, "status"), ["ok", "failed"]);
    assert_eq!(column(&sandbox, "x[0]"), [tripled(0, 1, 3), tripled(0, 30, 2)].map(|x| x.to_string()));
    assert_eq!([column(&sandbox, "spare[0]"), column(&sandbox, "spare[1]")], [["0", "0"], ["", "0"]]);
    contains_all(&column(&sandbox, "error")[1], &["not less than 100 (in turn 2 of 3, where `i` is 1)"]);
}

#[test]
fn an_operators_error_stays_with_its_run() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "params.index = 0
        sequences.main.ops = [{ dispatch = 'k' }]
        steps = [{ run = 'main', ticks = 9 }]
        algorithms.k = { op = 'spline_weighting', bind = { x = 'in', weight = 'w', basis = 'in', weight_index = 'i', out = 'x' } }
        [tensors]
        in.data = [[2]]
        w.data = [[[3]], [[5]]]
        i = { dtype = 'i32', data = [['$index']] }
        x = {}",
    );
    sweep(&sandbox, "--vary index=0,7,1 --stats stats.json").exits(1);
    assert_eq!([column(&sandbox, "status"), column(&sandbox, "x[0]")], [["ok", "error", "ok"], ["12.0", "", "20.0"]]);
    assert_eq!(sandbox.json("stats.json")["groups"], 1);
    // The fault is the run's own, so resuming leaves it alone.
    assert_eq!(sweep(&sandbox, "--vary index=0,7,1").exits(1).stderr, "");
}

#[test]
fn runs_may_ask_different_things_of_the_device() {
    let sandbox = Sandbox::new();
    let keys = "matrix = [{ wanted = [[]] }, { wanted = 'VK_NO_such' }, { wanted = 'VK_KHR_maintenance1' }, { wanted = [[]] }]";
    sandbox.write("s.toml", format!("{keys}\nextensions = '$wanted'\n{}", model(PLAIN_STEPS)));
    sweep(&sandbox, "").exits(1);
    assert_eq!(column(&sandbox, "status"), ["ok", "unsupported", "ok", "ok"]);
}

#[test]
fn groups_are_as_large_as_memory_allows() {
    let sandbox = with_model(PLAIN_STEPS);
    // 400 kB each, so that two fit.
    sweep(&sandbox, "--set size=100000 --seeds 7 --memory 1MB --stats stats.json").passes();
    check_results(&sandbox, "s.sweep", 7);
    assert_eq!(sandbox.json("stats.json")["groups"], 4);

    // The small first run promises room for all. One is too large even alone.
    sweep(&sandbox, "--vary size=1,150000,150000,300000,150000,1 --memory 1MB --out uneven").exits(1);
    let rows = table(&sandbox, "uneven");
    assert_eq!(rows.iter().map(|row| &row["status"]).collect::<Vec<_>>(), ["ok", "ok", "ok", "error", "ok", "ok"]);
    contains_all(&rows[3]["error"], &["tensor `spare`", "memory budget"]);
    sweep(&sandbox, "--vary size=1,150000,150000,300000,150000,1 --out uneven").passes().says(&["running 1 of 6"]);
}

#[test]
fn a_run_that_outgrows_its_group_starts_again_in_a_smaller_one() {
    let steps = "{ print = 'x' }, { run = 'main' }, { resize = 'spare', shape = [100000] }, { run = 'main' }, { save = 'x', file = 'x.bin' }";
    let sandbox = with_model(steps);
    sweep(&sandbox, "--seeds 7 --memory 1MB --stats stats.json").passes();
    check_results(&sandbox, "s.sweep", 7);
    assert!(sandbox.json("stats.json")["groups"].as_u64() >= Some(4));
    assert_eq!(sandbox.text("s.sweep/runs/6.log"), "x: u32 [3]\n[6, 7, 8]\n");
}

#[test]
fn scratch_memory_counts_too() {
    let scratch = "tensors.s = { dtype = 'u32', shape = [100000], memory = 'scratch' }
        sequences.wipe.ops = [{ fill = 's', value = '$seed' }, { copy = { tensor = 's', len = 1 }, to = 'spare' }]";
    let steps = format!("{{ run = 'wipe' }}, {{ expect = 'spare', fill = '$seed' }}, {PLAIN_STEPS}");
    let sandbox = Sandbox::new();
    sweep(sandbox.write("s.toml", format!("{scratch}\n{}", model(&steps))), "--seeds 6 --memory 1MB").passes();
    check_results(&sandbox, "s.sweep", 6);
}

#[test]
fn every_device_gets_work() {
    let sandbox = with_model(PLAIN_STEPS);
    sweep(&sandbox, "--seeds 9 --device 0,0 --device 0 --stats stats.json").passes();
    check_results(&sandbox, "s.sweep", 9);
    let devices = sandbox.json("stats.json")["devices"].take();
    assert_eq!(devices.as_array().unwrap().iter().filter(|device| device["groups"].as_u64() > Some(0)).count(), 3);
    sweep(&sandbox, "--device 0,abacus --out other").exits(2).says(&["no device matches the name `abacus`"]);
}

#[test]
fn circles_gives_the_same_bits_in_a_sweep_as_alone() {
    let sandbox = Sandbox::new();
    let text = std::fs::read_to_string(tour("circles")).unwrap().replace("../examples", &format!("{ROOT}/examples"));
    sandbox
        .write("s.toml", text)
        .tickgraph(&["sweep", "s.toml", "--seeds", "8", "--set", "ticks=3", "--validate"])
        .passes();
    sandbox.tickgraph(&["run", "s.toml", "--set", "seed=3", "--set", "ticks=3"]).passes();
    assert!(sandbox.read("s.sweep/runs/3/out/agents.npy") == sandbox.read("out/agents.npy"));
    assert!(sandbox.read("s.sweep/runs/2/out/agents.npy") != sandbox.read("out/agents.npy"));
}
