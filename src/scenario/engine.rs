//! A world with tickgraph installed, set up as a scenario and the command line ask.
//!
//! What a [`Setup`] holds cannot change once the device is open. So callers keep an [`Engine`] for as long as their
//! jobs ask for the same setup.

use std::cell::RefCell;

use bevy_ecs::world::World;
use serde::{Deserialize, Serialize};
use tickgraph_systems::internal::{is_switched_on, set_returns_failures, with_timed_levels};
use tickgraph_vulkan::known_features;

use super::problem::{Cause, Problem, Result};
use crate::{
    Barriers, Batching, DeviceChoice, DeviceError, DeviceInfo, Error, ErrorKind, Fusion, GpuWorld, Options, Stats,
    ValidationLog, install,
};

/// Whether to run under the Vulkan validation layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Validation {
    #[default]
    Off,
    IfInstalled,
    On,
}

/// What a profile times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timed {
    /// Each operation alone, so that none is fused or batched.
    #[default]
    Operations,
    /// Each level as it really runs.
    Levels,
}

/// A change that must not alter a sound scenario's results. `test --paranoid` reruns each case with each of them.
///
/// Only `Fused` fuses, so that the others round their floats alike and can be compared exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParanoidMode {
    Unfused,
    PoisonedScratch,
    BarrierAfterEverything,
    EverythingBatched,
    Fused,
}

const USUAL_PASSED: &str = "the usual run passed";
const UNFUSED_PASSED: &str = "the unfused runs passed and agreed";

impl ParanoidMode {
    /// Whether `note` is the first of those that [`Self::explain`] adds.
    pub fn starts_guesses(note: &str) -> bool {
        note.starts_with(USUAL_PASSED) || note.starts_with(UNFUSED_PASSED)
    }

    /// Explains a problem that showed only with this change.
    pub fn explain(self, problem: Problem) -> Problem {
        let rounding = "the driver rounds floats that are not `precise` differently in a batch";
        let unordered = "the results depend on the order of float atomics, or on memory that is not bound";
        let (change, likely) = match self {
            Self::Fused => return Self::explain_fused(problem),
            Self::Unfused => ("without fusion", "the scenario relies on how fused shaders round their floats"),
            Self::PoisonedScratch => ("with poisoned scratch memory", "scratch memory is read before it is written"),
            Self::BarrierAfterEverything => ("with a barrier after everything", unordered),
            Self::EverythingBatched => ("with every dispatch batched", rounding),
        };
        problem.about(change).note(format!("{USUAL_PASSED}, so a shader's invocations race, or {likely}"))
    }

    fn explain_fused(problem: Problem) -> Problem {
        problem
            .about("with fusion")
            .note(format!("{UNFUSED_PASSED}, so a shader's invocations race, or fusion is at fault"))
            .note("if the scenario magnifies rounding, declare its floats `precise`; --no-fusion switches fusion off")
    }
}

/// All that is fixed when a device is opened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub device: Option<String>,
    /// Features and extensions to treat as missing.
    pub without: Vec<String>,
    pub extensions: Vec<String>,
    pub validation: Validation,
    pub printf: bool,
    pub timing: Option<Timed>,
    pub no_batching: bool,
    pub no_fusion: bool,
    pub sanitize: bool,
    pub trap_nan: bool,
    pub paranoid_mode: Option<ParanoidMode>,
    pub memory_budget: Option<u64>,
}

impl Setup {
    /// With these checks of shaders, and those that the environment asks for.
    pub fn with_checks(self, sanitize: bool, trap_nan: bool) -> Self {
        Self {
            sanitize: sanitize || is_switched_on("TICKGRAPH_SANITIZE"),
            trap_nan: trap_nan || is_switched_on("TICKGRAPH_TRAP_NAN"),
            ..self
        }
    }

    /// When dispatches are fused. Printf and the timing of operations rule it out too, which is the engine's business.
    pub fn fusion(&self) -> Fusion {
        match self.paranoid_mode {
            _ if self.no_fusion || self.no_batching || self.sanitize || self.trap_nan => Fusion::Off,
            None => Fusion::Auto,
            Some(ParanoidMode::Fused) => Fusion::Always,
            Some(_) => Fusion::Off,
        }
    }

    fn apply(&self, options: Options) -> Options {
        let mut options =
            options.debug(self.printf).fusion(self.fusion()).sanitize(self.sanitize).trap_nan(self.trap_nan);
        options = match self.timing {
            Some(Timed::Operations) => options.timing(true),
            Some(Timed::Levels) => with_timed_levels(options),
            None => options,
        };
        if let Some(bytes) = self.memory_budget {
            options = options.memory_budget(bytes);
        }
        if let Some(Ok(choice)) = self.device.as_deref().map(str::parse::<DeviceChoice>) {
            options = options.device(choice);
        }
        options = self.without.iter().fold(options, Options::without_feature);
        options = self.extensions.iter().fold(options, Options::extension);
        options = match self.paranoid_mode {
            Some(ParanoidMode::PoisonedScratch) => options.poison_scratch(true),
            Some(ParanoidMode::BarrierAfterEverything) => options.barriers(Barriers::AfterEverything),
            Some(ParanoidMode::EverythingBatched) => options.batching(Batching::Always),
            Some(ParanoidMode::Unfused | ParanoidMode::Fused) | None => options,
        };
        if self.no_batching { options.batching(Batching::Off) } else { options }
    }
}

/// A world, with or without a device, that jobs are spawned in.
pub struct Engine {
    /// Several spawned scenarios may share it.
    pub world: RefCell<World>,
    pub setup: Setup,
    /// The validation layer's messages, if the layer is on.
    pub log: Option<ValidationLog>,
    /// Says that it went on without a layer that is installed and does not load.
    pub layer_warning: Option<String>,
}

impl Engine {
    pub fn open(setup: Setup) -> Result<Self> {
        Self::open_with(setup, Options::default())
    }

    /// Opens with `options` as the base, to which the setup is applied.
    pub fn open_with(setup: Setup, options: Options) -> Result<Self> {
        let options = setup.apply(options);
        let is_broken =
            |error: &Error| matches!(error.kind(), ErrorKind::Device(DeviceError::BrokenValidationLayer { .. }));
        let lacks_layer = |error: &Error| {
            is_broken(error) || matches!(error.kind(), ErrorKind::Device(DeviceError::NoValidationLayer))
        };
        let mut opened = Self::install(options.clone(), &setup, setup.validation != Validation::Off);
        let mut layer_warning = None;
        if let Err(error) = &opened
            && setup.validation == Validation::IfInstalled
            && lacks_layer(error)
        {
            layer_warning = is_broken(error).then(|| format!("validation is off, since {error}"));
            opened = Self::install(options, &setup, false);
        }
        opened.map(|engine| Self { layer_warning, ..engine }).map_err(|error| match error.kind() {
            ErrorKind::Device(DeviceError::NoSuchDevice { .. }) => Problem::invalid(error),
            // Nobody asked for validation, so it is printf that needs the layer.
            _ if lacks_layer(&error) && setup.validation != Validation::On => {
                Problem::new(Cause::Unsupported, error).about("printf")
            }
            _ => engine_problem(&error, Cause::Fault),
        })
    }

    /// For `check` and `plan`.
    pub fn without_device(setup: Setup) -> Result<Self> {
        Self::open_with(setup, Options::default().without_device())
    }

    fn install(options: Options, setup: &Setup, validates: bool) -> Result<Self, Error> {
        let log = validates.then(ValidationLog::default);
        let mut world = World::new();
        install(&mut world, if let Some(log) = &log { options.validation(log) } else { options })?;
        set_returns_failures(&mut world, true);
        Ok(Self { world: world.into(), setup: setup.clone(), log, layer_warning: None })
    }

    /// The names of the device and of its driver.
    pub fn device(&self) -> (String, String) {
        self.info().map(|info| (info.name, info.driver)).unwrap_or_default()
    }

    /// `None` without a device.
    pub fn info(&self) -> Option<DeviceInfo> {
        self.world.borrow_mut().gpu().ok()?.device_info().cloned()
    }

    pub fn is_lost(&self) -> bool {
        self.world.borrow_mut().gpu().and_then(|gpu| gpu.raw_device()).is_err()
    }

    pub fn stats(&self) -> Stats {
        self.world.borrow_mut().gpu().map(|gpu| gpu.stats()).unwrap_or_default()
    }

    /// Closes the device, which is when the validation layer reports leaks.
    pub fn close(self) -> Result<()> {
        self.world.replace(World::new());
        self.check_log()
    }

    /// Fails if the validation layer has said anything since the last call.
    pub fn check_log(&self) -> Result<()> {
        const SHOWN: usize = 5;
        let messages = self.log.as_ref().map(ValidationLog::take).unwrap_or_default();
        if messages.is_empty() {
            return Ok(());
        }
        let problem = Problem::new(Cause::Unmet, format!("the validation layer gave {} messages", messages.len()));
        Err(messages.iter().take(SHOWN).fold(problem, Problem::note))
    }
}

/// A mistyped name would pass for a feature that no device has. Extensions are too many to know.
pub fn check_feature(name: &str) -> Result<()> {
    if name.starts_with("VK_") || known_features().any(|known| known == name) {
        return Ok(());
    }
    let hint = "`tickgraph devices` lists a device's features, and an extension's name starts with `VK_`";
    Err(Problem { notes: vec![hint.to_owned()], ..Problem::unknown("feature", name, known_features()) })
}

/// An engine's error as a problem. What is not the device's doing has the cause `otherwise`.
pub fn engine_problem(error: &Error, otherwise: Cause) -> Problem {
    let cause = match error.root_cause().kind() {
        ErrorKind::MissingFeature { .. } | ErrorKind::Device(DeviceError::Unsupported { .. }) => Cause::Unsupported,
        ErrorKind::Device(_) | ErrorKind::HostMemory(_) | ErrorKind::Timeout(_) => Cause::Fault,
        ErrorKind::Sanitizer(_) => Cause::Unmet,
        _ => otherwise,
    };
    // Other programs may have taken the memory or reset the device, and a budget may be raised.
    let is_of_machine = matches!(error.root_cause().kind(), ErrorKind::Device(_) | ErrorKind::HostMemory(_));
    let is_finding = matches!(error.root_cause().kind(), ErrorKind::Sanitizer(_));
    Problem { is_transient: is_of_machine && cause == Cause::Fault, is_finding, ..Problem::new(cause, error) }
}
