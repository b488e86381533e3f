//! The assembler of SPIRV-Tools. shaderc's own way to it knows only SPIR-V 1.0.
#![allow(unsafe_code, reason = "shaderc's Rust wrapper links the assembler but cannot choose its version")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

use super::validate::{Binary, Diagnostic, VULKAN_1_3, spvContextCreate, spvContextDestroy, spvDiagnosticDestroy};
use crate::{Result, ShaderError};

/// The newest that Vulkan 1.2 takes.
const DEFAULT_MINOR: u32 = 5;
const NEWEST_MINOR: u32 = 6;

unsafe extern "C" {
    fn spvTextToBinary(
        context: *const c_void,
        text: *const c_char,
        length: usize,
        binary: *mut *mut Binary,
        diagnostic: *mut *mut Diagnostic,
    ) -> c_int;
    fn spvBinaryDestroy(binary: *mut Binary);
}

/// Assembles `text` as the version that its opening comments state, as those of `spirv-dis` do.
pub(crate) fn assemble(name: &str, text: &str) -> Result<Vec<u32>> {
    let minor = stated_minor(name, text)?;
    let mut words = run_assembler(name, text)?;
    if let Some(version) = words.get_mut(1) {
        *version = 1 << 16 | minor << 8;
    }
    Ok(words)
}

fn stated_minor(name: &str, text: &str) -> Result<u32> {
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut comments = lines.take_while(|(_, line)| line.is_empty() || line.starts_with(';'));
    let stated = comments.find_map(|(number, line)| Some((number, line.strip_prefix("; Version:")?.trim())));
    let Some((line, version)) = stated else { return Ok(DEFAULT_MINOR) };
    let minor = version.strip_prefix("1.").and_then(|minor| minor.parse().ok()).filter(|minor| *minor <= NEWEST_MINOR);
    minor.ok_or_else(|| {
        ShaderError::at_line(name, line, &format!("the version is {version}; it must be from 1.0 to 1.{NEWEST_MINOR}"))
    })
}

fn run_assembler(name: &str, text: &str) -> Result<Vec<u32>> {
    let terminated = [text.as_bytes(), &[0]].concat();
    let mut binary: *mut Binary = ptr::null_mut();
    let mut diagnostic: *mut Diagnostic = ptr::null_mut();

    // SAFETY: the declarations match libspirv.h. `terminated` outlives the call and is only read. The context is ours
    // alone. The binary and the diagnostic are each null or valid, and are copied before they are destroyed; destroying
    // null is allowed.
    let (status, words, fault) = unsafe {
        let context = spvContextCreate(VULKAN_1_3);
        if context.is_null() {
            return Err(ShaderError::Compiler { reason: "the linked SPIRV-Tools is too old to assemble".to_owned() });
        }
        let status = spvTextToBinary(context, terminated.as_ptr().cast(), text.len(), &mut binary, &mut diagnostic);
        let made = binary.as_ref().filter(|binary| status == 0 && !binary.code.is_null());
        let words = made.map(|binary| slice::from_raw_parts(binary.code, binary.word_count).to_vec());
        let fault = diagnostic.as_ref().filter(|diagnostic| !diagnostic.error.is_null()).map(|diagnostic| {
            (diagnostic.position[0], CStr::from_ptr(diagnostic.error).to_string_lossy().trim().to_owned())
        });
        spvBinaryDestroy(binary);
        spvDiagnosticDestroy(diagnostic);
        spvContextDestroy(context);
        (status, words, fault)
    };
    words.ok_or_else(|| match fault {
        Some((lines_before, message)) => ShaderError::at_line(name, lines_before as u32 + 1, &message),
        None => ShaderError::Compiler { reason: format!("the assembler returned {status}") },
    })
}
