//! The layers that are measured, and their tensors on the device.

use std::fmt;

use anyhow::Result;
use bytemuck::Pod;
use tickgraph::ops::{Approximation, Conv2d, Dense, Layout, Pool};
use tickgraph::testing::Tile;
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Op, Sequence, SequenceHandle, Shader, TensorHandle, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Nchw,
    Nhwc,
    /// In NHWC, with a filter for each channel.
    Depthwise,
    /// A product with a row for each image, a term for each channel and a column for each filter.
    Gemm,
    /// The maximum under each window, in NHWC.
    Pool,
    PoolNchw,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Nchw, Self::Nhwc, Self::Depthwise, Self::Gemm, Self::Pool, Self::PoolNchw];

    pub fn has_tiles(self) -> bool {
        matches!(self, Self::Nchw | Self::Nhwc | Self::Gemm)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nchw => "nchw",
            Self::Nhwc => "nhwc",
            Self::Depthwise => "depthwise",
            Self::Gemm => "gemm",
            Self::Pool => "pool",
            Self::PoolNchw => "pool-nchw",
        }
    }
}

/// The operator of one form of a layer.
#[derive(Clone, Copy)]
pub enum Form {
    Conv(Conv2d),
    Gemm(Dense),
    Pool(Pool),
}

impl Form {
    pub fn in_tile(self, tile: Tile) -> Self {
        match self {
            Self::Conv(conv) => Self::Conv(conv.in_tile(tile)),
            Self::Gemm(dense) => Self::Gemm(dense.in_tile(tile)),
            Self::Pool(_) => self,
        }
    }

    /// The same result by way of an exact operator, in the tile that the rule picks.
    pub fn simulated(self) -> Self {
        if let Self::Conv(conv) = self { Self::Conv(conv.simulate(true)) } else { self }
    }
}

/// A convolution of square images with square filters, a pool, or a matrix product.
#[derive(Clone, Copy)]
pub struct Layer {
    pub kind: Kind,
    pub images: u64,
    pub channels: u64,
    pub side: u64,
    pub filters: u64,
    pub window: u64,
    pub stride: u32,
    pub pad: u32,
}

/// Images, channels, side, filters, window, stride and padding.
const CONVOLUTIONS: [[u32; 7]; 5] = [
    [32, 64, 56, 64, 3, 1, 1],
    [32, 256, 14, 256, 3, 1, 1],
    [32, 256, 56, 64, 1, 1, 0],
    [32, 3, 224, 64, 7, 2, 3],
    [256, 128, 16, 128, 3, 1, 1],
];
const DEPTHWISE: [[u32; 7]; 2] = [[32, 96, 112, 96, 3, 2, 1], [32, 384, 14, 384, 3, 1, 1]];
const POOLS: [[u32; 7]; 1] = [[32, 64, 112, 64, 3, 2, 1]];
const PRODUCTS: [[u32; 7]; 2] = [[4096, 4096, 1, 4096, 1, 1, 0], [32, 4096, 1, 1000, 1, 1, 0]];

const FORMS: [(&str, Approximation); 4] = [
    ("exact", Approximation::Exact),
    ("rows", Approximation::PerforateRows { rate: 2, offset: 1 }),
    ("columns", Approximation::PerforateColumns { rate: 2, offset: 1 }),
    ("sampled", Approximation::Sample { rate: 2, offset: 1 }),
];

impl Layer {
    pub fn new(kind: Kind, [sizes @ .., stride, pad]: [u32; 7]) -> Self {
        let [images, channels, side, filters, window] = sizes.map(u64::from);
        Self { kind, images, channels, side, filters, window, stride, pad }
    }

    /// Common layers of a kind.
    pub fn usual(kind: Kind) -> Vec<Self> {
        let sizes: &[_] = match kind {
            Kind::Nchw | Kind::Nhwc => &CONVOLUTIONS,
            Kind::Depthwise => &DEPTHWISE,
            Kind::Gemm => &PRODUCTS,
            Kind::Pool | Kind::PoolNchw => &POOLS,
        };
        sizes.iter().map(|&sizes| Self::new(kind, sizes)).collect()
    }

    /// The exact operator, and for 3×3 filters each approximation at rate 2.
    pub fn forms(&self) -> Vec<(&'static str, Form)> {
        let conv = Conv2d::new().pad([self.pad; 2]).stride([self.stride; 2]);
        let pool = Pool::max([self.window as u32; 2]).pad([self.pad; 2]).stride([self.stride; 2]);
        let conv = match self.kind {
            Kind::Nchw => conv,
            Kind::Nhwc => conv.layout(Layout::Nhwc),
            Kind::Depthwise => conv.layout(Layout::Nhwc).groups(self.channels as u32),
            Kind::Gemm => return vec![("exact", Form::Gemm(Dense::new().transposed(true)))],
            Kind::Pool => return vec![("exact", Form::Pool(pool.layout(Layout::Nhwc)))],
            Kind::PoolNchw => return vec![("exact", Form::Pool(pool))],
        };
        let forms = FORMS.into_iter().take(if self.window == 3 { FORMS.len() } else { 1 });
        forms.map(|(name, approximation)| (name, Form::Conv(conv.approximate(approximation)))).collect()
    }

    /// The shapes of `x` and `w`. A pool does not use `w`.
    fn shapes(&self) -> [Vec<u64>; 2] {
        let Self { images, channels, side, filters, window, .. } = *self;
        match self.kind {
            Kind::Nchw | Kind::PoolNchw => {
                [vec![images, channels, side, side], vec![filters, channels, window, window]]
            }
            Kind::Nhwc | Kind::Pool => [vec![images, side, side, channels], vec![filters, channels, window, window]],
            Kind::Depthwise => [vec![images, side, side, channels], vec![filters, 1, window, window]],
            Kind::Gemm => [vec![images, channels], vec![filters, channels]],
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, images, channels, side, filters, window, stride, pad } = self;
        f.pad(&match kind {
            Kind::Gemm => format!("gemm={images},{channels},{filters}"),
            _ => format!("{}={images},{channels},{side},{filters},{window},{stride},{pad}", kind.name()),
        })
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
        let [x, w] = layer.shapes();
        let (x, w) = (gpu.zeros(x)?, gpu.zeros(w)?);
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

    pub fn algorithm(&self, form: Form) -> Algorithm {
        let algorithm = match form {
            Form::Conv(conv) => Algorithm::operator(conv),
            Form::Gemm(dense) => Algorithm::operator(dense),
            Form::Pool(pool) => return Algorithm::operator(pool).bind(&self.x),
        };
        algorithm.bind_all([&self.x, &self.w])
    }

    /// `form`, bound to a new output.
    pub fn with_output(&self, gpu: &Manager, form: Form) -> Result<(AlgorithmHandle, TensorHandle<T>)> {
        let mut algorithm = self.algorithm(form);
        let out = gpu.add_output(&mut algorithm, "out")?;
        Ok((gpu.algorithm(algorithm)?, out))
    }

    /// `count` runs of `conv`, each followed by a fence: an empty dispatch that might write `x` and `out`. Without
    /// it the scheduler would start one run's first pass beside the last pass of the run before. The filters stay
    /// unchanged, as in inference, so they are packed only once.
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
            layout(binding = 1) buffer Out { uint result; };
            void main() { if (gl_WorkGroupID.x > 0) x = result = 0; }",
        );
        let operands = [&self.x, out].map(|tensor| View::from(tensor).reinterpreted());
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
