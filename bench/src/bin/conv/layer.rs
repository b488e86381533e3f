//! The layers that are measured, and their tensors on the device.

use std::fmt;

use anyhow::Result;
use bytemuck::Pod;
use tickgraph::ops::{Approximation, Conv2d};
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Op, Sequence, SequenceHandle, Shader, TensorHandle, View};

/// A convolution of square images with square filters.
#[derive(Clone, Copy)]
pub struct Layer {
    pub images: u64,
    pub channels: u64,
    pub side: u64,
    pub filters: u64,
    pub window: u64,
    pub stride: u32,
    pub pad: u32,
}

pub const LAYERS: [Layer; 5] = [
    Layer { images: 32, channels: 64, side: 56, filters: 64, window: 3, stride: 1, pad: 1 },
    Layer { images: 32, channels: 256, side: 14, filters: 256, window: 3, stride: 1, pad: 1 },
    Layer { images: 32, channels: 256, side: 56, filters: 64, window: 1, stride: 1, pad: 0 },
    Layer { images: 32, channels: 3, side: 224, filters: 64, window: 7, stride: 2, pad: 3 },
    Layer { images: 256, channels: 128, side: 16, filters: 128, window: 3, stride: 1, pad: 1 },
];

const FORMS: [(&str, Approximation); 4] = [
    ("exact", Approximation::Exact),
    ("rows", Approximation::PerforateRows { rate: 2, offset: 1 }),
    ("columns", Approximation::PerforateColumns { rate: 2, offset: 1 }),
    ("sampled", Approximation::Sample { rate: 2, offset: 1 }),
];

impl Layer {
    /// The exact convolution, and for 3×3 filters each approximation at rate 2.
    pub fn forms(&self) -> impl Iterator<Item = (&'static str, Conv2d)> {
        let conv = Conv2d::new().pad([self.pad; 2]).stride([self.stride; 2]);
        let forms = FORMS.into_iter().take(if self.window == 3 { FORMS.len() } else { 1 });
        forms.map(move |(name, approximation)| (name, conv.approximate(approximation)))
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { images, channels, side, filters, window, stride, pad } = self;
        f.pad(&format!("{images},{channels},{side},{filters},{window},{stride},{pad}"))
    }
}

/// A type that convolutions take.
pub trait Element: Pod {
    const NAME: &str;
    const GLSL: &str;
    /// The error allowed, as a part of the largest output.
    const TOLERANCE: f32;
}

impl Element for f32 {
    const NAME: &str = "f32";
    const GLSL: &str = "float";
    const TOLERANCE: f32 = 1e-5;
}

impl Element for tickgraph::half::f16 {
    const NAME: &str = "f16";
    const GLSL: &str = "float16_t";
    const TOLERANCE: f32 = 2e-3;
}

/// A shader of `body` that runs for each index `i` of the tensor `a`.
pub fn for_each<T: Element>(declarations: &str, body: &str) -> Algorithm {
    let source = format!(
        "#version 450
        #extension GL_EXT_shader_16bit_storage : require
        layout(local_size_x = 256) in;
        layout(binding = 0) buffer A {{ T a[]; }};
        {declarations}
        void main() {{
            for (uint i = gl_GlobalInvocationID.x; i < a.length(); i += 256 * gl_NumWorkGroups.x) {{ {body} }}
        }}"
    );
    Algorithm::new(Shader::glsl(source).define("T", T::GLSL)).workgroups(1024)
}

/// A layer's operands, uniformly random in (-1, 1).
pub struct Operands<T: Element> {
    pub x: TensorHandle<T>,
    pub w: TensorHandle<T>,
}

impl<T: Element> Operands<T> {
    pub fn new(gpu: &Manager, layer: &Layer) -> Result<Self> {
        let x = gpu.zeros([layer.images, layer.channels, layer.side, layer.side])?;
        let w = gpu.zeros([layer.filters, layer.channels, layer.window, layer.window])?;
        for (seed, tensor) in [(1_u32, &x), (1 << 31, &w)] {
            let fill = for_each::<T>(
                "layout(push_constant) uniform Seed { uint seed; };",
                "uint bits = i + seed;
                for (int turn = 0; turn < 3; turn++) bits = (bits ^ bits >> 15) * 0x9e3779b1u;
                a[i] = T(float(int(bits)) / 2147483648.0);",
            );
            gpu.eval(Op::dispatch(&gpu.algorithm(fill.bind(tensor).push("seed", seed))?))?;
        }
        Ok(Self { x, w })
    }

    pub fn algorithm(&self, conv: Conv2d) -> Algorithm {
        Algorithm::operator(conv).bind_all([&self.x, &self.w])
    }

    /// `conv`, bound to a new output.
    pub fn with_output(&self, gpu: &Manager, conv: Conv2d) -> Result<(AlgorithmHandle, TensorHandle<T>)> {
        let mut algorithm = self.algorithm(conv);
        let out = gpu.add_output(&mut algorithm, "out")?;
        Ok((gpu.algorithm(algorithm)?, out))
    }

    /// `count` runs of `conv`, each followed by a fence: an empty dispatch that might write every operand. Without
    /// it the scheduler would start one run's first pass beside the last pass of the run before.
    pub fn runs(
        &self,
        gpu: &Manager,
        conv: Option<&AlgorithmHandle>,
        out: &TensorHandle<T>,
        count: u32,
    ) -> Result<SequenceHandle> {
        let fence = Shader::glsl(
            "#version 450
            layout(binding = 0) buffer X { uint x; };
            layout(binding = 1) buffer W { uint w; };
            layout(binding = 2) buffer Out { uint result; };
            void main() { if (gl_WorkGroupID.x > 0) x = w = result = 0; }",
        );
        let operands = [&self.x, &self.w, out].map(|tensor| View::from(tensor).reinterpreted());
        let fence = gpu.algorithm(Algorithm::new(fence).bind_all(operands).workgroups(1))?;
        Ok(gpu.sequence(
            (0..count).flat_map(|_| conv.into_iter().chain([&fence])).fold(Sequence::new(), Sequence::dispatch),
        )?)
    }
}

/// Exactly `N` numbers with commas between them.
pub fn numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    text.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
