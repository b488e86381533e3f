//! The values that a run saw, and whether another run saw the same: exactly, or but for the rounding of floats.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Scalar;
use crate::scenario::problem::{At, Cause, Problem, Result, Span};
use crate::scenario::values::{Patch, Selection, Tolerance, as_f64};

/// What steps read is kept until it takes this much memory. Of the rest there are only hashes.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// About what a kept reading takes beside its values.
const READING_BYTES: usize = 512;

/// How far rounding may move a float, as a share of the largest beside it. The error of a sum follows the size of its
/// terms and not of its result, and it grows over the rounds of a simulation.
const ROUNDING_SHARE: f64 = 1e-3;
const ROUNDING_SHARE_OF_F16: f64 = 3e-2;
/// The same for a tensor that holds nothing but rounding errors, such as the residual of a solver.
const ROUNDING_FLOOR: f64 = 1e-6;

/// Part of a tensor, as it was at one moment.
pub struct Reading {
    /// The step that read it, or the tensor's declaration.
    pub span: Span,
    pub selection: Selection,
    /// Those of the selection's cover.
    pub bytes: Vec<u8>,
    /// Whether its integers are an image's, which shaders write as floats.
    pub is_normalized: bool,
}

/// All that one step has read, over the turns of its groups.
struct StepReads {
    span: Span,
    hasher: DefaultHasher,
    /// Whether rounding may change any of it.
    is_rounded: bool,
}

/// Enough of a run's results to tell whether another run had the same.
#[derive(Default)]
pub struct Observations {
    /// By where the step starts in the file.
    steps: BTreeMap<usize, StepReads>,
    /// The first things that steps read, in order.
    kept: Vec<Reading>,
    read_bytes: usize,
    /// Each tensor's last values.
    finals: Vec<Reading>,
}

impl Observations {
    /// Adds what a step has read.
    pub fn add_read(&mut self, reading: Reading) {
        let unread = || StepReads { span: reading.span.clone(), hasher: DefaultHasher::new(), is_rounded: false };
        let step = self.steps.entry(reading.span.start).or_insert_with(unread);
        reading.bytes.hash(&mut step.hasher);
        step.is_rounded |= reading.is_normalized || reading.selection.leaves.iter().any(|leaf| leaf.scalar.is_float());
        self.read_bytes = self.read_bytes.saturating_add(reading.bytes.len() + READING_BYTES);
        if self.read_bytes <= MOST_KEPT_BYTES {
            self.kept.push(reading);
        }
    }

    /// Adds a whole tensor, after the last step.
    pub fn add_final(&mut self, reading: Reading) {
        self.finals.push(reading);
    }

    /// Fails at the first final value that differs from the `other` run's, or else at the first step that read others.
    pub fn check_same_as(&self, other: &Self) -> Result<()> {
        for (got, want) in differing(&self.finals, &other.finals) {
            got.check(want, &got.selection, &Tolerance::SAME)?;
        }
        self.check_hashes(other, |_| true)
    }

    /// Fails at the earliest value that differs from the `other` run's by more than rounding explains.
    pub fn check_close_to(&self, other: &Self) -> Result<()> {
        for (got, want) in differing(&self.kept, &other.kept).chain(differing(&self.finals, &other.finals)) {
            // The members of a struct differ in type and in size, so each has its own bound.
            for leaf in &got.selection.leaves {
                let member = Selection { leaves: vec![leaf.clone()], ..got.selection.clone() };
                got.check(want, &member, &want.rounding(&member, leaf.scalar))?;
            }
        }
        self.check_hashes(other, |step| !step.is_rounded)
    }

    /// Fails at the first step that `counts` and read other bytes.
    fn check_hashes(&self, other: &Self, counts: impl Fn(&StepReads) -> bool) -> Result<()> {
        for (got, want) in self.steps.values().zip(other.steps.values()) {
            if counts(got) && got.hasher.finish() != want.hasher.finish() {
                return Err(Problem::new(Cause::Unmet, "this step read other values").at(got.span.clone()));
            }
        }
        Ok(())
    }
}

/// The pairs of readings whose bytes differ.
fn differing<'a>(got: &'a [Reading], want: &'a [Reading]) -> impl Iterator<Item = (&'a Reading, &'a Reading)> {
    got.iter().zip(want).filter(|(got, want)| got.bytes != want.bytes)
}

impl Reading {
    /// Compares the numbers of `part`, which has the region of both readings.
    fn check(&self, want: &Self, part: &Selection, tolerance: &Tolerance) -> Result<()> {
        tolerance.check(part, &self.bytes, &Patch::copy(part, &want.bytes, part)?).at(self.span.clone())
    }

    /// How far rounding may move the numbers of `member`, which are all of this type.
    fn rounding(&self, member: &Selection, scalar: Scalar) -> Tolerance {
        if !scalar.is_float() {
            return if self.is_normalized { Tolerance::within(1.0) } else { Tolerance::SAME };
        }
        let sizes = member.numbers().map(|(nth, leaf)| as_f64(&member.value(&self.bytes, nth, leaf)).abs());
        let largest = sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
        let share = if scalar == Scalar::F16 { ROUNDING_SHARE_OF_F16 } else { ROUNDING_SHARE };
        Tolerance::within(share * largest + ROUNDING_FLOOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::format::Part;
    use crate::scenario::values::Layout;

    fn reading<T: bytemuck::Pod>(scalar: Scalar, values: &[T]) -> Reading {
        let layout = Layout::of_scalar(scalar);
        let selection = Selection::new("a", &[values.len() as u64], &layout, &Part::default()).unwrap();
        Reading { span: 0..1, selection, bytes: bytemuck::cast_slice(values).to_vec(), is_normalized: false }
    }

    /// Why two runs that read these are not close, if they are not.
    fn difference(got: Reading, want: Reading) -> Option<String> {
        let [got, want] = [got, want].map(|reading| {
            let mut observations = Observations::default();
            observations.add_read(reading);
            observations
        });
        assert!(got.check_same_as(&want).is_err());
        got.check_close_to(&want).err().map(|problem| problem.render("", ""))
    }

    #[test]
    fn floats_may_differ_by_a_share_of_the_largest() {
        let floats = |values: [f32; 4]| reading(Scalar::F32, &values);
        let want = || floats([100.0, 0.0, f32::INFINITY, f32::NAN]);
        assert_eq!(difference(floats([100.01, -0.09, f32::INFINITY, f32::NAN]), want()), None);
        assert!(difference(floats([100.0, 0.2, f32::INFINITY, f32::NAN]), want()).unwrap().contains("a[1] is 0.2"));
        assert!(difference(floats([100.0, 0.0, f32::INFINITY, 1.0]), want()).unwrap().contains("a[3] is 1.0"));
        assert_eq!(difference(floats([3e-8; 4]), floats([-1e-8; 4])), None);
    }

    #[test]
    fn integers_are_exact_unless_they_stand_for_floats() {
        let bytes = |value: u8, is_normalized| Reading { is_normalized, ..reading(Scalar::U8, &[255, value]) };
        assert!(difference(bytes(8, false), bytes(7, false)).unwrap().contains("a[1] is 8, expected 7"));
        assert_eq!(difference(bytes(8, true), bytes(7, true)), None);
        assert!(difference(bytes(9, true), bytes(7, true)).is_some());
    }

    #[test]
    fn integers_that_are_not_kept_are_compared_by_their_hash() {
        let [got, want] = [1_u32, 2].map(|value| {
            let mut observations = Observations { read_bytes: MOST_KEPT_BYTES, ..Observations::default() };
            observations.add_read(reading(Scalar::U32, &[value]));
            observations
        });
        assert_eq!(got.check_close_to(&want).unwrap_err().message, "this step read other values");
    }
}
