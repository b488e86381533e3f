//! Which indices are an invocation's own, and that joined modules are valid. Their results are tested on a device.

use shaderc::{CompileOptions, EnvVersion, OptimizationLevel, ShaderKind, SourceLanguage, TargetEnv};
use tickgraph_plan::recipe::{Call, Node, Recipe, Rows, Slot};
use tickgraph_plan::{DescriptorKind, Owned, Role};
use tickgraph_shader::{Behaviour, Launch, Module, Shader};

use crate::{compile, module};

const HEAD: &str = "layout(local_size_x = 64) in;
    layout(binding = 0) buffer X { uint x[]; };
    layout(push_constant) uniform Push { uint zero, three, count; };
    #define I gl_GlobalInvocationID.x
    #define GRID (gl_NumWorkGroups.x * gl_WorkGroupSize.x)
";
/// Three workgroups, and a tensor of 1,000 words.
const LAUNCH: Launch = Launch {
    workgroups: [3, 1, 1],
    push: &[0, 0, 0, 0, 3, 0, 0, 0, 232, 3, 0, 0],
    bytes: &[4000],
    drops_overruns: true,
    unknown_rounds: 100,
};
const EACH: Option<Owned> = Some(Owned { offset: 0, stride: 4, period: None });
const STRIDED: Option<Owned> = Some(Owned { offset: 0, stride: 4, period: Some(192) });

fn behaviour(module: &Module, launch: &Launch) -> Behaviour {
    module.fusable(&module.specialize(&[]).unwrap()).unwrap().behaviour(launch)
}

fn owned(module: &Module, launch: &Launch) -> Option<Owned> {
    behaviour(module, launch).bindings[0].map(|reach| reach.owned)
}

/// `source` as compilers other than ours might give it: for Vulkan 1.0, optimized, and with debug information.
fn other_forms(source: &str, language: SourceLanguage) -> Vec<Module> {
    let settings: [fn(&mut CompileOptions); 4] = [
        |_| {},
        |options| options.set_optimization_level(OptimizationLevel::Performance),
        |options| options.set_generate_debug_info(),
        |options| {
            options.set_target_env(TargetEnv::Vulkan, EnvVersion::Vulkan1_3 as u32);
            options.set_optimization_level(OptimizationLevel::Size);
        },
    ];
    let compiled = settings.map(|set| {
        let mut options = CompileOptions::new().unwrap();
        options.set_source_language(language);
        set(&mut options);
        let compiler = shaderc::Compiler::new().unwrap();
        let spirv = compiler.compile_into_spirv(source, ShaderKind::Compute, "test", "main", Some(&options));
        compile(&Shader::spirv(spirv.unwrap().as_binary())).unwrap()
    });
    compiled.into()
}

#[test]
fn an_index_is_own_only_if_no_other_invocation_can_have_it() {
    let pairs = Some(Owned { offset: 0, stride: 8, period: None });
    let cases = [
        ("void main() { x[I]++; }", EACH),
        ("void main() { int i = int(I); if (i < x.length()) x[i] = x[i] * 2; }", EACH),
        ("void main() { uvec3 id = gl_GlobalInvocationID; x[id.x + id.y]++; }", EACH),
        ("void main() { x[gl_WorkGroupID.x * 64 + gl_LocalInvocationIndex]++; }", EACH),
        ("void main() { x[I + zero]++; }", EACH),
        ("void main() { atomicAdd(x[I], 1); }", EACH),
        ("uint own() { return I; } void put(uint i) { x[i] = 1; } void main() { put(own()); put(I); }", EACH),
        ("void main() { x[I + three]++; }", Some(Owned { offset: 12, stride: 4, period: None })),
        ("void main() { x[2 * I] = x[(I << 1) + 1]; }", pairs),
        ("void main() { for (uint i = I; i < count; i += GRID) x[i]++; }", STRIDED),
        ("void main() { for (uint k = 0; k < 4; k++) x[I + k * GRID]++; }", STRIDED),
        ("void main() { uint n = count; for (uint i = I; i < n; i += min(GRID, n - i)) x[i]++; }", STRIDED),
        ("void main() { uint n = 999, i = I; for (; i < n; i += min(GRID, n - i)) {} x[i]++; }", None),
        ("void main() { x[I ^ 1]++; }", None),
        ("void main() { x[I] = x[I + 1]; }", None),
        ("void main() { x[I - three]++; }", None),
        ("void main() { x[count - 1 - I]++; }", None),
        ("void main() { x[gl_WorkGroupID.x * 32 + gl_LocalInvocationIndex]++; }", None),
        ("void main() { x[gl_LocalInvocationID.x]++; }", None),
        ("void main() { x[I] = x[0]; }", None),
        ("void main() { x[x[I]]++; }", None),
        ("void main() { x[uint(float(I))]++; }", None),
        ("void main() { uint i = I; if (count > 5) i++; x[i]++; }", None),
        ("void next(inout uint i) { i++; } void main() { uint i = I; next(i); x[i]++; }", None),
        ("void put(uint i) { x[i] = 1; } void main() { put(I); put(I + 1); }", None),
        ("void main() { uint i = I, carry; uaddCarry(~0u, count, i); x[i]++; }", None),
        ("void main() { uvec2 ids[2]; ids[1] = uvec2(I, 0); uvec2 id = ids[1]; x[id.y]++; }", None),
        ("void main() { uint at[2] = { I, I }; at[x[I] & 1] = 0; x[at[0]]++; }", None),
        ("void main() { for (uint i = I; i < count; i += 64) x[i]++; }", None),
        // These can pass 2³², and come back to another invocation's element.
        ("void main() { for (uint i = I; i != 5; i += GRID) x[i]++; }", None),
        ("void main() { for (uint i = I; i < ~zero; i += GRID) x[i]++; }", None),
        ("void main() { uint old = 0; for (uint k = 0; k < 4; k++) { x[I + k - old]++; old = k; } }", None),
    ];
    for (body, expected) in cases {
        assert_eq!(owned(&module(&format!("{HEAD}{body}")), &LAUNCH), expected, "{body}");
    }
}

#[test]
fn the_dispatch_decides_too() {
    let plain = module(&format!("{HEAD}void main() {{ x[I]++; }}"));
    assert_eq!(owned(&plain, &Launch { workgroups: [3, 2, 1], ..LAUNCH }), None);
    assert_eq!(owned(&plain, &Launch { drops_overruns: false, ..LAUNCH }), EACH);
    assert_eq!(owned(&plain, &Launch { drops_overruns: false, bytes: &[764], ..LAUNCH }), None);

    let strided = module(&format!("{HEAD}void main() {{ for (uint i = I; i < x.length(); i += GRID) x[i]++; }}"));
    assert_eq!([768, 772].map(|bytes| owned(&strided, &Launch { bytes: &[bytes], ..LAUNCH })), [EACH, STRIDED]);

    let rows = module(&format!("{HEAD}void main() {{ x[gl_GlobalInvocationID.y * 192 + I]++; }}"));
    let with_columns = |columns| owned(&rows, &Launch { workgroups: [columns, 2, 1], ..LAUNCH });
    assert_eq!([3, 4].map(with_columns), [EACH, None]);
}

#[test]
fn loops_count_by_their_rounds() {
    let instructions = |end: &str| {
        let body = format!("{HEAD}void main() {{ for (uint k = 0; k < {end}; k++) x[I] += k; }}");
        behaviour(&module(&body), &LAUNCH).instructions
    };
    let once = instructions("1");
    assert_eq!([instructions("three"), instructions("count")], [3 * once, 1000 * once]);
    assert!(instructions("x[0]") >= 100 * once);
}

#[test]
fn what_cannot_be_fused_says_why() {
    for (body, reason) in [
        ("layout(binding = 0) buffer X { uint x[]; } all[2]; void main() { all[1].x[0] = 1; }", "array of descriptors"),
        ("layout(binding = 0) volatile buffer X { uint x[]; }; void main() { x[0] = 1; }", "volatile"),
        ("#extension GL_EXT_debug_printf : require\nvoid main() { debugPrintfEXT(\"a\"); }", "debugPrintfEXT"),
        (
            "#extension GL_EXT_buffer_reference : require
             layout(buffer_reference) buffer X { uint x; }; layout(push_constant) uniform P { X p; };
             void main() { p.x = 1; }",
            "addresses",
        ),
    ] {
        let module = module(body);
        assert!(module.fusable(&module.specialize(&[]).unwrap()).unwrap_err().contains(reason), "{reason}");
    }
}

#[test]
fn a_return_is_harmless_behind_the_last_barrier_or_for_a_whole_workgroup() {
    for (body, is_harmful) in [
        ("void main() { barrier(); if (I > 0) return; x[0] = 1; }", false),
        ("void main() { if (gl_WorkGroupID.x >= count) return; barrier(); }", false),
        (
            "uint live() { return zero > 0 ? min(three, 2) : count; } void main() { if (live() == 0) return; barrier(); }",
            false,
        ),
        ("void main() { if (I >= count) return; barrier(); }", true),
        ("void wait() { barrier(); } void main() { if (I >= count) return; wait(); }", true),
        ("void main() { uint n = count; if (I > 0) n = 0; if (n == 0) return; barrier(); }", true),
        ("void own(out uint n) { n = I; } void main() { uint n = 0; own(n); if (n == 0) return; barrier(); }", true),
        ("uint own() { return I; } void main() { if (own() == 0) return; barrier(); }", true),
        ("void main() { if (x[0] == 0) return; barrier(); x[0] = 1; }", true),
        ("void main() { for (uint k = 0; k < 2; k++) { barrier(); if (I > 0) return; } }", true),
    ] {
        let module = module(&format!("{HEAD}{body}"));
        assert_eq!(module.fusable(&module.specialize(&[]).unwrap()).is_err(), is_harmful, "{body}");
    }
}

/// Two calls of one shader with one binding, with or without a barrier between them.
fn twice(has_barrier: bool, has_table: bool, variable: Option<u32>) -> Recipe {
    let call = |offset| {
        let push = Rows { offset, stride: 16, count: 1 };
        Call { shader: 0, role: Role::Plain, slots: vec![0], invocations: 0, workgroups: None, gate: None, push }
    };
    let elements = |calls: &[usize]| Node::Elements { end: 0, body: calls.iter().copied().map(Node::Call).collect() };
    let kind = DescriptorKind::Storage;
    Recipe {
        local_size: 256,
        span: (!has_barrier).then_some(256),
        slots: vec![Slot {
            kind,
            reads: true,
            writes: true,
            overlaps: false,
            crosses_workgroups: false,
            shared_words: None,
            variable,
        }],
        calls: vec![call(16), call(32)],
        body: if has_barrier { vec![elements(&[0]), Node::Barrier, elements(&[1])] } else { vec![elements(&[0, 1])] },
        words: 1,
        has_table,
    }
}

#[test]
fn the_output_of_other_compilers_is_understood_and_joined() {
    let glsl = format!(
        "#version 450\n{HEAD}
         layout(constant_id = 0) const int SIZE = 2;
         uint total = 7, table[SIZE + 1];
         uint mixed(uint value) {{ switch (value) {{ case 1: return three; case 2: break; }} return table[1] + total++; }}
         void main() {{ table[1] = 5; for (uint i = I; i < x.length(); i += GRID) x[i] = mixed(x[i]); }}"
    );
    let hlsl = "RWStructuredBuffer<uint> x;
        [[vk::push_constant]] cbuffer Push { uint zero, three, count; };
        [numthreads(64, 1, 1)] void main(uint3 id : SV_DispatchThreadID) { if (id.x < count) x[id.x] += three; }";
    for (source, language, expected) in [(&*glsl, SourceLanguage::GLSL, STRIDED), (hlsl, SourceLanguage::HLSL, EACH)] {
        for (form, module) in other_forms(source, language).iter().enumerate() {
            assert_eq!(owned(module, &LAUNCH), expected, "{language:?} in form {form}");
            let shader = (module, &module.specialize(&[]).unwrap());
            for (recipe, has_memory_model, bindings) in [
                (twice(false, false, None), true, 1),
                (twice(false, true, Some(0)), true, 1),
                (twice(true, true, None), true, 2),
                (twice(true, false, None), false, 1),
            ] {
                let fused = Module::fused(&recipe, &[shader, shader], has_memory_model);
                let interface = fused.unwrap_or_else(|error| panic!("form {form}: {error}")).specialize(&[]).unwrap();
                assert_eq!((interface.local_size, interface.bindings.len()), ([256, 1, 1], bindings));
                assert_eq!(
                    interface.features.contains(&"vulkanMemoryModel"),
                    has_memory_model && recipe.has_barriers()
                );
            }
        }
    }
}
