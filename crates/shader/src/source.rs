//! Reads source files within the size limit, and makes text fit to pass to shaderc.

use std::{fs::File, io::Read, path::Path};

use crate::{
    Diagnostic, ShaderError,
    limits::{self, MAX_EXPRESSION_DEPTH, MAX_SOURCE_BYTES},
};

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, ShaderError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ShaderError::Read { path: path.to_owned(), kind: error.kind(), reason: error.to_string() })?;
    check_size(&path.display().to_string(), bytes.len())?;
    Ok(bytes)
}

pub(crate) fn check_size(name: &str, size: usize) -> Result<(), ShaderError> {
    if size as u64 > MAX_SOURCE_BYTES {
        let what = format!("the size in bytes of {name}");
        return Err(ShaderError::Limit { what, value: size as u64, limit: MAX_SOURCE_BYTES });
    }
    Ok(())
}

/// GLSL with no byte order mark and one kind of line end. Bytes that are not UTF-8 are replaced: comments may have them.
pub(crate) fn glsl_text(name: &str, bytes: &[u8]) -> Result<String, ShaderError> {
    // shaderc's Rust wrapper panics on a NUL.
    if let Some(position) = bytes.iter().position(|byte| *byte == 0) {
        let line = 1 + bytes[..position].iter().filter(|byte| **byte == b'\n').count() as u32;
        let message = "found a NUL byte: GLSL must be UTF-8 text, and a SPIR-V file must end in .spv".to_owned();
        return Err(ShaderError::Compile {
            diagnostics: vec![Diagnostic { file: name.to_owned(), line: Some(line), message }],
        });
    }
    check_depth(name, bytes)?;
    let text = String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// glslang recurses for each operator of an expression, and would overflow any stack. Macros can still get past this.
fn check_depth(name: &str, text: &[u8]) -> Result<(), ShaderError> {
    // The depth at each open parenthesis.
    let (mut open, mut depth, mut deepest) = (Vec::new(), 0, 0);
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
        deepest = deepest.max(depth);
        if deepest > MAX_EXPRESSION_DEPTH {
            break;
        }
    }
    limits::check(&format!("the number of operators in one expression of {name}"), deepest, MAX_EXPRESSION_DEPTH)
}
