//! Reads source files within the size limit, and makes text fit to pass to shaderc.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::lfs::refuse_lfs_pointer;
use crate::limits::{self, MAX_EXPRESSION_DEPTH, MAX_SOURCE_BYTES};
use crate::{Result, ShaderError};

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |kind, reason| ShaderError::Read { path: path.to_owned(), kind, reason };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.kind(), error.to_string()))?;
    refuse_lfs_pointer(&bytes).map_err(|reason| unreadable(ErrorKind::InvalidData, reason.to_owned()))?;
    check_size(&path.display().to_string(), bytes.len())?;
    Ok(bytes)
}

pub(crate) fn check_size(name: &str, size: usize) -> Result<()> {
    limits::check(format_args!("the size in bytes of {name}"), size as u64, MAX_SOURCE_BYTES)
}

/// `text` without control characters, which would end a C string or a line of shaderc's log.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Source with no byte order mark and one kind of line end. Bytes that are not UTF-8 are replaced: comments may have them.
pub(crate) fn glsl_text(name: &str, bytes: &[u8]) -> Result<String> {
    // shaderc's Rust wrapper panics on a NUL.
    if let Some(position) = bytes.iter().position(|byte| *byte == 0) {
        let line = 1 + bytes[..position].iter().filter(|byte| **byte == b'\n').count() as u32;
        let message = "found a NUL byte: source must be UTF-8 text, and a SPIR-V file must end in .spv";
        return Err(ShaderError::at_line(name, line, message));
    }
    check_depth(name, bytes, MAX_EXPRESSION_DEPTH)?;
    let text = String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A compiler recurses for each operator of an expression, and would overflow any stack. Macros can still get past this.
pub(crate) fn check_depth(name: &str, text: &[u8], limit: u64) -> Result<()> {
    // The depth at each open parenthesis.
    let mut open = Vec::new();
    let mut depth = 0;
    for byte in text {
        match byte {
            b'(' => {
                depth += 1;
                open.push(depth);
            }
            b')' => depth = open.pop().map_or(0, |inside| inside - 1),
            b',' | b';' | b'{' | b'}' | b'#' => depth = open.last().copied().unwrap_or(0),
            b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^' | b'<' | b'>' | b'=' | b'!' | b'~' => depth += 1,
            _ => {}
        }
        if depth > limit {
            break;
        }
    }
    limits::check(format_args!("the number of operators in one expression of {name}"), depth, limit)
}
