//! The device's limits on a dispatch: work at each limit runs, and work past it is refused.

use tickgraph::{Algorithm, Binding, Dispatch, ErrorKind, Op, Options, Sequence, Tensor, View, Workgroups};

use crate::fixtures::{Counter, assert_limit};
use crate::support::{
    add_one, fails_with, failure, glsl, lowered, manager, manager_with, skip, weakened_manager, weakened_world, world,
};

#[test]
fn work_at_a_limit_runs_and_past_it_fails_alone_with_the_value_and_the_limit() {
    let limits = lowered(|limits| {
        (limits.workgroups, limits.local_size, limits.invocations) = ([4, 5, 6], [256, 32, 8], 256);
        (limits.shared_bytes, limits.push_bytes, limits.sets) = (1024, 8, 2);
        (limits.storage_buffers, limits.uniform_buffers, limits.uniform_binding_bytes) = (3, 2, 64);
    });
    let mut world = weakened_world(Options::default(), limits);
    let bystander = Counter::new(&mut world, "bystander");
    let [out, floats] = [1, 64].map(|len| world.spawn(Tensor::zeros::<f32>(len)).id());
    let with = |declarations: &str, value: &str| {
        let common = "layout(binding = 0) buffer Out { float result; }; layout(constant_id = 0) const int N = 1;";
        Algorithm::new(glsl(&format!("{common} {declarations} void main() {{ result = 1.0 + {value}; }}"))).bind(out)
    };
    let groups = |axis: usize, n: u32| {
        with("", "0").workgroups(std::array::from_fn::<_, 3, _>(|i| if i == axis { n } else { 1 }))
    };
    let local = |layout: &str, n: u32| with(&format!("layout({layout}) in;"), "0").constant(1, n);
    let copies = |n: u32| Binding::array(vec![View::new(floats, 0..4); n as usize]);

    // How to make an algorithm of size `n`, the largest `n` that fits, and the value and limit one above that.
    type Case<'a> = (&'a dyn Fn(u32) -> Algorithm, u32, (u128, u64), &'a str);
    let cases: [Case; 12] = [
        (&|n| groups(0, n), 4, (5, 4), "workgroups along x"),
        (&|n| groups(1, n), 5, (6, 5), "workgroups along y"),
        (&|n| groups(2, n), 6, (7, 6), "workgroups along z"),
        (&|n| local("local_size_y_id = 1", n), 32, (33, 32), "local size along y"),
        (&|n| local("local_size_z_id = 1", n), 8, (9, 8), "local size along z"),
        (&|n| local("local_size_x_id = 1, local_size_y = 16", n), 16, (272, 256), "invocations"),
        (&|n| with("shared float s[2 * N];", "(s[0] = 0)").constant("N", n), 128, (1032, 1024), "shared memory"),
        (
            &|n| {
                let pushed = with("layout(push_constant) uniform P { float p[N]; };", "p[0]");
                pushed.constant("N", n).push("p", vec![0; n as usize])
            },
            2,
            (12, 8),
            "push constants",
        ),
        (
            &|n| with(&format!("layout(set = {}, binding = 1) buffer W {{ float w; }};", n - 1), "w").bind(floats),
            2,
            (3, 2),
            "descriptor sets",
        ),
        (
            &|n| with(&format!("layout(binding = 1) buffer W {{ float w; }} all[{n}];"), "all[0].w").bind(copies(n)),
            2,
            (4, 3),
            "storage buffers",
        ),
        (
            &|n| with(&format!("layout(binding = 1) uniform W {{ float w; }} all[{n}];"), "all[0].w").bind(copies(n)),
            2,
            (3, 2),
            "uniform blocks",
        ),
        (
            &|n| with("layout(binding = 1) uniform W { float w; };", "w").bind(View::new(floats, 0..n.into())),
            16,
            (68, 64),
            "size in bytes",
        ),
    ];
    for (round, (algorithm, most, expected, what)) in (1..).zip(cases) {
        let [fits, passes] = [most, most + 1].map(|n| world.spawn(algorithm(n).named(format!("size {n}"))).id());
        let runs = [fits, passes].map(|it| world.spawn(Sequence::new().fill(out, 0.0_f32).dispatch(it)).id());
        let [ran, refused] = runs.map(|sequence| world.gpu().run(sequence).unwrap());
        assert_eq!(bystander.count(&mut world).unwrap(), round as f32);
        world.gpu().wait(&ran).unwrap();
        assert_limit(
            &fails_with(world.gpu().wait(&refused), &[&format!("algorithm `size {}`", most + 1), what]),
            expected,
        );
        assert_eq!(world.gpu().read::<f32>(out).unwrap(), [1.0], "{what}");
        world.gpu().settle().unwrap();
        assert_eq!(failure(&world, passes).unwrap_err().root_cause().entity(), Some(passes));
    }
}

#[test]
fn default_and_replaced_workgroups_are_checked_too() {
    let gpu = weakened_manager(Options::default(), lowered(|limits| limits.workgroups = [4; 3]));
    let tensor = gpu.zeros::<f32>(1024).unwrap();
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(&tensor)).unwrap();
    assert_limit(&gpu.eval(Op::dispatch(Dispatch::new(&add).workgroups(u32::MAX))).unwrap_err(), (u32::MAX.into(), 4));
    tensor.resize(1025).unwrap();
    assert_limit(&gpu.eval(Op::dispatch(&add)).unwrap_err(), (5, 4));
    tensor.resize(1024).unwrap();
    gpu.eval(Op::dispatch(&add)).unwrap();
    assert_eq!(tensor.read().unwrap(), [1.0; 1024]);
}

#[test]
fn a_misaligned_view_cannot_be_bound_but_can_be_copied_and_filled() {
    let limits = lowered(|limits| (limits.storage_alignment, limits.uniform_alignment) = (256, 256));
    let gpu = weakened_manager(Options::default(), limits);
    let tensor = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(128).named("x")).unwrap();
    let uniform = glsl(
        "layout(binding = 0) uniform U { float u; }; layout(binding = 1) buffer V { float v; }; void main() { v = u; }",
    );
    for algorithm in [
        Algorithm::new(add_one()).bind(tensor.view(63..64)),
        Algorithm::new(uniform).bind(tensor.view(63..64)).bind(&tensor),
    ] {
        let error = fails_with(gpu.algorithm(algorithm), &["tensor `x`", "binding 0"]);
        assert!(matches!(error.kind(), ErrorKind::Misaligned { value: 252, alignment: 256, .. }), "{error}");
    }
    let add = gpu.algorithm(Algorithm::new(add_one()).bind(tensor.view(64..65))).unwrap();
    gpu.eval(
        Sequence::new()
            .fill(tensor.view(63..64), 2.0_f32)
            .copy(tensor.view(63..64), tensor.view(64..65))
            .dispatch(&add),
    )
    .unwrap();
    assert_eq!(tensor.read_range(62..66).unwrap(), [0.0, 2.0, 3.0, 0.0]);
}

#[test]
fn zero_workgroups_are_skipped_and_their_dependents_run() {
    let mut world = world();
    let counter = Counter::new(&mut world, "x");
    let [counts, empty] = [Tensor::new(&[1_u32, 0, 1]), Tensor::zeros::<f32>(0)].map(|it| world.spawn(it).id());
    let add = || Algorithm::new(add_one()).bind(counter.tensor);
    for (round, (nothing, issued)) in (1..).zip([
        (add().workgroups(0), 1),
        (add().workgroups([3, 0]), 1),
        (add().workgroups([1, 1, 0]), 1),
        (Algorithm::new(add_one()).bind(empty), 1),
        (add().workgroups(Workgroups::indirect(counts)), 3),
    ]) {
        let (nothing, before) = (world.spawn(nothing).id(), world.gpu().stats().dispatches);
        let first = world.spawn(Sequence::new().dispatch(nothing)).id();
        let second = world.spawn(Sequence::new().dispatch(counter.add).after(first)).id();
        let ticket = world.gpu().run_all([second, first]).unwrap();
        world.gpu().wait(&ticket).unwrap();
        assert_eq!(
            (counter.read(&mut world).unwrap(), world.gpu().stats().dispatches - before),
            (round as f32, issued)
        );
    }
    assert_eq!(world.gpu().stats().pipelines, 1, "the one that clamps is the scheduler's own");
}

#[test]
fn a_float_control_is_refused_unless_the_device_has_it() {
    let property = "shaderRoundingModeRTEFloat32";
    let rounding = glsl(
        "#extension GL_EXT_spirv_intrinsics : require
         spirv_execution_mode(capabilities = [4467], 4462, 32);
         layout(binding = 0) buffer V { float v; }; void main() { v *= 0.1; }",
    );
    for options in [Options::default(), Options::default().without_feature(property)] {
        let gpu = manager_with(options);
        let algorithm = gpu.algorithm(Algorithm::new(rounding.clone()).bind(&gpu.zeros::<f32>(1).unwrap()));
        if gpu.device_info().unwrap().supports(property) {
            gpu.eval(Op::dispatch(&algorithm.unwrap())).unwrap();
        } else {
            assert!(matches!(fails_with(algorithm, &[property]).kind(), ErrorKind::MissingFeature { .. }));
        }
    }
}

#[test]
fn an_extension_without_its_features_does_not_admit_a_shader_that_needs_them() {
    let extension = "VK_KHR_shader_subgroup_rotate";
    let rotate = Algorithm::new(glsl(
        "#extension GL_KHR_shader_subgroup_rotate : require
         layout(binding = 0) buffer V { float v; }; void main() { v = subgroupRotate(v, 1u); }",
    ));
    let refusal =
        |gpu: &tickgraph::Manager| gpu.algorithm(rotate.clone().bind(&gpu.zeros::<f32>(1).unwrap())).unwrap_err();
    if matches!(refusal(&manager()).kind(), ErrorKind::Shader(_)) {
        return skip("this compiler has no subgroupRotate");
    }
    match tickgraph::Manager::with_options(Options::default().extension(extension)) {
        Ok(gpu) => drop(fails_with(Err::<(), _>(refusal(&gpu)), &[extension, "adopted device"])),
        Err(error) => skip(&error.to_string()),
    }
}
