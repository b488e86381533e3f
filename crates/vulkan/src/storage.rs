//! Buffers and images, both addressed as a range of bytes.
//!
//! No two storages overlap, and every range that is handed out is cut off at the end of its storage.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk::{self, FormatFeatureFlags as Feature};
use tickgraph_plan::Access;

use crate::device::allocator::{Charge, Claim, Region, padded};
use crate::image::Image;
use crate::{DescriptorKind, Device, DeviceError, ImageShape, Location};

/// A buffer or an image.
pub struct Storage {
    pub(crate) device: Arc<Device>,
    id: u64,
    size: u64,
    pub(crate) kind: Kind,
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
        storage.write(0..bytes.len() as u64, |mapped| mapped.copy_from_slice(bytes))?;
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

    /// An image, whose first use must be [`Work::Initialize`](crate::Work::Initialize).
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
        Arc::new(Self { device: device.clone(), id: NEXT_ID.fetch_add(1, Relaxed), size, kind })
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

    /// Lends mapped `bytes`, cut off at the end of the padding, to `read`. Byte 0 is aligned to at least 64.
    ///
    /// It fails with [`DeviceError::InUse`] if unfinished work or another borrow may write them.
    pub fn read<R>(&self, bytes: Range<u64>, read: impl FnOnce(&[u8]) -> R) -> Result<R, DeviceError> {
        let (mapped, access) = self.mapped_part(bytes, false)?;
        let _borrow = self.device.borrow_mapped(access)?;
        // SAFETY: the mapping lives as long as `self`, any bits are valid bytes, and the borrow keeps out writers.
        Ok(read(unsafe { mapped.as_ref() }))
    }

    /// As [`Self::read`], to change them. It fails if anything else may read them, too.
    pub fn write<R>(&self, bytes: Range<u64>, write: impl FnOnce(&mut [u8]) -> R) -> Result<R, DeviceError> {
        let (mut mapped, access) = self.mapped_part(bytes, true)?;
        let _borrow = self.device.borrow_mapped(access)?;
        // SAFETY: the mapping lives as long as `self`, any bits are valid bytes, and the borrow keeps out all others.
        Ok(write(unsafe { mapped.as_mut() }))
    }

    /// Copies each of `pieces` to its offset with `copy`. They lie within the storage.
    ///
    /// A lock between small copies would keep their cache misses from overlapping, so this borrows one range
    /// that covers them all. Only if work uses the gaps does it borrow each by itself.
    pub fn write_pieces<'a>(
        &self,
        mut pieces: impl Iterator<Item = (u64, &'a [u8])> + Clone,
        copy: impl Fn(&[u8], &mut [u8]),
    ) -> Result<(), DeviceError> {
        let range = |(offset, bytes): (u64, &[u8])| offset..offset + bytes.len() as u64;
        let cover = pieces.clone().map(range).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let together = self.write(cover.clone(), |mapped| {
            for (offset, bytes) in pieces.clone() {
                copy(bytes, &mut mapped[(offset - cover.start) as usize..][..bytes.len()]);
            }
        });
        together.or_else(|_| pieces.try_for_each(|piece| self.write(range(piece), |mapped| copy(piece.1, mapped))))
    }

    fn mapped_part(&self, bytes: Range<u64>, write: bool) -> Result<(NonNull<[u8]>, Access), DeviceError> {
        let start = self.region().and_then(|region| region.mapped);
        let start = start.ok_or(DeviceError::Misuse { rule: "the host reaches only mapped memory" })?;
        let bytes = self.cut_off(bytes);
        // SAFETY: the mapping covers the padded size, which `bytes` does not pass.
        let first = unsafe { start.add(bytes.start as usize) };
        let mapped = NonNull::slice_from_raw_parts(first, (bytes.end - bytes.start) as usize);
        Ok((mapped, Access::new(self.id, bytes, write)))
    }

    fn cut_off(&self, bytes: Range<u64>) -> Range<u64> {
        let end = bytes.end.min(if self.region().is_some() { padded(self.size) } else { self.size });
        bytes.start.min(end)..end
    }

    /// Some of its bytes, cut off at the end of its padding.
    pub fn span(self: &Arc<Self>, bytes: Range<u64>) -> Span {
        self.clone().into_span(bytes)
    }

    /// As [`Self::span`], without counting another reference.
    pub fn into_span(self: Arc<Self>, bytes: Range<u64>) -> Span {
        let Range { start, end } = self.cut_off(bytes);
        Span { storage: self, offset: start, len: end - start }
    }

    /// Fails unless it is an image that can be bound as `kind`, and filtered linearly if `is_linear`.
    pub fn check_image_use(&self, kind: DescriptorKind, is_linear: bool) -> Result<(), DeviceError> {
        let Kind::Image(image) = &self.kind else {
            return Err(DeviceError::Misuse { rule: "a descriptor suits its slot" });
        };
        let has = |feature| image.features.contains(feature);
        let missing = match kind {
            DescriptorKind::Image if has(Feature::STORAGE_IMAGE) => return Ok(()),
            DescriptorKind::Image => "storage images",
            _ if !has(Feature::SAMPLED_IMAGE) => "sampled images",
            _ if is_linear && !has(Feature::SAMPLED_IMAGE_FILTER_LINEAR) => "linear filtering",
            _ => return Ok(()),
        };
        Err(self.device.info().lacks(format!("{missing} of {}", image.shape.format)))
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
    /// The address of its first byte; `None` for an image, or on a device without `bufferDeviceAddress`.
    pub fn address(&self) -> Option<u64> {
        Some(self.storage.address()? + self.offset)
    }

    /// What it is a part of.
    pub fn into_storage(self) -> Arc<Storage> {
        self.storage
    }

    pub(crate) fn access(&self, write: bool) -> Access {
        Access::new(self.storage.id, self.offset..self.offset + self.len, write)
    }

    /// The image that it is part of, if any.
    pub(crate) fn image(&self) -> Option<&Image> {
        if let Kind::Image(image) = &self.storage.kind { Some(image) } else { None }
    }

    /// Whether its offset and its length are multiples of `unit`.
    pub(crate) fn is_aligned(&self, unit: u64) -> bool {
        self.offset.is_multiple_of(unit) && self.len.is_multiple_of(unit)
    }

    /// The Vulkan buffer and the span's offset in it; `None` for an image.
    pub(crate) fn in_buffer(&self) -> Option<(vk::Buffer, u64)> {
        self.storage.region().map(|region| (region.buffer, region.offset + self.offset))
    }
}
