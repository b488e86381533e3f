//! Workers that hang or die, interrupts, and saves that are cut short.

use std::fs;
use std::io::{BufRead, BufReader};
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
fn status_of(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

fn only_worker(harness: &Child) -> u32 {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let workers: Vec<_> =
        pids.filter(|&pid| status_of(pid).is_some_and(|(_, parent)| parent == harness.id())).collect();
    assert_eq!(workers.len(), 1);
    workers[0]
}

pub fn signal(name: &str, pid: u32) {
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
    for (name, status) in [("INT", Some(130)), ("KILL", None)] {
        let sandbox = Sandbox::new();
        sandbox.write("a.toml", case("", 2)).write("b.toml", endless(""));
        let mut harness = start(&sandbox, &mut sandbox.command(&["test", ".", "--jobs", "1"]));
        let worker = only_worker(&harness);
        // Results are shown as they come.
        assert!(BufReader::new(harness.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("PASS"));
        signal(name, harness.id());
        assert_eq!(harness.wait().unwrap().code(), status);
        wait_until("the worker ends", || status_of(worker).is_none_or(|(state, _)| state == 'Z'));
    }
}

/// Saves a megabyte again and again until `stop` ends it, which must leave that file whole and no other.
fn stop_saving(stop: impl Fn(u32)) -> Option<i32> {
    let sandbox = Sandbox::new();
    let steps = "[{ repeat = 1_000_000_000, steps = [{ save = 'a', file = 'started.bin' }] }]";
    sandbox.write("s.toml", format!("tensors.a.shape = [250_000]\nsteps = {steps}"));
    let mut shell = Command::new("sh");
    // With this signal ignored, a write past the size limit fails as it would on a full disk.
    shell.args(["-c", "trap '' XFSZ; exec \"$0\" run s.toml --validate", env!("CARGO_BIN_EXE_tickgraph")]);
    let mut run =
        start(&sandbox, shell.current_dir(sandbox.path("")).env("TICKGRAPH_CACHE", "").stderr(Stdio::piped()));
    stop(run.id());
    let status = run.wait().unwrap().code();
    assert_eq!(sandbox.read("started.bin").len(), 1_000_000);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
    status
}

#[test]
fn an_interrupt_leaves_whole_files() {
    assert_eq!(stop_saving(|pid| signal("INT", pid)), Some(130));
}

#[test]
fn a_save_that_runs_out_of_room_leaves_the_old_file() {
    let limit = |pid| Command::new("prlimit").args([&format!("--pid={pid}"), "--fsize=1000"]).status().unwrap();
    assert_eq!(stop_saving(|pid| assert!(limit(pid).success())), Some(1));
}
