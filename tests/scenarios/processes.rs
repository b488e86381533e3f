//! Workers that hang or die, interrupts, and saves that are cut short.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::harness::{case, outcomes};
use crate::sandbox::*;

/// It saves `started.bin`, and then ticks for years. No single dispatch hangs, so a real GPU is safe.
fn endless(keys: &str) -> String {
    let steps = "[{ save = 'a', file = 'started.bin' }, { run = 'main', ticks = 1_000_000_000_000_000 }]";
    format!("{keys}\nsteps = {steps}\n{ADD_ONE}")
}

pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let mut tries = (0..12_000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(tries.any(|_| holds()), "gave up waiting until {what}");
}

fn start(sandbox: &Sandbox, command: &mut Command) -> Child {
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the endless case starts", || sandbox.path("started.bin").exists());
    child
}

/// The state and the parent of a process.
pub fn status_of(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub fn only_worker(harness: &Child) -> u32 {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let workers: Vec<_> =
        pids.filter(|&pid| status_of(pid).is_some_and(|(_, parent)| parent == harness.id())).collect();
    assert_eq!(workers.len(), 1);
    workers[0]
}

pub fn signal(name: &str, pid: impl std::fmt::Display) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
}

#[test]
fn a_hang_costs_one_case() {
    let sandbox = Sandbox::new();
    // lavapipe ends each loop after 65,535 turns, so they are nested. It is chosen so that no real GPU hangs.
    let spin =
        "timeout = 1\ntensors.a.data = [1]\nsequences.main.ops = [{ dispatch = 'k' }]\nsteps = [{ run = 'main' }]
        [algorithms.k]\nbind = ['a']\nworkgroups = [65535, 65535]\nglsl = '''#version 450
        layout(binding = 0) buffer A { volatile float a; };
        void main() { while (a > 0) { while (a > 0) { a = a; } } }'''";
    sandbox.write("a.toml", spin).write("b.toml", case("", 2));
    let args = ["test", ".", "--jobs", "1", "--device", "lavapipe", "--json", "report.json"];
    sandbox.tickgraph(&args).exits(1).prints(&["still running after 1s"]);
    assert_eq!(outcomes(&sandbox), ["timeout", "pass"]);
    sandbox
        .write("c.toml", endless(""))
        .tickgraph(&["test", "c.toml", "--timeout", "0.2"])
        .exits(1)
        .prints(&["1 timeout"]);
}

#[test]
fn a_crash_costs_one_case() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", case("", 2)).write("b.toml", endless("")).write("c.toml", case("", 2));
    let harness = start(&sandbox, &mut sandbox.command(&["test", ".", "--jobs", "1", "--json", "report.json"]));
    signal("KILL", only_worker(&harness));
    let output = harness.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    contains_all(&String::from_utf8_lossy(&output.stdout), &["the worker process died: signal: 9"]);
    assert_eq!(outcomes(&sandbox), ["pass", "error", "pass"]);
}

#[test]
fn run_and_tune_say_that_they_crashed() {
    for name in ["SEGV", "BUS", "ILL", "FPE", "ABRT"] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.write("s.toml", endless("matrix.n = [7]")).command(&["run", "s.toml"]);
        let run = start(&sandbox, command.stderr(Stdio::piped()));
        signal(name, run.id());
        let output = run.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let said = format!("error: the process crashed while running `s.toml[n=7]`: SIG{name}");
        contains_all(&String::from_utf8_lossy(&output.stderr), &[&said]);
    }
    let sandbox = Sandbox::new();
    let convolution = "tensors.x = { shape = [1, 1, 4, 4], fill = 1 }
        tensors.y = {}
        algorithms.conv = { op = 'conv2d', bind = ['x', 'x', 'y'] }
        sequences.main.ops = [{ dispatch = 'conv' }, { dispatch = 'follow' }]
        steps = [{ run = 'main' }]";
    sandbox.write("s.toml", format!("params.address = 8\n{convolution}\n{FOLLOW}"));
    let on_lavapipe = |args: &[&str]| sandbox.tickgraph(&[args, &["s.toml", "--device", "lavapipe"]].concat()).exits(1);
    on_lavapipe(&["run"]).says(&["crashed while running `s.toml`: SIGSEGV", "driver"]);
    on_lavapipe(&["tune", "--output", "y", "--budget", "1"]).says(&["crashed while tuning `s.toml`: SIGSEGV"]);
}

/// An algorithm `follow` that reads from the parameter `address`, unless it is 0. Only lavapipe may be given another.
pub const FOLLOW: &str = "[tensors.found]\ndtype = 'u32'\nshape = [1]
    [algorithms.follow]\nbind = ['found']\npush.head = '$address'\nglsl = '''#version 450
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_buffer_reference_uvec2 : require
    layout(buffer_reference) buffer Link { uint weight; };
    layout(push_constant) uniform P { Link head; };
    layout(binding = 0) buffer Found { uint found; };
    void main() { if (uvec2(head) != uvec2(0)) found = head.weight; }'''";

#[test]
fn one_worker_serves_many_cases() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", case("matrix.n = [1, 2, 3]", 2));
    let mut command = sandbox.command(&["test", ".", "--jobs", "1", "--show-output"]);
    // The loader then says so each time that it makes a device.
    let output = Output::of(command.env("VK_LOADER_DEBUG", "layer")).passes();
    assert_eq!(output.stdout.matches("vkCreateDevice layer callstack").count(), 1);
}

#[test]
fn no_worker_outlives_the_harness() {
    // A terminal sends Ctrl-C to the whole group, which a minus before the number stands for.
    for (name, group, status) in [("INT", "-", Some(130)), ("TERM", "", Some(130)), ("KILL", "", None)] {
        let sandbox = Sandbox::new();
        sandbox.write("a.toml", case("", 2)).write("b.toml", endless(""));
        let mut harness = start(&sandbox, sandbox.command(&["test", ".", "--jobs", "1"]).process_group(0));
        let worker = only_worker(&harness);
        // Results are shown as they come.
        assert!(BufReader::new(harness.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("PASS"));
        signal(name, format!("{group}{}", harness.id()));
        assert_eq!(harness.wait().unwrap().code(), status);
        wait_until("the worker ends", || status_of(worker).is_none_or(|(state, _)| state == 'Z'));
    }
}

#[test]
fn an_interrupt_during_saves_leaves_whole_files() {
    let sandbox = Sandbox::new();
    let steps = "[{ repeat = 1_000_000_000, steps = [{ save = 'a', file = 'started.bin' }] }]";
    sandbox.write("s.toml", format!("tensors.a.shape = [250_000]\nsteps = {steps}"));
    let mut run = start(&sandbox, &mut sandbox.command(&["run", "s.toml", "--validate"]));
    signal("INT", run.id());
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!((sandbox.read("started.bin").len(), file_count(&sandbox)), (1_000_000, 2));
}

#[test]
fn an_interrupt_ends_tuning() {
    let sandbox = Sandbox::new();
    let scenario = "tensors = { x = { shape = [1, 1, 4, 4], fill = 1 }, out = {} }
        algorithms.conv = { op = 'conv2d', bind = ['x', 'x', 'out'] }
        sequences.main.ops = [{ dispatch = 'conv' }]
        steps = [{ run = 'main', ticks = 1_000_000_000_000_000 }]";
    let mut command =
        sandbox.write("s.toml", scenario).command(&["tune", "s.toml", "--output", "out", "--budget", "1"]);
    let mut tune = command.env("TICKGRAPH_CACHE", "cache").spawn().unwrap();
    wait_until("it has a pipeline", || sandbox.path("cache/pipelines").exists());
    signal("INT", tune.id());
    assert_eq!((tune.wait().unwrap().code(), file_count(&sandbox)), (Some(130), 2));
}

fn file_count(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.path("")).unwrap().count()
}

/// More than a pipe holds, so that saving it to `gate` waits for the test.
const LARGE: &str = "tensors.t = { shape = [150, 150], random = { seed = 1, uniform = [0, 1] } }";
const GATE: &str = "{ save = 't', file = 'gate', format = 'raw' }";

fn gated_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    assert!(Command::new("mkfifo").arg(sandbox.path("gate")).status().unwrap().success());
    sandbox
}

/// Lets `command` write only 100 bytes of `name`. At the next it fails as on a full disk, and in a second run is killed.
fn cut_short(sandbox: &Sandbox, name: &str, old: &[u8], command: impl Fn(&str) -> Command) {
    let run = |setup| {
        let child = command(setup).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The limit comes once the device is open, as lavapipe's memory is a file too.
        let mut gate = fs::File::open(sandbox.path("gate")).unwrap();
        let limit = Command::new("prlimit").args([&format!("--pid={}", child.id()), "--fsize=100"]).status();
        assert!(limit.unwrap().success());
        std::io::copy(&mut gate, &mut std::io::sink()).unwrap();
        child.wait_with_output().unwrap()
    };
    let files = file_count(sandbox.write(name, old));
    let full = run("trap '' XFSZ");
    assert!(!full.status.success());
    contains_all(&String::from_utf8_lossy(&[full.stdout, full.stderr].concat()), &[name, "File too large"]);
    assert_eq!((sandbox.read(name), file_count(sandbox)), (old.to_vec(), files), "{name}");

    assert_eq!(run("true").status.signal(), Some(libc::SIGXFSZ), "{name}");
    assert_eq!(sandbox.read(name), old, "{name}");
    // Where a file cannot be made without a name, a kill leaves that name.
    let unnamed = fs::File::options().write(true).custom_flags(libc::O_TMPFILE).open(sandbox.path(""));
    assert!(unnamed.is_err() || file_count(sandbox) == files, "{name}");
}

#[test]
fn a_kill_or_a_full_disk_during_a_save_leaves_the_old_file_and_no_other() {
    let (sandbox, old) = (gated_sandbox(), crate::data::safetensors("{}", &[]));
    for name in ["t.npy", "t.csv", "t.png", "t.safetensors", "t.bin"] {
        sandbox.write("s.toml", format!("{LARGE}\nsteps = [{GATE}, {{ save = 't', file = '{name}' }}]"));
        cut_short(&sandbox, name, &old, |setup| sandbox.limited(setup, &["run", "s.toml"]));
    }
}

#[test]
fn a_kill_or_a_full_disk_during_a_report_leaves_the_old_one() {
    let sandbox = gated_sandbox();
    sandbox.write("s.toml", format!("{LARGE}\nsteps = [{{ run = 'main', ticks = 3 }}, {GATE}]\n{ADD_ONE}"));
    for (command, option) in [("run", "--stats"), ("run", "--trace"), ("test", "--junit"), ("test", "--json")] {
        cut_short(&sandbox, "report", b"old", |setup| sandbox.limited(setup, &[command, "s.toml", option, "report"]));
    }
}

fn run_as_child(path: std::ffi::OsString) {
    let gpu = tickgraph::Manager::new().unwrap();
    let _state = gpu.add_tensor::<u32>(tickgraph::Tensor::zeros::<u32>(100_000).named("state")).unwrap();
    gpu.save_checkpoint("gate").and_then(|()| gpu.save_checkpoint(path)).unwrap();
}

#[test]
fn a_kill_or_a_full_disk_during_a_checkpoint_leaves_the_old_one() {
    const NAME: &str = "processes::a_kill_or_a_full_disk_during_a_checkpoint_leaves_the_old_one";
    if let Some(path) = std::env::var_os("CHECKPOINT_TO_SAVE") {
        return run_as_child(path);
    }
    let sandbox = gated_sandbox();
    cut_short(&sandbox, "state", b"old", |setup| {
        let mut this_test = sandbox.limited_program(setup, &std::env::current_exe().unwrap(), &["--exact", NAME]);
        this_test.env("CHECKPOINT_TO_SAVE", "state");
        this_test
    });
}

#[test]
fn a_save_keeps_links_and_permissions_and_adds_to_a_stream() {
    let sandbox = Sandbox::new();
    let saves = "[{ save = 't', file = 'link.csv' }, { save = 't', file = '/dev/stdout', format = 'csv' }]";
    sandbox.write("s.toml", format!("tensors.t.data = [1]\nsteps = {saves}")).write("log", "old\n").write("t.csv", "");
    std::os::unix::fs::symlink("t.csv", sandbox.path("link.csv")).unwrap();
    fs::set_permissions(sandbox.path("t.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    let log = fs::File::options().append(true).open(sandbox.path("log")).unwrap();
    Output::of(sandbox.command(&["run", "s.toml"]).stdout(log)).passes();
    assert_eq!([sandbox.text("t.csv"), sandbox.text("log")], ["t\n1.0\n", "old\nt\n1.0\n"]);
    assert_eq!(sandbox.path("t.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
