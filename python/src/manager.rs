//! The manager: what creates, runs, inspects and destroys.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickgraph::bindings::{self, UntypedTensor};
use tickgraph::{ErrorKind, Id, Key, Queue, ShaderError, ValidationLog};

use crate::algorithm::{Algorithm, GivenSettings, Settings, Shader};
use crate::buffer::{Bytes, copy_of};
use crate::calls::{DeviceOwner, blocking, detached};
use crate::errors::{UsageError, unknown_choice};
use crate::options::GivenOptions;
use crate::sequence::{self, Op, Sequence};
use crate::tensor::{Description, View};
use crate::{log, reports, values};

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Manager {
    gpu: DeviceOwner<tickgraph::Manager>,
    validation_log: ValidationLog,
}

#[derive(FromPyObject)]
enum Handle<'py> {
    Tensor(Bound<'py, View>),
    Algorithm(Bound<'py, Algorithm>),
    Sequence(Bound<'py, Sequence>),
}

fn ids(sequences: &[Bound<'_, Sequence>]) -> Vec<Id> {
    sequences.iter().map(|sequence| sequence.get().0.id()).collect()
}

fn queue_named(name: &str) -> PyResult<Queue> {
    match (name, name.parse()) {
        ("main", _) => Ok(Queue::Main),
        ("transfer", _) => Ok(Queue::Transfer),
        (_, Ok(number)) => Ok(Queue::Compute(number)),
        _ => Err(unknown_choice("queue", name, "'main', 'transfer' or the number of a compute queue")),
    }
}

#[pymethods]
impl Manager {
    #[new]
    fn new(py: Python<'_>, options: GivenOptions) -> PyResult<Self> {
        log::start();
        let validation_log = ValidationLog::default();
        let options = options.to_engine(&validation_log)?;
        let gpu = blocking(py, || tickgraph::Manager::with_options(options))?;
        Ok(Self { gpu: DeviceOwner::new(gpu), validation_log })
    }

    fn tensor(&self, py: Python<'_>, description: Description, data: Option<&Bound<'_, PyAny>>) -> PyResult<View> {
        let buffer = data.map(Bytes::of).transpose()?;
        let bytes = buffer.as_ref().map(|buffer| blocking(py, || copy_of(buffer.as_slice()))).transpose()?;
        let tensor = description.tensor(bytes)?;
        blocking(py, || UntypedTensor::new(&self.gpu, tensor)).map(View::whole)
    }

    fn named_tensor(&self, py: Python<'_>, name: &str) -> PyResult<View> {
        blocking(py, || UntypedTensor::named(&self.gpu, name)).map(View::whole)
    }

    fn algorithm(&self, py: Python<'_>, shader: &Shader, settings: GivenSettings<'_>) -> PyResult<Algorithm> {
        let algorithm = Settings::new(settings)?.apply(tickgraph::Algorithm::new(shader.0.clone()));
        blocking(py, || self.gpu.algorithm(algorithm)).map(Algorithm)
    }

    /// The algorithm, and a new tensor for each of `outputs`.
    fn operator(
        &self,
        py: Python<'_>,
        name: &str,
        args: &Bound<'_, PyAny>,
        settings: GivenSettings<'_>,
        outputs: Vec<String>,
    ) -> PyResult<(Algorithm, Vec<View>)> {
        let refused = |error: toml::de::Error| UsageError::new_err(error.to_string().trim().replace('\n', " "));
        let operator = bindings::operator(name, values::arguments(args)?).map_err(refused)?;
        let mut algorithm = Settings::new(settings)?.apply(operator);
        blocking(py, || {
            let outputs = outputs.iter().map(|name| UntypedTensor::output(&self.gpu, &mut algorithm, name));
            let outputs = outputs.map(|output| output.map(View::whole)).collect::<tickgraph::Result<_>>()?;
            Ok((Algorithm(self.gpu.algorithm(algorithm)?), outputs))
        })
    }

    /// What the shader declares, as JSON. Of the `guesses`, those that are not its constants are left out.
    fn reflect(
        &self,
        py: Python<'_>,
        shader: &Shader,
        constants: &Bound<'_, PyDict>,
        guesses: &Bound<'_, PyDict>,
    ) -> PyResult<String> {
        let constants = values::constants(constants)?;
        let mut guesses = values::constants(guesses)?;
        blocking(py, || {
            let interface = loop {
                let error = match bindings::reflect(&self.gpu, &shader.0, &[&constants[..], &guesses].concat()) {
                    Ok(interface) => break interface,
                    Err(error) => error,
                };
                let ErrorKind::Shader(ShaderError::UnknownConstant { key, .. }) = error.kind() else {
                    return Err(error);
                };
                let Some(wrong) = guesses.iter().position(|(guess, _)| guess == key) else { return Err(error) };
                guesses.remove(wrong);
            };
            let accepted =
                guesses.iter().filter_map(|(key, _)| if let Key::Name(name) = key { Some(&**name) } else { None });
            Ok(reports::interface(&interface, &accepted.collect::<Vec<_>>()).to_string())
        })
    }

    fn sequence(
        &self,
        py: Python<'_>,
        ops: Vec<Bound<'_, Op>>,
        after: Vec<Bound<'_, Sequence>>,
        queue: &str,
        timed: bool,
        name: Option<String>,
    ) -> PyResult<Sequence> {
        use tickgraph::Sequence as Description;
        let mut sequence = Description::from_iter(sequence::to_engine(&ops)?.0).on(queue_named(queue)?);
        sequence = ids(&after).into_iter().fold(sequence, Description::after);
        sequence = name.into_iter().fold(sequence, Description::named);
        if timed {
            sequence = sequence.timed();
        }
        blocking(py, || self.gpu.sequence(sequence)).map(Sequence)
    }

    fn named_sequence(&self, py: Python<'_>, name: String) -> PyResult<Sequence> {
        blocking(py, || self.gpu.named_sequence(name)).map(Sequence)
    }

    fn eval(&self, py: Python<'_>, sequences: Vec<Bound<'_, Sequence>>, ticks: u64) -> PyResult<()> {
        let sequences = ids(&sequences);
        blocking(py, || bindings::eval_ticks(&self.gpu, &sequences, ticks))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.gpu.finish())
    }

    /// If a name names nothing, nothing is destroyed.
    fn destroy(&self, py: Python<'_>, handles: Vec<Handle<'_>>, names: Vec<String>) -> PyResult<()> {
        let id = |handle: &Handle<'_>| match handle {
            Handle::Tensor(view) => view.get().tensor.id(),
            Handle::Algorithm(algorithm) => algorithm.get().0.id(),
            Handle::Sequence(sequence) => sequence.get().0.id(),
        };
        let ids: Vec<_> = handles.iter().map(id).collect();
        blocking(py, || self.gpu.destroy_all_named(names).and_then(|()| self.gpu.destroy_all(ids)))
    }

    fn save_checkpoint(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        blocking(py, || self.gpu.save_checkpoint(path))
    }

    fn load_checkpoint(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        blocking(py, || self.gpu.load_checkpoint(path))
    }

    /// As JSON, like the next three.
    fn plan(&self, py: Python<'_>, sequences: Vec<Bound<'_, Sequence>>) -> PyResult<String> {
        let sequences = ids(&sequences);
        blocking(py, || Ok(reports::plan(&self.gpu.plan(sequences)?).to_string()))
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        blocking(py, || Ok(reports::stats(&self.gpu.stats()?).to_string()))
    }

    fn memory_usage(&self, py: Python<'_>) -> PyResult<String> {
        blocking(py, || Ok(reports::memory_usage(&self.gpu.memory_usage()?).to_string()))
    }

    fn device(&self) -> Option<String> {
        self.gpu.device_info().map(|device| bindings::device_as_json(device).to_string())
    }

    fn take_validation_messages(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detached(py, || self.validation_log.take().iter().map(ToString::to_string).collect())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || bindings::close(&self.gpu))
    }
}

/// Each device, as JSON.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
    blocking(py, || Ok(tickgraph::list_devices()?.iter().map(|it| bindings::device_as_json(it).to_string()).collect()))
}

/// Refuses a name that is no feature or extension, since a misspelt one would count as missing.
#[pyfunction]
pub fn check_feature(name: &str) -> PyResult<()> {
    bindings::check_feature(name).map_err(UsageError::new_err)
}
