//! The description of a shader: where its code is, and how to compile it.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::Xxh3;

use crate::source::printable;

/// A compute shader in GLSL, WGSL, HLSL or SPIR-V, with its defines and includes.
///
/// Making one never fails and reads no file; faults are reported when it is compiled. Clones are cheap, and equal
/// shaders share their compiled code.
///
/// ```
/// # use tickgraph_shader::Shader;
/// let scale = Shader::glsl(
///     r#"#version 450
///     #include "scale.glsl"
///     layout(binding = 0) buffer Data { float data[]; };
///     void main() { data[gl_GlobalInvocationID.x] = scale(data[gl_GlobalInvocationID.x]); }"#,
/// )
/// .include("scale.glsl", "float scale(float x) { return x * FACTOR; }")
/// .define("FACTOR", 2.5);
/// # tickgraph_shader::Compiler::new(None).compile(&scale).unwrap();
/// ```
///
/// It displays as its label, or else its path, or else `<inline>` or `<SPIR-V>`.
#[derive(Clone, derive_more::Display)]
#[display("{}", self.description().name())]
pub struct Shader(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    description: Description,
    /// Worked out at first use, so that a chain of builder calls hashes the source once.
    hash: OnceLock<u64>,
}

/// All that decides what a shader compiles to, but for the contents of its files.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    pub code: Code,
    pub defines: BTreeMap<String, String>,
    pub include_dirs: Vec<PathBuf>,
    pub includes: BTreeMap<String, Arc<str>>,
    pub label: Option<String>,
    pub entry_point: Option<String>,
    pub unchecked: bool,
    /// Whether the module is to have its source and its line numbers in it, and the sanitizer's macro defined.
    pub is_for_sanitizer: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Glsl(Arc<str>),
    File(PathBuf),
    Spirv(Arc<[u8]>),
    Wgsl(Arc<str>),
    Hlsl(Arc<str>),
}

impl Shader {
    /// GLSL source, compiled for Vulkan 1.2, or for 1.3 if it needs that.
    pub fn glsl(source: impl Into<String>) -> Self {
        Self::new(Code::Glsl(source.into().into()))
    }

    /// WGSL source. Its `override` declarations are set like specialization constants.
    pub fn wgsl(source: impl Into<String>) -> Self {
        Self::new(Code::Wgsl(source.into().into()))
    }

    /// HLSL source, compiled by DXC if that is installed, and otherwise by shaderc.
    pub fn hlsl(source: impl Into<String>) -> Self {
        Self::new(Code::Hlsl(source.into().into()))
    }

    /// A file that is read when the shader is compiled. Its extension, in any case, gives the language: `.wgsl`,
    /// `.hlsl`, `.spv` for SPIR-V, or `.spvasm` for SPIR-V assembly. Any other file is GLSL.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Code::File(path.into()))
    }

    /// SPIR-V words.
    pub fn spirv(words: &[u32]) -> Self {
        Self::new(Code::Spirv(words.iter().flat_map(|word| word.to_le_bytes()).collect()))
    }

    /// The contents of a `.spv` file, as from `include_bytes!`.
    pub fn spirv_bytes(bytes: &[u8]) -> Self {
        Self::new(Code::Spirv(bytes.into()))
    }

    /// Defines a macro for GLSL or HLSL, in place of any earlier one of that name.
    #[must_use]
    pub fn define(self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.edit(|description| _ = description.defines.insert(name.into(), value.to_string()))
    }

    /// Adds a directory for `#include` to search.
    ///
    /// `#include "name"` tries the texts given to [`include`](Self::include), the built-in ones under `tickgraph/`,
    /// the directory of the including file, and then these directories in order. `#include <name>` skips the third.
    /// Includes may nest 64 deep.
    #[must_use]
    pub fn include_dir(self, path: impl Into<PathBuf>) -> Self {
        self.edit(|description| description.include_dirs.push(path.into()))
    }

    /// Makes `text` available to `#include` as `name`, with no file.
    #[must_use]
    pub fn include(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.edit(|description| _ = description.includes.insert(name.into(), text.into().into()))
    }

    /// Sets the file name that diagnostics show.
    #[must_use]
    pub fn label(self, name: impl Into<String>) -> Self {
        self.edit(|description| description.label = Some(name.into()))
    }

    /// Chooses the function to run. The default is `main`, or the only compute entry point that there is.
    #[must_use]
    pub fn entry_point(self, name: impl Into<String>) -> Self {
        self.edit(|description| description.entry_point = Some(name.into()))
    }

    fn new(code: Code) -> Self {
        let description = Description {
            code,
            defines: BTreeMap::new(),
            include_dirs: Vec::new(),
            includes: BTreeMap::new(),
            label: None,
            entry_point: None,
            unchecked: false,
            is_for_sanitizer: false,
        };
        Self(Arc::new(Shared { description, hash: OnceLock::new() }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Description)) -> Self {
        let shared = Arc::make_mut(&mut self.0);
        change(&mut shared.description);
        shared.hash = OnceLock::new();
        self
    }

    pub(crate) fn description(&self) -> &Description {
        &self.0.description
    }

    fn content_hash(&self) -> u64 {
        *self.0.hash.get_or_init(|| {
            let mut hasher = Xxh3::new();
            self.0.description.hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// Lets the device skip its bounds checks on the storage buffers of `shader`.
///
/// # Safety
/// In every dispatch of the result, and of any shader that is made from it, each access to a storage buffer lies within
/// what is bound there, whatever the buffers hold.
///
/// ```compile_fail,E0133
/// # use tickgraph_shader::{Shader, without_bounds_checks};
/// let shader = without_bounds_checks(Shader::glsl(""));
/// ```
#[expect(unsafe_code, reason = "an overrun without bounds checks can reach any memory")]
#[must_use]
pub unsafe fn without_bounds_checks(shader: Shader) -> Shader {
    shader.edit(|description| description.unchecked = true)
}

/// Makes `shader` compile to a module that says which source line each instruction comes from, with the macro
/// `TICKGRAPH_SANITIZER` defined.
#[must_use]
pub fn for_sanitizer(shader: Shader) -> Shader {
    shader.edit(|description| description.is_for_sanitizer = true)
}

/// The file that `shader` is read from, if any.
pub fn shader_path(shader: &Shader) -> Option<&Path> {
    if let Code::File(path) = &shader.description().code { Some(path) } else { None }
}

impl Description {
    /// What diagnostics call the shader. It goes to shaderc as a C string, and comes back inside lines of text.
    pub fn name(&self) -> String {
        let name = match (&self.label, &self.code) {
            (Some(label), _) if !label.is_empty() => label.clone(),
            (_, Code::File(path)) => path.display().to_string(),
            (_, Code::Glsl(_) | Code::Wgsl(_) | Code::Hlsl(_)) => "<inline>".to_owned(),
            (_, Code::Spirv(_)) => "<SPIR-V>".to_owned(),
        };
        printable(&name)
    }
}

impl PartialEq for Shader {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.content_hash() == other.content_hash() && self.0.description == other.0.description)
    }
}

impl Eq for Shader {}

impl Hash for Shader {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.content_hash());
    }
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let defines = &self.description().defines;
        f.debug_struct("Shader").field("name", &self.to_string()).field("defines", defines).finish_non_exhaustive()
    }
}
