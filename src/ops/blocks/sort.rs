//! A stable radix sort. For each byte of the keys, lowest first: tally the tiles, scan the tallies, place the keys.
//!
//! Where tiles can look back, the keys are tallied only once, and each pass is a single dispatch.

use super::{Live, PATIENCE, Rows, Scan, check_apart, look_back_lanes, raw, scratch, snapshot, wide_number};
use crate::ops::checks::Checks;
use crate::ops::kernel::{LOCAL_SIZE, embedded, signature, workgroup_grid};
use crate::{Algorithm, DeviceInfo, Expansion, Operator, Result, Scalar, Shader, View};

const DIGIT_BITS: u32 = 8;
/// A status has 30 bits for its count.
const MOST_LOOKING_BACK: u64 = 1 << 29;
/// The workgroups that tally all keys. Each ends with an atomic for every digit of every pass.
const TALLYING_WORKGROUPS: u64 = 1024;

/// Sorts `keys`, or the first `count`, in place and in ascending order. Equal keys keep their order.
///
/// If `values` is bound, its rows move with the keys. Of floats, the two zeros are equal and NaNs come last.
///
/// ```
/// use tickgraph::{Algorithm, Manager, Op, ops::Sort};
///
/// let gpu = Manager::new()?;
/// let (cells, agents) = (gpu.tensor(&[7_u32, 2, 7, 1])?, gpu.tensor(&[0_u32, 1, 2, 3])?);
/// let sort = Algorithm::operator(Sort::new()).bind_all([&cells, &agents]);
/// gpu.eval(Op::dispatch(&gpu.algorithm(sort)?))?;
/// assert_eq!((cells.read()?, agents.read()?), (vec![1, 2, 7, 7], vec![3, 1, 0, 2]));
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Sort {
    pub(in crate::ops) key_bits: Option<u32>,
    stalls_tiles: bool,
}

impl Sort {
    /// Sorts by the whole key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sorts unsigned keys by their lowest `bits` alone. Each eight bits less save a pass over the data.
    #[must_use]
    pub fn key_bits(self, bits: u32) -> Self {
        Self { key_bits: Some(bits), ..self }
    }

    /// Keeps every other tile from publishing its sums, as if the device had stalled it. For tickgraph's own tests.
    #[cfg(feature = "testing")]
    #[must_use]
    pub fn with_stalled_tiles(self) -> Self {
        Self { stalls_tiles: true, ..self }
    }

    /// Gives the type of the keys, and the words that go with each.
    pub(in crate::ops) fn check(&self, inputs: &impl Checks) -> Result<(Scalar, u64)> {
        let scalar = wide_number(inputs, "keys")?;
        if let Some(bits) = self.key_bits {
            if !matches!(scalar, Scalar::U32 | Scalar::U64) {
                return Err(inputs.misfit("keys", "u32 or u64, as `key_bits` is set,"));
            }
            let most = 8 * scalar.size();
            if u64::from(bits) > most {
                return Err(inputs.refusal(format_args!("has `key_bits` of {bits}, but {scalar} keys have {most}")));
            }
        }
        let [len] = inputs.axes("keys", scalar, ["N"])?;
        if !inputs.has("values") {
            return Ok((scalar, 0));
        }
        match Rows::of(inputs, "values")? {
            rows if rows.len == len => Ok((scalar, rows.words)),
            _ => Err(inputs.misfit("values", format_args!("{len} rows, one for each key,"))),
        }
    }
}

impl Operator for Sort {
    signature!("sort", ["keys", "values", "count"]);

    fn expand(&self, ops: &mut Expansion) -> Result {
        let (scalar, row_words) = self.check(ops.operands())?;
        check_apart(ops, "keys", &["values", "count"])?;
        check_apart(ops, "values", &["count"])?;
        let keys = ops.operand("keys")?;
        let live = Live::counted(ops, keys.len())?;
        let bits = self.key_bits.unwrap_or(8 * scalar.size() as u32);
        if live.len < 2 || bits == 0 {
            return Ok(());
        }
        let teams = Teams::for_device(ops.device(), scalar);
        let passes = Passes { scalar, bits, live: &live, teams, stalls_tiles: self.stalls_tiles };
        match row_words {
            0 => passes.dispatch(ops, raw(&keys), Values::None),
            1 => passes.dispatch(ops, raw(&keys), Values::Words(raw(&ops.operand("values")?))),
            // Longer rows move once, at the end.
            _ => {
                let (values, positions) = (ops.operand("values")?, scratch(ops, Scalar::U32, live.len)?);
                let unsorted = snapshot(ops, &values)?;
                passes.dispatch(ops, raw(&keys), Values::Positions(positions.clone()))?;
                let tensors = [&positions, &unsorted, &raw(&values)];
                let gather = live.algorithm(ops, embedded!("blocks/gather.comp"), &tensors);
                let groups = (live.len * row_words).div_ceil(LOCAL_SIZE);
                ops.dispatch(gather.push("row_words", row_words).workgroups(workgroup_grid(groups)))
            }
        }
    }
}

/// The word that goes with each key.
enum Values {
    None,
    Words(View),
    /// Where the key was before the sort. The view's own contents are not read.
    Positions(View),
}

/// The shape of a workgroup of `place.comp`.
#[derive(Clone, Copy)]
struct Teams {
    count: u64,
    lanes: u64,
    /// The keys of each invocation. Twelve teams with fourteen `u32` are the fastest on an H200; sixteen need so many
    /// registers that they take a third longer.
    items: u64,
    use_ballots: bool,
}

impl Teams {
    fn for_device(device: Option<&DeviceInfo>, key: Scalar) -> Self {
        const TEAMS: u64 = 12;
        let with_ballots = device.filter(|device| {
            device.supports("subgroupBallot")
                && device.supports("computeFullSubgroups")
                && (8..=32).contains(&device.subgroup_size)
                && device.limits.shared_bytes >= 32 << 10
                && device.limits.invocations.min(device.limits.local_size[0].into())
                    >= TEAMS * u64::from(device.subgroup_size)
        });
        match with_ballots.map(|device| device.subgroup_size.into()) {
            Some(lanes) => Self { count: TEAMS, lanes, items: 56 / key.size(), use_ballots: true },
            // This fits the 16 KiB of shared memory that every device has.
            None => Self { count: 4, lanes: 32, items: 32 / key.size(), use_ballots: false },
        }
    }
}

struct Passes<'a> {
    scalar: Scalar,
    bits: u32,
    live: &'a Live,
    teams: Teams,
    stalls_tiles: bool,
}

impl Passes<'_> {
    fn dispatch(&self, ops: &mut Expansion, keys: View, values: Values) -> Result {
        let (live, tiles) = (self.live, self.tiles());
        let are_positions = matches!(values, Values::Positions(_));
        // Each has where the next pass reads, and where it writes.
        let mut columns = vec![[keys, scratch(ops, self.scalar, live.len)?]];
        if let Values::Words(words) | Values::Positions(words) = values {
            columns.push([words, scratch(ops, Scalar::U32, live.len)?]);
        }
        // The last pass must write to the operands.
        if !self.bits.div_ceil(DIGIT_BITS).is_multiple_of(2) {
            for (nth, column) in columns.iter_mut().enumerate() {
                // The first pass makes up the positions, so there are none to copy.
                if nth == 0 || !are_positions {
                    ops.copy(column[0].clone(), column[1].clone())?;
                }
                column.reverse();
            }
        }

        let looks_back =
            self.teams.use_ballots && tiles > 1 && live.len <= MOST_LOOKING_BACK && look_back_lanes(ops).is_some();
        let tally = self.specialize(embedded!("blocks/tally.comp"));
        let place = self
            .specialize(embedded!("blocks/place.comp"))
            .define("LANES", self.teams.lanes)
            .define("BALLOTS", u32::from(self.teams.use_ballots))
            .define("LOOKS_BACK", u32::from(looks_back))
            .define("PATIENCE", PATIENCE)
            .define("STALLS_TILES", u32::from(self.stalls_tiles))
            .define("HAS_VALUES", columns.len() - 1);
        let all_tallies = Live::all(tiles << DIGIT_BITS);
        let mut starts = scratch(ops, Scalar::U32, all_tallies.len)?;
        // Those of this pass, and those of the next.
        let mut statuses = Vec::new();
        if looks_back {
            statuses = vec![starts, scratch(ops, Scalar::U32, all_tallies.len)?];
            starts = self.tally_all(ops, &columns[0][0], &statuses[0])?;
        }
        for shift in (0..self.bits).step_by(DIGIT_BITS as usize) {
            let keys = &columns[0][0];
            if tiles > 1 && !looks_back {
                ops.dispatch(self.for_digit(live.algorithm(ops, tally.clone(), &[keys, &starts]), shift))?;
                Scan::exclusive().dispatch(ops, Scalar::U32, &all_tallies, &starts, &starts)?;
            }
            let mut tensors = vec![keys, &starts, &columns[0][1]];
            tensors.extend(statuses.iter().chain(columns.iter().skip(1).flatten()));
            let place = self.for_digit(live.algorithm(ops, place.clone(), &tensors), shift);
            ops.dispatch(place.push("values_are_positions", u32::from(are_positions && shift == 0)))?;
            statuses.reverse();
            for column in &mut columns {
                column.reverse();
            }
        }
        Ok(())
    }

    /// Clears `statuses`, and gives the running sums of the keys by pass and digit.
    fn tally_all(&self, ops: &mut Expansion, keys: &View, statuses: &View) -> Result<View> {
        let bins = Live::all(self.scalar.size() << DIGIT_BITS);
        let tallies = ops.scratch(Scalar::U32, bins.len)?;
        ops.fill(&tallies, 0_u32)?;
        let tallies = raw(&tallies);
        let shader = self.specialize(embedded!("blocks/tally_all.comp"));
        let tally = (self.live.algorithm(ops, shader, &[keys, &tallies, statuses]))
            .push("tiles", self.tiles())
            .push("bits", self.bits)
            .push("last_flip", self.last_flip());
        ops.dispatch(tally.workgroups(self.tiles().min(TALLYING_WORKGROUPS) as u32))?;
        Scan::exclusive().dispatch(ops, Scalar::U32, &bins, &tallies, &tallies)?;
        Ok(tallies)
    }

    /// The bit of the last digit that is the sign of a signed integer.
    fn last_flip(&self) -> u32 {
        u32::from(matches!(self.scalar, Scalar::I32 | Scalar::I64)) << (DIGIT_BITS - 1)
    }

    fn tiles(&self) -> u64 {
        self.live.len.div_ceil(self.teams.count * self.teams.lanes * self.teams.items)
    }

    fn specialize(&self, shader: Shader) -> Shader {
        shader
            .define("LOCAL", self.teams.count * self.teams.lanes)
            .define("ITEMS", self.teams.items)
            .define("KEY_WORDS", self.scalar.size() / 4)
            .define("IS_FLOAT", u32::from(self.scalar.is_float()))
    }

    fn for_digit(&self, algorithm: Algorithm, shift: u32) -> Algorithm {
        let width = DIGIT_BITS.min(self.bits - shift);
        algorithm
            .push("tiles", self.tiles())
            .push("shift", shift)
            .push("mask", (1_u32 << width) - 1)
            .push("flip", if shift + width == self.bits { self.last_flip() } else { 0 })
            .workgroups(workgroup_grid(self.tiles()))
    }
}
