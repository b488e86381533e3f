//! Scalars, values and shaders as plain data.

use std::collections::HashSet;

use tickgraph_shader::{Compiler, Module, Scalar, ScalarBytes, Shader, ShaderError, Value, ValueError};

#[test]
fn every_scalar_survives_its_name_and_its_bytes() {
    for &scalar in Scalar::ALL {
        assert_eq!(scalar.to_string().parse(), Ok(scalar));
        let value = match (scalar.is_float(), scalar.is_signed()) {
            (true, _) => Value::Float(-1.5),
            (false, true) => Value::Int(-100),
            (false, false) => Value::Int(200),
        };
        let bytes = scalar.encode(&value).unwrap();
        assert_eq!((bytes.len() as u64, scalar.decode(&bytes)), (scalar.size(), Some(value)));
        assert_eq!(scalar.decode(&bytes[1..]), None);
    }
    assert!("float".parse::<Scalar>().unwrap_err().to_string().contains("`float`; the types are f16, f32"));
}

#[test]
fn integers_fit_up_to_their_limits_and_no_further() {
    let limits: [(Scalar, i128, i128); 4] = [
        (Scalar::I8, -128, 127),
        (Scalar::U16, 0, 65_535),
        (Scalar::I64, i64::MIN.into(), i64::MAX.into()),
        (Scalar::U64, 0, u64::MAX.into()),
    ];
    for (scalar, min, max) in limits {
        for (limit, beyond) in [(min, min - 1), (max, max + 1)] {
            assert_eq!(scalar.decode(&scalar.encode(&limit.into()).unwrap()), Some(limit.into()));
            let error = ValueError::Range { value: beyond.to_string(), scalar, limit: limit.to_string() };
            assert_eq!(scalar.encode(&beyond.into()), Err(error));
        }
    }
}

#[test]
fn conversions_never_change_a_number_silently() {
    assert_eq!(Scalar::F16.encode(&1.into()), Ok(vec![0x00, 0x3c]));
    assert_eq!(Scalar::F16.encode(&f32::INFINITY.into()), Ok(vec![0x00, 0x7c]));
    assert!(matches!(Scalar::F16.encode(&70_000.into()), Err(ValueError::Range { .. })));
    assert!(matches!(Scalar::U64.encode(&1e300.into()), Err(ValueError::Range { .. })));
    for value in [1.5.into(), f64::NAN.into(), f64::INFINITY.into(), true.into(), [1].into()] {
        assert!(matches!(Scalar::I32.encode(&value), Err(ValueError::Kind { .. })), "{value}");
    }
}

#[test]
fn floats_compare_by_their_bits() {
    let values: HashSet<Value> = [f64::NAN.into(), f64::NAN.into(), 0.0.into(), (-0.0).into(), 0.into()].into();
    assert_eq!(values.len(), 4);
}

#[test]
#[allow(clippy::mutable_key_type, reason = "the only cell in a shader remembers its hash")]
fn shaders_are_equal_when_they_would_compile_alike() {
    let base = Shader::glsl("text");
    let mut seen = HashSet::from([base.clone()]);
    for variant in [
        base.clone().define("A", 1),
        base.clone().define("A", 1).define("B", 2),
        base.clone().include("a", "b"),
        base.clone().include_dir("a"),
        base.clone().label("a"),
        base.clone().entry_point("a"),
        Shader::file("text"),
        Shader::spirv_bytes(b"text"),
    ] {
        assert!(seen.insert(variant));
    }
    assert!(seen.contains(&Shader::glsl("text").define("B", 2).define("A", 0).define("A", "1")));
    assert!(seen.contains(&Shader::spirv(&[u32::from_le_bytes(*b"text")])));
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Compiler, Module, Shader, ShaderError)>();
};
