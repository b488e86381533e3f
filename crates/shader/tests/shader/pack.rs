//! Values into the bytes of a block.

use tickgraph_shader::{Member, Scalar, ShaderError, Type, Value};

use crate::{entry, interface};

fn push(members: &str) -> Type {
    let code = format!(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Node {{ uint value; }};
        struct Light {{ vec2 at; bool on; }};
        layout(push_constant) uniform Push {{ {members} }};
        void main() {{}}"
    );
    interface(&code).push.unwrap()
}

fn words(ty: &Type, value: impl Into<Value>) -> Vec<u32> {
    ty.pack(&value.into()).unwrap().as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

#[test]
fn members_go_by_name_position_or_order_with_padding() {
    let ty = push("int count; uvec3 size; float rate;");
    let expected = [u32::MAX, 0, 0, 0, 1, 2, 3, 2.0_f32.to_bits()];
    let named = vec![entry("rate", 9), entry(1, [1, 2, 3]), entry("count", -1.0), entry(2, 2)];
    assert_eq!(words(&ty, Value::Members(named)), expected);
    assert_eq!(words(&ty, Value::List(vec![(-1).into(), [1, 2, 3].into(), 2.0.into()])), expected);
}

#[test]
fn arrays_of_structs_keep_their_stride() {
    let light = |x: f32, on| Value::Members(vec![entry("on", on), entry("at", [x, 0.0])]);
    let expected = [1.0_f32.to_bits(), 0, 1, 0, 2.0_f32.to_bits(), 0, 0, 0];
    assert_eq!(words(&push("Light lights[2];"), [[light(1.0, true), light(2.0, false)]]), expected);
}

#[test]
fn matrices_are_given_by_column_however_they_are_stored() {
    let floats = |ty: &Type, value: Value| words(ty, [value]).into_iter().map(f32::from_bits).collect::<Vec<_>>();
    for value in [Value::from([[1, 2, 3], [4, 5, 6]]), Value::from([1, 2, 3, 4, 5, 6])] {
        assert_eq!(floats(&push("mat2x3 m;"), value.clone()), [1., 2., 3., 0., 4., 5., 6., 0.]);
        assert_eq!(floats(&push("layout(row_major) mat2x3 m;"), value), [1., 4., 2., 5., 3., 6.]);
    }
}

#[test]
fn an_address_fits_a_reference_or_a_uvec2() {
    assert_eq!(words(&push("Node node; uvec2 raw;"), [0x1_0000_0002_u64, 0x3_0000_0004]), [2, 1, 4, 3]);
}

#[test]
fn mistakes_name_both_sides() {
    let ty = push("uint count; Light light;");
    let error = |entries| ty.pack(&Value::Members(entries)).unwrap_err().to_string();
    let with_light = |at: Value| vec![entry("count", 1), entry("light", Value::List(vec![at, true.into()]))];
    assert_eq!(
        error(vec![entry("cuont", 1)]),
        "`Push` has no member `cuont` (did you mean `count`?); it has `count` (uint), `light` (Light)"
    );
    assert_eq!(error(vec![entry(2, 1)]), "`Push` has no member #2; it has `count` (uint), `light` (Light)");
    assert_eq!(error(vec![entry("count", 1)]), "`Push` needs a value for `light` (Light); it was given `count` (uint)");
    assert_eq!(error(with_light([1, 2, 3].into())), "`Push.light.at`: vec2 takes 2 values, found 3");
    assert_eq!(error(with_light(1.into())), "`Push.light.at`: expected a list for vec2, found 1");
    assert_eq!(
        error(with_light([0.0, 1e39].into())),
        "`Push.light.at.y`: 1e39 is out of range for f32, whose limit is 3.4028235e38"
    );
    assert_eq!(ty.pack(&[1, 2, 3].into()).unwrap_err().to_string(), "`Push`: Push takes 2 values, found 3");
}

fn array(element: Type, len: Option<u64>, stride: u64) -> Type {
    Type::Array { element: Box::new(element), len, stride }
}

#[test]
fn a_runtime_array_needs_no_value() {
    let uint = Type::Scalar(Scalar::U32);
    let members = vec![
        Member { name: "count".into(), offset: 0, ty: uint.clone() },
        Member { name: "rest".into(), offset: 4, ty: array(uint, None, 4) },
    ];
    assert_eq!(words(&Type::Struct { name: "B".into(), members }, [7]), [7]);
}

#[test]
fn absurd_types_are_refused_without_allocating() {
    let vast = array(Type::Scalar(Scalar::F64), Some(u64::MAX / 2), 8);
    assert_eq!(vast.size(), u64::MAX);
    assert!(matches!(vast.pack(&[0].into()), Err(ShaderError::Limit { value: u64::MAX, .. })));

    let cramped = array(Type::Scalar(Scalar::F64), Some(2), 1);
    assert!(matches!(cramped.pack(&[0, 0].into()), Err(ShaderError::Limit { value: 8, limit: 2, .. })));
    let hollow = array(Type::Struct { name: String::new(), members: vec![] }, Some(u64::MAX), 0);
    assert_eq!(hollow.leaves(), []);
}
