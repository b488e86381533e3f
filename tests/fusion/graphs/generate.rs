//! Makes a random graph from a seed. It draws actions freely, and keeps those that the model accepts.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph::{Memory, Queue};

use super::model::Model;
use super::{
    ALIGNMENT, Action, Combine, Device, Effect, Element, Graph, Index, Kernel, Operand, Place, Slot, Term, Walk,
};

/// Those that can be viewed with the usual length. The plain ones come twice as often.
const ARRAYS: [Slot; 12] = [
    Slot::A,
    Slot::A,
    Slot::B,
    Slot::B,
    Slot::C,
    Slot::C,
    Slot::Scratch,
    Slot::Scratch,
    Slot::OtherScratch,
    Slot::OtherScratch,
    Slot::Longer,
    Slot::Double,
];
const TOTALS: [Slot; 2] = [Slot::Total, Slot::OtherTotal];

pub fn generate(seed: u64, device: Device) -> Graph {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    // One workgroup takes up to about 4,000 invocations.
    let len = match rng.random_range(0..16) {
        0 => rng.random_range(1..70),
        1 | 2 => rng.random_range(70..1500),
        3..6 => 256 * rng.random_range(1..5),
        6 => rng.random_range(3900..4300),
        7..11 => 256 * rng.random_range(20..36),
        11..15 => rng.random_range(5000..9000),
        _ => rng.random_range(9000..40_000),
    };
    let copies = if len < 6000 && rng.random_bool(0.25) { 4 } else { 1 };
    let mut generator = Generator {
        len,
        oddness: *[0.03, 0.08, 0.2].choose(&mut rng).unwrap(),
        local: *[32, 64, 256].choose(&mut rng).unwrap(),
        model: Model::new(device, len, &mut rng),
        latest: Slot::A.whole(len),
        kernels: Vec::new(),
        rng,
    };
    let jobs = (0..generator.rng.random_range(1..=2)).map(|_| generator.job()).collect();
    Graph { seed, len, jobs, copies }
}

struct Generator {
    rng: ChaCha8Rng,
    len: u32,
    /// The chance that any one choice is not the plain one. If it is low, long chains are fused.
    oddness: f64,
    /// The plain local size.
    local: u32,
    /// The state after the actions so far.
    model: Model,
    /// What was written last, and is likely to be read next.
    latest: Place,
    kernels: Vec<Kernel>,
}

impl Generator {
    fn job(&mut self) -> Vec<Action> {
        self.model.forget_scratch();
        let mut actions = Vec::new();
        for _ in 0..self.rng.random_range(3..8) {
            match self.rng.random_range(0..20) {
                0..3 => actions.push(self.accepted(Self::repeat)),
                3 => {
                    // Otherwise the loop is nearly always skipped.
                    if self.rng.random_bool(0.9) {
                        actions.push(Action::Fill(Slot::Flag.whole(1), 0));
                    }
                    actions.push(self.accepted(Self::until));
                }
                4 | 5 => {
                    let queue = if self.is_odd() { Queue::Compute(1) } else { Queue::Main };
                    actions.extend([Action::NextSequence(queue), self.accepted(Self::step)]);
                }
                _ => actions.push(self.accepted(Self::step)),
            }
        }
        // What ends in scratch memory would not be checked.
        let keep = Kernel::plain(Slot::C.whole(self.len), self.latest.clone()).with(|it| {
            it.effect = Effect::Mix;
            it.local = self.local;
        });
        let keep = Action::Dispatch(keep);
        if self.latest.0.memory() == Memory::Scratch && self.model.clone().try_out(&keep).is_ok() {
            actions.push(keep);
        }
        actions
    }

    fn accepted(&mut self, draw: fn(&mut Self) -> Action) -> Action {
        loop {
            let before = self.model.clone();
            let latest = self.latest.clone();
            let action = draw(self);
            // Drawing a loop has run its body.
            self.model = before.clone();
            if self.model.try_out(&action).is_ok() {
                return action;
            }
            self.model = before;
            self.latest = latest;
        }
    }

    fn repeat(&mut self) -> Action {
        let body = (0..self.rng.random_range(1..=3)).map(|_| self.accepted(Self::step)).collect();
        let repeat = Action::Repeat(self.rng.random_range(2..6), body);
        if self.is_odd() { Action::Repeat(2, vec![repeat, self.accepted(Self::step)]) } else { repeat }
    }

    fn until(&mut self) -> Action {
        let mut body: Vec<_> = (0..self.rng.random_range(1..=3)).map(|_| self.accepted(Self::dispatch)).collect();
        body.insert(self.rng.random_range(0..=body.len()), Action::Count(self.rng.random_range(1..7)));
        if self.rng.random_bool(0.3) {
            body.insert(self.rng.random_range(0..body.len()), Action::Swap(Slot::A, Slot::B));
            body.push(Action::Swap(Slot::A, Slot::B));
        }
        Action::Until(self.rng.random_range(1..6), body)
    }

    fn step(&mut self) -> Action {
        match self.rng.random_range(0..16) {
            0 => {
                let words = if self.rng.random() { self.len } else { self.rng.random_range(1..=self.len) };
                let from = self.anywhere(words);
                let to = self.anywhere(words);
                self.latest = to.0.whole(self.len);
                Action::Copy { from, to }
            }
            1 => {
                let words = if self.rng.random() { self.len } else { self.rng.random_range(1..=self.len) };
                Action::Fill(self.anywhere(words), self.rng.random())
            }
            2 | 3 => {
                let (first, second) = self.any(&[
                    (Slot::A, Slot::B),
                    (Slot::A, Slot::B),
                    (Slot::B, Slot::C),
                    (Slot::Scratch, Slot::OtherScratch),
                    (Slot::Total, Slot::OtherTotal),
                ]);
                Action::Swap(first, second)
            }
            _ => self.dispatch(),
        }
    }

    fn dispatch(&mut self) -> Action {
        match self.rng.random_range(0..14) {
            0 => {
                let [a, b, out] = [(); 3].map(|()| self.array());
                self.latest = out.clone();
                Action::Multiply { a, b, out }
            }
            1 | 2 if self.latest.0 != Slot::Image => {
                let combine = self.any(&[Combine::Sum, Combine::Sum, Combine::Min, Combine::Max]);
                Action::Reduce { combine, x: self.latest.clone(), out: self.any(&TOTALS).whole(1) }
            }
            // The same shader again, with other constants.
            3 if !self.kernels.is_empty() => {
                let mut kernel = self.kernels.choose(&mut self.rng).unwrap().clone();
                kernel.salt = self.rng.random();
                kernel.offset = self.offset();
                self.latest = kernel.target.place.clone();
                Action::Dispatch(kernel)
            }
            _ => Action::Dispatch(self.kernel()),
        }
    }

    fn kernel(&mut self) -> Kernel {
        let source = if self.rng.random_bool(0.75) { self.latest.clone() } else { self.place() };
        let mut kernel = Kernel::plain(self.place(), source);
        self.vary(&mut kernel.target);
        self.vary(&mut kernel.source);
        kernel.offset = self.offset();
        kernel.salt = self.rng.random();
        kernel.in_helper = self.rng.random_bool(0.15);
        kernel.is_qualified = self.rng.random_bool(0.3);
        kernel.is_size_specialized = self.is_odd();
        kernel.local = if self.is_odd() { self.any(&[1, 24, 32, 64, 96, 128, 256]) } else { self.local };
        kernel.effect = match self.is_odd() {
            true => self.any(&[Effect::AtomicAdd, Effect::StoreIfOdd]),
            false => self.any(&[Effect::Store, Effect::Store, Effect::Mix, Effect::Mix, Effect::PreciseFloats]),
        };

        let (local, groups) = self.any(&[(1, 2), (2, 1), (2, 3)]);
        let odd_walks = [
            Walk::DoubleStride,
            Walk::StridePlusPushed,
            Walk::ClampedStride,
            Walk::Twos,
            Walk::Layers { local, groups },
            Walk::Rows { local, groups },
            Walk::LastRow { local, groups },
        ];
        let plain_walks = [
            Walk::Unguarded,
            Walk::Unguarded,
            Walk::Guarded,
            Walk::Guarded,
            Walk::Counted,
            Walk::Stride,
            Walk::StrideWithBreak,
        ];
        kernel.walk = if self.is_odd() { self.any(&odd_walks) } else { self.any(&plain_walks) };
        let strides =
            [Walk::Stride, Walk::StrideWithBreak, Walk::ClampedStride, Walk::DoubleStride, Walk::StridePlusPushed];
        if (strides.contains(&kernel.walk) && self.rng.random()) || self.is_odd() {
            let enough = kernel.workgroups()[0];
            kernel.groups = Some(self.any(&[enough.div_ceil(2), enough.div_ceil(2), enough.div_ceil(5), enough + 3]));
        }

        let total = self.any(&TOTALS);
        let any_tensor = self.any(&[total, kernel.source.place.0, Slot::A]);
        if self.is_odd() {
            kernel.term = self.any(&[Term::Shared, Term::Subgroup]);
            kernel.walk = Walk::Unguarded;
            kernel.local = self.any(&[kernel.local, kernel.local, 256, 512]);
        } else if self.is_odd() && any_tensor != Slot::Image {
            kernel.term = self.any(&[Term::UniformTensor(any_tensor), Term::Scalar(any_tensor)]);
        } else if self.rng.random() {
            kernel.term = self.any(&[Term::BuiltIns, Term::Lengths, Term::Global, Term::Uniform, Term::Scalar(total)]);
        }
        self.latest = kernel.target.place.clone();
        self.kernels.push(kernel.clone());
        kernel
    }

    fn vary(&mut self, operand: &mut Operand) {
        if self.is_odd() && operand.element != Element::Texel {
            operand.element = self.any(&[Element::Int, Element::Pair, Element::Padded, Element::AfterHeader]);
        }
        if self.is_odd() || self.is_odd() {
            operand.index = self.any(&Index::FOREIGN);
        } else if self.rng.random_bool(0.15) {
            operand.index = self.any(&[Index::OwnAsInt, Index::OwnFromParts]);
        }
    }

    fn offset(&mut self) -> u32 {
        self.any(&[0, 0, 1, 64, 300])
    }

    /// Something to bind.
    fn place(&mut self) -> Place {
        if !self.is_odd() {
            return self.array();
        }
        let slot = self.any(&[Slot::Longer, Slot::Double, Slot::ShortScratch, Slot::Scratch, Slot::A, Slot::Image]);
        let Place(_, all) = slot.whole(self.len);
        if slot == Slot::Image || self.rng.random() {
            return Place(slot, all);
        }
        let start = ALIGNMENT * self.rng.random_range(0..all.end.div_ceil(ALIGNMENT).min(3));
        Place(slot, start..if self.rng.random() { all.end } else { self.rng.random_range(start + 1..=all.end) })
    }

    /// Something to bind that has the usual length.
    fn array(&mut self) -> Place {
        let slot = self.any(&ARRAYS);
        let start = if slot == Slot::Longer { ALIGNMENT * self.rng.random_range(0..3) } else { 0 };
        Place(slot, start..start + self.len)
    }

    /// So many words, with no alignment.
    fn anywhere(&mut self, words: u32) -> Place {
        let slot = self.any(&ARRAYS);
        let start = self.rng.random_range(0..=slot.whole(self.len).len() - words);
        Place(slot, start..start + words)
    }

    fn is_odd(&mut self) -> bool {
        self.rng.random_bool(self.oddness)
    }

    fn any<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }
}
