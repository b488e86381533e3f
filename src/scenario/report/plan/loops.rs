//! Finds the stretches of a list that repeat, so that each can be shown once.
//!
//! A plan has every round of a loop written out. The limits below keep the search in proportion to the list's length.
//! What lies beyond them is only shown at greater length.

use std::collections::HashMap;
use std::hash::Hash;
use std::iter::successors;
use std::ops::Range;

/// The most pieces in one round. An inner loop that has been found counts as one.
const LONGEST_ROUND: usize = 1024;
/// How many of a piece's next appearances are tried as the start of a second round.
const CANDIDATES: usize = 8;
/// A long inner loop hides the outer one until it has been folded, so each depth may take a pass.
const PASSES: usize = 8;

/// One item, or a loop.
pub struct Piece {
    /// The positions of its items, with every round.
    pub items: Range<usize>,
    pub rounds: usize,
    /// The first round of a loop. It is empty for one item.
    pub body: Vec<Piece>,
    /// Pieces with the same shape have equal items.
    shape: usize,
}

impl Piece {
    /// How many of the pieces that follow this loop begin another round of it.
    pub fn short_round(&self, following: &[Piece]) -> usize {
        self.body.iter().zip(following).take_while(|(own, next)| own.shape == next.shape).count()
    }

    /// The position of the last item of its first round, with inner loops cut to their first rounds too.
    pub fn last_shown(&self) -> usize {
        self.body.last().map_or(self.items.start, Self::last_shown)
    }
}

/// The pieces that `items` consist of, in order. No loop has fewer than `fewest_items` in all its rounds.
pub fn find_loops<T: Eq + Hash>(items: impl IntoIterator<Item = T>, fewest_items: usize) -> Vec<Piece> {
    let mut shapes = HashMap::new();
    let mut pieces = Vec::new();
    for (position, item) in items.into_iter().enumerate() {
        let unused = shapes.len();
        let shape = *shapes.entry(item).or_insert(unused);
        pieces.push(Piece { items: position..position + 1, rounds: 1, body: Vec::new(), shape });
    }
    Folder { item_shapes: shapes.len(), loop_shapes: HashMap::new(), fewest_items }.fold(pieces)
}

struct Folder {
    /// The shapes of loops are numbered from here.
    item_shapes: usize,
    /// By the shapes in a round, and the number of rounds.
    loop_shapes: HashMap<(Vec<usize>, usize), usize>,
    fewest_items: usize,
}

impl Folder {
    fn fold(&mut self, mut pieces: Vec<Piece>) -> Vec<Piece> {
        for _ in 0..PASSES {
            let count = pieces.len();
            pieces = self.fold_once(pieces);
            if pieces.len() == count {
                break;
            }
        }
        pieces
    }

    /// From left to right, takes the loop that reaches furthest. A loop thus starts where its first round does.
    fn fold_once(&mut self, pieces: Vec<Piece>) -> Vec<Piece> {
        let shapes: Vec<_> = pieces.iter().map(|piece| piece.shape).collect();
        let next_alike = next_alike(&shapes);
        let mut folded = Vec::new();
        let mut rest = pieces.into_iter();
        while let Some(first) = rest.as_slice().first().map(|piece| piece.items.start) {
            let start = shapes.len() - rest.len();
            let (period, rounds) = longest_loop(&shapes, &next_alike, start);
            let items = first..rest.as_slice()[period * rounds - 1].items.end;
            if rounds == 1 || items.len() < self.fewest_items {
                folded.extend(rest.next());
                continue;
            }
            let body = self.fold(rest.by_ref().take(period).collect());
            rest.nth(period * (rounds - 1) - 1);
            let unused = self.item_shapes + self.loop_shapes.len();
            let round = body.iter().map(|piece| piece.shape).collect();
            let shape = *self.loop_shapes.entry((round, rounds)).or_insert(unused);
            folded.push(Piece { items, rounds, body, shape });
        }
        folded
    }
}

/// For each position, the next one with the same shape.
fn next_alike(shapes: &[usize]) -> Vec<Option<usize>> {
    let mut nearest = HashMap::new();
    let mut next = vec![None; shapes.len()];
    for (position, shape) in shapes.iter().enumerate().rev() {
        next[position] = nearest.insert(shape, position);
    }
    next
}

/// The length of a round and the number of rounds, which are both 1 if no loop begins at `start`.
fn longest_loop(shapes: &[usize], next_alike: &[Option<usize>], start: usize) -> (usize, usize) {
    let rest = &shapes[start..];
    let periods = successors(next_alike[start], |&position| next_alike[position]).map(|position| position - start);
    let mut best = (1, 1);
    for period in periods.take(CANDIDATES).take_while(|&period| period <= LONGEST_ROUND) {
        let rounds = rest.chunks_exact(period).take_while(|round| *round == &rest[..period]).count();
        if rounds > 1 && period * rounds > best.0 * best.1 {
            best = (period, rounds);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn written(pieces: &[Piece], letters: &str, as_loop: fn(usize, String) -> String) -> String {
        let write = |piece: &Piece| match piece.rounds {
            1 => letters[piece.items.clone()].to_owned(),
            rounds => as_loop(rounds, written(&piece.body, letters, as_loop)),
        };
        pieces.iter().map(write).collect()
    }

    fn folded(letters: &str) -> String {
        written(&find_loops(letters.chars(), 2), letters, |rounds, body| format!("{rounds}({body})"))
    }

    #[test]
    fn loops_are_found_from_their_first_round() {
        assert_eq!(folded(""), "");
        assert_eq!(folded("abc"), "abc");
        assert_eq!(folded("xaaaay"), "x4(a)y");
        assert_eq!(folded("xabcabcaby"), "x2(abc)aby");
        assert_eq!(folded(&"aba".repeat(5)), "5(aba)");
    }

    #[test]
    fn loops_nest_however_long_the_inner_one_is() {
        assert_eq!(folded(&"aab".repeat(3)), "3(2(a)b)");
        assert_eq!(folded(&format!("{}c", "ab".repeat(5000)).repeat(7)), "7(5000(ab)c)");
    }

    #[test]
    fn the_pieces_always_spell_the_list() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for length in 0..300 {
            let letters: String = (0..length).map(|_| random.random_range('a'..='c')).collect();
            let pieces = find_loops(letters.chars(), length % 5);
            assert_eq!(written(&pieces, &letters, |rounds, body| body.repeat(rounds)), letters);
        }
    }
}
