//! Drives shaderc, and turns its messages into diagnostics.

use std::borrow::Cow;
use std::cell::RefCell;

use shaderc::{CompileOptions, Compiler, EnvVersion, GlslProfile, IncludeType, Limit, ShaderKind, TargetEnv};

use crate::includes::Includes;
use crate::shader::Description;
use crate::{Diagnostic, Result, ShaderError};

/// Compiles `text`, whose entry point in the result is always `main`.
///
/// The optimizer stays off: it would drop names and unused bindings, and drivers optimize anyway.
pub fn compile(
    compiler: &Compiler,
    shader: &Description,
    text: &str,
    includes: &mut Includes,
    vulkan: EnvVersion,
) -> Result<Vec<u32>> {
    let name = shader.name();
    let (version, profile) = version(&name, text)?;
    let includes = RefCell::new(includes);
    let mut options = CompileOptions::new().map_err(|error| convert_error(error, &name))?;
    options.set_target_env(TargetEnv::Vulkan, vulkan as u32);
    options.set_forced_version_profile(version, profile);
    // glslang's own 64 is below what many devices allow, and the device's limit is checked later.
    options.set_limit(Limit::MaxComputeWorkGroupSizeZ, 1024);
    if shader.is_for_sanitizer {
        options.set_generate_debug_info();
    }
    options.set_include_callback(|requested, kind, _, depth| {
        includes.borrow_mut().resolve(requested, kind == IncludeType::Relative, depth)
    });
    define_macros(shader, &mut options)?;

    let mut text = Cow::from(text);
    // GLSL can only start at `main`, so another entry point gets a new `main` that calls it.
    if let Some(entry) = shader.entry_point.as_deref().filter(|entry| *entry != "main") {
        if !is_identifier(entry) {
            return Err(ShaderError::EntryPoint { name: entry.to_owned(), available: vec!["`main`".to_owned()] });
        }
        options.add_macro_definition("main", Some("tickgraph_replaced_main"));
        text = format!("{text}\n#undef main\nvoid main() {{ {entry}(); }}\n").into();
    }

    let artifact = compiler.compile_into_spirv(&text, ShaderKind::Compute, &name, "main", Some(&options));
    Ok(artifact.map_err(|error| convert_error(error, &name))?.as_binary().to_vec())
}

/// Whether glslang has refused something that a newer version of SPIR-V has.
pub fn needs_newer_spirv(error: &ShaderError) -> bool {
    let says_so = |diagnostic: &Diagnostic| diagnostic.message.contains("targeted SPIR-V version");
    matches!(error, ShaderError::Compile { diagnostics } if diagnostics.iter().any(says_so))
}

/// Given a version that has no compute stage, glslang can print all its built-in functions to standard output. It
/// falls back on such a one where it cannot read the line, so it is told what we find.
pub fn version(name: &str, text: &str) -> Result<(u32, GlslProfile)> {
    let mut rest = text.trim_start();
    while let Some((start, end)) = [("//", "\n"), ("/*", "*/")].into_iter().find(|(start, _)| rest.starts_with(start)) {
        rest = rest[start.len()..].split_once(end).map_or("", |(_, after)| after).trim_start();
    }
    let directive = rest.strip_prefix('#').and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut words = directive.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match (words.next(), words.next().and_then(|number| number.parse().ok()), words.next()) {
        (Some("version"), Some(number @ (420 | 430 | 440 | 450 | 460)), _) => return Ok((number, GlslProfile::Core)),
        (Some("version"), Some(number @ (310 | 320)), Some("es")) => return Ok((number, GlslProfile::Es)),
        _ => {}
    }
    let line = 1 + text[..text.len() - rest.len()].matches('\n').count() as u32;
    let message = "a compute shader must start with `#version 450`, or another from 430 to 460, 310 es or 320 es";
    Err(ShaderError::at_line(name, line, message))
}

/// Gives the preprocessor the macros of `shader`.
pub fn define_macros(shader: &Description, options: &mut CompileOptions) -> Result {
    if shader.is_for_sanitizer {
        options.add_macro_definition("TICKGRAPH_SANITIZER", Some("1"));
    }
    for (name, value) in &shader.defines {
        check_define(name, value)?;
        options.add_macro_definition(name, Some(value));
    }
    Ok(())
}

fn check_define(name: &str, value: &str) -> Result<()> {
    let is_not_one_line = |text: &str| text.contains(['\0', '\n', '\r']) || text.ends_with('\\');
    let before_parameters = name.split_once('(').map_or(name, |(before, _)| before);
    let reason = if !is_identifier(before_parameters) || is_not_one_line(name) {
        "the name must be an identifier"
    } else if is_not_one_line(value) {
        "the value must be one line, with no NUL byte and no backslash at its end"
    } else {
        return Ok(());
    };
    Err(ShaderError::Define { name: name.to_owned(), reason })
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn convert_error(error: shaderc::Error, name: &str) -> ShaderError {
    let (shaderc::Error::CompilationError(_, log) | shaderc::Error::InvalidStage(log)) = error else {
        return ShaderError::Compiler { reason: error.to_string() };
    };
    let mut diagnostics: Vec<_> = log.lines().filter_map(parse_error_line).collect();
    diagnostics.dedup();
    if diagnostics.is_empty() {
        diagnostics.push(Diagnostic { file: name.to_owned(), line: None, message: log.trim().to_owned() });
    }
    ShaderError::Compile { diagnostics }
}

/// Reads `file:line: error: message`, where the line is optional and the file may hold colons.
fn parse_error_line(text: &str) -> Option<Diagnostic> {
    let (place, message) = text.split_once(": error: ")?;
    let message = message.trim().trim_start_matches("'' :").trim_start();
    if message == "compilation terminated" {
        return None;
    }
    // glslang quotes one byte of the character, and shaderc's wrapper ends the log there with these words.
    let message = match message.ends_with("(followed by invalid UTF-8 characters)") {
        true => "a character outside ASCII, such as a no-break space or a curly quote, may stand only in a comment",
        false => message,
    };
    let with_line = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
    let (file, line) = with_line.unwrap_or((place, 0));
    Some(Diagnostic { file: file.to_owned(), line: (line > 0).then_some(line), message: message.to_owned() })
}
