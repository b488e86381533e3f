//! Tensors that a shader is given by their addresses.

use tickgraph::{
    Algorithm, Batching, Dispatch, ErrorKind, Fusion, Memory, Op, Options, Sequence, Shader, Tensor, Uniform,
};

use crate::support::{fails_with, glsl, manager, manager_with};

/// Sets each of `into` to twice that of `from`. `block` declares those two.
fn double(block: &str) -> Shader {
    glsl(&format!(
        "#extension GL_EXT_buffer_reference : require
         layout(buffer_reference, buffer_reference_align = 4) buffer Floats {{ float at[]; }};
         {block}
         void main() {{ into.at[gl_WorkGroupID.x] = 2.0 * from.at[gl_WorkGroupID.x]; }}"
    ))
}

const PUSHED: &str = "layout(push_constant) uniform Pointers { Floats from; Floats into; };";
const UNIFORM: &str = "layout(binding = 0) uniform Pointers { Floats from; Floats into; };";

#[test]
fn addresses_follow_swaps_and_resizes() {
    for in_uniform in [false, true] {
        let gpu = manager_with(Options::default().batching(Batching::Always).fusion(Fusion::Always));
        let [from, into] = [gpu.tensor(&[1.0_f32, 3.0]).unwrap(), gpu.zeros(2).unwrap()];
        let algorithm = match in_uniform {
            true => {
                Algorithm::new(double(UNIFORM)).bind(Uniform::new().set_address("from", &from).set_address(1, &into))
            }
            false => Algorithm::new(double(PUSHED)).push_address("from", &from).push_address(1, &into),
        };
        let algorithm = gpu.algorithm(algorithm.workgroups(2)).unwrap();
        let rounds = gpu.sequence(Op::repeat(3, [Op::dispatch(&algorithm), Op::swap(&from, &into)])).unwrap();
        for factor in [8.0, 64.0, 512.0] {
            rounds.eval().unwrap();
            assert_eq!(from.read().unwrap(), [factor, 3.0 * factor]);
        }
        from.resize(100_000).unwrap();
        into.resize(100_000).unwrap();
        rounds.eval().unwrap();
        assert_eq!(from.read_range(0..3).unwrap(), [4096.0, 3.0 * 4096.0, 0.0]);
    }
}

#[test]
fn a_dispatch_can_address_views_and_scratch_memory() {
    let gpu = manager_with(Options::default().poison_scratch(true));
    let values = gpu.add_tensor::<f32>(Tensor::new(&[1.0_f32, 5.0, 0.0]).with_memory(Memory::Host)).unwrap();
    let scratch = gpu.add_tensor::<f32>(Tensor::zeros::<f32>(1).with_memory(Memory::Scratch)).unwrap();
    let there = Algorithm::new(double(PUSHED)).push_address("from", values.view(1..2)).push_address("into", &scratch);
    let there = gpu.algorithm(there).unwrap();
    let back = Dispatch::new(&there).push_address("from", &scratch).push_address(1, values.view(2..3));
    gpu.eval(Sequence::new().dispatch(&there).dispatch(back)).unwrap();
    assert_eq!(values.read().unwrap(), [1.0, 5.0, 20.0]);
}

#[test]
fn an_addressed_tensor_lives_as_long_as_it_is_needed() {
    let gpu = manager();
    let into = gpu.zeros::<f32>(1).unwrap();
    let from = gpu.tensor(&[4.0_f32]).unwrap();
    let algorithm = Algorithm::new(double(PUSHED)).push_address("from", &from).push_address("into", &into);
    let run = gpu.sequence(Op::dispatch(&gpu.algorithm(algorithm).unwrap())).unwrap();
    drop(from);
    let _would_take_its_place = gpu.tensor(&[9.0_f32]).unwrap();
    run.eval().unwrap();
    assert_eq!(into.read().unwrap(), [8.0]);
    gpu.destroy(&into).unwrap();
    assert!(matches!(run.eval().unwrap_err().root_cause().kind(), ErrorKind::NotLive));
}

#[test]
fn a_path_reaches_into_arrays_and_structs() {
    let gpu = manager();
    let [from, into] = [gpu.tensor(&[4.0_f32]).unwrap(), gpu.zeros(1).unwrap()];
    let block = "struct Pair { Floats both[2]; }; layout(push_constant) uniform Pointers { float unused; Pair pair; };
                 #define from pair.both[0]
                 #define into pair.both[1]";
    let algorithm = Algorithm::new(double(block)).push("unused", 1);
    let algorithm = algorithm.push_address("pair.both[1]", &into).push_address("pair.both[0]", &from);
    gpu.eval(Op::dispatch(&gpu.algorithm(algorithm.clone()).unwrap())).unwrap();
    assert_eq!(into.read().unwrap(), [8.0]);
    fails_with(gpu.algorithm(algorithm.push_address("unused", &from)), &["`unused`", "takes a buffer reference"]);
}

#[test]
fn an_image_has_no_address_and_a_device_may_have_none() {
    let gpu = manager();
    let image = gpu.add_tensor::<f32>(Tensor::zeros::<f32>([1, 1]).image_2d()).unwrap();
    let algorithm = Algorithm::new(double(PUSHED)).push_address("from", &image).push_address("into", &image);
    fails_with(gpu.algorithm(algorithm), &["is an image, which has none"]);

    let gpu = manager_with(Options::default().without_feature("bufferDeviceAddress"));
    let values = gpu.zeros::<f32>(1).unwrap();
    let keeps = glsl("layout(push_constant) uniform P { uvec2 address; }; void main() {}");
    let error =
        fails_with(gpu.algorithm(Algorithm::new(keeps).push_address("address", &values)), &["bufferDeviceAddress"]);
    assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }));
}
