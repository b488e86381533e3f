//! The deepest work so far on each byte of one resource.

use std::ops::Range;

/// A piece of work as `(level, index)`, so that the greater is the deeper.
pub(crate) type Mark = Option<(u32, u32)>;

/// The deepest work on some bytes. Marks only ever grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub write: Mark,
    pub access: Mark,
}

impl Marks {
    fn max(self, other: Self) -> Self {
        Self { write: self.write.max(other.write), access: self.access.max(other.access) }
    }
}

pub(crate) enum History {
    /// Every access so far was to these bytes, as it is for most resources.
    Uniform(Range<u64>, Marks),
    Split(Tree),
}

impl History {
    /// The deepest work on any of `bytes`, which is not empty.
    pub fn deepest(&self, bytes: &Range<u64>) -> Marks {
        match self {
            Self::Uniform(own, marks) if own.start < bytes.end && bytes.start < own.end => *marks,
            Self::Uniform(..) => Marks::default(),
            Self::Split(tree) => tree.deepest(ROOT, 0..tree.end, bytes),
        }
    }

    /// Notes work on all of `bytes`, which is not empty.
    pub fn raise(&mut self, bytes: &Range<u64>, marks: Marks) {
        match self {
            Self::Uniform(own, known) if own == bytes => *known = known.max(marks),
            Self::Uniform(own, known) => {
                let mut tree = Tree { nodes: vec![Node::default(); 2], end: 1 };
                tree.insert(own, *known);
                tree.insert(bytes, marks);
                *self = Self::Split(tree);
            }
            Self::Split(tree) => tree.insert(bytes, marks),
        }
    }
}

/// A segment tree, so that neither many views nor a whole tensor after them cost more than the bits of an offset.
pub(crate) struct Tree {
    nodes: Vec<Node>,
    /// The root stands for the bytes from 0 to here: a power of two, or all of them.
    end: u64,
}

/// The index of a node that stays empty, and stands for every missing one.
const ABSENT: usize = 0;
const ROOT: usize = 1;

#[derive(Clone, Copy, Default)]
struct Node {
    halves: [usize; 2],
    /// Of work on all its bytes, which its halves are not told of.
    all: Marks,
    /// Of that work, and of any in its halves.
    any: Marks,
}

impl Tree {
    fn deepest(&self, index: usize, span: Range<u64>, bytes: &Range<u64>) -> Marks {
        let node = &self.nodes[index];
        if index == ABSENT || span.end <= bytes.start || bytes.end <= span.start {
            Marks::default()
        } else if covers(bytes, &span) {
            node.any
        } else {
            let [low, high] = halves(span);
            node.all.max(self.deepest(node.halves[0], low, bytes)).max(self.deepest(node.halves[1], high, bytes))
        }
    }

    fn insert(&mut self, bytes: &Range<u64>, marks: Marks) {
        while self.end < bytes.end {
            let old = self.nodes[ROOT];
            self.nodes[ROOT] = Node { halves: [self.nodes.len(), ABSENT], all: Marks::default(), any: old.any };
            self.nodes.push(old);
            self.end = self.end.saturating_mul(2);
        }
        self.raise(ROOT, 0..self.end, bytes, marks);
    }

    fn raise(&mut self, index: usize, span: Range<u64>, bytes: &Range<u64>, marks: Marks) {
        let node = &mut self.nodes[index];
        node.any = node.any.max(marks);
        if covers(bytes, &span) {
            node.all = node.all.max(marks);
            return;
        }
        for (side, half) in halves(span).into_iter().enumerate() {
            if half.start < bytes.end && bytes.start < half.end {
                if self.nodes[index].halves[side] == ABSENT {
                    self.nodes[index].halves[side] = self.nodes.len();
                    self.nodes.push(Node::default());
                }
                self.raise(self.nodes[index].halves[side], half, bytes, marks);
            }
        }
    }
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn halves(span: Range<u64>) -> [Range<u64>; 2] {
    let middle = span.start + (span.end - span.start).div_ceil(2);
    [span.start..middle, middle..span.end]
}
