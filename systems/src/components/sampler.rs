//! Samplers: how a shader reads between the texels of an image, and beyond its edges.

use tickgraph_vulkan::{AddressMode, Sampling};

use crate::View;

/// How a shader samples an image. The default takes the nearest texel, and clamps coordinates to the edges.
///
/// Bind it alone to a `sampler`, or with [`of`](Self::of) to a `sampler2D` or the like.
///
/// ```
/// # use tickgraph_systems::{Algorithm, Sampler, Tensor, shader::Shader};
/// # let noise = bevy_ecs::world::World::new().spawn(Tensor::zeros::<f32>([8, 8]).image_2d()).id();
/// let clouds = Algorithm::new(Shader::file("clouds.comp")).bind_to("noise", Sampler::linear().repeat().of(noise));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sampler(pub(crate) Sampling);

impl Sampler {
    /// Takes the nearest texel.
    pub fn nearest() -> Self {
        Self::default()
    }

    /// Blends the nearest texels. Shaders must see the image's channels as floats.
    pub fn linear() -> Self {
        Self(Sampling { is_linear: true, ..Sampling::default() })
    }

    /// Repeats the image beyond its edges.
    pub fn repeat(mut self) -> Self {
        self.0.address = AddressMode::Repeat;
        self
    }

    /// Repeats the image beyond its edges, mirrored each time.
    pub fn mirror(mut self) -> Self {
        self.0.address = AddressMode::Mirror;
        self
    }

    /// `image` combined with this sampler, to bind. A copy or a fill of it ignores the sampler.
    pub fn of(self, image: impl Into<View>) -> View {
        View { sampling: Some(self.0), ..image.into() }
    }
}
