//! All that decides the code of a fused shader, and nothing else. Groups with equal recipes share a pipeline.
//!
//! What may differ between such groups is in their *constants*: a list of words, which hold sizes and numbers of rounds,
//! and then the push constants of each call.

use super::stage::{DescriptorKind, Role};

/// The position of a word among a group's constants.
pub type Word = u32;

/// The description of a fused shader.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recipe {
    /// Its local size, along x.
    pub local_size: u32,
    /// How many numbered invocations one workgroup covers; `None` if there is only one workgroup, which covers all.
    pub span: Option<u32>,
    /// What it binds. A slot's position is its binding number. The table and the counter follow them.
    pub slots: Vec<Slot>,
    /// Its stages, with those of a loop listed once.
    pub calls: Vec<Call>,
    /// What its entry point does.
    pub body: Vec<Node>,
    /// How many words its constants start with.
    pub words: u32,
    /// Whether its constants are too many to push, and are bound as a table instead.
    pub has_table: bool,
}

/// One range of a tensor, however many stages bind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// What it is bound as.
    pub kind: DescriptorKind,
    /// Whether a stage may read it.
    pub reads: bool,
    /// Whether a stage may write it.
    pub writes: bool,
    /// Whether it shares bytes with another slot, and one of the two is written.
    pub overlaps: bool,
    /// Whether different workgroups hand values to each other through it.
    pub crosses_workgroups: bool,
    /// If it is scratch memory that each invocation keeps in a variable instead, its number of elements.
    pub variable: Option<Word>,
    /// If it is the result of [`Node::First`], its size in words. The stages then find it in shared memory.
    pub shared_words: Option<u32>,
}

/// A stage in a [`Recipe`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// [`Stage::shader`](super::Stage::shader).
    pub shader: u64,
    /// How its invocations work together.
    pub role: Role,
    /// The slot of each of its bindings.
    pub slots: Vec<u32>,
    /// How many invocations it has.
    pub invocations: Word,
    /// Its workgroup counts, unless all its invocations lie along x.
    pub workgroups: Option<[u32; 3]>,
    /// [`Stage::gate`](super::Stage::gate).
    pub gate: Option<u32>,
    /// Where its push constants are.
    pub push: Rows,
}

/// The push constants of a call: one row, or one for each time that it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rows {
    /// In bytes, from the start of the constants.
    pub offset: u32,
    /// The bytes from one row to the next.
    pub stride: u32,
    /// 0 if it has none.
    pub count: u32,
}

/// A piece of a fused entry point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Runs `body` for each invocation number that the workgroup covers, up to `end`.
    Elements {
        /// The most invocations of a call in it.
        end: Word,
        /// Calls, and repeats of them.
        body: Vec<Node>,
    },
    /// Runs one invocation of the call at this position, within [`Node::Elements`].
    Call(usize),
    /// Runs those workgroups of the call at this position that this workgroup covers. It is a reduction.
    Workgroups(usize),
    /// Runs the call at this position in every workgroup, and waits for it. It is the last pass of a reduction.
    First(usize),
    /// A loop.
    Repeat {
        /// How often it runs.
        rounds: Word,
        /// Whether it ends after a round in which every gate was shut, since later rounds would change nothing.
        stops_early: bool,
        /// One round.
        body: Vec<Node>,
    },
    /// Waits for the whole workgroup.
    Barrier,
    /// Runs only in the last workgroup to get here, which then covers everything.
    Last(Vec<Node>),
}

impl Recipe {
    /// Whether it needs a word that counts its workgroups, which must be 0 before it first runs.
    pub fn has_counter(&self) -> bool {
        matches!(self.body.last(), Some(Node::Last(_)))
    }

    /// Whether its invocations hand values to each other between stages.
    pub fn has_barriers(&self) -> bool {
        self.body.iter().any(|node| !matches!(node, Node::Elements { .. }))
    }

    /// The binding number of the table.
    pub fn table_binding(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The binding number of the counter.
    pub fn counter_binding(&self) -> u32 {
        self.table_binding() + 1
    }
}
