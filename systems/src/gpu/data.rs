//! Reading, writing, mapping and resizing tensors.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Pod;
use tickgraph_vulkan::{DeviceError, Storage};

use super::Gpu;
use crate::components::{Seed, Target};
use crate::error::{Label, Role};
use crate::graph::{Cell, Graph, Linked, Part, SequenceNode, Step, Steps, live};
use crate::tick::Mode;
use crate::tick::invalidate::invalidate;
use crate::tick::reclaim::reclaim;
use crate::tick::retire::{retire, retire_quietly};
use crate::traffic::{
    CHUNK_BYTES, Inbox, Origin, Payload, Request, Requests, Sink, Staging, Task, copy_bytes, copy_to_both,
};
use crate::{DType, Error, ErrorKind, Id, Keepsake, Memory, Result, Shape, Tensor, Ticket, View};

/// A write at least this large goes straight to staging memory, which saves a copy.
const SMALLEST_STAGED_EARLY: u64 = 256 << 10;
/// A streamed write submits the queue above this many requests, so that it cannot grow without end.
const MOST_UNSENT: usize = 4096;
/// How many chunks the device may fetch ahead of the one that the host is copying.
const CHUNKS_AHEAD: usize = 2;

impl Gpu<'_> {
    /// Replaces the values of a tensor or a view. Only those bytes travel, before their next use.
    pub fn write<T: Pod>(&mut self, view: impl Into<View>, data: &[T]) -> Result {
        let part = self.part_for::<T>(view.into(), size_of_val(data))?;
        self.write_part(&part, bytemuck::cast_slice(data), part.len())
    }

    /// As [`write`](Self::write), for a type that is known only at run time.
    pub fn write_bytes(&mut self, view: impl Into<View>, bytes: &[u8]) -> Result {
        self.write(view.into().reinterpreted(), bytes)
    }

    /// As [`write`](Self::write), but large data is submitted as it is copied, blocking for staging
    /// memory. That is quicker, and holds no extra copy.
    pub fn write_streaming<T: Pod>(&mut self, view: impl Into<View>, data: &[T]) -> Result {
        let part = self.part_for::<T>(view.into(), size_of_val(data))?;
        let (bytes, deadline): (&[u8], _) = (bytemuck::cast_slice(data), self.deadline());
        let mut streaming = part.len() > CHUNK_BYTES || self.world.resource::<Requests>().fresh.len() > MOST_UNSENT;
        for (offset, piece) in part.pieces(CHUNK_BYTES) {
            self.write_part(&piece, &bytes[offset..][..piece.len() as usize], part.len())?;
            // After a timeout or a failure, the rest is queued as by a plain write.
            streaming = streaming && self.pass(Mode::Catchup).and_then(|_| self.submit_held(&deadline)).is_ok();
        }
        Ok(())
    }

    /// The current values of a tensor or a view. It blocks for the runs that write them, and fetches
    /// them unless the host has them.
    pub fn read<T: Pod>(&mut self, view: impl Into<View>) -> Result<Vec<T>> {
        let view = view.into();
        let size = self.part(&view)?.len();
        let len = (size as usize).checked_div(size_of::<T>()).unwrap_or(0);
        let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| ErrorKind::HostMemory(size))?;
        self.read_into(view, &mut values).map(|()| values)
    }

    /// As [`read`](Self::read), for a type that is known only at run time.
    pub fn read_bytes(&mut self, view: impl Into<View>) -> Result<Vec<u8>> {
        self.read(view.into().reinterpreted())
    }

    /// As [`read`](Self::read), into a slice of the same length.
    pub fn read_into<T: Pod>(&mut self, view: impl Into<View>, out: &mut [T]) -> Result {
        let part = self.part_for::<T>(view.into(), size_of_val(out))?;
        let (cell, out) = (&part.cell, bytemuck::cast_slice_mut(out));
        if cell.is_mapped() {
            self.wait_for(&uses(&part, false))?;
            let read = self.mapped_storage(&part)?.read(part.bytes.clone(), |mapped| copy_bytes(mapped, out));
            return read.map_err(|error| cell.label.blame(error));
        }
        if cell.has_host_copy() && !cell.is_exposed() {
            // The host copy has the pending writes already. A download may be about to make it current.
            let (read, written) = (part.access(false), part.access(true));
            self.wait_for(&|request| match request.task {
                Task::Run(..) => request.conflicts_with_access(&read),
                Task::Download(_, Sink::HostCopy) => request.conflicts_with_access(&written),
                _ => false,
            })?;
            let host = cell.host.lock();
            if host.is_current(&part.bytes) {
                host.read(part.range(), out);
                return Ok(());
            }
        }
        self.fetch(&part, out)
    }

    /// Lends the mapped memory of a tensor or a view, with no copy. It blocks for the work that uses it.
    pub fn map<T: Pod, R>(&mut self, view: impl Into<View>, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let part = self.mappable::<T>(view.into())?;
        self.wait_for(&uses(&part, true))?;
        self.map_idle(&part, access)
    }

    /// As [`map`](Self::map), but fails with [`ErrorKind::Busy`] instead of blocking.
    pub fn try_map<T: Pod, R>(&mut self, view: impl Into<View>, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let part = self.mappable::<T>(view.into())?;
        if self.is_in_use(&part) {
            return Err(part.cell.label.blame(ErrorKind::Busy));
        }
        self.map_idle(&part, access)
    }

    /// Gives a tensor another shape. It keeps its elements in row-major order as far as they fit,
    /// and new ones are zero. Its algorithms follow. On a failure, nothing changes.
    pub fn resize(&mut self, tensor: impl Into<Id>, shape: impl Into<Shape>) -> Result {
        let id = tensor.into();
        let old = self.cell(id)?;
        let description = self.world.get::<Tensor>(id.entity).ok_or(ErrorKind::NotLive)?.clone().with_shape(shape);
        if old.image.is_some() {
            return Err(old.label.blame(Error::invalid("an image cannot be resized; insert a new one instead")));
        }
        if self.context().is_lost() {
            return Err(old.label.blame(DeviceError::Lost));
        }
        let attempt = |gpu: &mut Self| {
            let new = Cell::new(gpu.context(), old.label.clone(), &description, None);
            gpu.allocate(&new).map(|()| new)
        };
        let new = attempt(self).or_else(|error| self.make_room(error).and_then(|()| attempt(self)))?;
        new.host.lock().inherit(&old.host.lock());

        let kept = if old.memory == Memory::Scratch { 0 } else { old.size.min(new.size) };
        if new.has_host_copy() {
            // Until the copy has run, only the old tensor's host copy knows which bytes are current.
            new.host.lock().mark_stale(0..kept);
        }
        let [from, to] = [&old, &new].map(|cell| Part { cell: cell.clone(), bytes: 0..kept });
        self.world.resource_mut::<Requests>().initialize(&new, None);
        self.copy_in_order("resize", (kept > 0).then_some(Step::Copy { from, to }));
        self.world.entity_mut(id.entity).insert(description.seeded(Seed::Cell(new)));
        Ok(())
    }

    /// Copies single elements of a tensor to others, as `(from, to)`, in order with writes.
    pub(crate) fn move_elements(&mut self, tensor: bevy_ecs::entity::Entity, moves: &[(u64, u64)]) -> Result {
        let cell = self.cell(tensor.into())?;
        let element = |index: u64| Part::of_elements(cell.clone(), Some(index..index + 1));
        let copies = moves.iter().map(|&(from, to)| Ok(Step::Copy { from: element(from)?, to: element(to)? }));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        self.copy_in_order("move rows", copies);
        Ok(())
    }

    fn copy_in_order(&mut self, name: &'static str, copies: impl IntoIterator<Item = Step>) {
        let steps = Steps { list: copies.into_iter().collect(), ..Steps::default() };
        if !steps.list.is_empty() {
            let node = SequenceNode::new(Label::internal(Role::Sequence, name), Ok(steps));
            node.poll(self.context());
            node.supersede();
            self.world.resource_mut::<Requests>().fresh.push(Request::run(Arc::new(node), Origin::Edit));
        }
    }

    /// Something that keeps the tensor's last host values after it is gone.
    #[doc(hidden)]
    pub fn keepsake(&mut self, tensor: Id) -> Result<Keepsake> {
        let cell = self.cell(tensor)?;
        let mut linked = self.world.get_mut::<Linked>(tensor.entity).ok_or(ErrorKind::NotLive)?;
        Ok(linked.keepsake.get_or_insert_with(|| Keepsake::new(&cell)).clone())
    }

    /// Blocks until no work is left that can change `keepsake`.
    #[doc(hidden)]
    pub fn finish_with(&mut self, keepsake: &Keepsake) -> Result {
        keepsake.cell().map_or(Ok(()), |cell| self.wait_for(&uses(&Part::whole(cell), true)))
    }

    /// The cell of a live tensor, which has memory.
    pub(super) fn cell(&mut self, tensor: Id) -> Result<Arc<Cell>> {
        let cell = live(self.world, tensor, Role::Tensor, |linked| &linked.tensor)?.clone();
        cell.outcome().unwrap_or_else(|| self.allocate(&cell)).map(|()| cell)
    }

    /// Gives a cell memory outside a tick, with the room of what has been destroyed.
    fn allocate(&mut self, cell: &Cell) -> Result {
        if self.world.resource::<Graph>().has_garbage {
            invalidate(self.world);
            reclaim(self.world);
        }
        cell.allocate(self.context())
    }

    /// Takes in finished work, which may hold destroyed tensors. Gives `error` back unless that freed memory.
    /// Observers could change anything, so their news waits.
    fn make_room(&mut self, error: Error) -> Result {
        let before = self.memory_usage().bytes;
        retire_quietly(self.world);
        if self.memory_usage().bytes < before { Ok(()) } else { Err(error) }
    }

    fn part(&mut self, view: &View) -> Result<Part> {
        let cell = match &view.target {
            Target::Entity(id) => self.cell(*id)?,
            Target::Cell(cell) => cell.clone(),
        };
        if cell.memory == Memory::Scratch {
            return Err(cell.label.blame(Error::invalid("the host cannot read or write scratch memory")));
        }
        Part::of_elements(cell, view.elements.clone())
    }

    /// The part for `view`, if it holds `size` bytes of `T`.
    fn part_for<T: Pod>(&mut self, view: View, size: usize) -> Result<Part> {
        let part = self.part(&view)?;
        let as_bytes = view.reinterpreted && size_of::<T>() > 0;
        part.check_data((!as_bytes).then(DType::of::<T>), size as u64).map(|()| part)
    }

    fn write_part(&mut self, part: &Part, bytes: &[u8], total: u64) -> Result {
        if self.context().device.is_none() {
            return Ok(());
        }
        let device = self.context().working_device().map_err(|error| part.cell.label.blame(error))?.clone();
        if part.cell.is_mapped() && !self.is_in_use(part) {
            return self.with_mapped(part, |mapped| copy_bytes(bytes, mapped));
        }
        for (offset, piece) in part.pieces(CHUNK_BYTES) {
            let bytes = &bytes[offset..][..piece.len() as usize];
            let mut staging = self.world.resource_mut::<Staging>();
            let goes_early = piece.len() >= SMALLEST_STAGED_EARLY && staging.is_plentiful();
            let staged = goes_early.then(|| staging.take(&device, piece.len()).ok()).flatten().flatten();
            let mut host = part.cell.host.lock();
            let kept = part.cell.has_host_copy().then(|| host.begin_write(piece.bytes.clone())).transpose()?;
            match &staged {
                Some(staged) => staged.write(|room| copy_to_both(bytes, room, kept))?,
                None => kept.into_iter().for_each(|kept| copy_bytes(bytes, kept)),
            }
            let payload = staged.is_none().then(|| Payload { bytes: Arc::new(bytes.to_vec()), offset: 0 });
            let upload = Request {
                staged,
                is_noted: piece.cell.has_host_copy(),
                ..Request::transfer(Task::Upload(piece, payload), total)
            };
            self.world.resource_mut::<Requests>().fresh.push(upload);
        }
        Ok(())
    }

    /// Downloads `part` into `out`, a chunk at a time.
    fn fetch(&mut self, part: &Part, out: &mut [u8]) -> Result {
        let (mut pieces, mut pending) = (part.pieces(CHUNK_BYTES), VecDeque::new());
        for out in out.chunks_mut(CHUNK_BYTES as usize) {
            for (_, piece) in pieces.by_ref().take(CHUNKS_AHEAD + 1 - pending.len()) {
                let ((ticket, promise), inbox) = (Ticket::new(), Inbox::default());
                pending.push_back((ticket, inbox.clone(), piece.bytes.clone()));
                let download = Request::transfer(Task::Download(piece, Sink::Inbox(inbox)), part.len());
                self.world.resource_mut::<Requests>().fresh.push(Request { promise: Some(promise), ..download });
                self.pass(Mode::Catchup).map_err(|error| part.cell.label.blame(error))?;
            }
            let Some((ticket, inbox, bytes)) = pending.pop_front() else { break };
            self.wait(&ticket)?;
            let Some((staged, version)) = inbox.lock().take() else { continue };
            let mut host = part.cell.host.lock();
            let kept = part.cell.has_host_copy().then(|| host.land_late(bytes, version)).flatten();
            staged.read(|fetched| copy_to_both(fetched, out, kept))?;
        }
        Ok(())
    }

    fn mappable<T: Pod>(&mut self, view: View) -> Result<Part> {
        let size = self.part(&view)?.len();
        let part = self.part_for::<T>(view, size as usize)?;
        if !part.cell.is_mapped() {
            let reason =
                format!("only Host and DeviceAndHost memory can be mapped, and it is in {:?} memory", part.cell.memory);
            return Err(part.cell.label.blame(Error::invalid(reason)));
        }
        Ok(part)
    }

    fn is_in_use(&mut self, part: &Part) -> bool {
        self.is_busy(&uses(part, true)) && {
            retire(self.world);
            self.is_busy(&uses(part, true))
        }
    }

    fn map_idle<T: Pod, R>(&self, part: &Part, access: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let mapped = self.with_mapped(part, |bytes| bytemuck::try_cast_slice_mut(bytes).map(access))?;
        mapped.map_err(|cause| {
            part.cell.label.blame(Error::invalid(format!("its bytes do not fit {}: {cause}", DType::of::<T>())))
        })
    }

    fn with_mapped<R>(&self, part: &Part, access: impl FnOnce(&mut [u8]) -> R) -> Result<R> {
        self.mapped_storage(part)?.write(part.bytes.clone(), access).map_err(|error| part.cell.label.blame(error))
    }

    fn mapped_storage(&self, part: &Part) -> Result<Arc<Storage>> {
        // Mapped memory is stale only where work on it was cut short.
        if let Err(lost) = self.context().working_device()
            && !part.cell.host.lock().is_current(&part.bytes)
        {
            return Err(part.cell.label.blame(lost));
        }
        part.cell.storage()
    }
}

/// Tells the requests that the host must wait for before it reads or writes `part`.
fn uses(part: &Part, write: bool) -> impl Fn(&Request) -> bool + use<> {
    let (access, exposed) = (part.access(write), part.cell.is_exposed());
    move |request| request.conflicts_with_access(&access) || (exposed && request.readiness().is_none())
}
