//! The bytes of a Python buffer, lent to the engine with no copy while the GIL is released.
//!
//! The export keeps the memory alive and in place. Another thread may still change the values meanwhile, as it may
//! under any NumPy function. The engine only copies these bytes, so that mixes old values with new ones and no more.

#![expect(unsafe_code, reason = "PyO3 has no slice of a buffer that outlasts the GIL")]

use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use tickgraph::ErrorKind;

use crate::errors::UsageError;

/// A C-contiguous buffer of plain data.
pub struct Bytes(PyUntypedBuffer);

impl Bytes {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(object)?;
        // `O` stands for pointers to Python objects, which a read would overwrite.
        if !buffer.is_c_contiguous() || buffer.format().to_bytes().contains(&b'O') {
            return Err(UsageError::new_err("the array must hold plain data, and be contiguous in C order"));
        }
        Ok(Self(buffer))
    }

    pub fn as_slice(&self) -> &[u8] {
        if self.0.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: a contiguous buffer has `len_bytes` bytes at its pointer until it is released, which `self` delays.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }

    pub fn as_mut_slice(&mut self) -> PyResult<&mut [u8]> {
        if self.0.readonly() {
            return Err(UsageError::new_err("the array to read into is read-only"));
        }
        if self.0.len_bytes() == 0 {
            return Ok(&mut []);
        }
        // SAFETY: as in `as_slice`. The exporter allows writes, and any bytes are valid as plain data.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), self.0.len_bytes()) })
    }
}

/// A plain `to_vec` would end the process if memory ran out.
pub fn copy_of(bytes: &[u8]) -> tickgraph::Result<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).map_err(|_| ErrorKind::HostMemory(bytes.len() as u64))?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
