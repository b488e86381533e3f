//! Device memory: the budget, a buffer each for large tensors, and shared slabs for small ones.
//!
//! Creating a buffer costs several microseconds, which would dominate a tick that spawns thousands
//! of tensors. Sharing needs `robustBufferAccess2`: without it, an overrun may reach any part of the
//! buffer, and so a neighbour.

use std::ptr::NonNull;

use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, AllocatorCreateDesc};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};

use crate::error::require;
use crate::limits::UNIT;
use crate::{Device, DeviceError};

const SLAB_BYTES: u64 = 8 << 20;
const LARGEST_SHARED: u64 = 256 << 10;
/// The most that is asked of the driver at once, to be shared out among buffers and images.
const DEVICE_BLOCK_BYTES: u64 = 256 << 20;
const HOST_BLOCK_BYTES: u64 = 64 << 20;

/// Where memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// On the device, out of the host's reach.
    Device,
    /// In the host's cached memory, mapped.
    Host,
    /// On the device and mapped, or in the host's memory where there is no such kind.
    Both,
}

/// How much memory tensors, images and staging take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Bytes in tensors and images, each rounded up to 256.
    pub bytes: u64,
    /// The most that `bytes` has been.
    pub peak_bytes: u64,
    /// Bytes that carry data between host and device. They are outside the memory budget, so that
    /// results can be read when it is used up.
    pub staging_bytes: u64,
    /// The Vulkan buffers and images that hold all this.
    pub objects: u64,
    /// The allocations made so far, freed ones included.
    pub allocations: u64,
}

/// Which part of [`MemoryUsage`] some bytes count towards.
#[derive(Clone, Copy)]
pub(crate) enum Charge {
    Budget(u64),
    Staging(u64),
}

impl Charge {
    pub fn size(self) -> u64 {
        let (Self::Budget(size) | Self::Staging(size)) = self;
        size
    }
}

/// Where the bytes of a buffer are.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub buffer: vk::Buffer,
    pub offset: u64,
    pub address: Option<u64>,
    pub mapped: Option<NonNull<u8>>,
}

// SAFETY: the pointer is to mapped memory, which belongs to no thread. `Storage` guards access to it.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

/// What must be given back to free a region.
pub(crate) enum Claim {
    Whole(Box<Allocation>),
    Part(offset_allocator::Allocation),
}

struct Slab {
    location: Location,
    region: Region,
    memory: Allocation,
    units: offset_allocator::Allocator,
    parts: usize,
}

pub(crate) struct Allocator {
    heaps: gpu_allocator::vulkan::Allocator,
    slabs: Vec<Slab>,
    shares_buffers: bool,
    usage: MemoryUsage,
}

impl Allocator {
    pub fn new(device: &Device) -> Result<Self, DeviceError> {
        let heaps = gpu_allocator::vulkan::Allocator::new(&AllocatorCreateDesc {
            instance: device.instance.raw.clone(),
            device: device.raw.clone(),
            physical_device: device.physical,
            debug_settings: Default::default(),
            buffer_device_address: device.info().supports("bufferDeviceAddress"),
            allocation_sizes: AllocationSizes::new(32 << 20, 16 << 20)
                .with_max_device_memblock_size(DEVICE_BLOCK_BYTES)
                .with_max_host_memblock_size(HOST_BLOCK_BYTES),
        });
        let heaps =
            heaps.map_err(|error| DeviceError::Call { call: "creating the allocator", reason: error.to_string() })?;
        let shares_buffers = device.info().supports("robustBufferAccess2");
        Ok(Self { heaps, slabs: Vec::new(), shares_buffers, usage: MemoryUsage::default() })
    }

    pub fn usage(&self) -> MemoryUsage {
        self.usage
    }

    /// The live results of `vkAllocateMemory`.
    pub fn blocks(&self) -> usize {
        self.heaps.generate_report().blocks.len()
    }

    /// Room for a buffer. One with `extra` usage is never shared.
    pub fn allocate_buffer(
        &mut self,
        device: &Device,
        charge: Charge,
        location: Location,
        extra: Option<vk::BufferUsageFlags>,
    ) -> Result<(Region, Claim), DeviceError> {
        self.charged(device, charge, |allocator, padded| {
            if allocator.shares_buffers && extra.is_none() && padded <= LARGEST_SHARED {
                return allocator.allocate_part(device, (padded / UNIT) as u32, location);
            }
            let (region, memory) = allocator.create_buffer(device, padded, location, extra.unwrap_or_default())?;
            Ok((region, Claim::Whole(Box::new(memory))))
        })
    }

    /// Binds memory to an image of `size` bytes.
    ///
    /// # Safety
    /// `image` is alive and has no memory yet.
    pub unsafe fn back_image(
        &mut self,
        device: &Device,
        image: vk::Image,
        size: u64,
    ) -> Result<Allocation, DeviceError> {
        self.charged(device, Charge::Budget(size), |allocator, _| {
            // SAFETY: promised by the caller.
            let requirements = unsafe { device.raw.get_image_memory_requirements(image) };
            // SAFETY: the memory meets the image's requirements.
            let bind = |memory, offset| unsafe { device.raw.bind_image_memory(image, memory, offset) };
            allocator.allocate_and_bind(
                device,
                requirements,
                Location::Device,
                AllocationScheme::DedicatedImage(image),
                bind,
            )
        })
    }

    /// # Safety
    /// `region` and `claim` came from [`Self::allocate_buffer`] for `charge`, and are out of use.
    pub unsafe fn free_buffer(&mut self, device: &ash::Device, region: &Region, claim: Claim, charge: Charge) {
        *self.account(charge) -= padded(charge.size());
        let memory = match claim {
            Claim::Whole(memory) => *memory,
            Claim::Part(part) => {
                let Some(index) = self.slabs.iter().position(|slab| slab.region.buffer == region.buffer) else {
                    return;
                };
                let slab = &mut self.slabs[index];
                slab.units.free(part);
                slab.parts -= 1;
                let location = slab.location;
                // One empty slab stays, so that churn does not create and destroy it each tick.
                let mut empty = self.slabs.iter().filter(|slab| slab.location == location && slab.parts == 0);
                if self.slabs[index].parts > 0 || empty.nth(1).is_none() {
                    return;
                }
                self.slabs.remove(index).memory
            }
        };
        // SAFETY: the buffer's last region is out of use.
        unsafe { device.destroy_buffer(region.buffer, None) };
        self.release(memory);
    }

    /// Frees the memory of a destroyed image of `size` bytes.
    pub fn free_image(&mut self, memory: Allocation, size: u64) {
        self.usage.bytes -= padded(size);
        self.release(memory);
    }

    /// # Safety
    /// Every region has been freed.
    pub unsafe fn destroy(mut self, device: &ash::Device) {
        for slab in std::mem::take(&mut self.slabs) {
            // SAFETY: the slab has no parts.
            unsafe { device.destroy_buffer(slab.region.buffer, None) };
            self.release(slab.memory);
        }
    }

    /// Runs `allocate` with the padded size if the budget allows, and counts it if it succeeds.
    fn charged<T>(
        &mut self,
        device: &Device,
        charge: Charge,
        allocate: impl FnOnce(&mut Self, u64) -> Result<T, DeviceError>,
    ) -> Result<T, DeviceError> {
        let (requested, in_use) = (padded(charge.size()), self.usage.bytes);
        let budget = device.options.memory_budget.unwrap_or(u64::MAX);
        if matches!(charge, Charge::Budget(_)) && in_use.saturating_add(requested) > budget {
            return Err(DeviceError::OverBudget { requested, in_use, budget });
        }
        let allocated = allocate(self, requested)?;
        *self.account(charge) += requested;
        self.usage.allocations += 1;
        self.usage.peak_bytes = self.usage.peak_bytes.max(self.usage.bytes);
        Ok(allocated)
    }

    fn account(&mut self, charge: Charge) -> &mut u64 {
        match charge {
            Charge::Budget(_) => &mut self.usage.bytes,
            Charge::Staging(_) => &mut self.usage.staging_bytes,
        }
    }

    fn allocate_part(
        &mut self,
        device: &Device,
        units: u32,
        location: Location,
    ) -> Result<(Region, Claim), DeviceError> {
        loop {
            for slab in self.slabs.iter_mut().rev().filter(|slab| slab.location == location) {
                let Some(part) = slab.units.allocate(units) else { continue };
                slab.parts += 1;
                let offset = u64::from(part.offset) * UNIT;
                let address = slab.region.address.map(|address| address + offset);
                // SAFETY: the part lies within the slab, all of which is mapped.
                let mapped = slab.region.mapped.map(|start| unsafe { start.add(offset as usize) });
                return Ok((Region { buffer: slab.region.buffer, offset, address, mapped }, Claim::Part(part)));
            }
            let (region, memory) = self.create_buffer(device, SLAB_BYTES, location, vk::BufferUsageFlags::empty())?;
            device.name(region.buffer, "small tensors");
            let count = (SLAB_BYTES / UNIT) as u32;
            let units = offset_allocator::Allocator::with_max_allocs(count, count + 2);
            self.slabs.push(Slab { location, region, memory, units, parts: 0 });
        }
    }

    fn create_buffer(
        &mut self,
        device: &Device,
        size: u64,
        location: Location,
        extra: vk::BufferUsageFlags,
    ) -> Result<(Region, Allocation), DeviceError> {
        use vk::BufferUsageFlags as Usage;
        super::usage::check(device.info(), extra)?;
        require(size <= device.hardware_limits.tensor_bytes, "a buffer keeps to the largest size")?;
        let addressed = device.info().supports("bufferDeviceAddress");
        let mut usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::INDIRECT_BUFFER | extra;
        usage |= Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::UNIFORM_TEXEL_BUFFER | Usage::STORAGE_TEXEL_BUFFER;
        if addressed {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let info = vk::BufferCreateInfo::default()
            .size(size)
            .usage(usage)
            .sharing_mode(device.queues.sharing_mode())
            .queue_family_indices(&device.queues.families);
        // SAFETY: the size and the usage are valid, and the buffer is bound before any use or else destroyed.
        unsafe {
            let buffer = device.create("vkCreateBuffer", || device.raw.create_buffer(&info, None))?;
            let mut requirements = device.raw.get_buffer_memory_requirements(buffer);
            requirements.alignment = requirements.alignment.max(UNIT);
            let bind = |memory, offset| device.raw.bind_buffer_memory(buffer, memory, offset);
            let memory = (self.allocate_and_bind(
                device,
                requirements,
                location,
                AllocationScheme::DedicatedBuffer(buffer),
                bind,
            ))
            .inspect_err(|_| device.raw.destroy_buffer(buffer, None))?;
            let query = vk::BufferDeviceAddressInfo::default().buffer(buffer);
            let address = addressed.then(|| device.raw.get_buffer_device_address(&query));
            let mapped = memory.mapped_ptr().filter(|_| location != Location::Device).map(NonNull::cast);
            Ok((Region { buffer, offset: 0, address, mapped }, memory))
        }
    }

    fn allocate_and_bind(
        &mut self,
        device: &Device,
        requirements: vk::MemoryRequirements,
        location: Location,
        alone: AllocationScheme,
        bind: impl FnOnce(vk::DeviceMemory, u64) -> ash::prelude::VkResult<()>,
    ) -> Result<Allocation, DeviceError> {
        // Above a quarter of a block, the room that is left over in each could be half of all memory.
        let block = if location == Location::Device { DEVICE_BLOCK_BYTES } else { HOST_BLOCK_BYTES };
        let (shares_block, linear) =
            (requirements.size <= block / 4, matches!(alone, AllocationScheme::DedicatedBuffer(_)));
        let location = match location {
            Location::Device => MemoryLocation::GpuOnly,
            Location::Host => MemoryLocation::GpuToCpu,
            Location::Both => MemoryLocation::CpuToGpu,
        };
        let mut allocate = |allocation_scheme| {
            device.options.faults.before_creation().map_err(|_| AllocationError::OutOfMemory)?;
            self.heaps.allocate(&AllocationCreateDesc { name: "", requirements, location, linear, allocation_scheme })
        };
        let memory = match shares_block.then(|| allocate(AllocationScheme::GpuAllocatorManaged)) {
            // There may be room for this much, though not for another block.
            None | Some(Err(AllocationError::OutOfMemory)) => allocate(alone),
            Some(shared) => shared,
        };
        let memory = memory.map_err(|error| match error {
            AllocationError::OutOfMemory => {
                DeviceError::OutOfMemory { requested: requirements.size, in_use: self.usage.bytes }
            }
            other => DeviceError::Call { call: "vkAllocateMemory", reason: other.to_string() },
        })?;
        self.usage.objects += 1;
        // SAFETY: the handle is used to bind, and not freed.
        match device.create("binding memory", || bind(unsafe { memory.memory() }, memory.offset())) {
            Ok(()) => Ok(memory),
            Err(error) => {
                self.release(memory);
                Err(error)
            }
        }
    }

    fn release(&mut self, memory: Allocation) {
        self.usage.objects -= 1;
        if let Err(error) = self.heaps.free(memory) {
            tracing::error!(target: "tickgraph", "could not free device memory: {error}");
        }
    }
}

/// Even an empty tensor has bytes of its own to bind.
pub(crate) fn padded(size: u64) -> u64 {
    size.max(1).checked_next_multiple_of(UNIT).unwrap_or(u64::MAX)
}
