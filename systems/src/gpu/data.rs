//! Reading, writing and mapping tensors.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Pod;
use tickgraph_plan::Request as _;
use tickgraph_vulkan::Storage;

use super::{Gpu, conflicts_with_host};
use crate::memory::{TensorRange, copy_bytes, copy_to_both};
use crate::queue::{CHUNK_BYTES, MOST_CHUNKS_AHEAD, Request, Requests, Target, Transfer};
use crate::tick::{Mode, SubSchedule};
use crate::{DType, Error, ErrorKind, Memory, Result, Ticket, View};

/// A streamed write submits the queue above this many requests, so that it cannot grow without end.
const MOST_UNSENT: usize = 4096;
/// It does the same when queued writes hold more than this outside staging memory.
const MOST_COPIED_BYTES: u64 = 64 << 20;

impl Gpu<'_> {
    /// Replaces the values of a tensor or a view. Only those bytes travel, before their next use.
    pub fn write<T: Pod>(&mut self, view: impl Into<View>, data: &[T]) -> Result {
        let range = self.range_of::<T>(&view.into(), Some(size_of_val(data)))?;
        self.write_range(&range, bytemuck::cast_slice(data), range.len())
    }

    /// As [`write`](Self::write), for a type that is known only at run time.
    pub fn write_bytes(&mut self, view: impl Into<View>, bytes: &[u8]) -> Result {
        self.write(view.into().reinterpreted(), bytes)
    }

    /// As [`write`](Self::write), but large data is submitted as it is copied, blocking for staging
    /// memory. That is quicker, and holds no extra copy.
    pub fn write_streaming<T: Pod>(&mut self, view: impl Into<View>, data: &[T]) -> Result {
        let range = self.range_of::<T>(&view.into(), Some(size_of_val(data)))?;
        let deadline = self.deadline();
        let requests = self.world.resource::<Requests>();
        // Smaller writes meet the limit on requests first, and are spared the count.
        let holds_much =
            range.len() > MOST_COPIED_BYTES / MOST_UNSENT as u64 && requests.copied_bytes() > MOST_COPIED_BYTES;
        let mut streams = range.len() > CHUNK_BYTES || requests.fresh.len() > MOST_UNSENT || holds_much;
        for (piece, bytes) in range.pieces(CHUNK_BYTES).zip(bytemuck::cast_slice(data).chunks(CHUNK_BYTES as usize)) {
            self.write_range(&piece, bytes, range.len())?;
            // After a timeout or a failure, the rest is queued as by a plain write.
            streams = streams && self.run_schedule(Mode::Flush).is_ok() && self.submit_held(&deadline).is_ok();
        }
        Ok(())
    }

    /// The current values of a tensor or a view. It blocks for the runs that write them, and fetches
    /// them unless the host has them.
    pub fn read<T: Pod>(&mut self, view: impl Into<View>) -> Result<Vec<T>> {
        let view = view.into();
        let size = self.range_of::<T>(&view, None)?.len();
        let len = size as usize / size_of::<T>();
        let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| ErrorKind::HostMemory(size))?;
        self.read_into(view, &mut values).map(|()| values)
    }

    /// As [`read`](Self::read), for a type that is known only at run time.
    pub fn read_bytes(&mut self, view: impl Into<View>) -> Result<Vec<u8>> {
        self.read(view.into().reinterpreted())
    }

    /// As [`read`](Self::read), into a slice of the same length.
    pub fn read_into<T: Pod>(&mut self, view: impl Into<View>, out: &mut [T]) -> Result {
        let range = self.range_of::<T>(&view.into(), Some(size_of_val(out)))?;
        let out = bytemuck::cast_slice_mut(out);
        if range.memory.spec.memory.is_mapped() {
            self.wait_for(&conflicts_with_host(&range, false), &self.deadline())?;
            let read = self.mapped_storage(&range)?.read(range.bytes.clone(), |mapped| copy_bytes(mapped, out));
            return read.map_err(|error| range.memory.label.blame(error));
        }
        if range.memory.has_host_copy() && !range.memory.is_exposed() {
            // The host copy has the pending writes already. A download may be about to make it current.
            let changes_host_copy = |request: &Request| match request.target() {
                Some(Target::HostCopy) => request.conflicts_with(&range.access(true)),
                _ => request.is_run() && request.conflicts_with(&range.access(false)),
            };
            self.wait_for(&changes_host_copy, &self.deadline())?;
            let host = range.memory.host.lock();
            if host.is_current(&range.bytes) {
                host.read(range.bytes.start, out);
                return Ok(());
            }
        }
        self.fetch(&range, out)
    }

    /// Lends the mapped memory of a tensor or a view, with no copy. It blocks for the work that uses it.
    pub fn map<T: Pod, R>(&mut self, view: impl Into<View>, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let range = self.mappable::<T>(&view.into())?;
        self.wait_for(&conflicts_with_host(&range, true), &self.deadline())?;
        self.lend(&range, access)
    }

    /// As [`map`](Self::map), but fails with [`ErrorKind::Busy`] instead of blocking.
    pub fn try_map<T: Pod, R>(&mut self, view: impl Into<View>, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let range = self.mappable::<T>(&view.into())?;
        if self.is_in_use(&range) { Err(range.memory.label.blame(ErrorKind::Busy)) } else { self.lend(&range, access) }
    }

    /// The storage that [`map`](Self::map) would lend from, and the addresses of the bytes in it.
    pub(crate) fn mapped_addresses(&mut self, view: View) -> Result<(Arc<Storage>, std::ops::Range<usize>)> {
        let range = self.mappable::<u8>(&view.reinterpreted())?;
        self.wait_for(&conflicts_with_host(&range, true), &self.deadline())?;
        let first = self.lend(&range, |bytes: &mut [u8]| bytes.as_mut_ptr().expose_provenance())?;
        Ok((self.mapped_storage(&range)?, first..first + range.len() as usize))
    }

    /// The bytes of `view`, if the host can reach them and they are of type `T`. `size` is what they must number.
    fn range_of<T: Pod>(&mut self, view: &View, size: Option<usize>) -> Result<TensorRange> {
        let range = view.resolve(|id| self.memory(id))?;
        if range.memory.spec.memory == Memory::Scratch {
            return Err(range.memory.label.blame(Error::invalid("the host cannot read or write scratch memory")));
        }
        let dtype = if view.reinterpreted && size_of::<T>() > 0 { None } else { Some(DType::of::<T>()) };
        range.check_data(dtype, size.map_or(range.len(), |size| size as u64)).map(|()| range)
    }

    /// Writes `range`, which is part of a write of `total` bytes.
    fn write_range(&mut self, range: &TensorRange, bytes: &[u8], total: u64) -> Result {
        let context = self.context();
        context.check_not_lost().map_err(|lost| range.memory.label.blame(lost))?;
        let Some(device) = context.device.clone() else { return Ok(()) };
        if range.memory.spec.memory.is_mapped() && !self.is_in_use(range) {
            return self.lend(range, |mapped| copy_bytes(bytes, mapped));
        }
        for (piece, bytes) in range.pieces(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES as usize)) {
            self.world.resource_mut::<Requests>().write(&device, piece, bytes, total)?;
        }
        Ok(())
    }

    /// Downloads `range` into `out`. Each chunk has a submit of its own, so the host copies one while the device
    /// fetches the next. One run of the schedule submits as many as staging memory can spare.
    fn fetch(&mut self, range: &TensorRange, out: &mut [u8]) -> Result {
        let mut pieces = range.pieces(CHUNK_BYTES).peekable();
        let mut pending = VecDeque::new();
        for out in out.chunks_mut(CHUNK_BYTES as usize) {
            if pending.len() <= 1 && pieces.peek().is_some() {
                for piece in pieces.by_ref().take(MOST_CHUNKS_AHEAD - pending.len()) {
                    let (ticket, promise) = Ticket::new();
                    let fetched = Arc::default();
                    pending.push_back((ticket, Arc::clone(&fetched), piece.bytes.clone()));
                    let mut download = Request::transfer(piece, Transfer::Download(Target::Read(fetched)), range.len());
                    download.promise = Some(promise);
                    download.starts_submit = pending.len() > 1;
                    self.world.resource_mut::<Requests>().fresh.push(download);
                }
                self.run_schedule(Mode::Flush).map_err(|error| range.memory.label.blame(error))?;
            }
            let Some((ticket, fetched, bytes)) = pending.pop_front() else { break };
            self.wait(&ticket)?;
            let Some((staged, version)) = fetched.lock().take() else { continue };
            let mut host = range.memory.host.lock();
            let host_bytes = if range.memory.has_host_copy() { host.land_late(bytes, version) } else { None };
            staged.read(|fetched| copy_to_both(fetched, out, host_bytes))?;
        }
        Ok(())
    }

    fn mappable<T: Pod>(&mut self, view: &View) -> Result<TensorRange> {
        let range = self.range_of::<T>(view, None)?;
        let kind = range.memory.spec.memory;
        if !kind.is_mapped() {
            let reason = format!("only Host and DeviceAndHost memory can be mapped, and it is in {kind:?} memory");
            return Err(range.memory.label.blame(Error::invalid(reason)));
        }
        Ok(range)
    }

    /// Whether queued or running work uses `range`, once what has finished is taken in.
    fn is_in_use(&mut self, range: &TensorRange) -> bool {
        let conflicts = conflicts_with_host(range, true);
        if !self.is_busy(&conflicts) {
            return false;
        }
        SubSchedule::Retire.run(self.world);
        self.is_busy(&conflicts)
    }

    fn lend<T: Pod, R>(&self, range: &TensorRange, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let label = &range.memory.label;
        let typed = |bytes: &mut [u8]| bytemuck::try_cast_slice_mut(bytes).map(access);
        let lent = self.mapped_storage(range)?.write(range.bytes.clone(), typed).map_err(|error| label.blame(error))?;
        lent.map_err(|cause| label.blame(Error::invalid(format!("its bytes do not fit {}: {cause}", DType::of::<T>()))))
    }

    fn mapped_storage(&self, range: &TensorRange) -> Result<Arc<Storage>> {
        // Mapped memory is stale only where work on it was cut short.
        match self.context().working_device() {
            Err(lost) if !range.memory.host.lock().is_current(&range.bytes) => Err(range.memory.label.blame(lost)),
            _ => range.memory.storage(),
        }
    }
}
