//! Scenario files: run in this process for their tensors, in worker processes as tests, or by the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tickgraph::bindings::{self, Cause, FinalValues, ScenarioOptions, TestCase, TestPool};

use crate::calls::{DeviceOwner, detached};
use crate::errors::{MissingFeatureError, ScenarioError};
use crate::{log, reports};

/// How the device is opened.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenSetup {
    device: Option<String>,
    /// `None` validates if the layer is installed.
    validation: Option<bool>,
    sanitize: bool,
    trap_nan: bool,
}

impl From<GivenSetup> for ScenarioOptions {
    fn from(GivenSetup { device, validation, sanitize, trap_nan }: GivenSetup) -> Self {
        Self { device, validation, sanitize, trap_nan }
    }
}

/// A tensor's name, its shape, an element's layout as JSON, the elements' stride, and its bytes.
type FinalTensor<'py> = (String, Vec<u64>, String, u64, Bound<'py, PyByteArray>);

/// `params` has each value as TOML.
#[pyfunction]
pub fn run_scenario<'py>(
    py: Python<'py>,
    path: PathBuf,
    params: Vec<(String, String)>,
    case: Option<usize>,
    setup: GivenSetup,
) -> PyResult<Vec<FinalTensor<'py>>> {
    log::start();
    let tensors = match detached(py, || bindings::run_scenario(&path, params, case, setup.into()))? {
        Ok(tensors) => tensors,
        Err((Cause::Unsupported, text)) => return Err(MissingFeatureError::new_err(text)),
        Err((_, text)) => return Err(ScenarioError::new_err(text)),
    };
    let to_python = |FinalValues { name, shape, element, stride, bytes }| {
        let copy = PyByteArray::new_with(py, bytes.len(), |copy| {
            copy.copy_from_slice(&bytes);
            Ok(())
        })?;
        Ok((name, shape, reports::layout(&element).to_string(), stride, copy))
    };
    tensors.into_iter().map(to_python).collect()
}

/// The parameters that a file of `tune --save` sets.
#[pyfunction]
pub fn tuned_params(path: PathBuf, point: Option<usize>) -> PyResult<Vec<(String, String)>> {
    bindings::tuned_params(&path, point).map_err(ScenarioError::new_err)
}

/// One case of a scenario file.
#[pyclass(frozen, module = "tickgraph._native")]
pub struct Case(TestCase);

#[pymethods]
impl Case {
    /// The file's path, and then the case's parameters.
    fn name(&self) -> &str {
        self.0.name()
    }
}

/// The cases of one file. A file that is invalid has one, which fails.
#[pyfunction]
pub fn discover(path: PathBuf) -> PyResult<Vec<Case>> {
    let cases = TestCase::of_file(&path).map_err(ScenarioError::new_err)?;
    Ok(cases.into_iter().map(Case).collect())
}

/// The worker processes of `tickgraph test`.
#[pyclass(frozen, module = "tickgraph._native")]
pub struct Pool(DeviceOwner<TestPool>);

#[pymethods]
impl Pool {
    #[new]
    fn new(setup: GivenSetup, paranoid: bool, bless: bool) -> Self {
        Self(DeviceOwner::new(TestPool::new(setup.into(), paranoid, bless)))
    }

    /// The outcome's name, a line about it, the details, what the case printed, and any warning.
    fn run(&self, py: Python<'_>, case: &Case) -> (String, String, String, String, Option<String>) {
        py.detach(|| self.0.run(&case.0))
    }
}

/// Says how to start the command line in a worker process.
#[pyfunction]
pub fn set_worker_command(program: OsString, arguments: Vec<OsString>) {
    bindings::set_worker_command(program, arguments);
}

/// The `tickgraph` command. It takes over the process's signals, and may end the process.
#[pyfunction]
pub fn command_line(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| bindings::command_line_with(arguments));
    // An `ExitCode` does not give its number.
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == status).unwrap_or(1)
}
