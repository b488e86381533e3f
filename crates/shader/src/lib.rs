//! The shader side of tickgraph: source to SPIR-V, validation, reflection and access analysis. It needs no device.
//!
//! A [`Shader`] says where the code is. A [`Compiler`] turns it into a [`Module`], which has always passed the SPIR-V
//! validator. [`Module::specialize`] gives the [`Interface`] for one choice of specialization constants.
//!
//! ```
//! use tickgraph_shader::{Compiler, Shader};
//!
//! let shader = Shader::glsl(
//!     "#version 450
//!      layout(local_size_x_id = 0) in;
//!      layout(binding = 0) buffer Source { float source[]; };
//!      layout(binding = 1) buffer Target { float target[]; };
//!      void main() { target[gl_GlobalInvocationID.x] = source[gl_GlobalInvocationID.x]; }",
//! );
//! let interface = Compiler::new(None).compile(&shader)?.specialize(&[(0.into(), 64.into())])?;
//!
//! assert_eq!(interface.local_size, [64, 1, 1]);
//! assert!(interface.bindings[0].reads && !interface.bindings[0].writes);
//! assert_eq!(interface.bindings[1].to_string(), "`target` (set 0, binding 1)");
//! # Ok::<(), tickgraph_shader::ShaderError>(())
//! ```

mod batched;
mod checks;
mod compiler;
mod disk_cache;
mod encoding;
mod error;
mod findings;
mod glsl;
mod includes;
mod interface;
mod languages;
mod lfs;
pub mod limits;
mod module;
mod pack;
mod scalar;
mod shader;
mod sites;
mod source;
mod spirv;
mod types;
mod value;
mod wrappers;

pub use batched::{Arrangement, BatchTable, Unbatchable};
pub use checks::{Checks, Probes, Shadowed};
pub use compiler::Compiler;
pub use disk_cache::DiskCache;
pub use encoding::ScalarBytes;
pub use error::{Diagnostic, ShaderError, ValueError};
pub use findings::{Finding, Position};
pub use interface::{Binding, BindingKind, Count, ImageFormat, ImageType, Interface, PackedFormat, SharingVariable};
pub use languages::compiles_constants_in;
pub use lfs::{LFS_POINTER_BYTES, refuse_lfs_pointer};
pub use module::{Batched, Instrumented, Module};
pub use scalar::{ParseScalarError, Scalar};
pub use shader::{Shader, for_sanitizer, shader_path, without_bounds_checks};
pub use spirv::{Behaviour, BoundSize, Coverage, Estimator, Fusable, Launch, Reach, Shortfall};
pub use types::{Member, Type, glsl_type};
pub use value::{Key, Value};

type Result<T = (), E = ShaderError> = std::result::Result<T, E>;
