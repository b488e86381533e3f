//! The validator of SPIRV-Tools, which comes with shaderc.
#![allow(unsafe_code, reason = "shaderc's Rust wrapper links the validator but does not expose it")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use crate::{Result, ShaderError};

/// Values of `spv_target_env`.
const VULKAN_1_2: c_int = 23;
pub(super) const VULKAN_1_3: c_int = 25;

const SPIRV_1_6: u32 = 0x0001_0600;

/// Each block layout allows all that the ones before it allow.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Layout {
    Default,
    StandardUniforms,
    Scalar,
    ScalarShared,
}

/// Validates a module, and returns the features that it needs in order to be valid.
pub(crate) fn validate(words: &[u32]) -> Result<Vec<&'static str>> {
    let needs_1_6 = words.get(1).is_some_and(|version| *version >= SPIRV_1_6);
    let check = |layout| run_validator(words, if needs_1_6 { VULKAN_1_3 } else { VULKAN_1_2 }, layout);

    let mut features = if check(Layout::Default).is_ok() {
        vec![]
    } else if let Err(reason) = check(Layout::ScalarShared) {
        return Err(ShaderError::InvalidSpirv { reason });
    } else if check(Layout::StandardUniforms).is_ok() {
        vec!["uniformBufferStandardLayout"]
    } else if check(Layout::Scalar).is_ok() {
        vec!["scalarBlockLayout"]
    } else {
        vec!["scalarBlockLayout", "workgroupMemoryExplicitLayoutScalarBlockLayout"]
    };
    features.extend(needs_1_6.then_some("spirv1.6"));
    Ok(features)
}

#[repr(C)]
pub(super) struct Binary {
    pub code: *const u32,
    pub word_count: usize,
}

#[repr(C)]
pub(super) struct Diagnostic {
    /// The line and the column, both from 0, and the index.
    pub position: [usize; 3],
    pub error: *const c_char,
    is_text_source: bool,
}

// `spvValidateWithOptions` is `spvValidateBinary` with a choice of block layout.
unsafe extern "C" {
    pub(super) fn spvContextCreate(environment: c_int) -> *mut c_void;
    pub(super) fn spvContextDestroy(context: *mut c_void);
    fn spvValidatorOptionsCreate() -> *mut c_void;
    fn spvValidatorOptionsDestroy(options: *mut c_void);
    fn spvValidatorOptionsSetAllowLocalSizeId(options: *mut c_void, allow: bool);
    fn spvValidatorOptionsSetUniformBufferStandardLayout(options: *mut c_void, allow: bool);
    fn spvValidatorOptionsSetScalarBlockLayout(options: *mut c_void, allow: bool);
    fn spvValidatorOptionsSetWorkgroupScalarBlockLayout(options: *mut c_void, allow: bool);
    fn spvValidateWithOptions(
        context: *const c_void,
        options: *const c_void,
        binary: *const Binary,
        diagnostic: *mut *mut Diagnostic,
    ) -> c_int;
    pub(super) fn spvDiagnosticDestroy(diagnostic: *mut Diagnostic);
}

fn run_validator(words: &[u32], environment: c_int, layout: Layout) -> Result<(), String> {
    let binary = Binary { code: words.as_ptr(), word_count: words.len() };
    let mut diagnostic: *mut Diagnostic = ptr::null_mut();

    // SAFETY: the declarations above match libspirv.h. `binary` points at `words`, which outlives the call and is only
    // read. The context and options are ours alone, and each is destroyed once, after its last use. The diagnostic is
    // null or holds a NUL-terminated message, which is copied before it is destroyed; destroying null is allowed.
    let (status, message) = unsafe {
        let context = spvContextCreate(environment);
        if context.is_null() {
            return Err("the linked SPIRV-Tools is too old for this version of SPIR-V".to_owned());
        }
        let options = spvValidatorOptionsCreate();
        spvValidatorOptionsSetAllowLocalSizeId(options, true);
        spvValidatorOptionsSetUniformBufferStandardLayout(options, layout >= Layout::StandardUniforms);
        spvValidatorOptionsSetScalarBlockLayout(options, layout >= Layout::Scalar);
        spvValidatorOptionsSetWorkgroupScalarBlockLayout(options, layout >= Layout::ScalarShared);

        let status = spvValidateWithOptions(context, options, &binary, &mut diagnostic);
        let message = diagnostic
            .as_ref()
            .filter(|diagnostic| !diagnostic.error.is_null())
            .map(|diagnostic| CStr::from_ptr(diagnostic.error).to_string_lossy().trim().to_owned());

        spvDiagnosticDestroy(diagnostic);
        spvValidatorOptionsDestroy(options);
        spvContextDestroy(context);
        (status, message)
    };
    if status == 0 { Ok(()) } else { Err(message.unwrap_or_else(|| format!("the validator returned {status}"))) }
}
