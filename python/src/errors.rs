//! The engine's errors as the exceptions of `tickgraph._errors`, with their messages unchanged.

use pyo3::{PyErr, import_exception};
use tickgraph::{DeviceError as Device, ErrorKind};

import_exception!(tickgraph._errors, CheckpointError);
import_exception!(tickgraph._errors, DeviceError);
import_exception!(tickgraph._errors, MissingFeatureError);
import_exception!(tickgraph._errors, OutOfMemoryError);
import_exception!(tickgraph._errors, SanitizerError);
import_exception!(tickgraph._errors, ScenarioError);
import_exception!(tickgraph._errors, ShaderError);
import_exception!(tickgraph._errors, UsageError);
import_exception!(tickgraph._errors, WaitTimeoutError);

/// The class follows the root cause, since that is what a caller can act on.
pub fn to_python(error: &tickgraph::Error) -> PyErr {
    let message = error.to_string();
    match error.root_cause().kind() {
        ErrorKind::Shader(_) => ShaderError::new_err(message),
        ErrorKind::MissingFeature { .. }
        | ErrorKind::Device(
            Device::Unsupported { .. } | Device::NoValidationLayer | Device::BrokenValidationLayer { .. },
        ) => MissingFeatureError::new_err(message),
        ErrorKind::HostMemory(_) | ErrorKind::Device(Device::OverBudget { .. } | Device::OutOfMemory { .. }) => {
            OutOfMemoryError::new_err(message)
        }
        ErrorKind::Device(_) => DeviceError::new_err(message),
        ErrorKind::Sanitizer(_) => SanitizerError::new_err(message),
        ErrorKind::Timeout(_) => WaitTimeoutError::new_err(message),
        ErrorKind::Io { .. } | ErrorKind::Checkpoint { .. } => CheckpointError::new_err(message),
        // The engine's message speaks of worlds, which Python does not show.
        ErrorKind::NotInstalled => UsageError::new_err("the manager is closed"),
        _ => UsageError::new_err(message),
    }
}

/// The error for a word that is none of `known`.
pub fn unknown_choice(what: &str, given: &str, known: &str) -> PyErr {
    UsageError::new_err(format!("`{what}` is '{given}', but must be {known}"))
}
