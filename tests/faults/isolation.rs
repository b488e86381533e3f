//! No tensor shows through another: not by an overrun, and not in recycled memory.

use tickgraph::{Algorithm, Manager, Memory, Op, Options, Tensor, TensorHandle};

use crate::fixtures::READABLE;
use crate::support::{glsl, manager, manager_with};

const SECRET: u32 = 0x5ec2e7;

/// The values on the device, which a plain read might answer from the host's copy.
fn on_device(gpu: &Manager, tensor: &TensorHandle<u32>) -> Vec<u32> {
    let witness = gpu.add_tensor(Tensor::zeros::<u32>(tensor.len()).with_memory(Memory::DeviceOnly)).unwrap();
    gpu.eval(Op::copy(tensor, &witness)).unwrap();
    witness.read().unwrap()
}

#[test]
fn an_overrun_neither_changes_nor_sees_other_tensors_which_share_a_buffer_only_if_that_is_safe() {
    let overrun = glsl(
        "layout(binding = 0) buffer V { uint v[]; };
         layout(binding = 1) buffer Seen { uint seen[]; };
         void main() {
             // Past the end, and before the start.
             uint i = gl_WorkGroupID.x - 500u;
             seen[gl_WorkGroupID.x] = v[i];
             v[i] = 2u;
         }",
    );
    for options in [Options::default(), Options::default().without_feature("robustBufferAccess2")] {
        let gpu = manager_with(options);
        for (memory, len) in READABLE.into_iter().zip([8, 64, 1, 65]) {
            let new = |value| gpu.add_tensor::<u32>(Tensor::new(&vec![value; len]).with_memory(memory)).unwrap();
            let ([before, victim, after], seen) = ([SECRET, 1, SECRET].map(new), gpu.zeros::<u32>(1000).unwrap());
            gpu.eval(Op::dispatch(
                &gpu.algorithm(Algorithm::new(overrun.clone()).bind_all([&victim, &seen]).workgroups(1000)).unwrap(),
            ))
            .unwrap();
            let values = [&before, &victim, &after].map(|tensor| on_device(&gpu, tensor));
            assert_eq!(values, [SECRET, 2, SECRET].map(|value| vec![value; len]), "{memory:?}");
            assert!(!seen.read().unwrap().contains(&SECRET));

            let [first, second] = [&before, &victim].map(|tensor| tensor.raw_buffer().unwrap().buffer());
            assert_eq!(first == second, gpu.device_info().unwrap().supports("robustBufferAccess2"));
        }
    }
}

#[test]
fn an_address_reaches_any_tensor_whatever_is_bound() {
    let gpu = manager();
    let unbound = gpu.tensor(&[3.0_f32]).unwrap();
    gpu.eval(Op::dispatch(&gpu.algorithm(crate::support::double_by_address(&unbound)).unwrap())).unwrap();
    assert_eq!(unbound.read().unwrap(), [6.0]);
}

#[test]
fn recycled_memory_reads_as_zero() {
    for options in
        [Options::default(), Options::default().without_feature("robustBufferAccess2").gather_transfers(false)]
    {
        let gpu = manager_with(options);
        let soil = |tensor: Tensor| drop(on_device(&gpu, &gpu.add_tensor(tensor).unwrap()));
        for (memory, len) in READABLE.into_iter().flat_map(|memory| [(memory, 100), (memory, 200_000)]) {
            let zeros =
                |len: usize| gpu.add_tensor::<u32>(Tensor::zeros::<u32>(len as u64).with_memory(memory)).unwrap();
            let secrets = || Tensor::new(&vec![SECRET; len]).with_memory(memory);
            soil(secrets());
            assert!(on_device(&gpu, &zeros(len)) == vec![0; len], "{memory:?}");

            let grown = zeros(1);
            soil(secrets());
            grown.resize(len as u64).unwrap();
            assert!(on_device(&gpu, &grown) == vec![0; len], "{memory:?}");
        }
        soil(Tensor::new(&[SECRET; 64]).with_shape([8, 8]).image_2d());
        assert_eq!(on_device(&gpu, &gpu.add_tensor(Tensor::zeros::<u32>([8, 8]).image_2d()).unwrap()), [0; 64]);
    }
}
