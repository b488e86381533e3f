//! The memory of read-backs that have been delivered, kept for later ones.

use bevy_ecs::prelude::Resource;

use crate::{ErrorKind, Result};

const MOST_SPARE: usize = 64;

/// Its elements are wide, so that it is aligned for any element of a tensor.
pub(super) type AlignedBuffer = Vec<u128>;

#[derive(Resource, Default)]
pub(crate) struct SpareBuffers {
    /// The longest unused first.
    pub buffers: Vec<AlignedBuffer>,
    /// How many of them have not been used since [`Self::free_unused`] was last called.
    unused: usize,
}

impl SpareBuffers {
    /// The smallest buffer that holds `bytes`, or else a new one.
    pub(super) fn take(&mut self, bytes: u64) -> Result<AlignedBuffer> {
        let len = (bytes as usize).div_ceil(16);
        let fitting = (0..self.buffers.len()).rev().filter(|&index| self.buffers[index].len() >= len);
        if let Some(index) = fitting.min_by_key(|&index| self.buffers[index].len()) {
            self.unused -= usize::from(index < self.unused);
            return Ok(self.buffers.remove(index));
        }
        // One that is too small goes, or a growing tensor would leave a trail of them.
        self.buffers.pop();
        self.unused = self.unused.min(self.buffers.len());
        bytemuck::try_zeroed_vec(len + len / 8).map_err(|()| ErrorKind::HostMemory(bytes).into())
    }

    pub(super) fn give_back(&mut self, buffer: AlignedBuffer) {
        if self.buffers.len() < MOST_SPARE {
            self.buffers.push(buffer);
        }
    }

    pub(super) fn free_unused(&mut self) {
        self.buffers.drain(..self.unused);
        self.unused = self.buffers.len();
    }
}
