//! WGSL, HLSL, Slang, SPIR-V assembly and GLSL for Vulkan 1.3. Each `.slang` file starts with the command that made the
//! `.spv` file beside it.

mod chains;
mod compiling;
#[cfg(unix)]
mod dxc;
mod resources;
#[expect(dead_code, reason = "these tests use a part")]
#[path = "../scenarios/sandbox.rs"]
mod sandbox;
mod scenarios;
#[path = "../support/mod.rs"]
mod support;
mod values;

use tickgraph::Shader;

fn path(name: &str) -> String {
    format!("{}/tests/languages/shaders/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn file(name: &str) -> Shader {
    Shader::file(path(name))
}
