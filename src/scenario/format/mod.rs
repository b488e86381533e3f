//! The scenario format as types.
//!
//! The doc comments of the tables and their fields become the descriptions in the JSON Schema, so users read them.
//! Every table refuses keys that it does not know. Parameters have been filled in before a file is read as these types.

#[macro_use]
mod tables;
mod actions;
mod literal;
mod reader;
mod schema;

use std::collections::BTreeMap;

pub use actions::*;
pub use literal::{Literal, Many, Name, Number, Placed, Sides, ViewOrName, key};
pub use reader::read_toml;
pub use schema::schema;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::de::value::{Error, StrDeserializer};
pub use tables::*;
use tickgraph_shader::Scalar;

use crate::DType;

/// A table whose keys the scenario's author chooses.
pub type Named<T> = BTreeMap<Name, Placed<T>>;
/// Values for a shader, by name.
pub type Values = Named<Literal>;

tables! {
    /// A GPU job for tickgraph: what exists, and the steps to take.
    #[derive(Default)]
    #[serde(default)]
    Scenario {
        /// The version of the format, which is 1.
        #[serde(rename = "version")]
        #[schemars(with = "Option<u32>", range(min = 1, max = 1))]
        _version: Option<IgnoredAny>,
        /// Named values. "$name" stands for one, and --set overrides it.
        #[serde(rename = "params")]
        #[schemars(with = "Option<Values>")]
        _params: Option<IgnoredAny>,
        /// Parameters with lists of values. Each combination is a case.
        #[serde(rename = "matrix")]
        #[schemars(with = "Option<Many<Values>>")]
        _matrix: Option<IgnoredAny>,
        /// The seconds that `tickgraph test` allows each case.
        pub timeout: Option<Placed<f64>>,
        /// Device features that are needed, beyond those that the shaders show.
        pub requires: Many<String>,
        /// Device extensions to enable.
        pub extensions: Many<String>,
        /// Whether debugPrintfEXT in shaders prints. It needs the validation layer.
        pub printf: bool,
        /// Devices on which `tickgraph test` expects this scenario to fail.
        pub expected_failure: Many<ExpectedFailure>,
        /// Arrays on the device, by name.
        pub tensors: Named<Tensor>,
        /// Shaders and operators with their bindings, by name.
        pub algorithms: Named<Algorithm>,
        /// Lists of operations, by name.
        pub sequences: Named<Sequence>,
        /// What to do, from top to bottom.
        pub steps: Vec<Placed<Step>>,
    }

    /// A known failure.
    #[derive(Default)]
    #[serde(default)]
    ExpectedFailure {
        /// Part of the name of the device or its driver. The default is every device.
        pub device: String,
        /// Why it fails.
        pub reason: String,
    }

    /// An array on the device. With no source of values, it holds zeros.
    Tensor {
        /// The type of its elements. The default is the file's, or else f32.
        pub dtype: Option<Dtype>,
        /// The length of each axis, row-major. The default is that of the data.
        pub shape: Option<Placed<Sides>>,
        /// Where it lies.
        #[serde(default)]
        pub memory: Memory,
        /// Makes it an image, with channels as the last axis if it has several.
        pub image: Option<Image>,
        /// Whether shaders see the image's integers as floats, as in rgba8.
        #[serde(default)]
        pub normalized: bool,
        /// Makes each u32 one texel of this format, in an image or a texel buffer.
        pub packed: Option<Packed>,
        /// Makes it the scenario's clock, for the block `uniform Clock { uint tick; float time; float step; }`.
        pub clock: Option<Clock>,
    } + source(data)

    /// How a scenario's clock starts.
    Clock {
        /// The time that each tick adds.
        pub step: Placed<f64>,
    }

    /// A shader or an operator, and what is bound to it.
    Algorithm {
        /// GLSL source.
        pub glsl: Option<Placed<String>>,
        /// WGSL source.
        pub wgsl: Option<Placed<String>>,
        /// HLSL source.
        pub hlsl: Option<Placed<String>>,
        /// A .comp, .wgsl, .hlsl, .spv or .spvasm file.
        pub shader: Option<Placed<String>>,
        /// A built-in operator.
        pub op: Option<Name>,
        /// The operator's arguments.
        pub args: Option<Placed<Literal>>,
        /// Macros for GLSL or HLSL.
        #[serde(default)]
        pub defines: Values,
        /// Folders that #include searches.
        #[serde(default)]
        pub includes: Many<String>,
        /// The function to run. The default is main, or the only entry point.
        pub entry_point: Option<Name>,
        /// Tensors, views, samplers and uniform values: a list in order of set and binding, or a table by name.
        pub bind: Option<Placed<Literal>>,
        /// Specialization constants, by name.
        #[serde(default)]
        pub constants: Values,
        /// The invocations that each subgroup must have. A device that cannot have that size skips the scenario.
        pub subgroup_size: Option<u32>,
    } + dispatch

    /// Operations that run as if one after another.
    Sequence {
        /// The operations.
        #[serde(default)]
        pub ops: Vec<Placed<Op>>,
        /// Sequences that this one follows when they run in the same tick.
        #[serde(default)]
        pub after: Many<String>,
        /// The queue that it runs on.
        #[serde(default)]
        pub queue: Queue,
    }

    /// Some of a tensor's elements, counted in row-major order.
    View {
        /// The tensor.
        pub tensor: String,
        /// The first element.
        pub offset: Option<u64>,
        /// How many elements. The default is all the rest.
        pub len: Option<u64>,
        /// Whether its bytes may be seen as another type.
        #[serde(default)]
        pub reinterpret: bool,
    }
}

/// The type of a tensor's elements. A struct is laid out as the shader that binds it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Struct,
}

/// The numbers have the names that [`Scalar`] gives them.
impl Dtype {
    /// `None` for a struct.
    pub fn of(dtype: DType) -> Option<Self> {
        Self::deserialize(StrDeserializer::<Error>::new(&dtype.to_string())).ok()
    }

    /// `None` for a struct.
    pub fn scalar(self) -> Option<Scalar> {
        Scalar::ALL.iter().copied().find(|&scalar| Self::of(scalar.into()) == Some(self))
    }
}

/// Where a tensor lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    #[default]
    Device,
    Host,
    DeviceAndHost,
    DeviceOnly,
    Scratch,
}

/// The dimensions of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Image {
    #[serde(rename = "2d")]
    Flat,
    #[serde(rename = "3d")]
    Volume,
    #[serde(rename = "2d_array")]
    Layered,
}

/// How the channels of a texel share one u32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Packed {
    #[serde(rename = "rgb10_a2")]
    Rgb10A2,
    #[serde(rename = "rgb10_a2ui")]
    Rgb10A2Uint,
    #[serde(rename = "r11f_g11f_b10f")]
    Rg11B10Float,
    #[serde(rename = "rgb9_e5")]
    Rgb9E5,
}

/// A queue. A device that lacks it uses one that it has.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Queue {
    #[default]
    Main,
    Compute1,
    Compute2,
    Compute3,
    Transfer,
}
