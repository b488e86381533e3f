//! Finds the file, the number and the text of the source line that an `OpLine` names.

use std::sync::Arc;

use rspirv::spirv::Op;
use rustc_hash::FxHashMap;

use crate::source::printable;
use crate::spirv::instruction::{Id, Instruction};

/// A longer line is cut off.
const MOST_CHARACTERS: usize = 160;

#[derive(Default)]
pub(super) struct Lines {
    pub strings: FxHashMap<Id, String>,
    /// By the string that names the file.
    texts: FxHashMap<Id, String>,
    described: FxHashMap<(Id, u32), Arc<str>>,
}

impl Lines {
    pub fn new(preamble: &[Instruction]) -> Self {
        let mut lines = Self::default();
        let mut file = 0;
        for each in preamble {
            match each.op {
                Some(Op::String) => _ = lines.strings.insert(each.result, each.string(0)),
                Some(Op::Source) => {
                    file = each.operand(2);
                    lines.texts.insert(file, each.string(3));
                }
                Some(Op::SourceContinued) => lines.texts.entry(file).or_default().push_str(&each.string(0)),
                _ => {}
            }
        }
        lines
    }

    /// Such as "blur.comp:12: `x[i] = 0;`".
    pub fn describe(&mut self, file: Id, line: u32) -> Arc<str> {
        let describe = || {
            let place = format!("{}:{line}", self.strings.get(&file).map_or("", String::as_str));
            // After a `#line`, the numbers are no longer those of the text.
            let text = self.texts.get(&file).filter(|text| !text.contains("#line"));
            let code = text.and_then(|text| text.lines().nth(line.checked_sub(1)? as usize));
            let Some(code) = code.map(|code| code.trim().replace('\t', " ")) else { return printable(&place).into() };
            let shown: String = code.chars().take(MOST_CHARACTERS).collect();
            let rest = if shown.len() < code.len() { "…" } else { "" };
            printable(&format!("{place}: `{shown}{rest}`")).into()
        };
        self.described.entry((file, line)).or_insert_with(describe).clone()
    }
}
