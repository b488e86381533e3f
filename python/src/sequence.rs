//! Operations, sequences and tickets.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickgraph::{Dispatch, ErrorKind, SequenceHandle, TicketHandle};

use crate::algorithm::{self, Algorithm, Member, members};
use crate::calls::{blocking, detached};
use crate::errors::UsageError;
use crate::options::duration;
use crate::reports;
use crate::tensor::{Element, View};

/// The engine walks loops by recursion.
const DEEPEST_LOOPS: u32 = 64;
/// A loop holds a copy of each operation, so a few lines of Python could otherwise fill the memory.
const MOST_WRITTEN_OPS: u64 = 1_000_000;

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Op {
    op: tickgraph::Op,
    /// How deep its loops nest.
    depth: u32,
    /// The operations in it, with those of a loop counted once.
    written: u64,
}

impl Op {
    fn single(op: tickgraph::Op) -> Self {
        Self { op, depth: 0, written: 1 }
    }
}

/// Copies of `ops`, and how many operations are written out in them.
pub fn to_engine(ops: &[Bound<'_, Op>]) -> PyResult<(Vec<tickgraph::Op>, u64)> {
    let written = ops.iter().map(|op| op.get().written).sum();
    if written > MOST_WRITTEN_OPS {
        let message = format!("a list has {written} operations, above the limit of {MOST_WRITTEN_OPS}; use `repeat`");
        return Err(UsageError::new_err(message));
    }
    Ok((ops.iter().map(|op| op.get().op.clone()).collect(), written))
}

fn views(views: &[Bound<'_, View>]) -> Vec<tickgraph::View> {
    views.iter().map(|view| view.get().to_engine()).collect()
}

#[pymethods]
impl Op {
    #[staticmethod]
    fn dispatch(
        algorithm: &Algorithm,
        push: &Bound<'_, PyDict>,
        workgroups: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let mut dispatch = Dispatch::new(&algorithm.0);
        for (key, member) in members(push)? {
            dispatch = match member {
                Member::Value(value) => dispatch.push(key, value),
                Member::Address(view) => dispatch.push_address(key, view),
            };
        }
        if let Some(workgroups) = workgroups {
            dispatch = dispatch.workgroups(algorithm::workgroups(workgroups)?);
        }
        Ok(Self::single(tickgraph::Op::dispatch(dispatch)))
    }

    #[staticmethod]
    fn copy(source: &View, targets: Vec<Bound<'_, View>>) -> Self {
        Self::single(tickgraph::Op::copy_to_all(source.to_engine(), views(&targets)))
    }

    #[staticmethod]
    fn fill(target: &View, element: Element, value: &[u8]) -> PyResult<Self> {
        Ok(Self::single(tickgraph::Op::fill_bytes(target.to_engine(), element.dtype()?, value.to_vec())))
    }

    #[staticmethod]
    fn upload(tensors: Vec<Bound<'_, View>>) -> Self {
        Self::single(tickgraph::Op::upload(views(&tensors)))
    }

    #[staticmethod]
    fn download(tensors: Vec<Bound<'_, View>>) -> Self {
        Self::single(tickgraph::Op::download(views(&tensors)))
    }

    #[staticmethod]
    fn swap(first: &View, second: &View) -> Self {
        Self::single(tickgraph::Op::swap(first.tensor.id(), second.tensor.id()))
    }

    #[staticmethod]
    fn repeat(rounds: u32, ops: Vec<Bound<'_, Self>>, until: Option<&View>) -> PyResult<Self> {
        let depth = 1 + ops.iter().map(|op| op.get().depth).max().unwrap_or(0);
        if depth > DEEPEST_LOOPS {
            return Err(UsageError::new_err(format!("loops nest {depth} deep, above the limit of {DEEPEST_LOOPS}")));
        }
        let (body, written) = to_engine(&ops)?;
        let op = match until {
            Some(flag) => tickgraph::Op::repeat_until(flag.to_engine(), rounds, body),
            None => tickgraph::Op::repeat(rounds, body),
        };
        Ok(Self { op, depth, written: written + 1 })
    }
}

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Sequence(pub SequenceHandle);

#[pymethods]
impl Sequence {
    fn eval(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.0.eval())
    }

    fn submit(&self, py: Python<'_>) -> PyResult<Ticket> {
        blocking(py, || self.0.submit()).map(Ticket)
    }

    fn record(&self, py: Python<'_>, ops: Vec<Bound<'_, Op>>) -> PyResult<()> {
        let (ops, _) = to_engine(&ops)?;
        blocking(py, || ops.into_iter().try_for_each(|op| self.0.record(op).map(drop)))
    }

    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.0.clear())
    }

    /// As JSON.
    fn timings(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || reports::timings(&self.0.timings().unwrap_or_default()).to_string())
    }

    fn is_live(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.0.is_live())
    }
}

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Ticket(TicketHandle);

#[pymethods]
impl Ticket {
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<()> {
        match timeout.map(duration).transpose()? {
            Some(timeout) => blocking(py, || self.0.wait_timeout(timeout)),
            None => blocking(py, || self.0.wait()),
        }
    }

    /// Whether the run has ended, well or not, after waiting for up to `seconds`.
    fn ends_within(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        let timeout = duration(seconds)?;
        detached(py, || match timeout {
            Duration::ZERO => self.0.outcome().is_some(),
            _ => !self
                .0
                .wait_timeout(timeout)
                .is_err_and(|error| matches!(error.root_cause().kind(), ErrorKind::Timeout(_))),
        })
    }
}
