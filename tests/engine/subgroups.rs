//! Algorithms that require a subgroup size.

use tickgraph::{Algorithm, Batching, ErrorKind, Fusion, Options, Sequence};

use crate::support::{fails_with, glsl, manager_with};

#[test]
fn a_required_size_is_either_given_or_a_missing_feature() {
    let gpu = manager_with(Options::default().batching(Batching::Always).fusion(Fusion::Always));
    let sum = gpu.zeros::<u32>(1).unwrap();
    let count = glsl(
        "#extension GL_KHR_shader_subgroup_arithmetic : require
         layout(local_size_x = 128) in; layout(binding = 0) buffer Sum { uint sum; };
         void main() { uint size = subgroupAdd(1); if (gl_LocalInvocationIndex == 0) sum += size; }",
    );
    let with = |size| gpu.algorithm(Algorithm::new(count.clone()).bind(&sum).subgroup_size(size));
    let mut given = Vec::new();
    for size in (0..=8).map(|power| 1 << power) {
        match with(size) {
            Ok(algorithm) => {
                let twice =
                    gpu.sequence(Sequence::new().fill(&sum, 0_u32).dispatch(&algorithm).dispatch(&algorithm)).unwrap();
                twice.eval().unwrap();
                assert_eq!(sum.read().unwrap(), [2 * size]);
                assert!(
                    gpu.plan([&twice]).unwrap().apart.iter().any(|it| it.reason.contains("requires a subgroup size"))
                );
                given.push(size);
            }
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::MissingFeature { .. }), "{error}");
                assert!(error.to_string().contains(&format!("a subgroup size of {size}")));
            }
        }
    }
    assert!(given.contains(&gpu.device_info().unwrap().subgroup_size) && !given.contains(&256));
    fails_with(with(24), &["power of two", "24"]);
}
