//! A manager's calls for a front that knows element types only at run time, and loops over ticks in one call.
//!
//! Values travel as bytes in the host's order. Ranges count the tensor's own elements, as everywhere.

use std::collections::VecDeque;
use std::ops::Range;

use tickgraph_systems::internal::{GpuInternals, MappedBytes, mapped_bytes, next_wait};
use tickgraph_systems::shader::Interface;

use super::{Manager, TensorHandle};
use crate::{Algorithm, DType, ErrorKind, GpuWorld, Id, Key, Result, Shader, Shape, Tensor, Ticket, Value, View};

/// A handle to a tensor of any type.
#[derive(Clone)]
pub struct UntypedTensor(TensorHandle<u8>);

impl UntypedTensor {
    /// As [`Manager::add_tensor`].
    pub fn new(manager: &Manager, tensor: Tensor) -> Result<Self> {
        manager.add_tensor_with(tensor, ()).map(Self)
    }

    /// As [`Manager::add_output`].
    pub fn output(manager: &Manager, algorithm: &mut Algorithm, name: &str) -> Result<Self> {
        manager.add_checked_output(algorithm, name, |_| Ok(())).map(Self)
    }

    /// As [`Manager::named_tensor`].
    pub fn named(manager: &Manager, name: &str) -> Result<Self> {
        manager.checked_named_tensor(name, |_| Ok(())).map(Self)
    }

    /// Some of its elements, or all.
    pub fn view(&self, elements: Option<Range<u64>>) -> View {
        elements.map_or_else(|| self.id().into(), |elements| self.0.view(elements))
    }

    /// As [`TensorHandle::read_into`].
    pub fn read(&self, elements: Option<Range<u64>>, out: &mut [u8]) -> Result {
        let bytes = match &elements {
            Some(Range { start, end }) => {
                let size = self.dtype().size();
                start.saturating_mul(size)..end.saturating_mul(size)
            }
            None => 0..self.0.len(),
        };
        self.0.read_view(self.view(elements).reinterpreted(), bytes, out)
    }

    /// As [`TensorHandle::write`].
    pub fn write(&self, elements: Option<Range<u64>>, bytes: &[u8]) -> Result {
        self.0.gpu(|gpu| gpu.write_streaming(self.view(elements).reinterpreted(), bytes))
    }

    /// Its mapped memory, once no work uses it.
    pub fn map(&self, elements: Option<Range<u64>>) -> Result<MappedBytes> {
        self.0.gpu(|gpu| mapped_bytes(gpu, self.view(elements)))
    }

    /// As [`TensorHandle::resize`].
    pub fn resize(&self, shape: Shape) -> Result {
        self.0.resize(shape)
    }

    /// The type of its elements. That of an operator's output follows the inputs.
    pub fn dtype(&self) -> DType {
        self.0.last_values.dtype()
    }

    /// Whether its kind of memory is a mapped one.
    pub fn is_mapped(&self) -> bool {
        self.0.last_values.is_mapped()
    }

    /// As [`TensorHandle::shape`].
    pub fn shape(&self) -> Vec<u64> {
        self.0.shape()
    }

    /// As [`TensorHandle::is_live`].
    pub fn is_live(&self) -> bool {
        self.0.is_live()
    }

    /// As [`TensorHandle::is_stale`].
    pub fn is_stale(&self) -> bool {
        self.0.is_stale()
    }

    /// As [`TensorHandle::id`].
    pub fn id(&self) -> Id {
        self.0.id()
    }
}

/// Ends the manager as dropping its last clone would.
pub fn close(manager: &Manager) {
    manager.shared().close();
}

/// Compiles `shader`, and gives what it declares.
pub fn reflect(manager: &Manager, shader: &Shader, constants: &[(Key, Value)]) -> Result<Interface> {
    manager.shared().with(|state| state.world.gpu()?.reflect(shader, constants))
}

/// Runs `sequences` in each of `ticks` ticks, with the host a few ticks ahead of the device, and waits for the last.
///
/// It stops at the first failure that it sees. Other threads can use the manager between two ticks.
pub fn eval_ticks(manager: &Manager, sequences: &[Id], ticks: u64) -> Result {
    if ticks == 1 {
        return manager.eval_all(sequences.iter().copied());
    }
    let mut pending = VecDeque::<Ticket>::new();
    for _ in 0..ticks {
        // A host that is slower than the device never blocks, and must notice an interrupt too.
        next_wait(std::time::Duration::ZERO)?;
        pending.push_back(manager.shared().with(|state| {
            let mut gpu = state.world.gpu()?;
            let ticket = gpu.run_all(sequences.iter().copied())?;
            match gpu.tick_repeating() {
                Ok(()) => {}
                Err(error) if matches!(error.root_cause().kind(), ErrorKind::Timeout(_)) => return Err(error),
                Err(error) => gpu.withdraw(&ticket, &error),
            }
            Ok(ticket)
        })?);
        while let Some(outcome) = pending.front().and_then(Ticket::outcome) {
            outcome?;
            pending.pop_front();
        }
    }
    manager.shared().with(|state| pending.iter().try_for_each(|ticket| state.world.gpu()?.wait(ticket)))
}
