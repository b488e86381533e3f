//! The keyword arguments of `Manager`, as the engine's options.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::prelude::*;
use tickgraph::{Barriers, Batching, DeviceChoice, Fusion, Options, ValidationLog};

use crate::errors::{UsageError, unknown_choice};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenOptions {
    /// An index, or part of a name.
    device: Option<String>,
    without_device: bool,
    without: Vec<String>,
    extensions: Vec<String>,
    validation: bool,
    sanitize: bool,
    trap_nan: bool,
    poison_scratch: bool,
    debug: bool,
    timing: bool,
    reload_shaders: bool,
    fusion: String,
    batching: String,
    barriers: String,
    timeout: Option<f64>,
    memory_budget: Option<u64>,
    ticks_in_flight: usize,
    /// An empty path switches the cache off, as in `TICKGRAPH_CACHE`.
    cache_dir: Option<PathBuf>,
}

impl GivenOptions {
    /// The validation layer's messages go to `log`.
    pub fn to_engine(&self, log: &ValidationLog) -> PyResult<Options> {
        let fusion = match self.fusion.as_str() {
            "auto" => Fusion::Auto,
            "off" => Fusion::Off,
            "always" => Fusion::Always,
            other => return Err(unknown_choice("fusion", other, "'auto', 'off' or 'always'")),
        };
        let batching = match self.batching.as_str() {
            "auto" => Batching::Auto,
            "off" => Batching::Off,
            "always" => Batching::Always,
            other => return Err(unknown_choice("batching", other, "'auto', 'off' or 'always'")),
        };
        let barriers = match self.barriers.as_str() {
            "fewest" => Barriers::Fewest,
            "after_everything" => Barriers::AfterEverything,
            other => return Err(unknown_choice("barriers", other, "'fewest' or 'after_everything'")),
        };
        let mut options = Options::default()
            .fusion(fusion)
            .batching(batching)
            .barriers(barriers)
            .sanitize(self.sanitize)
            .trap_nan(self.trap_nan)
            .poison_scratch(self.poison_scratch)
            .debug(self.debug)
            .timing(self.timing)
            .reload_shaders(self.reload_shaders)
            .ticks_in_flight(self.ticks_in_flight);
        options = self.without.iter().fold(options, Options::without_feature);
        options = self.extensions.iter().fold(options, Options::extension);
        if let Some(Ok(choice)) = self.device.as_deref().map(str::parse::<DeviceChoice>) {
            options = options.device(choice);
        }
        if self.without_device {
            options = options.without_device();
        }
        if self.validation {
            options = options.validation(log);
        }
        if let Some(seconds) = self.timeout {
            options = options.timeout(duration(seconds)?);
        }
        if let Some(bytes) = self.memory_budget {
            options = options.memory_budget(bytes);
        }
        if let Some(dir) = &self.cache_dir {
            options = options.cache_dir(Some(dir.clone()).filter(|dir| dir != ""));
        }
        Ok(options)
    }
}

/// A timeout. One that is too long to count never runs out.
pub fn duration(seconds: f64) -> PyResult<Duration> {
    if seconds.is_nan() || seconds < 0.0 {
        return Err(UsageError::new_err(format!("`timeout` is {seconds}, but must be 0 seconds or more")));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
