//! What a manager's handle keeps of a tensor: its last host values, even after the tensor and its world are gone.

use std::sync::{Arc, Weak};

use bevy_ecs::prelude::Component;
use parking_lot::Mutex;

use super::{HostValues, Memory, Shape, TensorMemory};
use crate::{DType, ErrorKind, Result};

/// The host's values of a tensor entity, through resizes and replacements. It holds no memory of the device.
#[derive(Clone)]
pub struct LastHostValues(Arc<Mutex<Current>>);

/// On a tensor entity, the way to the [`LastHostValues`] of its handles, if it has any.
#[derive(Component, Default)]
#[component(clone_behavior = Ignore)]
pub struct HandleLink(Weak<Mutex<Current>>);

struct Current {
    host: Arc<Mutex<HostValues>>,
    memory: Weak<TensorMemory>,
    shape: Shape,
    dtype: DType,
    kind: Memory,
}

impl Current {
    fn of(memory: &Arc<TensorMemory>) -> Self {
        let shape = memory.spec.shape.clone();
        Self {
            host: memory.host.clone(),
            memory: Arc::downgrade(memory),
            shape,
            dtype: memory.spec.dtype,
            kind: memory.spec.memory,
        }
    }
}

impl HandleLink {
    /// What the entity's handles share. `memory` is the entity's own.
    pub(crate) fn values(&mut self, memory: &Arc<TensorMemory>) -> LastHostValues {
        let shared = self.0.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(Current::of(memory))));
        self.0 = Arc::downgrade(&shared);
        LastHostValues(shared)
    }

    /// Moves the handles on to the entity's new memory.
    pub(crate) fn follow(&self, memory: &Arc<TensorMemory>) {
        if let Some(shared) = self.0.upgrade() {
            *shared.lock() = Current::of(memory);
        }
    }
}

impl LastHostValues {
    /// The tensor's memory, for as long as an entity or a run holds it.
    pub(crate) fn memory(&self) -> Option<Arc<TensorMemory>> {
        self.0.lock().memory.upgrade()
    }

    /// The tensor's last shape.
    pub fn shape(&self) -> Vec<u64> {
        self.0.lock().shape.0.to_vec()
    }

    /// The last type of the tensor's elements.
    pub fn dtype(&self) -> DType {
        self.0.lock().dtype
    }

    /// Whether the tensor is, or was, in mapped memory.
    pub fn is_mapped(&self) -> bool {
        self.0.lock().kind.is_mapped()
    }

    /// The tensor's size in bytes.
    pub fn size(&self) -> u64 {
        self.0.lock().host.lock().size
    }

    /// Whether the device had values that the host never got.
    pub fn is_behind(&self) -> bool {
        let current = self.0.lock();
        let host = current.host.lock();
        match current.kind {
            Memory::DeviceOnly | Memory::Scratch => true,
            Memory::Device => host.is_device_newer(),
            _ => !host.is_current(&(0..host.size)),
        }
    }

    /// Copies the last host values from byte `offset` on, which the caller has checked against [`Self::size`].
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result {
        let current = self.0.lock();
        if matches!(current.kind, Memory::DeviceOnly | Memory::Scratch) {
            return Err(ErrorKind::NotLive.into());
        }
        if let Some(memory) = current.memory.upgrade() {
            memory.save_mapped_values();
        }
        current.host.lock().read(offset, out);
        Ok(())
    }
}
