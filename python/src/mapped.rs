//! Mapped memory that Python holds as arrays.
//!
//! Such an array may come back as the data of a write, or the target of a read, of the very memory that it shows. The
//! engine's copies must not overlap, so every range that Python holds is listed here.

use std::ops::Range;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickgraph_systems::internal;

use crate::calls::DeviceOwner;

/// It is locked only with the GIL, so a fork never copies it locked.
static HELD: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

/// Whether any of `bytes` lie in mapped memory.
pub fn is_mapped(_: Python<'_>, bytes: &[u8]) -> bool {
    let Range { start, end } = bytes.as_ptr_range();
    HELD.lock().iter().any(|held| held.start < end.addr() && start.addr() < held.end)
}

/// The base of an array in mapped memory. The memory and its device last for as long as this does.
#[pyclass(frozen, module = "tickgraph._native")]
pub struct MappedBytes(DeviceOwner<internal::MappedBytes>);

impl MappedBytes {
    pub fn new(_: Python<'_>, bytes: internal::MappedBytes) -> Self {
        HELD.lock().push(bytes.addresses.clone());
        Self(DeviceOwner::new(bytes))
    }
}

impl Drop for MappedBytes {
    fn drop(&mut self) {
        let mut held = HELD.lock();
        if let Some(position) = held.iter().rposition(|held| *held == self.0.addresses) {
            held.swap_remove(position);
        }
    }
}

#[pymethods]
impl MappedBytes {
    /// NumPy keeps an object with this attribute as the base of the array that it makes from it.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        let is_read_only = false;
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.0.addresses.len(),))?;
        interface.set_item("data", (self.0.addresses.start, is_read_only))?;
        Ok(interface)
    }
}
