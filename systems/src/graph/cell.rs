//! A tensor's memory on the device and on the host.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tickgraph_plan::Access;
use tickgraph_shader::Scalar;
use tickgraph_vulkan::ash::vk;
use tickgraph_vulkan::{Channel, DeviceError, ImageShape, Limits, Location, Storage};

use super::host_copy::HostCopy;
use crate::components::{ImageKind, Seed};
use crate::context::Context;
use crate::error::{Label, Role, aligned, within};
use crate::traffic::{Lease, copy_bytes};
use crate::{DType, Error, ErrorKind, Memory, Result, Tensor};

/// One version of a tensor. Its type and size never change; a swap changes which storage it holds.
pub(crate) struct Cell {
    /// Stands for the tensor in footprints, whichever storage it holds.
    pub id: u64,
    pub label: Label,
    pub dtype: DType,
    pub shape: SmallVec<[u64; 4]>,
    pub size: u64,
    pub memory: Memory,
    pub image: Option<ImageShape>,
    pub usage: Option<vk::BufferUsageFlags>,
    pub host: Arc<Mutex<HostCopy>>,
    /// Whether some sequence swaps it.
    pub swappable: AtomicBool,
    /// Whether it is scratch memory whose values a held run will take up.
    pub is_awaited: AtomicBool,
    is_pooled: AtomicBool,
    lease: Mutex<Option<Arc<Lease>>>,
    superseded: AtomicBool,
    storage: Mutex<Option<Arc<Storage>>>,
    outcome: OnceLock<Result>,
}

impl Cell {
    /// A cell with no memory yet. If `tensor` is invalid, it has failed already.
    pub fn new(context: &Context, label: Label, tensor: &Tensor, bytes: Option<Arc<Vec<u8>>>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let checked = check(tensor, bytes.as_deref(), context.limits());
        let (size, image) = checked.as_ref().copied().unwrap_or_default();
        let kept = bytes.filter(|_| checked.is_ok() && tensor.memory != Memory::DeviceOnly);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            dtype: tensor.dtype,
            shape: tensor.shape.0.clone(),
            size,
            memory: tensor.memory,
            image,
            usage: tensor.usage,
            host: Arc::new(Mutex::new(HostCopy::new(size, kept))),
            swappable: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            is_pooled: (tensor.memory == Memory::Scratch && size > 0 && image.is_none() && tensor.usage.is_none())
                .into(),
            lease: Mutex::new(None),
            superseded: AtomicBool::new(false),
            storage: Mutex::new(None),
            outcome: checked.err().map_or_else(OnceLock::new, |error| Err(label.blame(error)).into()),
            label,
        })
    }

    /// Mapped or scratch memory for the engine's own use, allocated at once.
    pub fn internal(context: &Context, name: &'static str, tensor: &Tensor) -> Result<Arc<Self>> {
        let bytes = if let Some(Seed::Bytes(bytes)) = tensor.take_seed() { Some(bytes) } else { None };
        let cell = Self::new(context, Label::internal(Role::Tensor, name), tensor, bytes);
        cell.is_pooled.store(false, Relaxed);
        cell.allocate(context).map(|()| cell)
    }

    /// Whether it has no memory of its own, and takes its turn in the scratch pool.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled.load(Relaxed)
    }

    /// Its hold on blocks of the scratch pool, which is `new` if it has none yet.
    pub fn lease(&self, new: impl FnOnce() -> Lease) -> Weak<Lease> {
        Arc::downgrade(self.lease.lock().get_or_insert_with(|| Arc::new(new())))
    }

    /// Gives a pooled tensor memory of its own, for good.
    pub fn leave_pool(&self, context: &Context) -> Result {
        if self.is_pooled() {
            self.allocate(context)?;
            if let Some(device) = &context.device {
                let created = device.create_buffer(self.size, Location::Device, None, &self.label);
                self.set_storage(created.map_err(|error| self.label.blame(error))?);
            }
            self.is_pooled.store(false, Relaxed);
            *self.lease.lock() = None;
            context.swap_epoch.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Gives it memory, unless that has been tried. Mapped memory gets its first values here.
    pub fn allocate(&self, context: &Context) -> Result {
        let allocate = || {
            let Some(device) = context.device.as_ref().filter(|_| !self.is_pooled()) else { return Ok(()) };
            let location = match self.memory {
                Memory::Host => Location::Host,
                Memory::DeviceAndHost => Location::Both,
                _ => Location::Device,
            };
            let storage = match self.image {
                Some(shape) => device.create_image(shape, &self.label),
                None => device.create_buffer(self.size, location, self.usage, &self.label),
            };
            let storage = storage.map_err(|error| match error {
                DeviceError::Unsupported { feature, device } => ErrorKind::MissingFeature { feature, device },
                other => other.into(),
            })?;
            if storage.is_mapped() {
                storage.write(0..u64::MAX, |mapped| {
                    let first = self.host.lock().take_bytes().unwrap_or_default();
                    let (data, rest) = mapped.split_at_mut(first.len());
                    copy_bytes(&first, data);
                    rest.fill(0);
                })?;
            }
            self.set_storage(storage);
            Ok::<(), ErrorKind>(())
        };
        self.outcome.get_or_init(|| allocate().map_err(|error| self.label.blame(error))).clone()
    }

    /// Whether it has memory; `None` until that has been tried.
    pub fn outcome(&self) -> Option<Result> {
        self.outcome.get().cloned()
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.memory, Memory::Host | Memory::DeviceAndHost)
    }

    pub fn has_host_copy(&self) -> bool {
        self.memory == Memory::Device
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

    /// Notes that its entity has let go of it.
    pub fn supersede(&self) {
        self.superseded.store(true, Relaxed);
    }

    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Relaxed)
    }

    /// Copies mapped memory to the host copy, for a handle that outlives the tensor.
    pub fn bequeath(&self) {
        let Some(storage) = self.storage.lock().clone().filter(|storage| storage.is_mapped()) else { return };
        // After a loss or a teardown that timed out, work may still be writing it.
        if storage.read(0..self.size, |mapped| self.host.lock().replace(mapped)).is_err() {
            self.host.lock().mark_stale(0..self.size);
        }
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        if Arc::strong_count(&self.host) > 1 {
            self.bequeath();
        }
    }
}

/// The size in bytes of a valid tensor, and its form as an image.
fn check(tensor: &Tensor, bytes: Option<&Vec<u8>>, limits: &Limits) -> Result<(u64, Option<ImageShape>)> {
    let element = tensor.dtype.size();
    if element == 0 {
        return Err(Error::invalid("its elements have no bytes"));
    }
    let size = tensor.shape().iter().fold(u128::from(element), |size, &axis| size.saturating_mul(axis.into()));
    let what = format_args!("the size in bytes of shape {:?} of {}", tensor.shape(), tensor.dtype);
    within(what, size, limits.tensor_bytes.min(isize::MAX as u64))?;
    let size = size as u64;
    if let Some(bytes) = bytes {
        if tensor.memory == Memory::Scratch {
            return Err(Error::invalid("scratch memory cannot have initial data"));
        }
        same_length(size, bytes.len() as u64, tensor.dtype)?;
    }
    if tensor.normalized && tensor.image.is_none() {
        return Err(Error::invalid("only an image can be normalized"));
    }
    Ok((size, tensor.image.map(|kind| image_shape(tensor, kind, limits)).transpose()?))
}

/// Compares two sizes in bytes, and reports them in elements where both are whole.
pub(crate) fn same_length(expected: u64, found: u64, dtype: DType) -> Result {
    if expected == found {
        return Ok(());
    }
    let (unit, size) = if found.is_multiple_of(dtype.size()) { ("elements", dtype.size()) } else { ("bytes", 1) };
    Err(ErrorKind::LengthMismatch { expected: expected / size, found: found / size, unit }.into())
}

fn image_shape(tensor: &Tensor, kind: ImageKind, limits: &Limits) -> Result<ImageShape> {
    let ([depth, height, width, channels], longest) = match (kind, tensor.shape()) {
        (ImageKind::Flat, &[h, w]) => ([1, h, w, 1], limits.image_side_2d),
        (ImageKind::Flat, &[h, w, c]) => ([1, h, w, c], limits.image_side_2d),
        (ImageKind::Volume, &[d, h, w]) => ([d, h, w, 1], limits.image_side_3d),
        (ImageKind::Volume, &[d, h, w, c]) => ([d, h, w, c], limits.image_side_3d),
        (_, shape) => {
            let axes = if kind == ImageKind::Flat { "height, width" } else { "depth, height, width" };
            return Err(Error::invalid(format!("the image's shape is {shape:?}, not [{axes}] or [{axes}, channels]")));
        }
    };
    within("the image's longest side", depth.max(height).max(width), longest.min(u32::MAX.into()))?;
    if tensor.is_empty() || ![1, 2, 4].contains(&channels) {
        let shape = tensor.shape();
        return Err(Error::invalid(format!(
            "an image needs 1, 2 or 4 channels and no empty side, but its shape is {shape:?}"
        )));
    }
    if matches!(tensor.memory, Memory::Host | Memory::DeviceAndHost) || tensor.usage.is_some() {
        return Err(Error::invalid("an image cannot be in mapped memory, or have buffer usage flags"));
    }
    let describe = |scalar: Scalar| {
        let channel = match (scalar.is_float(), scalar.is_signed(), tensor.normalized) {
            (true, _, false) => Channel::Float,
            (true, _, true) => return None,
            (false, true, false) => Channel::Signed,
            (false, true, true) => Channel::SignedNormalized,
            (false, false, false) => Channel::Unsigned,
            (false, false, true) => Channel::UnsignedNormalized,
        };
        let extent = [width, height, depth].map(|side| side as u32);
        let volume = kind == ImageKind::Volume;
        Some(ImageShape { extent, volume, channels: channels as u32, channel_bytes: scalar.size() as u32, channel })
    };
    let shape = if let DType::Scalar(scalar) = tensor.dtype { describe(scalar) } else { None };
    shape.filter(ImageShape::has_format).ok_or_else(|| {
        let allowed = if tensor.normalized {
            "a normalized image holds 8 or 16-bit integers"
        } else {
            "an image holds numbers of up to 32 bits"
        };
        Error::invalid(format!("{allowed}, not {}", tensor.dtype))
    })
}

/// Some bytes of a cell.
#[derive(Clone)]
pub(crate) struct Part {
    pub cell: Arc<Cell>,
    pub bytes: Range<u64>,
}

impl Part {
    pub fn whole(cell: Arc<Cell>) -> Self {
        Self { bytes: 0..cell.size, cell }
    }

    /// The bytes of `cell` from `first` on, with the padding of its last word. An empty one has one word.
    pub fn words_from(cell: Arc<Cell>, first: u64) -> Self {
        Self { bytes: first..cell.size.max(1).next_multiple_of(4), cell }
    }

    /// These elements of `cell`, or all of them.
    pub fn of_elements(cell: Arc<Cell>, elements: Option<Range<u64>>) -> Result<Self> {
        if let Some(Err(error)) = cell.outcome.get() {
            return Err(error.clone());
        }
        let Some(Range { start, end }) = elements else { return Ok(Self::whole(cell)) };
        let size = cell.dtype.size();
        if start > end || end > cell.size / size {
            return Err(cell.label.blame(ErrorKind::OutOfRange { start, end, len: cell.size / size }));
        }
        let part = Self { bytes: start * size..end * size, cell };
        if let Some(image) = part.cell.image {
            let texels = aligned("the start of a view of an image", part.bytes.start, image.texel_bytes())
                .and(aligned("the length of a view of an image", part.len(), image.texel_bytes()));
            texels.map_err(|error| part.cell.label.blame(error))?;
        }
        Ok(part)
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn elements(&self) -> u64 {
        self.len() / self.cell.dtype.size()
    }

    pub fn is_whole(&self) -> bool {
        self.len() == self.cell.size
    }

    /// Up to `len` of its bytes, from `offset` within it.
    pub fn slice(&self, offset: u64, len: u64) -> Self {
        let start = self.bytes.start + offset;
        Self { cell: self.cell.clone(), bytes: start..self.bytes.end.min(start.saturating_add(len)) }
    }

    /// Itself in pieces of `size` bytes, each with its offset.
    pub fn pieces(&self, size: u64) -> impl Iterator<Item = (usize, Self)> {
        (0..self.len()).step_by(size as usize).map(move |offset| (offset as usize, self.slice(offset, size)))
    }

    pub fn access(&self, write: bool) -> Access {
        Access::new(self.cell.id, self.bytes.clone(), write)
    }

    /// Its bytes as indices.
    pub fn range(&self) -> Range<usize> {
        self.bytes.start as usize..self.bytes.end as usize
    }

    /// Fails unless `bytes` bytes are exactly what it holds, as elements of `dtype` if that is known.
    pub fn check_data(&self, dtype: Option<DType>, bytes: u64) -> Result {
        let expected = self.cell.dtype;
        match dtype.filter(|&found| found != expected) {
            Some(found) => Err(ErrorKind::TypeMismatch { expected, found }.into()),
            None => same_length(self.len(), bytes, expected),
        }
        .map_err(|error| self.cell.label.blame(error))
    }
}
