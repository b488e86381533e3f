//! Works out the value of an [`Expression`].
//!
//! Numbers are exact fractions, and a float counts as the decimal that it is written as. So `0.3 / 0.1` is 3, and
//! serves as an integer. Only a result that is not whole is rounded, once, as it goes into the scenario.

use bumpalo::Bump;
use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use tickgraph_shader::Value;
use toml::Spanned;
use toml::de::DeValue;

use super::expression::{Binary, Expression, Token, Unary};
use crate::scenario::format::{Number, read_toml};
use crate::scenario::limits::FRACTION_BITS;
use crate::scenario::problem::{At, Problem, Result, refuse};

/// A number that has not been rounded.
#[derive(Clone)]
pub struct Exact {
    value: BigRational,
    /// Whether a float went into it. If not, a whole number beyond 64 bits is an overflow, and not a large float.
    has_float: bool,
}

impl Exact {
    /// The value of the parameter `name`.
    pub fn of_parameter(name: &str, value: &DeValue) -> Result<Self> {
        if !value.is_integer() && !value.is_float() {
            let kind = if value.is_array() { "list" } else { value.type_str() };
            refuse!("`{name}` is a {kind}, and arithmetic takes only numbers");
        }
        // The caller knows the place.
        let number = read_toml(Spanned::new(0..0, value.clone())).map_err(|problem| Problem { span: None, ..problem });
        let exact = match number? {
            Number(Value::Int(integer)) => Some(Self::of_integer(integer)),
            Number(Value::Float(float)) => Self::of_float(float),
            Number(_) => None,
        };
        exact.ok_or_else(|| Problem::invalid(format!("`{name}` is not finite, and arithmetic takes only what is")))
    }

    fn of_digits(text: &str) -> Result<Self> {
        let digits = text.replace('_', "");
        if digits.contains(['.', 'e', 'E']) {
            let float = digits.parse().ok().and_then(Self::of_float);
            return float.ok_or_else(|| Problem::invalid(format!("{text:.60} overflows; the limit is {:e}", f64::MAX)));
        }
        let Ok(integer) = digits.parse() else { refuse!("{text:.60} overflows; the limit is {}", u64::MAX) };
        Ok(Self::of_integer(integer))
    }

    fn of_integer(integer: i128) -> Self {
        Self { value: BigRational::from_integer(integer.into()), has_float: false }
    }

    /// The shortest decimal that reads as this float. `None` unless it is finite.
    fn of_float(float: f64) -> Option<Self> {
        let text = format!("{float:e}");
        let (digits, exponent) = text.split_once('e')?;
        let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
        let scale = Self::of_integer(10).value.pow(exponent.parse::<i32>().ok()? - decimals);
        Some(Self { value: Self::of_integer(digits.replace('.', "").parse().ok()?).value * scale, has_float: true })
    }

    fn unary(self, operation: Unary) -> Self {
        let value = match operation {
            Unary::Negate => -self.value,
            Unary::Ceil => self.value.ceil(),
            Unary::Floor => self.value.floor(),
        };
        Self { value, ..self }
    }

    fn binary(self, operation: Binary, right: Self) -> Result<Self> {
        let has_float = self.has_float || right.has_float;
        let [left, right] = [self.value, right.value];
        let value = match operation {
            Binary::Divide | Binary::Remainder if right.is_zero() => refuse!("it divides by zero"),
            Binary::Add => left + right,
            Binary::Subtract => left - right,
            Binary::Multiply => left * right,
            Binary::Divide => left / right,
            // It has the divisor's sign, so that `(i - 1) % n` wraps around.
            Binary::Remainder => &left - &right * (&left / &right).floor(),
            Binary::Min => left.min(right),
            Binary::Max => left.max(right),
        };
        let bits = value.numer().bits().max(value.denom().bits());
        if bits > FRACTION_BITS {
            refuse!("it overflows: a number on the way needs {bits} bits; the limit is {FRACTION_BITS}");
        }
        Ok(Self { value, has_float })
    }

    /// As an integer if it is whole and fits in 64 bits, or else as the nearest float.
    fn to_text(&self) -> Result<String> {
        let whole = self.value.is_integer().then(|| self.value.to_integer());
        match (whole, self.value.to_f64()) {
            (Some(whole), _) if whole.to_i64().is_some() || whole.to_u64().is_some() => Ok(whole.to_string()),
            (Some(whole), _) if !self.has_float => {
                refuse!("the result {whole} overflows; the limits of an integer are {} and {}", i64::MIN, u64::MAX)
            }
            (_, Some(float)) if float.is_finite() => Ok(format!("{float:e}")),
            _ => refuse!("the result overflows; the limit of a float is {:e}", f64::MAX),
        }
    }
}

/// The expression's value, both exact and as TOML. `texts` keeps the digits, which the toml crate's numbers borrow.
pub fn evaluate<'a>(
    expression: &Expression,
    parameter: impl Fn(&str) -> Result<Exact>,
    texts: &'a Bump,
) -> Result<(Exact, DeValue<'a>)> {
    let outcome = exact_value(expression, parameter).and_then(|exact| {
        let toml = DeValue::parse(texts.alloc_str(&exact.to_text()?)).map_err(Problem::invalid)?;
        Ok((exact, toml.into_inner()))
    });
    outcome.about(format_args!("in `{:.80}`", expression.text))
}

fn exact_value(expression: &Expression, parameter: impl Fn(&str) -> Result<Exact>) -> Result<Exact> {
    // The grammar gives every operation its operands.
    let pop = |stack: &mut Vec<Exact>| stack.pop().ok_or_else(|| Problem::invalid("an operand is missing"));
    let mut stack = Vec::new();
    for &token in &expression.tokens {
        let value = match token {
            Token::Number(text) => Exact::of_digits(text)?,
            Token::Name(name) => parameter(name)?,
            Token::Unary(operation) => pop(&mut stack)?.unary(operation),
            Token::Binary(operation) => {
                let right = pop(&mut stack)?;
                pop(&mut stack)?.binary(operation, right)?
            }
        };
        stack.push(value);
    }
    pop(&mut stack)
}
