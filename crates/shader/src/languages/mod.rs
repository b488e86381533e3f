//! Which language a shader is in, and the compilers of those other than GLSL.
//!
//! WGSL and HLSL become SPIR-V with one entry point and with the lines of the source. All that follows, from validation
//! to fusion, is the same for every language.

pub(crate) mod dxc;
pub(crate) mod hlsl;
mod overrides;
mod registers;
pub(crate) mod wgsl;

use std::path::Path;

use crate::shader::{Code, Description};
use crate::{Result, Shader, ShaderError, glsl};

/// A language that is compiled from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Glsl,
    Wgsl,
    Hlsl,
    Assembly,
}

impl Language {
    /// The language that the constructor or the file's extension stands for.
    pub fn named_by(code: &Code) -> Self {
        match code {
            Code::Wgsl(_) => Self::Wgsl,
            Code::Hlsl(_) => Self::Hlsl,
            Code::File(path) if has_extension(path, "wgsl") => Self::Wgsl,
            Code::File(path) if has_extension(path, "hlsl") => Self::Hlsl,
            Code::File(path) if has_extension(path, "spvasm") => Self::Assembly,
            _ => Self::Glsl,
        }
    }

    /// The language of `text`, if the rest of the description suits it.
    pub fn of(shader: &Description, text: &str) -> Result<Self> {
        if let Code::File(path) = &shader.code {
            // No other language starts with `#version`, and GLSL may be in a file of any name.
            if glsl::version("", text).is_ok() {
                return Ok(Self::Glsl);
            }
            if has_extension(path, "slang") {
                let message =
                    "Slang must be compiled first: run `slangc NAME.slang -target spirv -g1 -o NAME.spv`, and use that";
                return Err(ShaderError::in_file(&shader.name(), None, message));
            }
        }
        let language = Self::named_by(&shader.code);
        let reason = match language {
            Self::Glsl | Self::Hlsl => return Ok(language),
            Self::Wgsl => "WGSL has no preprocessor; declare an `override`, and set it as a constant",
            Self::Assembly => "SPIR-V assembly has no preprocessor",
        };
        match shader.defines.keys().next() {
            Some(name) => Err(ShaderError::Define { name: name.clone(), reason }),
            None => Ok(language),
        }
    }
}

/// Whether `shader` may need [a module for each choice of constants](crate::Compiler::compile_with), as WGSL does.
pub fn compiles_constants_in(shader: &Shader) -> bool {
    Language::named_by(&shader.description().code) == Language::Wgsl
}

pub(crate) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// The position among `available` of the entry point to run: the one that is named, or else the only one, or `main`.
fn choose_entry_point(shader: &Description, available: &[&str]) -> Result<usize> {
    let name = match (shader.entry_point.as_deref(), available) {
        (None, [_]) => return Ok(0),
        (name, _) => name.unwrap_or("main"),
    };
    available.iter().position(|known| *known == name).ok_or_else(|| ShaderError::EntryPoint {
        name: name.to_owned(),
        available: available.iter().map(|name| format!("`{name}`")).collect(),
    })
}
