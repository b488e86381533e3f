//! From a [`Shader`] to a [`Module`], through the disk cache where it can.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use xxhash_rust::xxh3::Xxh3;

use crate::includes::Includes;
use crate::shader::{Code, Description};
use crate::{DiskCache, Module, Result, Shader, ShaderError, glsl, source};

/// Stands for the options that we pass and the shaderc that we link.
const COMPILER_VERSION: &str = concat!("glsl ", env!("CARGO_PKG_VERSION"), " ", env!("TICKGRAPH_SHADERC"));

/// glslang recurses once for each term of an expression. Pages of the stack that are never touched cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// Compiles and validates shaders. Many threads can share one.
#[derive(Debug, Default)]
pub struct Compiler {
    cache: Option<DiskCache>,
    shaderc: OnceLock<Result<shaderc::Compiler>>,
    compiled: AtomicU64,
    cache_hits: AtomicU64,
}

impl Compiler {
    /// A compiler that keeps SPIR-V in `cache_dir`, if given. shaderc is not started until the cache misses.
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        Self { cache: cache_dir.map(DiskCache::new), ..Self::default() }
    }

    /// Reads the shader's files, compiles it if it is GLSL, and validates and analyses the SPIR-V.
    pub fn compile(&self, shader: &Shader) -> Result<Module> {
        let work = || self.load(shader.description());
        let mut module = thread::scope(|scope| {
            let builder = thread::Builder::new().name("tickgraph-shader".to_owned()).stack_size(STACK_BYTES);
            let Ok(thread) = builder.spawn_scoped(scope, work) else { return work() };
            // shaderc's Rust wrapper panics on a status that is newer than it is.
            thread.join().unwrap_or_else(|_| Err(ShaderError::Compiler { reason: format!("it panicked on {shader}") }))
        })?;
        module.unchecked = shader.description().unchecked;
        Ok(module)
    }

    /// How many times shaderc has turned GLSL into SPIR-V.
    pub fn compiled(&self) -> u64 {
        self.compiled.load(Relaxed)
    }

    /// How many times the disk cache has made that needless.
    pub fn cache_hits(&self) -> u64 {
        self.cache_hits.load(Relaxed)
    }

    fn load(&self, description: &Description) -> Result<Module> {
        let entry_point = description.entry_point.as_deref();
        match &description.code {
            Code::Glsl(text) => self.load_glsl(description, text.as_bytes()),
            Code::File(path) if is_spirv(path) => Module::new(&source::read(path)?, entry_point, vec![path.clone()]),
            Code::File(path) => self.load_glsl(description, &source::read(path)?),
            Code::Spirv(bytes) => {
                source::check_size(&description.name(), bytes.len())?;
                Module::new(bytes, entry_point, Vec::new())
            }
        }
    }

    fn load_glsl(&self, description: &Description, bytes: &[u8]) -> Result<Module> {
        let name = description.name();
        source::check_size(&name, bytes.len())?;
        let text = source::glsl_text(&name, bytes)?;

        let mut key = Xxh3::new();
        (COMPILER_VERSION, shaderc::get_spirv_version(), description, &text).hash(&mut key);
        let key = key.digest128().to_le_bytes();
        if let Some(module) = self.cached(&key, description) {
            self.cache_hits.fetch_add(1, Relaxed);
            return Ok(module);
        }

        let start = || shaderc::Compiler::new().map_err(|error| ShaderError::Compiler { reason: error.to_string() });
        let shaderc = self.shaderc.get_or_init(start).as_ref().map_err(Clone::clone)?;
        let mut includes = Includes::new(description);
        let words = glsl::compile(shaderc, description, &text, &mut includes)?;
        self.compiled.fetch_add(1, Relaxed);

        let spirv: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let entry = [includes.record.as_bytes(), &[0], &spirv].concat();
        let module = Module::new(&spirv, None, includes.into_files())?;
        if let Some(cache) = &self.cache {
            cache.put(&key, &entry);
        }
        Ok(module)
    }

    /// An entry is the record of its includes, a NUL, and the SPIR-V.
    fn cached(&self, key: &[u8], description: &Description) -> Option<Module> {
        let entry = self.cache.as_ref()?.get(key)?;
        let end = entry.iter().position(|byte| *byte == 0)?;
        let includes = Includes::replay(description, str::from_utf8(&entry[..end]).ok()?)?;
        Module::new(&entry[end + 1..], None, includes.into_files()).ok()
    }
}

fn is_spirv(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("spv"))
}
