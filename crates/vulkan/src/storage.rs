//! Buffers and images, both addressed as a range of bytes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;
use parking_lot::Mutex;
use tickgraph_plan::Access;

use crate::device::allocator::{Charge, Claim, Region, padded};
use crate::image::Image;
use crate::{Device, DeviceError, ImageShape, Location};

/// A buffer or an image.
pub struct Storage {
    device: Arc<Device>,
    id: u64,
    size: u64,
    pub(crate) kind: Kind,
    /// Makes the host's access to mapped bytes exclusive.
    host_access: Mutex<()>,
}

pub(crate) enum Kind {
    /// The claim is `None` only during `Drop`.
    Buffer(Region, Option<(Claim, Charge)>),
    Image(Box<Image>),
}

impl Device {
    /// A buffer with undefined contents. With `extra` usage flags, it has a Vulkan buffer to itself.
    pub fn create_buffer(
        self: &Arc<Self>,
        size: u64,
        location: Location,
        extra: Option<vk::BufferUsageFlags>,
        name: &dyn std::fmt::Display,
    ) -> Result<Arc<Storage>, DeviceError> {
        self.create_charged(Charge::Budget(size), location, extra, name)
    }

    /// A mapped buffer with undefined contents, outside the memory budget.
    pub fn create_staging(self: &Arc<Self>, size: u64, location: Location) -> Result<Arc<Storage>, DeviceError> {
        self.create_charged(Charge::Staging(size), location, None, &"staging")
    }

    /// A small buffer of `bytes` for shaders to read, outside the memory budget.
    pub fn create_table(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Storage>, DeviceError> {
        let storage = self.create_staging(bytes.len() as u64, Location::Both)?;
        storage.with_bytes(|mapped| mapped[..bytes.len()].copy_from_slice(bytes));
        Ok(storage)
    }

    fn create_charged(
        self: &Arc<Self>,
        charge: Charge,
        location: Location,
        extra: Option<vk::BufferUsageFlags>,
        name: &dyn std::fmt::Display,
    ) -> Result<Arc<Storage>, DeviceError> {
        let mut allocator = self.allocator.lock();
        let (region, claim) =
            allocator.as_mut().ok_or(DeviceError::Lost)?.allocate_buffer(self, charge, location, extra)?;
        if matches!(claim, Claim::Whole(_)) {
            self.name(region.buffer, &name.to_string());
        }
        Ok(Storage::new(self, charge.size(), Kind::Buffer(region, Some((claim, charge)))))
    }

    /// A storage image, whose first use must be [`Work::Initialize`](crate::Work::Initialize).
    pub fn create_image(
        self: &Arc<Self>,
        shape: ImageShape,
        name: &dyn std::fmt::Display,
    ) -> Result<Arc<Storage>, DeviceError> {
        let image = Image::new(self, shape)?;
        self.name(image.raw, &name.to_string());
        Ok(Storage::new(self, shape.bytes(), Kind::Image(Box::new(image))))
    }
}

impl Storage {
    fn new(device: &Arc<Device>, size: u64, kind: Kind) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            device: device.clone(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            size,
            kind,
            host_access: Mutex::new(()),
        })
    }

    /// A number that no other storage ever has.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the host can reach its bytes.
    pub fn is_mapped(&self) -> bool {
        self.region().is_some_and(|region| region.mapped.is_some())
    }

    /// Lends the mapped bytes and their padding to `access`; `None` if the storage is not mapped.
    ///
    /// They are aligned to at least 64. The caller touches none that unfinished work conflicts with.
    pub fn with_bytes<R>(&self, access: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let start = self.region()?.mapped?;
        let _exclusive = self.host_access.lock();
        // SAFETY: the mapping covers the padded size and lives as long as `self`. No other storage
        // overlaps it, the lock keeps out other threads, and any bits are valid bytes.
        Some(access(unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), padded(self.size) as usize) }))
    }

    /// Some of its bytes, cut off at the end of its padding.
    pub fn span(self: &Arc<Self>, bytes: Range<u64>) -> Span {
        self.clone().into_span(bytes)
    }

    /// As [`Self::span`], without counting another reference.
    pub fn into_span(self: Arc<Self>, bytes: Range<u64>) -> Span {
        let end = bytes.end.min(if self.region().is_some() { padded(self.size) } else { self.size });
        let offset = bytes.start.min(end);
        Span { storage: self, offset, len: end - offset }
    }

    pub(crate) fn address(&self) -> Option<u64> {
        self.region()?.address
    }

    pub(crate) fn region(&self) -> Option<&Region> {
        match &self.kind {
            Kind::Buffer(region, _) => Some(region),
            Kind::Image(_) => None,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let mut allocator = self.device.allocator.lock();
        let Some(allocator) = allocator.as_mut() else { return };
        // SAFETY: recordings hold their storage until they have finished, so nothing uses this.
        unsafe {
            match &mut self.kind {
                Kind::Buffer(region, claim) => {
                    if let Some((claim, charge)) = claim.take() {
                        allocator.free_buffer(&self.device.raw, region, claim, charge);
                    }
                }
                Kind::Image(image) => image.destroy(&self.device.raw, allocator),
            }
        }
    }
}

/// Some bytes of a [`Storage`]. For an image, they are whole texels in row-major order.
#[derive(Clone)]
pub struct Span {
    pub(crate) storage: Arc<Storage>,
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && (self.offset, self.len) == (other.offset, other.len)
    }
}

impl Span {
    pub(crate) fn access(&self, write: bool) -> Access {
        Access::new(self.storage.id, self.offset..self.offset + self.len, write)
    }

    /// The Vulkan buffer and the span's offset in it; `None` for an image.
    pub(crate) fn in_buffer(&self) -> Option<(vk::Buffer, u64)> {
        self.storage.region().map(|region| (region.buffer, region.offset + self.offset))
    }
}
