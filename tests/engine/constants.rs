//! Shaders' sources, constants and features.

use std::sync::{Arc, Mutex};

use tickgraph::{Algorithm, ErrorKind, Manager, Op, Options, Sequence, Shader, TensorHandle};

use crate::support::{
    NO_NUMBER_TYPES, add_one, double_by_address, fails_with, glsl, lacks_number_types, manager, manager_with, skip,
};

fn run<T: bytemuck::Pod>(gpu: &Manager, algorithm: Algorithm, out: &TensorHandle<T>) -> Vec<T> {
    gpu.eval(Op::dispatch(&gpu.algorithm(algorithm.bind(out)).unwrap())).unwrap();
    out.read().unwrap()
}

fn mixed() -> Algorithm {
    let shader = glsl(
        "layout(constant_id = 0) const float SCALE = 1.0;
         layout(constant_id = 4) const int OFFSET = 0;
         layout(constant_id = 7) const bool FLAG = false;
         layout(push_constant) uniform Knobs { uint count; vec2 pair; double wide; };
         layout(binding = 0) buffer Out { float seen[]; };
         void main() {
             seen[0] = SCALE; seen[1] = OFFSET; seen[2] = float(FLAG);
             seen[3] = count; seen[4] = pair.y; seen[5] = float(wide);
         }",
    );
    Algorithm::new(shader).workgroups(1)
}

#[test]
fn constants_of_mixed_types_are_set_by_name_or_position() {
    let gpu = manager();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    let seen = gpu.zeros::<f32>(6).unwrap();
    let named = mixed().constant("SCALE", 2).constant("OFFSET", -3).constant("FLAG", true);
    let named = named.push("wide", 6.5).push("count", 4).push("pair", [0.0, 5.0]);
    let placed =
        mixed().constant(0, 2.0).constant(4, -3).constant(7, true).push(0, 4_u8).push(1, [0, 5]).push(2, 6.5_f32);
    for algorithm in [named, placed] {
        gpu.eval(Op::fill(&seen, 0.0_f32)).unwrap();
        assert_eq!(run(&gpu, algorithm, &seen), [2.0, -3.0, 1.0, 4.0, 5.0, 6.5]);
    }
    assert_eq!(gpu.stats().unwrap().pipelines, 1);
}

#[test]
fn constants_that_do_not_fit_name_both_sides() {
    let gpu = manager();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    let seen = gpu.zeros::<f32>(6).unwrap();
    let complete = || mixed().bind(&seen).push("count", 1).push("pair", [0, 0]).push("wide", 0);
    fails_with(gpu.algorithm(complete().constant("SCALES", 1)), &["SCALES", "`SCALE`"]);
    fails_with(gpu.algorithm(complete().constant("OFFSET", 0.5)), &["OFFSET", "0.5"]);
    fails_with(gpu.algorithm(complete().push("count", -1)), &["count", "-1"]);
    fails_with(gpu.algorithm(complete().push("pair", [1, 2, 3])), &["pair", "2", "3"]);
    fails_with(gpu.algorithm(mixed().bind(&seen).push("count", 1)), &["pair"]);
    fails_with(gpu.algorithm(Algorithm::new(add_one()).bind(&seen).push("gain", 1)), &["no push constants", "gain"]);
}

#[test]
fn default_workgroups_follow_a_local_size_from_a_constant() {
    let gpu = manager();
    let shape = glsl(
        "layout(local_size_x_id = 0) in;
         layout(binding = 0) buffer Out { uint seen[]; };
         void main() { if (gl_GlobalInvocationID.x == 0) { seen[0] = gl_WorkGroupSize.x; seen[1] = gl_NumWorkGroups.x; } }",
    );
    let seen = gpu.zeros::<u32>([10, 10]).unwrap();
    assert_eq!(run(&gpu, Algorithm::new(shape).constant(0, 16), &seen)[..2], [16, 7]);
}

#[test]
fn includes_and_defines_reach_the_shader_and_spirv_runs_as_it_is() {
    let (gpu, dir) = (manager(), tempfile::tempdir().unwrap());
    std::fs::write(dir.path().join("triple.glsl"), "uint triple(uint x) { return 3u * x; }").unwrap();
    let source = "#version 450\n#include \"triple.glsl\"\nlayout(binding = 0) buffer V { uint v; };\nvoid main() { v += triple(BASE); }";
    std::fs::write(dir.path().join("main.comp"), source).unwrap();
    let (shader, out) = (Shader::file(dir.path().join("main.comp")).define("BASE", 7), gpu.zeros::<u32>(1).unwrap());
    assert_eq!(run(&gpu, Algorithm::new(shader.clone()), &out), [21]);

    let module = tickgraph_systems::shader::Compiler::new(None).compile(&shader).unwrap();
    std::fs::write(dir.path().join("main.spv"), bytemuck::cast_slice(module.words())).unwrap();
    assert_eq!(run(&gpu, Algorithm::new(Shader::spirv(module.words())), &out), [42]);
    assert_eq!(run(&gpu, Algorithm::new(Shader::file(dir.path().join("main.spv"))), &out), [63]);
    let cut = gpu.algorithm(Algorithm::new(Shader::spirv(&module.words()[..40])).bind(&out));
    assert!(matches!(cut.unwrap_err().kind(), ErrorKind::Shader(_)));
}

#[test]
fn atomics_and_subgroups_are_on() {
    let gpu = manager();
    let total = |extensions: &str, kind: &str, body: &str| {
        let extensions: String =
            extensions.split(' ').map(|name| format!("#extension GL_{name} : require\n")).collect();
        let source = format!(
            "{extensions}layout(local_size_x = 64) in; layout(binding = 0) buffer T {{ {kind} t; }}; void main() {{ {body} }}"
        );
        Algorithm::new(glsl(&source))
    };
    let wide =
        total("EXT_shader_explicit_arithmetic_types EXT_shader_atomic_int64", "uint64_t", "atomicAdd(t, 1ul << 40);");
    let out = gpu.zeros::<u64>(1).unwrap();
    if gpu.device_info().unwrap().supports("shaderBufferInt64Atomics") {
        assert_eq!(run(&gpu, wide, &out), [1 << 46]);
    } else {
        fails_with(gpu.algorithm(wide.bind(&out)), &["shaderBufferInt64Atomics"]);
    }
    let grouped = total(
        "KHR_shader_subgroup_arithmetic",
        "uint",
        "uint sum = subgroupAdd(2u); if (subgroupElect()) atomicAdd(t, sum);",
    );
    assert_eq!(run(&gpu, grouped, &gpu.zeros::<u32>(1).unwrap()), [128]);

    let (float, out) = (total("EXT_shader_atomic_float", "float", "atomicAdd(t, 0.5);"), gpu.zeros::<f32>(1).unwrap());
    if gpu.device_info().unwrap().supports("shaderBufferFloat32AtomicAdd") {
        assert_eq!(run(&gpu, float, &out), [32.0]);
    } else {
        fails_with(gpu.algorithm(float.bind(&out)), &["shaderBufferFloat32AtomicAdd"]);
    }
}

#[test]
fn a_shader_that_needs_a_missing_feature_fails_alone() {
    let gpu = manager_with(Options::default().without_feature("shaderFloat64"));
    let seen = gpu.zeros::<f32>(6).unwrap();
    let error =
        fails_with(gpu.algorithm(mixed().bind(&seen)), &["needs shaderFloat64", &gpu.device_info().unwrap().name]);
    assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }));
    assert_eq!(run(&gpu, Algorithm::new(add_one()), &seen), [1.0; 6]);
}

#[test]
fn a_shader_that_follows_addresses_is_ordered_against_everything() {
    let gpu = manager();
    let tensor = gpu.tensor(&[1.0_f32]).unwrap();
    let double = gpu.algorithm(double_by_address(&tensor)).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    let sequence = gpu.sequence(Sequence::new().dispatch(&add).dispatch(&double).dispatch(&add)).unwrap();
    assert_eq!(gpu.plan([&sequence]).unwrap().levels.len(), 3);
    sequence.eval().unwrap();
    assert_eq!(tensor.read().unwrap(), [5.0]);
    gpu.eval(Op::dispatch(&double)).unwrap();
    assert_eq!(tensor.read().unwrap(), [10.0]);
}

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn printf_reaches_the_log_when_debugging() {
    let lines = Lines::default();
    let writer = lines.clone();
    // The layer reports from a thread of its own, which only a global subscriber hears.
    tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
    let say = glsl(
        "#extension GL_EXT_debug_printf : require
         layout(binding = 0) buffer V { int v; };
         void main() { debugPrintfEXT(\"the answer is %d\", v); v = 0; }",
    );
    for (debug, answer) in [(false, 41), (true, 42)] {
        let gpu = manager_with(Options::default().debug(debug));
        assert_eq!(run(&gpu, Algorithm::new(say.clone()), &gpu.tensor(&[answer]).unwrap()), [0]);
    }
    let log = String::from_utf8(lines.0.lock().unwrap().clone()).unwrap();
    assert!(log.contains("tickgraph::printf") && log.contains("the answer is 42") && !log.contains("is 41"), "{log}");
}

#[test]
fn a_new_algorithm_reads_a_changed_file_again() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("set.comp");
    let gpu = manager_with(Options::default().cache_dir(None));
    let x = gpu.zeros::<u32>(1).unwrap();
    for value in [1, 22] {
        std::fs::write(
            &path,
            format!("#version 450\nlayout(binding = 0) buffer V {{ uint v; }}; void main() {{ v = {value}; }}"),
        )
        .unwrap();
        let set = gpu.algorithm(Algorithm::new(Shader::file(&path)).bind(&x)).unwrap();
        gpu.eval(Op::dispatch(&set)).unwrap();
        assert_eq!(x.read().unwrap(), [value]);
        gpu.destroy(&set).unwrap();
    }
}
