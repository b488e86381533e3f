//! The operations that sequences are made of.

use bevy_ecs::prelude::Entity;
use bytemuck::Pod;
use tickgraph_shader::{Key, Value};

use super::algorithm::{Addresses, set_member};
use crate::{DType, Id, View, Workgroups};

/// One operation of a [`Sequence`](crate::Sequence).
#[derive(Clone, Debug)]
#[must_use]
pub struct Op(pub(crate) Action);

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Dispatch(Dispatch),
    Copy { from: View, to: Vec<View> },
    Fill { to: View, dtype: DType, element: Vec<u8> },
    Upload(Vec<View>),
    Download(Vec<View>),
    Swap(Id, Id),
    Repeat { rounds: u32, until: Option<Box<View>>, body: Vec<Op> },
}

/// A dispatch of an algorithm, with values that replace the algorithm's own for this dispatch alone.
/// It converts from anything that an [`Id`] does.
///
/// ```
/// # use tickgraph_systems::{Dispatch, Sequence};
/// # let scale = bevy_ecs::entity::Entity::PLACEHOLDER;
/// let twice = Sequence::new().dispatch(scale).dispatch(Dispatch::new(scale).push("gain", 0.5));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dispatch {
    pub(crate) algorithm: Id,
    pub(crate) push: Vec<(Key, Value)>,
    pub(crate) addresses: Addresses,
    pub(crate) workgroups: Option<Workgroups>,
}

impl Op {
    /// Runs an algorithm.
    pub fn dispatch(dispatch: impl Into<Dispatch>) -> Self {
        Self(Action::Dispatch(dispatch.into()))
    }

    /// Copies between tensors, views or images of one type and length.
    pub fn copy(from: impl Into<View>, to: impl Into<View>) -> Self {
        Self::copy_to_all(from, [to])
    }

    /// Copies to several targets.
    pub fn copy_to_all(from: impl Into<View>, to: impl IntoIterator<Item = impl Into<View>>) -> Self {
        Self(Action::Copy { from: from.into(), to: views(to) })
    }

    /// Sets every element to `value`.
    pub fn fill<T: Pod>(to: impl Into<View>, value: T) -> Self {
        Self::fill_bytes(to, DType::of::<T>(), bytemuck::bytes_of(&value).to_vec())
    }

    /// Sets every element to one whose type is known only at run time.
    pub fn fill_bytes(to: impl Into<View>, dtype: impl Into<DType>, element: Vec<u8>) -> Self {
        Self(Action::Fill { to: to.into(), dtype: dtype.into(), element })
    }

    /// Moves pending host writes on the sequence's own queue. They reach the device before their
    /// next use with or without this.
    pub fn upload(tensors: impl IntoIterator<Item = impl Into<View>>) -> Self {
        Self(Action::Upload(views(tensors)))
    }

    /// Fetches values along with the run, so that a later read need not. It changes no result.
    pub fn download(tensors: impl IntoIterator<Item = impl Into<View>>) -> Self {
        Self(Action::Download(views(tensors)))
    }

    /// Exchanges the contents of two tensors of one type, shape and kind of memory, with no copy.
    pub fn swap(first: impl Into<Id>, second: impl Into<Id>) -> Self {
        Self(Action::Swap(first.into(), second.into()))
    }

    /// Does `ops` this many times over, all in one submit.
    pub fn repeat(rounds: u32, ops: impl IntoIterator<Item = Op>) -> Self {
        Self(Action::Repeat { rounds, until: None, body: ops.into_iter().collect() })
    }

    /// Repeats `ops` until `flag`, one `u32`, is not 0 at the start of a round, or `most_rounds` times.
    /// The device decides, with no trip to the host.
    ///
    /// Only dispatches can be skipped. So within a round, copies and fills may write only scratch
    /// memory, swaps must cancel out, and no dispatch may be indirect. A skipped round still costs its barriers.
    pub fn repeat_until(flag: impl Into<View>, most_rounds: u32, ops: impl IntoIterator<Item = Op>) -> Self {
        let until = Some(Box::new(flag.into()));
        Self(Action::Repeat { rounds: most_rounds, until, body: ops.into_iter().collect() })
    }

    /// All that it names.
    pub(crate) fn entities(&self) -> Vec<Entity> {
        match &self.0 {
            Action::Dispatch(Dispatch { algorithm, workgroups, addresses, .. }) => {
                let views =
                    workgroups.iter().filter_map(Workgroups::view).chain(addresses.iter().map(|(_, view)| view));
                views.filter_map(View::entity).chain([algorithm.entity]).collect()
            }
            Action::Copy { from, to } => to.iter().chain([from]).filter_map(View::entity).collect(),
            Action::Fill { to, .. } => to.entity().into_iter().collect(),
            Action::Upload(views) | Action::Download(views) => views.iter().filter_map(View::entity).collect(),
            Action::Swap(first, second) => vec![first.entity, second.entity],
            Action::Repeat { until, body, .. } => {
                body.iter().flat_map(Self::entities).chain(until.as_ref().and_then(|flag| flag.entity())).collect()
            }
        }
    }
}

fn views(tensors: impl IntoIterator<Item = impl Into<View>>) -> Vec<View> {
    tensors.into_iter().map(Into::into).collect()
}

impl Dispatch {
    /// A dispatch with the algorithm's own values.
    pub fn new(algorithm: impl Into<Id>) -> Self {
        Self { algorithm: algorithm.into(), push: Vec::new(), addresses: Vec::new(), workgroups: None }
    }

    /// Replaces a push constant, by name or position.
    pub fn push(mut self, key: impl Into<Key>, value: impl Into<Value>) -> Self {
        set_member(&mut self.push, &mut self.addresses, key.into(), value.into());
        self
    }

    /// Replaces a push constant with an address, as [`Algorithm::push_address`](crate::Algorithm::push_address) does.
    pub fn push_address(mut self, key: impl Into<Key>, tensor: impl Into<View>) -> Self {
        self.addresses.push((key.into(), tensor.into()));
        self
    }

    /// Replaces the workgroup counts.
    pub fn workgroups(mut self, workgroups: impl Into<Workgroups>) -> Self {
        self.workgroups = Some(workgroups.into());
        self
    }
}

impl<T: Into<Id>> From<T> for Dispatch {
    fn from(algorithm: T) -> Self {
        Self::new(algorithm)
    }
}
