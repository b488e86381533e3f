//! The work that goes into a recording.

use std::sync::Arc;

use smallvec::SmallVec;
use tickgraph_plan::{Access, Emitted, Stages};
use tickgraph_shader::ImageFormat;

use crate::pipeline::UsedSlot;
use crate::{DescriptorKind, Pipeline, Sampling, Span};

/// Work that is independent, with a barrier before it.
#[derive(Default)]
pub struct Level {
    /// The work, in any order.
    pub work: Vec<Work>,
    /// Whether the device notes the time before and after it.
    pub timed: bool,
    /// Whether it starts a new part of the recording, which goes to the device in a submit of its own.
    pub starts_part: bool,
}

/// One command's worth of work. No span is empty.
pub enum Work {
    /// Runs a shader.
    Dispatch(Dispatch),
    /// Copies between spans of one length. Between two images, both are whole and alike.
    Copy {
        /// The source.
        from: Span,
        /// The target, which does not overlap the source.
        to: Span,
    },
    /// Repeats a word through part of a buffer.
    Fill {
        /// The target, whose offset and length are multiples of 4.
        to: Span,
        /// The word.
        word: u32,
    },
    /// Gives a new image its layout, and zeroes it.
    Initialize(Span),
}

/// A run of a shader.
pub struct Dispatch {
    /// The shader.
    pub pipeline: Arc<Pipeline>,
    /// What is bound, in the order of the pipeline's slots.
    pub descriptors: SmallVec<[Descriptor; 2]>,
    /// The push constants.
    pub push: SmallVec<[u8; 32]>,
    /// The workgroup counts.
    pub groups: Groups,
    /// Whether the shader may reach any memory through addresses.
    pub unbounded: bool,
    /// Its label in debuggers.
    pub label: Option<String>,
    /// What few dispatches have.
    pub extras: Option<Box<Extras>>,
}

/// The samplers, texel formats and addressed memory of a dispatch.
#[derive(Default)]
pub struct Extras {
    /// One for each descriptor, up to the last that is not plain.
    pub forms: Vec<Form>,
    /// What the shader is given the addresses of. It is kept alive, and counts as written.
    pub addressed: Vec<Span>,
}

/// What a descriptor needs beside its span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Nothing.
    #[default]
    Plain,
    /// A sampler. Where that is bound alone, the span is not used.
    Sampled(Sampling),
    /// The format of a texel buffer.
    Texels(ImageFormat),
}

impl Form {
    /// Whether it has a sampler that blends texels.
    pub fn is_linear(self) -> bool {
        matches!(self, Self::Sampled(sampling) if sampling.is_linear)
    }
}

/// Something bound to a shader. Its flags are for the order checker, and may leave out what is only padding.
#[derive(Clone, PartialEq)]
pub struct Descriptor {
    /// What is bound. An image is bound whole.
    pub span: Span,
    /// Whether the shader may read it.
    pub reads: bool,
    /// Whether the shader may write it.
    pub writes: bool,
    /// The bytes at its start that the shader does not touch.
    pub skipped: u32,
}

/// Where a dispatch's workgroup counts come from.
pub enum Groups {
    /// They are known now.
    Direct([u32; 3]),
    /// They are three words of a buffer, within the device's limits.
    Indirect(Span),
}

impl Descriptor {
    fn access(&self) -> Access {
        let bound = self.span.access(self.writes);
        Access { start: bound.start + u64::from(self.skipped), ..bound }
    }
}

impl Dispatch {
    /// The form of the descriptor at `index`.
    pub(crate) fn form(&self, index: usize) -> Form {
        self.extras.as_ref().and_then(|extras| extras.forms.get(index).copied()).unwrap_or_default()
    }

    pub(crate) fn addressed(&self) -> &[Span] {
        self.extras.as_ref().map_or(&[], |extras| &extras.addressed)
    }

    /// Each slot of the pipeline with its descriptors. It ends early if those run out.
    pub(crate) fn by_slot(&self) -> impl Iterator<Item = (&UsedSlot, &[Descriptor])> {
        let mut rest = self.descriptors.as_slice();
        self.pipeline.slots.iter().map_while(move |slot| Some((slot, rest.split_off(..slot.count as usize)?)))
    }
}

impl Work {
    /// The stages that it uses when recorded as a command of its own.
    pub(crate) fn stages(&self) -> Stages {
        match self {
            Self::Dispatch(Dispatch { groups: Groups::Indirect(_), .. }) => Stages::COMPUTE | Stages::INDIRECT,
            Self::Dispatch(_) => Stages::COMPUTE,
            _ => Stages::TRANSFER,
        }
    }

    pub(crate) fn has_uniforms(&self) -> bool {
        matches!(self, Self::Dispatch(own) if own.pipeline.slots.iter().any(|slot| slot.kind == DescriptorKind::Uniform))
    }

    /// Visits each span that it may touch, with whether it may write it.
    ///
    /// For a dispatch this follows the pipeline's own analysis of the shader, and not what a [`Descriptor`] claims.
    pub(crate) fn for_each_access(&self, mut visit: impl FnMut(&Span, bool)) {
        match self {
            Self::Dispatch(dispatch) => {
                for (slot, bound) in dispatch.by_slot().filter(|(slot, _)| slot.reads || slot.writes) {
                    for descriptor in bound {
                        visit(&descriptor.span, slot.writes);
                    }
                }
                if let Groups::Indirect(counts) = &dispatch.groups {
                    visit(counts, false);
                }
                for span in dispatch.addressed() {
                    visit(span, true);
                }
            }
            Self::Copy { from, to } => {
                visit(from, false);
                visit(to, true);
            }
            Self::Fill { to, .. } | Self::Initialize(to) => visit(to, true),
        }
    }

    /// Describes it to the order checker, as recorded in `stage`.
    pub(crate) fn describe(&self, stage: Stages, emitted: &mut Vec<Emitted>) {
        let (accesses, unbounded) = match self {
            Self::Dispatch(dispatch) => {
                if let Groups::Indirect(counts) = &dispatch.groups {
                    let accesses = vec![counts.access(false)];
                    emitted.push(Emitted::Work { stage: Stages::INDIRECT, accesses, unbounded: false });
                }
                let touched = dispatch.descriptors.iter().filter(|bound| bound.reads || bound.writes);
                let addressed = dispatch.addressed().iter().map(|span| span.access(true));
                (touched.map(Descriptor::access).chain(addressed).collect(), dispatch.unbounded)
            }
            Self::Copy { from, to } => (vec![from.access(false), to.access(true)], false),
            Self::Fill { to, .. } | Self::Initialize(to) => (vec![to.access(true)], false),
        };
        emitted.push(Emitted::Work { stage, accesses, unbounded });
    }
}
