//! From a [`Shader`] to a [`Module`], through the disk cache where it can.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use shaderc::EnvVersion;
use xxhash_rust::xxh3::Xxh3;

use crate::includes::Includes;
use crate::languages::dxc::Dxc;
use crate::languages::{Language, has_extension, hlsl, wgsl};
use crate::shader::{Code, Description};
use crate::{DiskCache, Key, Module, Result, Shader, ShaderError, Value, glsl, source, spirv};

/// Stands for the options that we pass, and the naga and the shaderc that we link.
const COMPILER_VERSION: &str = concat!("glsl ", env!("CARGO_PKG_VERSION"), " naga-31 ", env!("TICKGRAPH_SHADERC"));

/// glslang recurses once for each term of an expression. Pages of the stack that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// Compiles and validates shaders. Many threads can share one.
#[derive(Debug, Default)]
pub struct Compiler {
    cache: Option<DiskCache>,
    shaderc: OnceLock<Result<shaderc::Compiler>>,
    dxc: OnceLock<Option<Dxc>>,
    compiled: AtomicU64,
    cache_hits: AtomicU64,
}

impl Compiler {
    /// A compiler that keeps SPIR-V in `cache_dir`, if given. shaderc is not started until the cache misses.
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        Self { cache: cache_dir.map(DiskCache::new), ..Self::default() }
    }

    /// Reads the shader's files, compiles it if it is text, and validates and analyses the SPIR-V.
    pub fn compile(&self, shader: &Shader) -> Result<Module> {
        self.compile_with(shader, &[])
    }

    /// Like [`compile`](Self::compile), with values for the overrides of WGSL, which become part of the code. Other
    /// languages ignore them here, and take them in [`Module::specialize`].
    pub fn compile_with(&self, shader: &Shader, constants: &[(Key, Value)]) -> Result<Module> {
        let work = || self.load(shader.description(), constants);
        let mut module = thread::scope(|scope| {
            let builder = thread::Builder::new().name("tickgraph-shader".to_owned()).stack_size(STACK_BYTES);
            let Ok(thread) = builder.spawn_scoped(scope, work) else { return work() };
            // shaderc's Rust wrapper panics on a status that is newer than it is.
            thread.join().unwrap_or_else(|_| Err(ShaderError::Compiler { reason: format!("it panicked on {shader}") }))
        })?;
        module.unchecked = shader.description().unchecked;
        Ok(module)
    }

    /// How many times source has been turned into SPIR-V.
    pub fn compiled(&self) -> u64 {
        self.compiled.load(Relaxed)
    }

    /// How many times the disk cache has made that needless.
    pub fn cache_hits(&self) -> u64 {
        self.cache_hits.load(Relaxed)
    }

    fn load(&self, description: &Description, constants: &[(Key, Value)]) -> Result<Module> {
        let entry_point = description.entry_point.as_deref();
        match &description.code {
            Code::Glsl(text) | Code::Wgsl(text) | Code::Hlsl(text) => {
                self.load_text(description, text.as_bytes(), constants)
            }
            Code::File(path) if has_extension(path, "spv") => {
                load_spirv(&source::read(path)?, entry_point, vec![path.clone()])
            }
            Code::File(path) => self.load_text(description, &source::read(path)?, constants),
            Code::Spirv(bytes) => {
                source::check_size(&description.name(), bytes.len())?;
                load_spirv(bytes, entry_point, Vec::new())
            }
        }
    }

    fn load_text(&self, description: &Description, bytes: &[u8], constants: &[(Key, Value)]) -> Result<Module> {
        let name = description.name();
        source::check_size(&name, bytes.len())?;
        let text = source::glsl_text(&name, bytes)?;
        let language = Language::of(description, &text)?;
        let overrides = if language == Language::Wgsl { constants } else { &[] };
        let dxc = if language == Language::Hlsl { self.dxc.get_or_init(Dxc::find).as_ref() } else { None };
        let source = Source { description, language, text: &text, overrides, dxc };

        let mut key = Xxh3::new();
        (COMPILER_VERSION, shaderc::get_spirv_version(), &source).hash(&mut key);
        let key = key.digest128().to_le_bytes();
        if let Some(module) = self.cached(&key, &source) {
            self.cache_hits.fetch_add(1, Relaxed);
            return Ok(module);
        }

        // Vulkan 1.3 is only for GLSL that cannot do without, since it rules out some devices.
        let built = self.build(&source, EnvVersion::Vulkan1_2);
        let (module, record) = match built {
            Err(error) if language == Language::Glsl && glsl::needs_newer_spirv(&error) => {
                self.build(&source, EnvVersion::Vulkan1_3)?
            }
            Err(error @ ShaderError::InvalidSpirv { .. }) if language == Language::Glsl => {
                self.build(&source, EnvVersion::Vulkan1_3).map_err(|_| error)?
            }
            built => built?,
        };
        if let Some(cache) = &self.cache {
            cache.put(&key, &[record.as_bytes(), &[0], &to_bytes(module.words())].concat());
        }
        Ok(module)
    }

    /// The module, and the record of its includes. `vulkan` is the target of GLSL.
    fn build(&self, source: &Source, vulkan: EnvVersion) -> Result<(Module, String)> {
        let Source { description, language, text, overrides, dxc } = *source;
        let start = || shaderc::Compiler::new().map_err(|error| ShaderError::Compiler { reason: error.to_string() });
        let shaderc = || self.shaderc.get_or_init(start).as_ref().map_err(Clone::clone);
        let mut includes = Includes::new(description);
        let words = match language {
            Language::Glsl => glsl::compile(shaderc()?, description, text, &mut includes, vulkan)?,
            Language::Hlsl => hlsl::compile(shaderc()?, dxc, description, text, &mut includes)?,
            Language::Wgsl => wgsl::compile(description, text, overrides)?,
            Language::Assembly => spirv::assemble(&description.name(), text)?,
        };
        self.compiled.fetch_add(1, Relaxed);
        let record = includes.record.clone();
        Ok((source.module(&to_bytes(&words), includes)?, record))
    }

    /// An entry is the record of its includes, a NUL, and the SPIR-V.
    fn cached(&self, key: &[u8], source: &Source) -> Option<Module> {
        let entry = self.cache.as_ref()?.get(key)?;
        let end = entry.iter().position(|byte| *byte == 0)?;
        let includes = Includes::replay(source.description, str::from_utf8(&entry[..end]).ok()?)?;
        source.module(&entry[end + 1..], includes).ok()
    }
}

/// All that decides what a text compiles to, but for its includes.
#[derive(Clone, Copy, Hash)]
struct Source<'a> {
    description: &'a Description,
    language: Language,
    text: &'a str,
    overrides: &'a [(Key, Value)],
    dxc: Option<&'a Dxc>,
}

impl Source<'_> {
    fn module(&self, spirv: &[u8], includes: Includes) -> Result<Module> {
        // A compiler has already chosen the entry point, and may have renamed it.
        let entry_point = self.description.entry_point.as_deref().filter(|_| self.language == Language::Assembly);
        let mut module = Module::new(spirv, entry_point, includes.into_files())?;
        module.has_constants_compiled_in = self.language == Language::Wgsl;
        Ok(module)
    }
}

/// What naga has compiled elsewhere may lay out shared memory, which Vulkan forbids. That is mended here.
fn load_spirv(bytes: &[u8], entry_point: Option<&str>, files: Vec<PathBuf>) -> Result<Module> {
    Module::new(bytes, entry_point, files.clone()).or_else(|error| match (&error, spirv::words(bytes)) {
        (ShaderError::InvalidSpirv { .. }, Ok(words)) if spirv::is_from_naga(&words) => {
            Module::new(&to_bytes(&spirv::separate_layouts(&words)), entry_point, files).map_err(|_| error)
        }
        _ => Err(error),
    })
}

fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
