//! `tickgraph._native`, the private half of the Python package. It schedules nothing.
//!
//! It trades in handles, bytes and plain data. The Python half, in `python/tickgraph`, has the public names and all that
//! needs NumPy. Every call into the engine goes through [`calls::blocking`], so no thread waits while it has the GIL.

mod algorithm;
mod buffer;
mod calls;
mod errors;
mod log;
mod manager;
mod mapped;
mod options;
mod reports;
mod scenarios;
mod sequence;
mod tensor;
mod values;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        algorithm::{Algorithm, Shader},
        calls::{begin_exit, note_fork},
        manager::{Manager, check_feature, devices},
        mapped::MappedBytes,
        scenarios::{Case, Pool, command_line, discover, run_scenario, set_worker_command, tuned_params},
        sequence::{Op, Sequence, Ticket},
        tensor::{Sampler, View},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        tickgraph_systems::internal::set_interrupt_check(crate::calls::is_interrupted);
        Ok(())
    }
}
