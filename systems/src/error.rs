//! Errors, and the entities that they belong to.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::{Entity, Name};
use tickgraph_shader::ShaderError;
use tickgraph_vulkan::DeviceError;

use crate::dtype::DType;

/// A result whose error is tickgraph's.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// What went wrong, and with which entity.
///
/// Its message is complete: it names the entity, and each dependency down to the first cause. Its
/// [`source`](std::error::Error::source) is the dependency's error, a [`ShaderError`], a [`DeviceError`] or an
/// [`io::Error`](std::io::Error).
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    label: Option<Label>,
    kind: ErrorKind,
    /// The source of an [`ErrorKind::Io`], which cannot hold one and be cloned. Nothing ever changes it.
    io: Option<AssertUnwindSafe<std::io::Error>>,
    /// How long work had been running when the device was lost, if that is the likely cause.
    overdue: Option<Duration>,
}

/// The kinds of [`Error`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shader does not compile or validate, or a constant does not fit it.
    #[error(transparent)]
    Shader(#[from] ShaderError),
    /// The loader, the driver or the device failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// Something that this entity needs has failed.
    #[error("{0}")]
    Dependency(#[source] Error),
    /// The entity was destroyed, or never was what it is used as.
    #[error("it was destroyed, or never existed")]
    NotLive,
    /// Data has another element type than its tensor.
    #[error("it holds {expected}, but the data is {found}")]
    TypeMismatch {
        /// The tensor's type.
        expected: DType,
        /// The data's type.
        found: DType,
    },
    /// Data has another length than its tensor or view.
    #[error("it takes {expected} {unit}, but the data has {found}")]
    LengthMismatch {
        /// The length of the tensor or view.
        expected: u64,
        /// The data's length.
        found: u64,
        /// What is counted.
        unit: &'static str,
    },
    /// A view reaches outside its tensor.
    #[error("elements {start}..{end} are not within its {len}")]
    OutOfRange {
        /// The view's first element.
        start: u64,
        /// One past its last.
        end: u64,
        /// The tensor's length.
        len: u64,
    },
    /// An offset or a length is not a multiple of what the device needs.
    #[error("{what} is {value} bytes, which is not a multiple of {alignment}")]
    Misaligned {
        /// The offset or length concerned.
        what: String,
        /// Its value.
        value: u64,
        /// What it must be a multiple of.
        alignment: u64,
    },
    /// What is bound is not what the shader declares.
    #[error("the shader has {shader}, but {given}")]
    Interface {
        /// The shader's side.
        shader: String,
        /// The algorithm's side.
        given: String,
    },
    /// A value passes a limit.
    #[error("{what} is {value}, above the limit of {limit}")]
    Limit {
        /// What is limited.
        what: String,
        /// Its value.
        value: u128,
        /// The limit.
        limit: u64,
    },
    /// The device lacks something that a shader or an image needs.
    #[error("it needs {feature}, which device `{device}` lacks")]
    MissingFeature {
        /// Its name in the Vulkan specification.
        feature: String,
        /// The device's name.
        device: String,
    },
    /// Sequences are each to run after the next, and the last after the first.
    #[error("`after` makes a cycle of {}", .members.join(", "))]
    Cycle {
        /// The sequences in the cycle. After 32 of them, a last entry counts the rest.
        members: Vec<String>,
    },
    /// A request that has no meaning, such as reading scratch memory.
    #[error("{0}")]
    Invalid(String),
    /// An operator met an invalid value in a tensor as it ran.
    #[error("{0}")]
    InvalidValue(String),
    /// [`Options::sanitize`](crate::Options::sanitize) or [`Options::trap_nan`](crate::Options::trap_nan) found a bug
    /// in a run. The run has done all its work.
    #[error("the sanitizer found {0}")]
    Sanitizer(String),
    /// Mapped memory is in use by queued or running work.
    #[error("queued or running work uses it")]
    Busy,
    /// A wait ran out. The work is still pending, and can be waited for again.
    #[error("still pending after {0:?}")]
    Timeout(Duration),
    /// The host could not allocate memory.
    #[error("the host could not allocate {0} bytes")]
    HostMemory(u64),
    /// A file could not be read or written.
    #[error("`{}`: {reason}", .path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The kind of failure.
        kind: std::io::ErrorKind,
        /// The system's message.
        reason: String,
    },
    /// A checkpoint is damaged or does not match the world, or the world cannot be saved as one.
    #[error("checkpoint `{}`: {reason}", .path.display())]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
    /// The world has no device, because it was installed without one.
    #[error("this world was installed without a device")]
    NoDevice,
    /// tickgraph is not installed in the world, or its manager is gone.
    #[error("tickgraph is not installed in this world, or the world is gone")]
    NotInstalled,
}

impl Error {
    fn new(label: Option<Label>, kind: ErrorKind, overdue: Option<Duration>) -> Self {
        let io = match &kind {
            ErrorKind::Io { kind, reason, .. } => Some(AssertUnwindSafe(std::io::Error::new(*kind, reason.as_str()))),
            _ => None,
        };
        Self(Arc::new(Details { label, kind, io, overdue }))
    }

    pub(crate) fn device_lost(overdue: Option<Duration>) -> Self {
        Self::new(None, DeviceError::Lost.into(), overdue)
    }

    /// An [`ErrorKind::Invalid`], as an operator gives for operands that its definition excludes.
    pub fn invalid(reason: impl Into<String>) -> Self {
        ErrorKind::Invalid(reason.into()).into()
    }

    pub(crate) fn cycle(members: impl ExactSizeIterator<Item = impl ToString>) -> Self {
        // Each member gets its own list of them all.
        const MOST_NAMED: usize = 32;
        let rest = (members.len() > MOST_NAMED).then(|| format!("{} more", members.len() - MOST_NAMED));
        let named = members.take(MOST_NAMED).map(|member| member.to_string());
        ErrorKind::Cycle { members: named.chain(rest).collect() }.into()
    }

    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The entity that it went wrong with, if any.
    pub fn entity(&self) -> Option<Entity> {
        self.0.label.as_ref()?.entity
    }

    /// The end of the chain of [`ErrorKind::Dependency`] errors.
    pub fn root_cause(&self) -> &Self {
        match self.kind() {
            ErrorKind::Dependency(cause) => cause.root_cause(),
            _ => self,
        }
    }

    /// Without the middle of a long chain, such as `after` edges make, which showing or dropping would recurse along.
    fn shortened(self) -> Self {
        const LONGEST_CHAIN: usize = 8;
        let mut chain = std::iter::successors(Some(&self), |error| match error.kind() {
            ErrorKind::Dependency(cause) => Some(cause),
            _ => None,
        });
        match chain.nth(LONGEST_CHAIN) {
            Some(_) => Self::new(self.0.label.clone(), ErrorKind::Dependency(self.root_cause().clone()), None),
            None => self,
        }
    }
}

impl<K: Into<ErrorKind>> From<K> for Error {
    fn from(kind: K) -> Self {
        Self::new(None, kind.into(), None)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.label {
            Some(label) => write!(f, "{label}: {}", self.kind())?,
            None => self.kind().fmt(f)?,
        }
        let Some(time) = self.0.overdue else { return Ok(()) };
        write!(
            f,
            " after {time:.1?} of work on one tick, so the driver's watchdog has probably reset it. A single dispatch \
             must end within about 2 s: give each less to do"
        )
    }
}

/// The message, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.kind() {
            ErrorKind::Shader(cause) => Some(cause),
            ErrorKind::Device(cause) => Some(cause),
            ErrorKind::Dependency(cause) => Some(cause),
            _ => Some(self.0.io.as_deref()?),
        }
    }
}

/// Fails if `value` is above `limit`.
#[inline(always)]
pub(crate) fn within(what: impl fmt::Display, value: impl Into<u128>, limit: impl Into<u64>) -> Result {
    let value = value.into();
    let limit = limit.into();
    if value <= limit.into() { Ok(()) } else { Err(ErrorKind::Limit { what: what.to_string(), value, limit }.into()) }
}

/// Fails unless `value` is a multiple of `alignment`.
pub(crate) fn aligned(what: impl fmt::Display, value: u64, alignment: u64) -> Result {
    if !value.is_multiple_of(alignment) {
        return Err(ErrorKind::Misaligned { what: what.to_string(), value, alignment }.into());
    }
    Ok(())
}

/// An [`ErrorKind::Interface`].
pub(crate) fn mismatch(shader: impl ToString, given: impl Into<String>) -> Error {
    ErrorKind::Interface { shader: shader.to_string(), given: given.into() }.into()
}

/// The device's error, as a missing feature if it is about one.
pub(crate) fn lacking(error: DeviceError) -> Error {
    match error {
        DeviceError::Unsupported { feature, device } => ErrorKind::MissingFeature { feature, device }.into(),
        other => other.into(),
    }
}

/// What an entity is used as. One entity may be all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    Tensor,
    Algorithm,
    Sequence,
}

/// How messages refer to an entity, or to something internal that has a name alone.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub role: Role,
    pub entity: Option<Entity>,
    pub name: Option<Name>,
}

impl Label {
    pub fn of(role: Role, entity: Entity, name: Option<&Name>) -> Self {
        Self { role, entity: Some(entity), name: name.cloned() }
    }

    pub fn internal(role: Role, name: &'static str) -> Self {
        Self { role, entity: None, name: Some(Name::new(name)) }
    }

    /// Makes `error` this entity's: as its own if it is nobody's yet, else as a dependency's.
    pub fn blame(&self, error: impl Into<Error>) -> Error {
        let error = error.into();
        match &error.0.label {
            None => Error::new(Some(self.clone()), error.kind().clone(), error.0.overdue),
            Some(other) if (other.role, other.entity) == (self.role, self.entity) => error,
            Some(_) => Error::new(Some(self.clone()), ErrorKind::Dependency(error.shortened()), None),
        }
    }

    /// The name, or else the entity's id.
    pub fn short(&self) -> String {
        let name = self.name.as_ref().map(Name::to_string);
        name.or_else(|| Some(self.entity?.to_string())).unwrap_or_default()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = match self.role {
            Role::Tensor => "tensor",
            Role::Algorithm => "algorithm",
            Role::Sequence => "sequence",
        };
        let quote = if self.name.is_some() { "`" } else { "" };
        write!(f, "{role} {quote}{}{quote}", self.short())
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    fn label(index: u32) -> Label {
        Label::of(Role::Sequence, Entity::from_raw_u32(index).unwrap(), Some(&Name::new(format!("s{index}"))))
    }

    #[test]
    fn sources_lead_through_the_dependencies_to_the_first_cause() {
        let error = label(2).blame(label(1).blame(DeviceError::Lost));
        let dependency = error.source().unwrap().downcast_ref::<Error>().unwrap();
        assert_eq!(dependency.entity(), label(1).entity);
        assert_eq!(dependency.source().unwrap().downcast_ref(), Some(&DeviceError::Lost));
        assert!(Error::invalid("no cause").source().is_none());
    }

    #[test]
    fn the_source_of_a_failed_read_is_an_io_error() {
        let kind = std::io::ErrorKind::NotFound;
        let error = label(1).blame(ErrorKind::Io { path: "a".into(), kind, reason: "gone".into() });
        let source = error.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
        assert_eq!((source.kind(), source.to_string()), (kind, "gone".into()));
    }

    #[test]
    fn a_long_chain_keeps_its_ends() {
        let error = (1..10_000).fold(label(0).blame(ErrorKind::NotLive), |cause, index| label(index).blame(cause));
        assert_eq!((error.entity(), error.root_cause().entity()), (label(9999).entity, label(0).entity));
        assert!(std::iter::successors(error.source(), |&error| error.source()).count() <= 10);
    }
}
