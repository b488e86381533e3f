//! Storage images.

use tickgraph::half::f16;
use tickgraph::{Algorithm, Memory, Op, Queue, Sequence, Tensor};

use crate::support::{add_one, fails_with, glsl, manager};

#[test]
fn a_shader_transposes_2d_images_of_each_channel_count() {
    let gpu = manager();
    let transpose = glsl(
        "layout(local_size_x = 2, local_size_y = 2) in;
         layout(binding = 0, FORMAT) uniform image2D source;
         layout(binding = 1, FORMAT) uniform image2D target;
         void main() {
             ivec2 at = ivec2(gl_GlobalInvocationID.xy);
             if (all(lessThan(at, imageSize(source)))) imageStore(target, at.yx, imageLoad(source, at));
         }",
    );
    for (format, channels) in [("r32f", 1), ("rg32f", 2), ("rgba32f", 4)] {
        let values: Vec<f32> = (0..3 * 5 * channels).map(|index| index as f32).collect();
        let source = gpu.add_tensor::<f32>(Tensor::new(&values).with_shape([3, 5, channels]).image_2d()).unwrap();
        let target = gpu.add_tensor::<f32>(Tensor::zeros::<f32>([5, 3, channels]).image_2d()).unwrap();
        let flat = gpu.zeros::<f32>(15 * channels).unwrap();
        let transpose = gpu
            .algorithm(Algorithm::new(transpose.clone().define("FORMAT", format)).bind_all([&source, &target]))
            .unwrap();
        gpu.eval(Sequence::new().dispatch(&transpose).copy(&target, &flat)).unwrap();
        let texels = (0..5).flat_map(|x| (0..3).map(move |y| y * 5 + x));
        let expected: Vec<f32> =
            texels.flat_map(|texel| (0..channels).map(move |c| (texel * channels + c) as f32)).collect();
        assert_eq!((flat.read().unwrap(), target.read().unwrap()), (expected.clone(), expected));
    }
}

#[test]
fn a_3d_image_takes_partial_writes_copies_and_fills() {
    let gpu = manager();
    let [image, twin] = [(); 2].map(|()| gpu.add_tensor::<u32>(Tensor::zeros::<u32>([4, 3, 5]).image_3d()).unwrap());
    let tag = glsl(
        "layout(binding = 0, r32ui) uniform uimage3D image;
         void main() { uvec3 at = gl_WorkGroupID; imageAtomicAdd(image, ivec3(at), 100u * (at.x + 5u * at.y + 15u * at.z)); }",
    );
    let (tag, sevens) = (gpu.algorithm(Algorithm::new(tag).bind(&image)).unwrap(), gpu.tensor(&[7_u32; 4]).unwrap());
    image.write_at(3, &[1; 50]).unwrap();
    gpu.eval(Sequence::new().copy(&sevens, image.view(13..17)).fill(image.view(56..59), 9_u32).on(Queue::Transfer))
        .unwrap();
    gpu.eval(Sequence::new().dispatch(&tag).copy(&image, &twin).swap(&image, &twin)).unwrap();
    let first = |index| match index {
        13..17 => 7,
        3..53 => 1,
        56..59 => 9,
        _ => 0,
    };
    let expected: Vec<u32> = (0..60).map(|index| first(index) + 100 * index).collect();
    assert_eq!(twin.read_range(7..58).unwrap(), expected[7..58]);
    assert_eq!(image.read().unwrap(), expected);
}

#[test]
fn normalized_and_half_images_convert() {
    let gpu = manager();
    let bytes =
        gpu.add_tensor::<u8>(Tensor::new(&[0_u8, 255, 0, 255]).with_shape([1, 1, 4]).image_2d().normalized()).unwrap();
    let halves = gpu.add_tensor::<f16>(Tensor::zeros::<f16>([1, 1, 4]).image_2d()).unwrap();
    let convert = glsl(
        "layout(binding = 0, rgba8) uniform image2D source;
         layout(binding = 1, rgba16f) uniform image2D target;
         void main() { imageStore(target, ivec2(0), imageLoad(source, ivec2(0)) + 0.5); }",
    );
    gpu.eval(Op::dispatch(&gpu.algorithm(Algorithm::new(convert.clone()).bind(&bytes).bind(&halves)).unwrap()))
        .unwrap();
    assert_eq!(halves.read().unwrap(), [0.5, 1.5, 0.5, 1.5].map(f16::from_f32));
    fails_with(
        gpu.algorithm(Algorithm::new(convert).bind(&halves).bind(&halves)),
        &["2D image of rgba8", "2D image of rgba16f"],
    );
}

#[test]
fn what_an_image_cannot_be_is_refused() {
    let gpu = manager();
    let image = |shape: &[u64]| Tensor::zeros::<f32>(shape).image_2d();
    fails_with(gpu.add_tensor::<f32>(image(&[2, 2, 3])), &["1, 2 or 4 channels", "[2, 2, 3]"]);
    fails_with(gpu.add_tensor::<f32>(image(&[4])), &["[4]", "height, width"]);
    fails_with(gpu.add_tensor::<f32>(image(&[1, 1 << 20])), &["1048576", "above the limit"]);
    fails_with(gpu.add_tensor::<f32>(image(&[2, 2]).with_memory(Memory::Host)), &["mapped"]);
    fails_with(gpu.add_tensor::<f64>(Tensor::zeros::<f64>([2, 2]).image_2d()), &["f64"]);
    let image = gpu.add_tensor::<f32>(image(&[2, 2, 2])).unwrap();
    fails_with(image.write_at(1, &[0.0; 2]), &["not a multiple of 8"]);
    fails_with(gpu.algorithm(Algorithm::new(add_one()).bind(&image)), &["a buffer at", "is an image"]);
}
