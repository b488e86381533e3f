//! How DXC is found and called. A script stands in for it, so these do not show that DXC itself accepts the call.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::path;
use crate::sandbox::{Output, Sandbox};

const SCENARIO: &str = "tensors = { now = { dtype = 'u32', data = [5] }, next = { dtype = 'u32', shape = [1] } }
sequences.main.ops = [{ dispatch = 'a' }]
steps = [{ run = 'main' }, { print = 'next' }]
[algorithms.a]
bind = ['now', 'next']
push = { salt = 100 }
hlsl = '''
struct Knobs { uint salt; };
[[vk::push_constant]] ConstantBuffer<Knobs> knobs;
StructuredBuffer<uint> now : register(t0);
RWStructuredBuffer<uint> next : register(u0);
[numthreads(1, 1, 1)] void add() { next[0] = now[0] + knobs.salt; }
'''";

/// Runs the scenario with `script` as `dxc` on the `PATH`, and with this value of `TICKGRAPH_DXC`.
fn run(sandbox: &Sandbox, script: &str, variable: Option<&str>) -> Output {
    sandbox.write("s.toml", SCENARIO).write("dxc", format!("#!/bin/sh\n{script}\n"));
    set_permissions(sandbox.path("dxc"), Permissions::from_mode(0o755)).unwrap();
    let mut command = sandbox.command(&["run", "s.toml"]);
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("").display())).env("TICKGRAPH_CACHE", "");
    command.env_remove("TICKGRAPH_DXC").envs(variable.map(|value| ("TICKGRAPH_DXC", value)));
    Output::of(&mut command)
}

#[test]
fn an_installed_dxc_is_used_unless_it_is_turned_off() {
    let sandbox = Sandbox::new();
    // It answers with a shader that triples, where the source only adds.
    let script = format!(r#"echo "$@" >call; shift 8; cp "$2" input; cp '{}' "$1""#, path("step.spv"));
    run(&sandbox, &script, None).passes().prints(&["115"]);
    assert!(sandbox.text("call").contains("-spirv -T cs_6_6") && sandbox.text("call").contains("-E add -Fo"));
    assert!(sandbox.text("input").contains("now : register(t0)") && sandbox.text("input").contains("register(u1)"));
    run(&sandbox, &script, Some("")).passes().prints(&["105"]);
}

#[test]
fn its_errors_are_shown_at_their_lines() {
    let script = "echo '<inline>:3:24: error: not today' >&2; exit 1";
    run(&Sandbox::new(), script, None).exits(2).says(&["10 | StructuredBuffer<uint> now", "not today"]);
}

#[test]
fn shaderc_stands_in_for_a_dxc_that_cannot_work_unless_that_was_asked_for() {
    let sandbox = Sandbox::new();
    let script = "echo 'dxc failed : SPIR-V CodeGen not available' >&2; exit 1";
    run(&sandbox, script, None).passes().prints(&["105"]);
    run(&sandbox, script, Some("./dxc")).exits(2).says(&["CodeGen not available", "TICKGRAPH_DXC"]);
}
