//! Errors, entry points, source lines, the disk cache and reloading, in each language.

use std::fs;
use std::time::Duration;

use tickgraph::{Algorithm, EveryTick, Options, Sequence, Shader, Tensor};
use tickgraph_shader::{Compiler, Module, ShaderError};

use crate::support::{glsl, world_with};
use crate::{file, path};

/// For each extension, a shader that writes 7 and has no other such digit.
const SEVENS: [(&str, &str); 3] = [
    ("wgsl", "@group(0) @binding(0) var<storage, read_write> v: u32; @compute @workgroup_size(1) fn f() { v = 7; }"),
    ("HLSL", "RWStructuredBuffer<uint> v; [numthreads(1, 1, 1)] void f() { v[0] = 7; }"),
    ("spvasm", include_str!("shaders/seven.spvasm")),
];

fn compile(shader: &Shader) -> Result<Module, ShaderError> {
    Compiler::new(None).compile(shader)
}

fn compile_file(name: &str, text: &str) -> Result<Module, ShaderError> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(name), text).unwrap();
    compile(&Shader::file(dir.path().join(name)).label(name))
}

#[track_caller]
fn assert_error(result: Result<Module, ShaderError>, start: &str, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.starts_with(start) && message.contains(part), "{message}");
}

#[test]
fn errors_have_their_file_and_line() {
    let wgsl = |body| compile(&Shader::wgsl(format!("@compute @workgroup_size(1)\nfn main() {{\n{body}\n}}")));
    assert_error(wgsl("let a = oops;"), "<inline>:3: ", "oops");
    // These parse, and are refused by naga's validator. It gives the second no place within its function.
    assert_error(wgsl("let a = 1u;\nlet b = !a;"), "<inline>:4: ", "");
    assert_error(wgsl("var a = 1u;\nif a {}"), "<inline>:2: ", "bool");

    let hlsl = "/* a\n comment */\n#include \"a.hlsli\"\n[numthreads(1, 1, 1)]\nvoid main() { late; }";
    let with = |text: &str, included| compile(&Shader::hlsl(text).include("a.hlsli", included).label("m.hlsl"));
    assert_error(with(hlsl, "\n\n"), "m.hlsl:5: ", "late");
    assert_error(with(hlsl, "\nstatic float a = inside;"), "a.hlsli:2: ", "inside");
    assert_error(with(&format!("\nstatic float a = early;\n{hlsl}"), ""), "m.hlsl:2: ", "early");
    assert_error(with(&hlsl.replace("#include", "//"), ""), "m.hlsl:5: ", "late");
    assert_error(compile(&Shader::hlsl(hlsl)), "<inline>:3: ", "cannot find `a.hlsli`");

    assert_error(compile_file("a.spvasm", "OpCapability Shader\n\nOpNonsense"), "a.spvasm:3: ", "OpNonsense");
    assert_error(compile_file("a.spvasm", "; SPIR-V\n; Version: 1.9"), "a.spvasm:2: ", "from 1.0 to 1.6");
    assert_error(compile_file("a.slang", "void main() {}"), "a.slang: ", "slangc");
    assert_error(compile(&file("step.wgsl").define("N", 1)), "cannot define \"N\"", "`override`");
}

#[test]
fn a_shader_that_is_cut_short_is_an_error() {
    for (extension, text) in SEVENS {
        for len in (0..text.trim_end().len()).step_by(7) {
            let error = compile_file(&format!("a.{extension}"), &text[..len]).unwrap_err();
            assert!(!matches!(error, ShaderError::Compiler { .. }), "{extension} at {len}: {error}");
        }
    }
}

#[test]
fn very_deep_wgsl_is_an_error() {
    let deep = |open: &str, close: &str, depth| {
        let body = format!("var a = 1; a = {}a{};", open.repeat(depth), close.repeat(depth));
        compile(&Shader::wgsl(format!("@compute @workgroup_size(1) fn main() {{ {body} }}")))
    };
    for (open, close) in [("(", ")"), ("!", ""), ("", "+a"), ("", ".x"), ("", "[0]")] {
        assert_error(deep(open, close, 90_000), "the number of operators", "limit of 2000");
    }
    // Just under the limit, the stack is large enough. Comments do not count.
    deep("", "+a", 1990).unwrap();
    deep("/* - /* - */ - */", "// -\n", 3000).unwrap();
    assert_error(deep("", "[0]", 1990), "<inline>", "Invalid sub-access");
    assert_error(deep("!", "", 1990), "<inline>", "");
}

#[test]
fn one_of_several_entry_points_is_chosen() {
    let wgsl = "@compute @workgroup_size(2) fn two() {} @compute @workgroup_size(3) fn three() {}
                @fragment fn paint() -> @location(0) vec4f { return vec4f(); }";
    let hlsl = "[numthreads(2, 1, 1)] void two() {} void helper() {} [numthreads(3, 1, 1)] void three() {}";
    for shader in [Shader::wgsl(wgsl), Shader::hlsl(hlsl)] {
        assert_error(compile(&shader), "no compute entry point is named `main`", "has `two`, `three`");
        assert_eq!(compile(&shader.entry_point("three")).unwrap().specialize(&[]).unwrap().local_size, [3, 1, 1]);
    }
}

#[test]
fn hlsl_registers_that_differ_are_the_bindings() {
    let shader = Shader::hlsl(
        "RWStructuredBuffer<uint> a : register(u2); StructuredBuffer<uint> b : register(t5);
         StructuredBuffer<uint> c : register(t2, space1);
         [numthreads(1, 1, 1)] void main() { a[0] = b[0] + c[0]; }",
    );
    let bindings = compile(&shader).unwrap().specialize(&[]).unwrap().bindings;
    let shown: Vec<_> = bindings.iter().map(ToString::to_string).collect();
    assert_eq!(shown, ["`a` (set 0, binding 2)", "`b` (set 0, binding 5)", "`c` (set 1, binding 2)"]);
}

#[test]
fn a_store_keeps_its_source_line() {
    const LINE: u32 = 8;
    const STORE: u32 = 62;
    for name in ["step.wgsl", "step.hlsl"] {
        let module = compile(&file(name)).unwrap();
        let mut rest = &module.words()[5..];
        let (mut line, mut line_of_store) = (0, 0);
        while let Some(first) = rest.first() {
            match first & 0xffff {
                LINE => line = rest[2],
                STORE => line_of_store = line,
                _ => {}
            }
            rest = &rest[(first >> 16) as usize..];
        }
        let expected = fs::read_to_string(path(name)).unwrap().lines().position(|line| line.contains("next[id.x] ="));
        assert_eq!(line_of_store as usize, expected.unwrap() + 1, "{name}");
    }
}

#[test]
fn glsl_is_compiled_for_vulkan_1_3_only_if_it_needs_that() {
    let needs_1_3 = |body: &str| compile(&glsl(body)).unwrap().features().contains(&"spirv1.6");
    assert!(!needs_1_3("void main() {}"));
    assert!(needs_1_3("#extension GL_NV_cooperative_matrix2 : require\nvoid main() {}"));
    // `OpUDot`, which needs no extension in SPIR-V 1.6.
    assert!(needs_1_3(
        "#extension GL_EXT_spirv_intrinsics : require
         spirv_instruction(capabilities = [6019, 6018], id = 4451) uint udot(uint a, uint b, spirv_literal int format);
         layout(binding = 0) buffer B { uint x; };
         void main() { x = udot(x, x, 0); }"
    ));
    let faulty = glsl("#extension GL_NV_cooperative_matrix2 : require\nvoid main() { oops; }");
    assert_error(compile(&faulty), "<inline>:3: ", "oops");
}

#[test]
fn glsl_may_be_in_a_file_of_any_extension() {
    for name in ["a.wgsl", "a.hlsl", "a.slang"] {
        let module = compile_file(name, "#version 450\nlayout(local_size_x_id = 0) in; void main() {}").unwrap();
        assert_eq!(module.specialize(&[(0.into(), 9.into())]).unwrap().local_size, [9, 1, 1]);
    }
}

#[test]
fn the_disk_cache_follows_sources_includes_and_overrides() {
    let dir = tempfile::tempdir().unwrap();
    let is_hit = |shader: &Shader, size: u32| {
        let compiler = Compiler::new(Some(dir.path().join("cache")));
        compiler.compile_with(shader, &[("size".into(), size.into())][..size.min(1) as usize]).unwrap();
        compiler.cache_hits() == 1
    };
    for (extension, text) in SEVENS {
        let path = dir.path().join(format!("a.{extension}"));
        for text in [text, &text.replace('7', "8")] {
            fs::write(&path, text).unwrap();
            assert_eq!([(); 2].map(|()| is_hit(&Shader::file(&path), 0)), [false, true], "{extension}");
        }
    }
    let sized = Shader::wgsl("override size = 1; @compute @workgroup_size(size) fn main() {}");
    assert_eq!([2, 3, 2].map(|size| is_hit(&sized, size)), [false, false, true]);

    let including = Shader::hlsl("#include \"size.hlsli\"\n[numthreads(SIZE, 1, 1)] void main() {}");
    let including = including.include_dir(dir.path());
    for size in [2, 3] {
        fs::write(dir.path().join("size.hlsli"), format!("#define SIZE {size}\n")).unwrap();
        assert_eq!([(); 2].map(|()| is_hit(&including, 0)), [false, true]);
    }
}

#[test]
fn a_saved_shader_takes_over() {
    let dir = tempfile::tempdir().unwrap();
    let mut world = world_with(Options::default().reload_shaders(true));
    for (extension, text) in SEVENS {
        let path = dir.path().join(format!("a.{extension}"));
        fs::write(&path, text).unwrap();
        let tensor = world.spawn(Tensor::zeros::<u32>(1)).id();
        let set = world.spawn(Algorithm::new(Shader::file(&path)).bind(tensor)).id();
        world.spawn((Sequence::new().dispatch(set), EveryTick));
        // The bound only keeps a failure from hanging.
        let mut comes_to_hold = |value: u32| {
            (0..6000).any(|_| {
                std::thread::sleep(Duration::from_millis(10));
                world.gpu().tick().unwrap();
                world.gpu().finish().unwrap();
                world.gpu().read::<u32>(tensor).unwrap() == [value]
            })
        };
        assert!(comes_to_hold(7), "{extension}");
        fs::write(dir.path().join("new"), text.replace('7', "88")).unwrap();
        fs::rename(dir.path().join("new"), &path).unwrap();
        assert!(comes_to_hold(88), "{extension}");
    }
}
