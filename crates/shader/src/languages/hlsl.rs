//! Compiles HLSL, with DXC or with shaderc.
//!
//! shaderc preprocesses it for both, so that defines, includes, registers and the cache do not depend on the compiler.

use std::cell::RefCell;

use shaderc::{CompileOptions, Compiler, EnvVersion, IncludeType, Limit, ShaderKind, SourceLanguage, TargetEnv};

use super::dxc::Dxc;
use super::{choose_entry_point, registers};
use crate::glsl::{convert_error, define_macros};
use crate::includes::Includes;
use crate::shader::Description;
use crate::{Result, ShaderError, spirv};

pub(crate) fn compile(
    compiler: &Compiler,
    dxc: Option<&Dxc>,
    shader: &Description,
    text: &str,
    includes: &mut Includes,
) -> Result<Vec<u32>> {
    let name = shader.name();
    let text = registers::renumber(&preprocess(compiler, shader, text, includes)?);
    let entry_points = registers::entry_points(&text);
    let entry_point = entry_points[choose_entry_point(shader, &entry_points)?];
    if let Some(words) = dxc.and_then(|dxc| dxc.compile(&name, &text, entry_point).transpose()) {
        return words;
    }

    let mut options = options(&name)?;
    options.set_limit(Limit::MaxComputeWorkGroupSizeZ, 1024);
    options.set_auto_bind_uniforms(true);
    options.set_hlsl_offsets(true);
    options.set_generate_debug_info();
    let artifact = compiler.compile_into_spirv(&text, ShaderKind::Compute, &name, entry_point, Some(&options));
    Ok(spirv::unname_buffer_types(artifact.map_err(|error| with_advice(convert_error(error, &name)))?.as_binary()))
}

/// shaderc lets some valid HLSL through with the wrong types, and then fails on its own output with no line.
fn with_advice(mut error: ShaderError) -> ShaderError {
    if let ShaderError::Compile { diagnostics } = &mut error {
        for diagnostic in diagnostics.iter_mut().filter(|it| it.message.contains("but failed to optimize")) {
            diagnostic.message += "\nshaderc may have left out a conversion: give values their exact types (for an \
                                   unsigned atomic, write `1u`), or install DXC";
        }
    }
    error
}

fn options<'a>(name: &str) -> Result<CompileOptions<'a>> {
    let mut options = CompileOptions::new().map_err(|error| convert_error(error, name))?;
    options.set_source_language(SourceLanguage::HLSL);
    options.set_target_env(TargetEnv::Vulkan, EnvVersion::Vulkan1_2 as u32);
    Ok(options)
}

/// The text with its macros and includes expanded, and with `#line` directives that lead back to the source.
fn preprocess(compiler: &Compiler, shader: &Description, text: &str, includes: &mut Includes) -> Result<String> {
    let name = shader.name();
    let includes = RefCell::new(includes);
    let mut options = options(&name)?;
    options.set_include_callback(|requested, kind, _, depth| {
        includes.borrow_mut().resolve(requested, kind == IncludeType::Relative, depth)
    });
    define_macros(shader, &mut options)?;
    let artifact = compiler.preprocess(text, &name, "main", Some(&options));
    let expanded = artifact.map_err(|error| convert_error(error, &name))?.as_text();

    // Where there are includes, shaderc starts with two lines that are GLSL, and would shift the others by one.
    let is_preamble = |line: &&str| line.starts_with("#extension GL_GOOGLE_include") || line.starts_with("#line 0 ");
    Ok(expanded.split_inclusive('\n').skip_while(is_preamble).collect())
}
