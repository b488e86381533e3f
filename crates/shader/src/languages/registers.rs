//! Gives the registers of preprocessed HLSL binding numbers that differ, and finds its entry points.
//!
//! Direct3D counts `b`, `t`, `s` and `u` registers apart, and Vulkan has one count for all. The text is rewritten because
//! shaderc's own shifts also move what `[[vk::binding]]` has placed. No line is added or removed.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

/// The letters, in the order of their bindings.
const LETTERS: &str = "btsu";

/// A word, a number or one mark, and where it is in the text.
type Token<'a> = (&'a str, Range<usize>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Register {
    space: u32,
    /// The position in [`LETTERS`].
    letter: usize,
    number: u32,
}

/// `text` itself if no two registers of a space share a number. Otherwise they are numbered anew, by letter and then
/// by number, after every `vk::binding`.
pub(super) fn renumber(text: &str) -> String {
    let tokens = tokens(text);
    let mut found = Vec::new();
    let mut first_free = 0_u64;
    let mut has_own_binding = false;
    for at in 0..tokens.len() {
        match &tokens[at..] {
            [("vk", _), (":", _), (":", _), ("binding", _), ("(", _), (number, _), ..] => {
                first_free = first_free.max(number.parse::<u32>().map_or(0, |number| u64::from(number) + 1));
                has_own_binding = true;
            }
            [("register", _), ("(", _), rest @ ..] if !has_own_binding => found.extend(register(rest)),
            [(";" | "{", _), ..] => has_own_binding = false,
            _ => {}
        }
    }

    let registers: Vec<_> = found.iter().map(|(register, _)| *register).collect::<BTreeSet<_>>().into_iter().collect();
    if registers.iter().map(|register| (register.space, register.number)).all_unique() {
        return text.to_owned();
    }
    let mut rewritten = String::new();
    let mut copied = 0;
    for (register, digits) in found {
        rewritten += &text[copied..digits.start];
        rewritten += &(first_free + registers.partition_point(|other| *other < register) as u64).to_string();
        copied = digits.end;
    }
    rewritten + &text[copied..]
}

/// The register in the arguments of `register(`, and the place of its number.
fn register(arguments: &[Token]) -> Option<(Register, Range<usize>)> {
    // A profile may come before the register, and an offset and a space after it.
    let mut arguments = arguments.iter().take(8).take_while(|(word, _)| *word != ")");
    let space = arguments.clone().find_map(|(word, _)| word.strip_prefix("space")?.parse().ok()).unwrap_or(0);
    arguments.find_map(|(word, place)| {
        let (letter, number) = word.split_at_checked(1)?;
        let letter = LETTERS.find(&letter.to_ascii_lowercase())?;
        Some((Register { space, letter, number: number.parse().ok()? }, place.start + 1..place.end))
    })
}

/// The functions that have a `[numthreads]` attribute.
pub(super) fn entry_points(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut follows_attribute = false;
    for [(first, _), (second, _), (third, _)] in tokens(text).array_windows() {
        if *first == "[" && second.eq_ignore_ascii_case("numthreads") && *third == "(" {
            follows_attribute = true;
        } else if follows_attribute && *first == "void" && *third == "(" {
            names.push(*second);
            follows_attribute = false;
        }
    }
    names.into_iter().unique().collect()
}

/// All but white space, strings and directives. The preprocessor has removed the comments.
fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let after = start + first.len_utf8();
        let end_at = |found: Option<usize>| found.map_or(text.len(), |len| after + len);
        let end = match first {
            '#' => end_at(text[after..].find('\n')),
            '"' => end_at(text[after..].find(['"', '\n']).map(|len| len + 1)),
            _ if is_in_word(first) => end_at(text[after..].find(|c| !is_in_word(c))),
            _ => after,
        };
        if !first.is_whitespace() && !matches!(first, '#' | '"') {
            tokens.push((&text[start..end], start..end));
        }
        start = end;
    }
    tokens
}
