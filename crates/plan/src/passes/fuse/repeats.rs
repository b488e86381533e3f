//! Finds the loops in a list, whether they were written as loops or written out.

use std::ops::Range;

/// A stretch of a list that is one pattern several times over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Repeat {
    /// The first round.
    pub pattern: Range<usize>,
    pub rounds: usize,
}

/// Covers `items` from the start, always with the repeat that reaches furthest. What does not repeat has one round.
pub(super) fn repeats<T: PartialEq>(items: &[T], longest_pattern: usize) -> Vec<Repeat> {
    let mut found = Vec::new();
    let mut start = 0;
    while start < items.len() {
        let rest = &items[start..];
        let mut best = Repeat { pattern: start..start + 1, rounds: 1 };
        for period in 1..=longest_pattern.min(rest.len() / 2) {
            if best.rounds > 1 && best.len() + best.pattern.len() > rest.len() {
                break;
            }
            let rounds = 1 + rest.iter().zip(&rest[period..]).take_while(|(a, b)| a == b).count() / period;
            if rounds > 1 && rounds * period > best.len() {
                best = Repeat { pattern: start..start + period, rounds };
            }
        }
        start += best.len();
        found.push(best);
    }
    found
}

impl Repeat {
    fn len(&self) -> usize {
        self.pattern.len() * self.rounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let found = repeats(text.as_bytes(), 4);
        found.into_iter().map(|Repeat { pattern, rounds }| format!("{}{rounds}", &text[pattern])).collect()
    }

    #[test]
    fn the_repeat_that_reaches_furthest_wins() {
        assert_eq!(shown("xaabaabaabay"), "x1aab3a1y1");
        assert_eq!(shown("aaaaaa"), "a6");
        assert_eq!(shown("abcdeabcde"), "a1b1c1d1e1a1b1c1d1e1");
    }
}
