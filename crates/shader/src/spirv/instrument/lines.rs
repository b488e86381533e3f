//! Finds the file, the number and the text of the source line that an `OpLine` or a `DebugLine` names.

use std::sync::Arc;

use rspirv::spirv::Op;
use rustc_hash::FxHashMap;

use super::places::Places;
use crate::source::printable;
use crate::spirv::instruction::{Id, Instruction};

/// A longer line is cut off.
const MOST_CHARACTERS: usize = 160;
/// Instructions of `NonSemantic.Shader.DebugInfo`, which compilers write for full debug information.
const DEBUG_SOURCE: u32 = 35;
const DEBUG_SOURCE_CONTINUED: u32 = 102;
const DEBUG_LINE: u32 = 103;

#[derive(Default)]
pub(super) struct Lines {
    pub strings: FxHashMap<Id, String>,
    /// By the string that names the file.
    texts: FxHashMap<Id, String>,
    debug_set: Id,
    /// The string that names the file of each `DebugSource`.
    debug_sources: FxHashMap<Id, Id>,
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
                Some(Op::ExtInstImport) if each.string(0).starts_with("NonSemantic.Shader.DebugInfo.") => {
                    lines.debug_set = each.result;
                }
                _ if lines.is_debug(each, DEBUG_SOURCE) => {
                    file = each.operand(2);
                    lines.debug_sources.insert(each.result, file);
                    lines.texts.extend(lines.strings.get(&each.operand(3)).map(|text| (file, text.clone())));
                }
                _ if lines.is_debug(each, DEBUG_SOURCE_CONTINUED) => {
                    let more = lines.strings.get(&each.operand(2)).map_or("", String::as_str);
                    lines.texts.entry(file).or_default().push_str(more);
                }
                _ => {}
            }
        }
        lines
    }

    /// The file and the line that `instruction` gives to those after it, if it gives any.
    pub fn named_by(&self, instruction: &Instruction, places: &Places) -> Option<(Id, u32)> {
        if self.is_debug(instruction, DEBUG_LINE) {
            return self
                .debug_sources
                .get(&instruction.operand(2))
                .copied()
                .zip(places.constant(instruction.operand(3)));
        }
        (instruction.op == Some(Op::Line)).then(|| (instruction.operand(0), instruction.operand(1)))
    }

    fn is_debug(&self, instruction: &Instruction, number: u32) -> bool {
        instruction.op == Some(Op::ExtInst) && instruction.operands.starts_with(&[self.debug_set, number])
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
