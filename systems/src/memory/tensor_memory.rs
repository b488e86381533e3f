//! One version of a tensor's memory. Its type and size never change; a swap changes which storage it holds.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tickgraph_shader::Scalar;
use tickgraph_vulkan::{Device, ImageShape, Location, Storage};

use super::{HostValues, Memory, SharedBytes, TensorSpec, copy_bytes};
use crate::context::Context;
use crate::error::{Label, Role, lacking};
use crate::{ErrorKind, Result};

pub(crate) struct TensorMemory {
    /// Stands for the tensor in accesses, whichever storage it holds.
    pub id: u64,
    pub label: Label,
    pub spec: TensorSpec,
    /// In bytes; 0 if `spec` is invalid.
    pub size: u64,
    pub image: Option<ImageShape>,
    /// Shared with the tensor's handles, which outlive it.
    pub host: Arc<Mutex<HostValues>>,
    /// Whether some sequence swaps it.
    pub is_swappable: AtomicBool,
    /// Whether it is scratch memory whose values a held run still needs.
    pub is_awaited: AtomicBool,
    /// Whether its entity has let go of it.
    pub is_superseded: AtomicBool,
    /// Goes up if it may have been written since a [`Derivation`](crate::nodes::Derivation) last read it.
    pub changes: AtomicU64,
    is_pooled: AtomicBool,
    /// [`Context::scratch_has_garbage`], if it started in the pool.
    pool_has_garbage: Option<Arc<AtomicBool>>,
    storage: Mutex<Option<Arc<Storage>>>,
    /// Whether it got memory, once that has been tried.
    allocation: OnceLock<Result>,
}

impl TensorMemory {
    /// A tensor with no storage yet. If `spec` is invalid or `data` does not fit it, it has failed already.
    pub fn new(context: &Context, label: Label, spec: &TensorSpec, data: Option<&SharedBytes>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let checked = spec.check(data.map(|data| data.as_slice()), context.limits());
        let (size, image) = checked.as_ref().copied().unwrap_or_default();
        let kept = data.filter(|_| checked.is_ok() && spec.memory != Memory::DeviceOnly);
        let is_pooled = spec.memory == Memory::Scratch && size > 0 && image.is_none() && spec.usage.is_none();
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            spec: spec.clone(),
            size,
            image,
            host: Arc::new(Mutex::new(HostValues::new(size, kept.cloned()))),
            is_swappable: false.into(),
            is_awaited: false.into(),
            is_superseded: false.into(),
            changes: 0.into(),
            is_pooled: is_pooled.into(),
            pool_has_garbage: is_pooled.then(|| context.scratch_has_garbage.clone()),
            storage: Mutex::new(None),
            allocation: checked.err().map_or_else(OnceLock::new, |error| Err(label.blame(error)).into()),
            label,
        }
    }

    /// Memory for the engine's own use, allocated at once: mapped if it has `data`, and otherwise undefined.
    pub fn internal(
        context: &Context,
        name: &'static str,
        spec: TensorSpec,
        data: Option<Vec<u8>>,
    ) -> Result<Arc<Self>> {
        let memory = Self::new(context, Label::internal(Role::Tensor, name), &spec, data.map(Arc::new).as_ref());
        memory.is_pooled.store(false, Relaxed);
        memory.allocate(context)?;
        Ok(Arc::new(memory))
    }

    /// Memory with no bytes, for a descriptor that must have some and shows none.
    pub fn empty(context: &Context) -> Result<Arc<Self>> {
        Self::internal(context, "empty binding", TensorSpec::new(Scalar::U8, 0, Memory::Scratch), None)
    }

    /// Makes it fail, unless it has failed or been allocated already.
    pub fn fail(&self, error: ErrorKind) {
        self.allocation.get_or_init(|| Err(self.label.blame(error)));
    }

    /// Gives it storage, unless that has been tried. Mapped memory gets its first values here.
    pub fn allocate(&self, context: &Context) -> Result {
        let allocate = || match &context.device {
            Some(device) if !self.is_pooled() => self.create_storage(device),
            _ => Ok(()),
        };
        self.allocation.get_or_init(allocate).clone()
    }

    /// Whether it got memory; `None` until that has been tried.
    pub fn outcome(&self) -> Option<Result> {
        self.allocation.get().cloned()
    }

    /// Whether it has no storage of its own, and takes its turn in the scratch pool.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled.load(Relaxed)
    }

    /// Gives a pooled tensor storage of its own, for good.
    pub fn leave_pool(&self, context: &Context) -> Result {
        if self.is_pooled() {
            self.allocate(context)?;
            if let Some(device) = &context.device {
                self.create_storage(device)?;
            }
            self.is_pooled.store(false, Relaxed);
            context.scratch_has_garbage.store(true, Relaxed);
            context.swap_epoch.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    pub fn has_host_copy(&self) -> bool {
        self.spec.memory == Memory::Device
    }

    pub fn is_exposed(&self) -> bool {
        self.host.lock().is_exposed
    }

    pub fn storage(&self) -> Result<Arc<Storage>> {
        self.storage.lock().clone().ok_or_else(|| self.label.blame(ErrorKind::NoDevice))
    }

    pub fn set_storage(&self, storage: Arc<Storage>) {
        *self.storage.lock() = Some(storage);
    }

    pub fn holds(&self, storage: &Arc<Storage>) -> bool {
        self.storage.lock().as_ref().is_some_and(|held| Arc::ptr_eq(held, storage))
    }

    /// Copies mapped memory to the host's values, for a handle that outlives the tensor.
    pub(super) fn save_mapped_values(&self) {
        if self.spec.memory.is_mapped()
            && let Ok(storage) = self.storage()
            && storage.read(0..self.size, |mapped| self.host.lock().replace(mapped)).is_err()
        {
            // After a loss or a teardown that timed out, work may still be writing it.
            self.host.lock().mark_stale(0..self.size);
        }
    }

    fn create_storage(&self, device: &Arc<Device>) -> Result {
        let blame = |error| self.label.blame(lacking(error));
        let location = match self.spec.memory {
            Memory::Host => Location::Host,
            Memory::DeviceAndHost => Location::Both,
            _ => Location::Device,
        };
        let created = match self.image {
            Some(shape) => device.create_image(shape, &self.label),
            None => device.create_buffer(self.size, location, self.spec.usage, &self.label),
        };
        let storage = created.map_err(blame)?;
        if storage.is_mapped() {
            let first_values = self.host.lock().take_bytes().unwrap_or_default();
            let initialize = |mapped: &mut [u8]| {
                let (data, rest) = mapped.split_at_mut(first_values.len());
                copy_bytes(&first_values, data);
                rest.fill(0);
            };
            storage.write(0..u64::MAX, initialize).map_err(blame)?;
        }
        self.set_storage(storage);
        Ok(())
    }
}

impl Drop for TensorMemory {
    fn drop(&mut self) {
        if Arc::strong_count(&self.host) > 1 {
            self.save_mapped_values();
        }
        if let Some(has_garbage) = &self.pool_has_garbage {
            has_garbage.store(true, Relaxed);
        }
    }
}
