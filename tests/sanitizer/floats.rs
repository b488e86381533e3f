//! NaNs and infinities.

use tickgraph::half::f16;
use tickgraph::ops::Reduce;
use tickgraph::{Algorithm, Manager, Options, Sequence, Tensor};

use crate::support::{Checked, NO_NUMBER_TYPES, glsl, lacks_number_types, manager_with, skip};
use crate::{counting, finds, kernel, run, run_on_two, sanitized};

fn trapping() -> Checked<Manager> {
    manager_with(Options::default().trap_nan(true))
}

#[test]
fn the_first_dispatch_to_write_one_is_named() {
    let gpu = trapping();
    let [x, y, z] = ["x", "y", "z"].map(|name| counting(&gpu, name, 128));
    let divide = Algorithm::new(kernel("", "y[i] = 1.0 / (x[i] - 70.0);")).bind(&x).bind(&y).named("divide");
    let spread = Algorithm::new(kernel("", "y[i] = x[70] * x[0];")).bind(&y).bind(&z).named("spread");
    let [divide, spread] = [divide, spread].map(|algorithm| gpu.algorithm(algorithm).unwrap());
    let parts = ["`divide`", "an infinity", "invocation 70 of workgroup 1 writes it to element 70 of tensor `y`"];
    finds(gpu.eval(Sequence::new().dispatch(&divide).dispatch(&spread)), &parts);
}

#[test]
fn each_option_looks_only_for_its_own_bugs() {
    let nan = kernel("", "y[i] = i == 9 ? uintBitsToFloat(0xffc00000u + uint(x[i])) : 3.4e38;");
    finds(run_on_two(&trapping(), nan.clone()), &["a NaN", "element 9 of tensor `y`"]);
    assert!(run_on_two(&sanitized(), nan).unwrap()[9].is_nan());
    assert_eq!(run_on_two(&trapping(), kernel("", "y[0] = x[1];")).unwrap()[0], 1.0);
}

#[test]
fn one_that_is_not_stored_as_a_float_is_left_alone() {
    let body = "float infinity = 1.0 / x[0]; tile[local] = infinity; words[i] = floatBitsToUint(tile[local]);";
    let shader = kernel("shared float tile[64]; layout(binding = 1) buffer W { uint words[]; };", body);
    assert_eq!(run_on_two(&trapping(), shader).unwrap()[0], f32::INFINITY);
}

#[test]
fn one_inside_a_struct_is_named_by_its_element() {
    let shader = glsl(
        "struct Body { vec3 position; float mass; };
         layout(binding = 0) buffer Bodies { Body bodies[]; };
         void main() { bodies[1] = Body(vec3(1.0, 1.0 / bodies[0].position.x, 1.0), 1.0); }",
    );
    let gpu = trapping();
    let bodies = counting(&gpu, "bodies", 8);
    finds(run(&gpu, Algorithm::new(shader).bind(&bodies).workgroups(1)), &["element 5 of tensor `bodies`"]);
}

#[test]
fn halves_and_doubles_have_their_own_range() {
    let gpu = trapping();
    if lacks_number_types(&gpu) {
        return skip(NO_NUMBER_TYPES);
    }
    let square = |ty: &str| {
        Algorithm::new(glsl(&format!(
            "#extension GL_EXT_shader_explicit_arithmetic_types : require
             layout(binding = 0) buffer V {{ {ty} v[]; }};
             void main() {{ v[gl_WorkGroupID.x] *= v[gl_WorkGroupID.x]; }}"
        )))
    };
    let halves = gpu.tensor(&[255.0, 256.0].map(f16::from_f32)).unwrap();
    finds(run(&gpu, square("float16_t").bind(&halves)), &["an infinity", "element 1 of"]);
    let doubles = gpu.tensor(&[1e150_f64, 1e160]).unwrap();
    finds(run(&gpu, square("double").bind(&doubles)), &["an infinity", "element 1 of"]);
}

#[test]
fn an_operator_may_keep_infinities_to_itself() {
    let gpu = trapping();
    // Most tiles have no live value, so their minimum is an infinity.
    let x = gpu.add_tensor::<f32>(Tensor::new(&vec![3.0_f32; 1 << 18])).unwrap();
    let (least, count) = (gpu.zeros::<f32>(1).unwrap(), gpu.tensor(&[5_u32]).unwrap());
    run(&gpu, Algorithm::operator(Reduce::min()).bind(&x).bind(&least).bind(&count)).unwrap();
    assert_eq!(least.read().unwrap(), [3.0]);
}
