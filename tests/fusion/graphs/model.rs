//! The serial model. It runs actions one by one on the CPU, and refuses any whose result a device need not share.
//!
//! Whether it refuses an action never depends on the values, so one trial shows that the action is fit for every run.

use rand::Rng;
use tickgraph::{DeviceInfo, Memory};

use super::{Action, Combine, Effect, Element, Index, Kernel, Operand, Place, Slot, Term, Walk};

/// Why an action has no one right result.
pub type Undefined = &'static str;

/// What the results depend on.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    /// Whether reads past the end of a buffer give zero, and such writes are dropped.
    pub allows_overruns: bool,
    /// `None` if it lacks subgroup arithmetic.
    subgroup_size: Option<u32>,
}

#[derive(Clone)]
pub struct Model {
    device: Device,
    /// The words of each tensor. Those of scratch memory are `None` until they are written.
    tensors: Vec<Vec<Option<u32>>>,
}

impl Device {
    pub fn of(info: &DeviceInfo) -> Self {
        let subgroup_size = info.supports("subgroupArithmetic").then_some(info.subgroup_size);
        Self { allows_overruns: info.supports("robustBufferAccess2"), subgroup_size }
    }
}

impl Model {
    pub fn new(device: Device, len: u32, rng: &mut impl Rng) -> Self {
        let first: u32 = rng.random();
        let words = |slot: Slot| {
            let word = |index: u32| match slot {
                Slot::Table => (index + len / 2) % len,
                _ => (first ^ index).wrapping_add(slot as u32 * 1_000_003).wrapping_mul(0x9e37_79b9).rotate_left(13),
            };
            slot.whole(len).1.map(|index| Some(word(index))).collect()
        };
        let mut model = Self { device, tensors: Slot::ALL.map(words).into() };
        model.forget_scratch();
        model
    }

    pub fn forget_scratch(&mut self) {
        for slot in Slot::ALL.into_iter().filter(|slot| slot.memory() == Memory::Scratch) {
            self.tensors[slot as usize].fill(None);
        }
    }

    pub fn read(&self, Place(slot, words): &Place) -> Result<Vec<u32>, Undefined> {
        let words = &self.tensors[*slot as usize][words.start as usize..words.end as usize];
        words.iter().map(|word| word.ok_or(UNWRITTEN)).collect()
    }

    pub fn write(&mut self, Place(slot, words): &Place, values: impl IntoIterator<Item = u32>) {
        let words = &mut self.tensors[*slot as usize][words.start as usize..words.end as usize];
        for (word, value) in words.iter_mut().zip(values) {
            *word = Some(value);
        }
    }

    /// Like `apply`, but it holds for any value of the flag: a loop's body must be fit to run, and may not run.
    pub fn try_out(&mut self, action: &Action) -> Result<(), Undefined> {
        match action {
            Action::Until(_, body) => self.clone().apply(&Action::Repeat(1, body.clone())),
            _ => self.apply(action),
        }
    }

    pub fn apply(&mut self, action: &Action) -> Result<(), Undefined> {
        let [counter, flag] = [Slot::Counter, Slot::Flag].map(|slot| Place(slot, 0..1));
        match action {
            Action::Dispatch(kernel) => Dispatch::new(self, kernel)?.run()?,
            Action::Multiply { a, b, out } => {
                let is_apart_or_same = |input: &Place| input == out || !input.overlaps(out);
                require(is_apart_or_same(a) && is_apart_or_same(b), RACE)?;
                let products = self.read(a)?.into_iter().zip(self.read(b)?).map(|(a, b)| a.wrapping_mul(b));
                self.write(out, products);
            }
            Action::Reduce { combine, x, out } => {
                require(!x.overlaps(out), RACE)?;
                let combine = match combine {
                    Combine::Sum => u32::wrapping_add,
                    Combine::Min => u32::min,
                    Combine::Max => u32::max,
                };
                let total = self.read(x)?.into_iter().reduce(combine);
                self.write(out, total);
            }
            Action::Copy { from, to } => {
                require(!from.overlaps(to), RACE)?;
                let values = self.read(from)?;
                self.write(to, values);
            }
            Action::Fill(place, value) => self.write(place, std::iter::repeat(*value)),
            Action::Swap(first, second) => self.tensors.swap(*first as usize, *second as usize),
            Action::Repeat(rounds, body) | Action::Until(rounds, body) => {
                for _ in 0..*rounds {
                    if matches!(action, Action::Until(..)) && self.read(&flag)? != [0] {
                        break;
                    }
                    body.iter().try_for_each(|action| self.apply(action))?;
                }
            }
            Action::Count(period) => {
                let count = self.read(&counter)?[0].wrapping_add(1);
                self.write(&counter, [count]);
                self.write(&flag, [u32::from(count.is_multiple_of(*period))]);
            }
            Action::NextSequence(_) => {}
        }
        Ok(())
    }
}

const RACE: Undefined = "it races with itself";
const UNWRITTEN: Undefined = "it reads scratch memory that nothing has written";

fn require(holds: bool, otherwise: Undefined) -> Result<(), Undefined> {
    if holds { Ok(()) } else { Err(otherwise) }
}

#[derive(Clone, Copy, PartialEq)]
struct Invocation {
    group: [u32; 3],
    local: [u32; 3],
}

/// What a dispatch has done to a word of its target's tensor.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    None,
    ReadBy(Invocation),
    ReadByMany,
    WrittenBy(Invocation),
    Atomic,
}

struct Dispatch<'a> {
    model: &'a mut Model,
    kernel: &'a Kernel,
    size: [u32; 3],
    groups: [u32; 3],
    uses: Vec<Use>,
}

impl<'a> Dispatch<'a> {
    fn new(model: &'a mut Model, kernel: &'a Kernel) -> Result<Self, Undefined> {
        for operand in [&kernel.target, &kernel.source] {
            let is_wide = matches!(operand.element, Element::Pair | Element::Padded);
            require(operand.len() > 0 && !(is_wide && operand.place.len() % 2 == 1), "a binding splits an element")?;
        }
        let is_one_uint = matches!(kernel.target.element, Element::Uint | Element::Padded | Element::AfterHeader);
        require(is_one_uint || kernel.effect != Effect::AtomicAdd, "the atomic has no uint to add to")?;
        let cooperates = matches!(kernel.term, Term::Shared | Term::Subgroup);
        require(!cooperates || kernel.walk == Walk::Unguarded, "not all invocations take part")?;
        require(kernel.term != Term::UniformTensor(kernel.target.place.0), "it writes its own uniform")?;
        let uses = vec![Use::None; model.tensors[kernel.target.place.0 as usize].len()];
        Ok(Self { model, kernel, size: kernel.local_size(), groups: kernel.workgroups(), uses })
    }

    fn run(&mut self) -> Result<(), Undefined> {
        let grid = |[x, y, z]: [u32; 3]| (0..x * y * z).map(move |nth| [nth % x, nth / x % y, nth / x / y]);
        for group in grid(self.groups) {
            let invocations = grid(self.size).map(|local| Invocation { group, local });
            let mut loaded = Vec::new();
            if matches!(self.kernel.term, Term::Shared | Term::Subgroup) {
                for invocation in invocations.clone() {
                    loaded.push(self.load(invocation, &self.kernel.source, self.global_id(invocation, 0))?);
                }
            }
            for invocation in invocations {
                for (nth, i) in self.positions(invocation).enumerate() {
                    self.visit(invocation, nth as u32, i, &loaded)?;
                }
            }
        }
        Ok(())
    }

    fn global_id(&self, invocation: Invocation, axis: usize) -> u32 {
        invocation.group[axis] * self.size[axis] + invocation.local[axis]
    }

    fn positions(&self, invocation: Invocation) -> std::iter::StepBy<std::ops::Range<u32>> {
        let x = self.global_id(invocation, 0);
        let y = self.global_id(invocation, 1);
        let len = self.kernel.target.len();
        let width = self.groups[0] * self.size[0];
        let once_below = |i: u32, end: u32| (i..end.min(i + 1)).step_by(1);
        match self.kernel.walk {
            Walk::Unguarded => once_below(x, u32::MAX),
            Walk::Guarded => once_below(x, len),
            Walk::Counted => once_below(x, self.kernel.count()),
            Walk::Stride | Walk::ClampedStride | Walk::StrideWithBreak => (x..len).step_by(width as usize),
            Walk::DoubleStride => (x..len).step_by(2 * width as usize),
            Walk::StridePlusPushed => (x..len).step_by((width + self.kernel.offset) as usize),
            Walk::Twos => (2 * x..len.min(2 * x + 2)).step_by(1),
            Walk::Rows { .. } => once_below(y * width + x, len),
            Walk::Layers { .. } => once_below((2 * self.global_id(invocation, 2) + y) * width + x, len),
            Walk::LastRow { local, groups } => once_below(x, if y == local * groups - 1 { len } else { 0 }),
        }
    }

    /// The `nth` position of an invocation. `loaded` has the workgroup's source values, if it shares them.
    fn visit(&mut self, invocation: Invocation, nth: u32, i: u32, loaded: &[u32]) -> Result<(), Undefined> {
        let kernel = self.kernel;
        let Invocation { group, local } = invocation;
        let lane = local[0] as usize;
        let value = if loaded.is_empty() { self.load(invocation, &kernel.source, i)? } else { loaded[lane] };
        let term = match kernel.term {
            Term::None => 0,
            Term::BuiltIns => {
                let local_index = (local[2] * self.size[1] + local[1]) * self.size[0] + local[0];
                let ids = local[0] + 3 * local_index + 5 * group[0] + 7 * group[1] + 19 * self.global_id(invocation, 2);
                ids + 11 * self.groups[0] + 13 * self.groups[1] + 17 * self.size[0] + self.groups[2]
            }
            Term::Lengths => kernel.target.len() + 3 * kernel.source.len(),
            Term::Global => 8 + nth,
            Term::Shared => loaded[(lane + 1) % loaded.len()],
            Term::Subgroup => {
                let size = self.model.device.subgroup_size.ok_or("the device lacks subgroup arithmetic")? as usize;
                loaded[lane / size * size..].iter().take(size).fold(0, |sum: u32, value| sum.wrapping_add(*value))
            }
            Term::Uniform => !kernel.salt,
            Term::UniformTensor(slot) | Term::Scalar(slot) => self.load_word(invocation, slot, 0)?,
        };
        let value = value.wrapping_add(term).wrapping_mul(5).wrapping_add(kernel.salt);

        let Some(word) = self.first_word(invocation, &kernel.target, i)? else { return Ok(()) };
        let slot = kernel.target.place.0 as usize;
        if kernel.effect == Effect::AtomicAdd {
            require(matches!(self.uses[word], Use::None | Use::Atomic), RACE)?;
            self.uses[word] = Use::Atomic;
            let old = self.model.tensors[slot][word].ok_or(UNWRITTEN)?;
            self.model.tensors[slot][word] = Some(old.wrapping_add(value));
            return Ok(());
        }
        // A store that may not happen needs an old value as much as a load does.
        let old = if kernel.effect == Effect::Store { 0 } else { self.load(invocation, &kernel.target, i)? };
        let new = match kernel.effect {
            Effect::Mix => Some(value.wrapping_add(old.wrapping_mul(3))),
            Effect::StoreIfOdd => (value % 2 == 1).then_some(value),
            Effect::PreciseFloats => Some(((value & 0xffff) as f32 * 1.1 + (old & 0xffff) as f32 * 0.3).to_bits()),
            _ => Some(value),
        };
        self.store_word(invocation, word, new)?;
        if kernel.target.element == Element::Pair {
            self.store_word(invocation, word + 1, new.map(|value| value >> 3))?;
        }
        Ok(())
    }

    fn index(&self, invocation: Invocation, operand: &Operand, i: u32) -> Result<u32, Undefined> {
        let offset = self.kernel.offset;
        Ok(match operand.index {
            Index::Own | Index::OwnAsInt => i,
            Index::OwnFromParts => self.global_id(invocation, 0),
            Index::FromWrongParts => invocation.group[0] * 2 * self.size[0] + invocation.local[0],
            Index::Xor(mask) => i ^ mask,
            Index::PlusPushed | Index::PlusSpecialized => i + offset,
            // Such an index would wrap again as it is turned into bytes.
            Index::Reversed => operand.len().checked_sub(1 + i).ok_or("an index is negative")?,
            Index::Rotated => (i + 1) % operand.len(),
            Index::Halved => i / 2,
            Index::Doubled => i * 2,
            Index::Masked => i % 256,
            Index::ChangedInBranch => i + 48 * u32::from(i.is_multiple_of(3)),
            Index::ChangedIfPushed => i ^ (32 * offset.min(1)),
            Index::Selected => i ^ (32 * (i % 2)),
            Index::ChangedInHelper | Index::ReturnedByHelper | Index::ChangedInGlobal => i ^ 32,
            Index::ChangedInLoop => i + 16 * offset.min(3),
            Index::Loaded => {
                let table = &self.model.tensors[Slot::Table as usize];
                table.get(i as usize).copied().flatten().ok_or("it reads past the table")?
            }
            Index::LocalId => invocation.local[0],
            Index::WorkgroupId => invocation.group[0],
            Index::First => 0,
        })
    }

    /// Where in its tensor the operand's element for position `i` is, or `None` if it is past the end.
    fn first_word(&self, invocation: Invocation, operand: &Operand, i: u32) -> Result<Option<usize>, Undefined> {
        let index = self.index(invocation, operand, i)?;
        if index >= operand.len() {
            require(self.model.device.allows_overruns && operand.element != Element::Texel, "it overruns")?;
            return Ok(None);
        }
        let word = match operand.element {
            Element::Pair => 2 * index,
            Element::Padded => 2 * index + 1,
            Element::AfterHeader => index + 1,
            _ => index,
        };
        Ok(Some((operand.place.1.start + word) as usize))
    }

    fn load(&mut self, invocation: Invocation, operand: &Operand, i: u32) -> Result<u32, Undefined> {
        let Some(word) = self.first_word(invocation, operand, i)? else { return Ok(0) };
        let slot = operand.place.0;
        let second = if operand.element == Element::Pair { self.load_word(invocation, slot, word + 1)? } else { 0 };
        Ok(self.load_word(invocation, slot, word)?.wrapping_add(second))
    }

    fn load_word(&mut self, invocation: Invocation, slot: Slot, word: usize) -> Result<u32, Undefined> {
        if slot == self.kernel.target.place.0 {
            self.uses[word] = match self.uses[word] {
                Use::None => Use::ReadBy(invocation),
                Use::ReadBy(reader) if reader == invocation => Use::ReadBy(invocation),
                Use::ReadBy(_) | Use::ReadByMany => Use::ReadByMany,
                // Even the writer may not see its value through another binding.
                Use::WrittenBy(_) | Use::Atomic => return Err(RACE),
            };
        }
        self.model.tensors[slot as usize][word].ok_or(UNWRITTEN)
    }

    /// With no value, it only claims the word.
    fn store_word(&mut self, invocation: Invocation, word: usize, value: Option<u32>) -> Result<(), Undefined> {
        match self.uses[word] {
            Use::None => {}
            Use::ReadBy(user) | Use::WrittenBy(user) if user == invocation => {}
            _ => return Err(RACE),
        }
        self.uses[word] = Use::WrittenBy(invocation);
        if value.is_some() {
            self.model.tensors[self.kernel.target.place.0 as usize][word] = value;
        }
        Ok(())
    }
}
