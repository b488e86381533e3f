//! Handles to a manager's tensors.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use tickgraph_systems::internal::{GpuInternals, LastHostValues};

use super::shared::Link;
use crate::{ErrorKind, Gpu, GpuWorld, Id, RawBuffer, Result, Shape, Tensor, View};

/// A tensor of `T` in a [`Manager`](crate::Manager). Clones refer to the same one.
///
/// After the tensor or its manager is destroyed, reads give the last values that the host had.
///
/// ```
/// # use tickgraph::Manager;
/// let values = Manager::new()?.tensor(&[1_i32, 2])?;
/// assert!(!values.is_live());
/// assert_eq!(values.read()?, [1, 2]);
/// # Ok::<(), tickgraph::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorHandle<T> {
    link: Arc<Link>,
    pub(super) last_values: LastHostValues,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> TensorHandle<T> {
    pub(super) fn new(last_values: LastHostValues, link: Arc<Link>) -> Self {
        Self { link, last_values, element: PhantomData }
    }

    /// Its current values. It waits for the runs that write them, and fetches them if need be.
    pub fn read(&self) -> Result<Vec<T>> {
        self.read_range(0..self.len())
    }

    /// Some of its current values. Only those are fetched.
    pub fn read_range(&self, elements: Range<u64>) -> Result<Vec<T>> {
        self.check(&elements)?;
        let len = elements.end - elements.start;
        let mut values =
            bytemuck::try_zeroed_vec(len as usize).map_err(|()| ErrorKind::HostMemory(len * size_of::<T>() as u64))?;
        self.read_view(self.view(elements.clone()), elements, &mut values).map(|()| values)
    }

    /// Its current values, into a slice of the same length.
    pub fn read_into(&self, out: &mut [T]) -> Result {
        self.read_view(self.into(), 0..self.len(), out)
    }

    /// Replaces its values.
    pub fn write(&self, data: &[T]) -> Result {
        self.gpu(|gpu| gpu.write_streaming(self, data))
    }

    /// Replaces its values from element `first` on. Only those travel to the device.
    pub fn write_at(&self, first: u64, data: &[T]) -> Result {
        self.gpu(|gpu| gpu.write_streaming(self.view(first..first.saturating_add(data.len() as u64)), data))
    }

    /// Lends its mapped memory, with no copy, once no work uses it. Inside `access`, calls on the
    /// manager and its handles fail.
    pub fn map<R>(&self, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        self.gpu(|gpu| gpu.map(self, access))
    }

    /// As [`map`](Self::map), but fails with [`ErrorKind::Busy`] instead of waiting.
    pub fn try_map<R>(&self, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        self.gpu(|gpu| gpu.try_map(self, access))
    }

    /// Gives it another shape, as [`Gpu::resize`] does.
    pub fn resize(&self, shape: impl Into<Shape>) -> Result {
        self.gpu(|gpu| gpu.resize(self, shape))
    }

    /// Some of its elements, to bind, copy or fill.
    pub fn view(&self, elements: Range<u64>) -> View {
        View::new(self, elements)
    }

    /// Its shape and values, live or destroyed, to start a tensor in any manager or world from.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(Tensor::new(&self.read()?).with_shape(self.shape()))
    }

    /// Its Vulkan buffer and address, as [`Gpu::raw_buffer`] gives them.
    pub fn raw_buffer(&self) -> Result<RawBuffer> {
        self.gpu(|gpu| gpu.raw_buffer(self))
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<u64> {
        self.last_values.shape()
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.last_values.size() / size_of::<T>() as u64
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether neither it nor its manager has been destroyed.
    pub fn is_live(&self) -> bool {
        self.link.has::<Tensor>()
    }

    /// Whether it was destroyed with values on the device that the host never got, so that reads
    /// give older ones. A live tensor is never stale, since reads fetch.
    pub fn is_stale(&self) -> bool {
        !self.is_live() && (self.finish().is_err() || self.last_values.is_behind())
    }

    /// Its id, for lists that mix kinds of handle or types of element.
    pub fn id(&self) -> Id {
        self.link.id
    }

    pub(super) fn gpu<R>(&self, action: impl FnOnce(&mut Gpu<'_>) -> Result<R>) -> Result<R> {
        self.link.shared.with(|state| action(&mut state.world.gpu()?))
    }

    /// Waits for the work that may still change a destroyed tensor's host values.
    fn finish(&self) -> Result {
        match self.gpu(|gpu| gpu.finish_with(&self.last_values)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotInstalled) => Ok(()),
            outcome => outcome,
        }
    }

    pub(super) fn read_view(&self, view: View, elements: Range<u64>, out: &mut [T]) -> Result {
        match self.gpu(|gpu| gpu.read_into(view, out)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotLive | ErrorKind::NotInstalled) && !self.is_live() => {
                self.finish()?;
                self.check(&elements)?;
                let (expected, found) = (elements.end - elements.start, out.len() as u64);
                if expected != found {
                    return Err(ErrorKind::LengthMismatch { expected, found, unit: "elements" }.into());
                }
                self.last_values.read(elements.start * size_of::<T>() as u64, bytemuck::cast_slice_mut(out))
            }
            outcome => outcome,
        }
    }

    fn check(&self, &Range { start, end }: &Range<u64>) -> Result {
        let len = self.len();
        if start <= end && end <= len { Ok(()) } else { Err(ErrorKind::OutOfRange { start, end, len }.into()) }
    }
}

impl<T> From<&TensorHandle<T>> for Id {
    fn from(handle: &TensorHandle<T>) -> Self {
        handle.link.id
    }
}

impl<T> std::fmt::Debug for TensorHandle<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TensorHandle").field(&self.link).field(&self.last_values.shape()).finish()
    }
}
