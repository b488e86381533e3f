//! Decides which dependent dispatches become one.

/// When dispatches that depend on each other become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fusion {
    /// Where it pays, once the work has come round a second time and its pipeline has been built.
    #[default]
    Auto,
    /// Never.
    Off,
    /// As `Auto`, but from the first run on: calls that wait for shaders wait for fused pipelines too.
    Always,
}

/// `true` is [`Fusion::Auto`], and `false` is [`Fusion::Off`].
impl From<bool> for Fusion {
    fn from(on: bool) -> Self {
        if on { Self::Auto } else { Self::Off }
    }
}

/// How the members of a fused group are kept in order without a barrier between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FusionKind {
    /// Each invocation runs all members in turn, since they share only its own elements.
    OwnElement,
    /// One workgroup runs all members, and waits for itself between them.
    OneWorkgroup,
    /// Own-element members, and a sum, minimum or maximum of what they write.
    Reduction,
}
