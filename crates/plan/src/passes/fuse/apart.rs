//! Why dependent work is not fused, in words that tell the user what to change.

const OWN_INDEX: &str = "where a shader of yours needs no other elements, index it by gl_GlobalInvocationID alone, \
                         through the same view and type";

/// Work that waits at a barrier for earlier work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Apart {
    /// The index of the work that is waited for.
    pub earlier: usize,
    /// The index of the work that waits.
    pub later: usize,
    /// Why they are not one dispatch.
    pub reason: Unfused,
}

/// Why two pieces of work are not fused. A message that begins with a verb follows the name of
/// [its subject](Self::subject).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Unfused {
    /// The index of the work, and what it does.
    #[error("{1}")]
    Stage(usize, &'static str),
    #[error(
        "is not provably touched only at each invocation's own index, and {1} invocations are more than the {2} that \
         one workgroup takes on; {OWN_INDEX}"
    )]
    Large(u64, u64, u64),
    #[error(
        "is not provably touched only at each invocation's own index, and one workgroup would take longer over this \
         work than a barrier does; {OWN_INDEX}"
    )]
    Heavy(u64),
    #[error(
        "needs every workgroup of a reduction to have finished, and {1} invocations are more than the {2} that one \
         workgroup takes on"
    )]
    AfterReduction(u64, u64, u64),
    #[error("is written by one and is a uniform block of the other; declare it as a `buffer` in both")]
    Uniform(u64),
    #[error(
        "shaders with barriers, shared memory or subgroup operations keep their local size, and {0} does not suit \
         {1}; give them the same"
    )]
    LocalSizes(u64, u64),
    #[error("the reduction's workgroups would leave too much of the device idle")]
    Tiles,
    #[error("together they would pass the limit of {1} {0}")]
    Limit(&'static str, u64),
    #[error("one dispatch would run for too long")]
    Long,
    #[error("more than {0} other pieces of work use the same tensor in that level")]
    Crowded(usize),
    #[error("the group repeats no pattern, and would be too large a shader; give its operations a regular order")]
    Irregular,
    #[error("it would save less than it costs in {0}")]
    Costly(&'static str),
}

/// What the message of an [`Unfused`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The work of this index.
    Work(usize),
    /// This resource.
    Resource(u64),
}

impl Unfused {
    /// What must be named before the message, if anything.
    pub fn subject(&self) -> Option<Subject> {
        match *self {
            Self::Stage(work, _) => Some(Subject::Work(work)),
            Self::Large(resource, ..)
            | Self::Heavy(resource)
            | Self::AfterReduction(resource, ..)
            | Self::Uniform(resource) => Some(Subject::Resource(resource)),
            _ => None,
        }
    }
}
