//! The rules of an expectation, and the report on numbers that break them.
//!
//! A number passes if it is equal, or within `atol` and `rtol`, or within `ulp`. `rmse` limits all of them together. A
//! report names the first number that fails, and the worst.

use std::cmp::Ordering;

use half::f16;
use tickgraph_shader::{Scalar, Value};

use super::array::{as_f64, digits};
use super::generate::rounded;
use super::layout::{Leaf, Selection};
use super::patch::Patch;
use crate::scenario::format::{Expect, NanRule, Number, Placed};
use crate::scenario::problem::{Cause, Problem, Result, refuse};

/// How close numbers must be to the expected ones.
pub struct Tolerance {
    /// `atol` and `rtol`, if either is given.
    linear: Option<(f64, f64)>,
    ulp: Option<u64>,
    rmse: Option<f64>,
    nan: NanRule,
}

/// One number beside what it should be.
#[derive(Clone)]
struct Pair<'a> {
    /// Its element's index in the selection.
    nth: u64,
    leaf: &'a Leaf,
    got: Value,
    want: Value,
}

/// The numbers that break a rule.
#[derive(Default)]
struct Violations<'a> {
    checked: u64,
    count: u64,
    /// The one in the earliest element, since patches need not come in order.
    first: Option<Pair<'a>>,
    /// With its severity.
    worst: Option<(f64, Pair<'a>)>,
    has_nan: bool,
}

impl<'a> Violations<'a> {
    /// A `severity` of NaN is the worst.
    fn add(&mut self, severity: f64, pair: Pair<'a>) {
        self.count += 1;
        self.has_nan |= severity.is_nan();
        if self.first.as_ref().is_none_or(|first| pair.nth < first.nth) {
            self.first = Some(pair.clone());
        }
        if self.worst.as_ref().is_none_or(|(worst, _)| severity.abs().total_cmp(worst).is_gt()) {
            self.worst = Some((severity.abs(), pair));
        }
    }

    /// `verb` says what is wrong with the numbers, and `describe` gives the line for one of them.
    fn report(self, tensor: &str, verb: &str, rule: &str, nan: NanRule, describe: impl Fn(&Pair) -> String) -> Problem {
        let message = format!("`{tensor}`: {} of {} elements {verb}", self.count, self.checked);
        let mut problem = Problem::new(Cause::Unmet, message).note(format!("rule:  {rule}"));
        if let (Some(first), Some((_, worst))) = (&self.first, &self.worst) {
            problem = problem.note(format!("first: {}", describe(first))).note(format!("worst: {}", describe(worst)));
        }
        problem.note_if(nan == NanRule::Fail && self.has_nan, "a NaN fails, unless nan = \"equal\" or \"ignore\"")
    }
}

impl Tolerance {
    /// Equal, with NaN equal to NaN.
    pub const SAME: Self = Self { linear: None, ulp: None, rmse: None, nan: NanRule::Equal };

    /// No further apart than `distance`, with NaN equal to NaN.
    pub fn within(distance: f64) -> Self {
        Self { linear: Some((distance, 0.0)), ..Self::SAME }
    }

    /// The step's tolerance, which is exact if it gives none.
    pub fn of(expect: &Expect) -> Result<Self> {
        let checked = |tolerance: &Option<Placed<f64>>| match tolerance {
            Some(given) if given.is_nan() || given.value < 0.0 => {
                refuse!(at given.span(), "a tolerance is 0 or more, not {given}")
            }
            _ => Ok(tolerance.as_deref().copied()),
        };
        let linear = match (checked(&expect.atol)?, checked(&expect.rtol)?) {
            (None, None) => None,
            (atol, rtol) => Some((atol.unwrap_or(0.0), rtol.unwrap_or(0.0))),
        };
        Ok(Self { linear, ulp: expect.ulp, rmse: checked(&expect.rmse)?, nan: expect.nan })
    }

    pub fn is_exact(&self) -> bool {
        self.linear.is_none() && self.ulp.is_none() && self.rmse.is_none()
    }

    /// The tolerance in words.
    fn rule(&self) -> String {
        let linear = self.linear.map(|(atol, rtol)| format!("|got - want| <= {atol:?} + {rtol:?} * |want|"));
        let each: Vec<_> = linear.into_iter().chain(self.ulp.map(|ulp| format!("within {ulp} ULP"))).collect();
        match (&each[..], self.rmse) {
            ([], None) => "exactly equal".to_owned(),
            ([], Some(limit)) => format!("RMSE <= {limit:?}"),
            (_, None) => each.join(", or "),
            (_, Some(limit)) => format!("{}; and RMSE <= {limit:?}", each.join(", or ")),
        }
    }

    /// Whether two numbers that are not equal are close enough.
    fn allows(&self, pair: &Pair, distance: f64) -> bool {
        let near = |(atol, rtol): (f64, f64)| distance <= atol + rtol * as_f64(&pair.want).abs();
        // No tolerance reaches an infinity.
        distance.is_finite() && (self.linear.is_some_and(near) || self.ulp.is_some_and(|ulp| pair.ulps() <= ulp.into()))
    }

    /// Compares the numbers in `cover`, which are the selection's, with `patches`.
    pub fn check(&self, selection: &Selection, cover: &[u8], patches: &[Patch]) -> Result<()> {
        let only_rmse = self.rmse.is_some() && self.linear.is_none() && self.ulp.is_none();
        let mut violations = Violations::default();
        let mut squares = 0.0;
        for (nth, leaf, want) in patches.iter().flat_map(Patch::numbers) {
            let pair = Pair { nth, leaf, got: selection.value(cover, nth, leaf), want };
            let nans = [&pair.got, &pair.want].map(|value| as_f64(value).is_nan());
            if self.nan == NanRule::Ignore && nans.contains(&true) {
                continue;
            }
            violations.checked += 1;
            if pair.is_equal() || (self.nan == NanRule::Equal && nans == [true; 2]) {
                continue;
            }
            let distance = pair.distance();
            squares += distance * distance;
            if !self.allows(&pair, distance) {
                let by_ulps = self.ulp.is_some() && self.linear.is_none() && distance.is_finite();
                violations.add(if by_ulps { pair.ulps() as f64 } else { distance }, pair);
            }
        }
        let rmse = (squares / violations.checked.max(1) as f64).sqrt();
        let exceeds_rmse = self.rmse.is_some_and(|limit| rmse.is_nan() || rmse > limit);
        if !exceeds_rmse && (only_rmse || violations.count == 0) {
            return Ok(());
        }
        let verb = if self.rmse.is_some() { &format!("differ, with an RMSE of {rmse:?}") } else { "differ" };
        Err(violations.report(&selection.tensor, verb, &self.rule(), self.nan, |pair| pair.describe(selection)))
    }
}

impl Pair<'_> {
    /// Equal once the expected number has the tensor's type, in which `0.1` is not quite a tenth.
    fn is_equal(&self) -> bool {
        match (&self.got, as_f64(&self.want)) {
            (Value::Float(got), want) => *got == want || (got.is_finite() && *got == rounded(self.leaf.scalar, want)),
            _ => order(&self.got, &self.want) == Some(Ordering::Equal),
        }
    }

    fn distance(&self) -> f64 {
        match (&self.got, &self.want) {
            (Value::Int(got), Value::Int(want)) => got.abs_diff(*want) as f64,
            (got, want) => (as_f64(got) - as_f64(want)).abs(),
        }
    }

    /// How many values of the tensor's type lie between the two, plus one.
    fn ulps(&self) -> u128 {
        let scalar = self.leaf.scalar;
        // Floats of one sign are in the order of their bits, so the bits count the values from zero.
        let rank = |value: &Value| {
            let number = as_f64(value);
            let magnitude: i128 = match (scalar, value) {
                (Scalar::F16, _) => f16::from_f64(number.abs()).to_bits().into(),
                (Scalar::F32, _) => (number.abs() as f32).to_bits().into(),
                (Scalar::F64, _) => number.abs().to_bits().into(),
                (_, Value::Int(whole)) => whole.abs(),
                _ => number.abs().round() as i128,
            };
            if number < 0.0 { -magnitude } else { magnitude }
        };
        rank(&self.got).abs_diff(rank(&self.want))
    }

    /// Such as `a[3] is 1.5, expected 1.0 (off by ...)`.
    fn describe(&self, selection: &Selection) -> String {
        let scalar = self.leaf.scalar;
        let gap = match self.distance() {
            distance if !distance.is_finite() => String::new(),
            distance if scalar.is_float() => format!(" (off by {distance:.2e}, {} ULP)", self.ulps()),
            distance => format!(" (off by {distance})"),
        };
        format!("{}, expected {}{gap}", self.describe_got(selection), digits(scalar, &self.want))
    }

    /// Such as `a[3] is 1.5`.
    fn describe_got(&self, selection: &Selection) -> String {
        format!("{} is {}", selection.place(self.nth, self.leaf), digits(self.leaf.scalar, &self.got))
    }
}

/// Exact for 64-bit integers, which a float would round.
fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        _ => as_f64(a).partial_cmp(&as_f64(b)),
    }
}

/// A limit on every number.
pub struct Bound<'a> {
    words: &'static str,
    limit: &'a Value,
    holds: fn(Ordering) -> bool,
}

impl<'a> Bound<'a> {
    /// The bounds that the step gives.
    pub fn all_of(expect: &'a Expect) -> Vec<Self> {
        let bound = |words, limit: &'a Option<Number>, holds| Some(Self { words, limit: &limit.as_ref()?.0, holds });
        let bounds = [
            bound("less than", &expect.less_than, Ordering::is_lt),
            bound("at most", &expect.at_most, Ordering::is_le),
            bound("greater than", &expect.greater_than, Ordering::is_gt),
            bound("at least", &expect.at_least, Ordering::is_ge),
        ];
        bounds.into_iter().flatten().collect()
    }

    /// Checks the numbers in `cover`, which are the selection's.
    pub fn check(&self, selection: &Selection, cover: &[u8], nan: NanRule) -> Result<()> {
        let mut violations = Violations::default();
        for (nth, leaf) in selection.numbers() {
            let pair = Pair { nth, leaf, got: selection.value(cover, nth, leaf), want: self.limit.clone() };
            let side = if pair.is_equal() { Some(Ordering::Equal) } else { order(&pair.got, self.limit) };
            violations.checked += 1;
            // A NaN is on neither side of the limit.
            if !side.map_or(nan == NanRule::Ignore, self.holds) {
                violations.add(pair.distance(), pair);
            }
        }
        if violations.count == 0 {
            return Ok(());
        }
        let rule = format!("{} {}", self.words, self.limit);
        let describe = |pair: &Pair| pair.describe_got(selection);
        Err(violations.report(&selection.tensor, &format!("are not {rule}"), &rule, nan, describe))
    }
}
