//! Element-wise multiplication.

use std::sync::LazyLock;

use crate::{Algorithm, DType, Error, Expansion, Operator, Result, Scalar, Shader};

static SHADER: LazyLock<Shader> =
    LazyLock::new(|| Shader::glsl(include_str!("../../shaders/multiply.comp")).label("multiply.comp"));

const LOCAL_SIZE: u64 = 256;
/// Every device allows this many. The shader loops over what is left.
const MOST_WORKGROUPS: u64 = 65_535;

/// `out = a * b`, element by element, for numbers of any one type. Integers wrap around. `out` may be
/// one of the inputs.
///
/// ```
/// # use tickgraph::{Algorithm, Manager, Op, ops::Multiply};
/// let gpu = Manager::new()?;
/// let (a, b, out) = (gpu.tensor(&[2, 3])?, gpu.tensor(&[4, 5])?, gpu.zeros::<i32>(2)?);
/// let multiply = gpu.algorithm(Algorithm::operator(Multiply).bind_all([&a, &b, &out]))?;
/// gpu.eval(Op::dispatch(&multiply))?;
/// assert_eq!(out.read()?, [8, 15]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Multiply;

impl Operator for Multiply {
    fn name(&self) -> &str {
        "multiply"
    }

    fn operands(&self) -> &[&str] {
        &["a", "b", "out"]
    }

    fn expand(&self, ops: &mut Expansion) -> Result {
        let (a, b, out) = (ops.operand("a")?, ops.operand("b")?, ops.operand("out")?);
        for (name, other) in [("b", &b), ("out", &out)] {
            if (other.dtype(), other.shape()) != (a.dtype(), a.shape()) {
                let [a, other] = [&a, other].map(|operand| format!("{} {:?}", operand.dtype(), operand.shape()));
                return Err(Error::invalid(format!(
                    "multiply needs operands that are alike, but `a` is {a} and `{name}` is {other}"
                )));
            }
        }
        let DType::Scalar(scalar) = a.dtype() else {
            return Err(Error::invalid(format!("multiply takes numbers, not {}", a.dtype())));
        };
        let shader = SHADER.clone().define("T", glsl_type(scalar));
        let workgroups = a.len().div_ceil(LOCAL_SIZE).min(MOST_WORKGROUPS) as u32;
        ops.dispatch(Algorithm::new(shader).bind_all([&a, &b, &out]).workgroups(workgroups))
    }
}

/// The name of `scalar` under `GL_EXT_shader_explicit_arithmetic_types`.
fn glsl_type(scalar: Scalar) -> String {
    let family = match (scalar.is_float(), scalar.is_signed()) {
        (true, _) => "float",
        (false, true) => "int",
        (false, false) => "uint",
    };
    format!("{family}{}_t", 8 * scalar.size())
}
