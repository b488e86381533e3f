//! A validated SPIR-V module, analysed as far as is possible before specialization.

use std::fmt;
use std::path::PathBuf;

use tickgraph_plan::recipe::Recipe;
use xxhash_rust::xxh3::Xxh3;

use crate::spirv::{self, Analysis};
use crate::{Arrangement, BatchTable, Checks, Coverage, Fusable, Interface, Key, Probes, Result, Unbatchable, Value};

/// Valid SPIR-V for Vulkan, with one of its compute entry points chosen.
pub struct Module {
    analysis: Analysis,
    id: u128,
    files: Vec<PathBuf>,
    pub(crate) unchecked: bool,
    pub(crate) has_constants_compiled_in: bool,
}

/// A module in which each binding is an array, with an element for each instance.
#[derive(Debug)]
pub struct Batched {
    /// The module, which has passed the validator. It has no push constants.
    pub module: Module,
    /// Its table.
    pub table: BatchTable,
}

/// A module with checks in it.
#[derive(Debug)]
pub struct Instrumented {
    /// The module, which has passed the validator.
    pub module: Module,
    /// The set and number of the table's binding, which follows all others. Shadow memory has the next number.
    pub table_binding: (u32, u32),
    /// How to run it, and to read its reports.
    pub probes: Probes,
}

impl Module {
    pub(crate) fn new(bytes: &[u8], entry_point: Option<&str>, files: Vec<PathBuf>) -> Result<Self> {
        let analysis = Analysis::new(bytes, entry_point)?;

        let mut id = Xxh3::new();
        id.update(bytes);
        id.update(analysis.entry_point.name.as_bytes());
        Ok(Self { analysis, id: id.digest128(), files, unchecked: false, has_constants_compiled_in: false })
    }

    /// The SPIR-V.
    pub fn words(&self) -> &[u32] {
        &self.analysis.words
    }

    /// A hash of the SPIR-V, the entry point's name and whether it is unchecked, the same in every run.
    pub fn id(&self) -> u128 {
        self.id ^ u128::from(self.unchecked)
    }

    /// Whether its shader came from [`without_bounds_checks`](crate::without_bounds_checks).
    pub fn is_unchecked(&self) -> bool {
        self.unchecked
    }

    /// Whether it already holds the constants that it was [compiled with](crate::Compiler::compile_with), and so must
    /// be specialized with none.
    pub fn has_constants_compiled_in(&self) -> bool {
        self.has_constants_compiled_in
    }

    /// The name to give to Vulkan. For GLSL it is always `main`.
    pub fn entry_point(&self) -> &str {
        &self.analysis.entry_point.name
    }

    /// The files that the module came from: the shader's own, then those that it included.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The interface with these specialization constants, given by name or `constant_id`.
    ///
    /// Constants that are not given keep their defaults. Of two entries for one constant, the later wins.
    pub fn specialize(&self, constants: &[(Key, Value)]) -> Result<Interface> {
        spirv::reflect(&self.analysis, constants)
    }

    /// The module for up to `capacity` instances in one dispatch, each with the specialization of `interface`.
    pub fn batched(
        &self,
        interface: &Interface,
        capacity: u16,
        arrangement: Arrangement,
    ) -> Result<Batched, Unbatchable> {
        let (words, table) = spirv::batch(&self.analysis, interface, capacity.into(), arrangement)?;
        let module = Self::of_words(words).map_err(|error| Unbatchable::Invalid(error.to_string()))?;
        Ok(Batched { module: Self { unchecked: self.unchecked, ..module }, table })
    }

    /// The module with `checks` in it, for the specialization of `interface`. `counts` has the number of descriptors of
    /// each binding that is used. The result always keeps the device's bounds checks.
    pub fn instrumented(&self, interface: &Interface, counts: &[u32], checks: &Checks) -> Result<Instrumented> {
        let (words, table_binding, probes) = spirv::instrument(&self.analysis, interface, counts, checks)?;
        Ok(Instrumented { module: Self::of_words(words)?, table_binding, probes })
    }

    /// Whether it may call `debugPrintfEXT`.
    pub fn prints(&self) -> bool {
        spirv::prints(&self.analysis)
    }

    /// How far its invocations reach into each binding, with the specialization of `interface`.
    pub fn coverage(&self, interface: &Interface) -> Coverage {
        Coverage::new(&self.analysis, interface)
    }

    /// What fusion must know of it with the specialization of `interface`, or what it does that rules fusion out.
    pub fn fusable(&self, interface: &Interface) -> Result<Fusable, &'static str> {
        if self.unchecked {
            return Err("runs without bounds checks");
        }
        if interface.uses_textures() {
            return Err("has a sampled image, a sampler or a texel buffer");
        }
        Fusable::new(&self.analysis, interface)
    }

    /// What tells how much a dispatch of it does.
    pub fn estimator(&self, interface: &Interface) -> spirv::Estimator {
        spirv::Estimator::new(&self.analysis, interface)
    }

    /// The module with float arithmetic that no driver may contract or reorder; `None` if it has no other. If it
    /// `contracts`, sums of products have become multiply-adds first. It must be [fusable](Self::fusable).
    pub fn pinned(&self, contracts: bool) -> Result<Option<Self>> {
        let Some(words) = spirv::pin(&self.analysis, contracts) else { return Ok(None) };
        let bytes: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        Self::new(&bytes, Some(self.entry_point()), self.files.clone()).map(Some)
    }

    /// The module that `recipe` describes, given the shader of each of its calls, which must be [fusable](Self::fusable).
    /// It has no specialization constants. It fails if it would not pass the validator.
    pub fn fused(recipe: &Recipe, shaders: &[(&Self, &Interface)], has_memory_model: bool) -> Result<Self> {
        let shaders: Vec<_> = shaders.iter().map(|(module, interface)| (&module.analysis, *interface)).collect();
        Self::of_words(spirv::fuse(recipe, &shaders, has_memory_model))
    }

    fn of_words(words: Vec<u32>) -> Result<Self> {
        Self::new(&words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>(), None, Vec::new())
    }

    /// The Vulkan features and extensions that it needs, as in [`Interface::features`].
    pub fn features(&self) -> &[&'static str] {
        &self.analysis.features
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("id", &format_args!("{:032x}", self.id))
            .field("entry_point", &self.entry_point())
            .field("files", &self.files)
            .finish_non_exhaustive()
    }
}
