//! How a world or a manager is set up.

use std::path::PathBuf;
use std::time::Duration;

use tickgraph_plan::{Batching, Fusion};
use tickgraph_vulkan::{DeviceChoice, DeviceOptions, HostDevice, ValidationLog};

/// How a world or a manager is set up. The default opens the best device.
///
/// ```
/// # use tickgraph_systems::Options;
/// let options = Options::default().device("H100").memory_budget(8 << 30);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) device: DeviceOptions,
    pub(crate) has_device: bool,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) ticks_in_flight: usize,
    pub(crate) timeout: Option<Duration>,
    pub(crate) barriers: Barriers,
    pub(crate) batching: Batching,
    pub(crate) fusion: Fusion,
    /// Whether every access counts as own-element, to show that a test notices a wrong fusion.
    pub(crate) fuses_carelessly: bool,
    /// Whether small copies and fills are gathered into one dispatch.
    pub(crate) gather: bool,
    /// Whether scratch tensors take turns in the same memory.
    pub(crate) shares_scratch: bool,
    pub(crate) poison_scratch: bool,
    pub(crate) sanitize: bool,
    pub(crate) trap_nan: bool,
    pub(crate) timing: bool,
    /// Whether each level is timed as it is, fused and batched.
    pub(crate) times_levels: bool,
    pub(crate) reload_shaders: bool,
    /// Whether the caller makes sure that the files of shaders do not change.
    pub(crate) fixed_files: bool,
    /// Staging memory that has gone unused for this long is given back.
    pub(crate) pool_period: Duration,
}

/// Where barriers go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Barriers {
    /// Only between levels of independent work.
    #[default]
    Fewest,
    /// After every operation. A result that changes with this shows a fault in the scheduler.
    AfterEverything,
    /// Nowhere, which gives wrong results. It shows that a test can notice a race.
    #[cfg(feature = "testing")]
    None,
}

impl Default for Options {
    fn default() -> Self {
        let cache_dir = std::env::var_os("TICKGRAPH_CACHE").map(PathBuf::from);
        let choice = std::env::var("TICKGRAPH_DEVICE").ok().and_then(|choice| choice.parse().ok());
        Self {
            device: DeviceOptions { choice: choice.unwrap_or_default(), ..Default::default() },
            has_device: true,
            cache_dir: cache_dir.or_else(|| Some(dirs::cache_dir()?.join("tickgraph"))).filter(|dir| dir != ""),
            ticks_in_flight: 3,
            timeout: None,
            barriers: Barriers::Fewest,
            batching: Batching::Auto,
            fusion: Fusion::Auto,
            fuses_carelessly: false,
            gather: true,
            shares_scratch: true,
            poison_scratch: false,
            sanitize: is_switched_on("TICKGRAPH_SANITIZE"),
            trap_nan: is_switched_on("TICKGRAPH_TRAP_NAN"),
            timing: false,
            times_levels: false,
            reload_shaders: false,
            fixed_files: false,
            pool_period: Duration::from_secs(5),
        }
    }
}

/// Whether an environment variable is set to something other than 0 or the empty string.
pub fn is_switched_on(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value != "0" && !value.is_empty())
}

impl Options {
    /// Chooses the device by its index or part of its name. The default is `TICKGRAPH_DEVICE`, or
    /// else the best.
    pub fn device(mut self, choice: impl Into<DeviceChoice>) -> Self {
        self.device.choice = choice.into();
        self
    }

    /// Runs on a host program's device, and leaves destroying it to the host.
    pub fn adopt(mut self, device: HostDevice) -> Self {
        self.device.host = Some(device);
        self
    }

    /// Opens no device. Shaders compile, interfaces are matched and plans can be made; nothing runs.
    pub fn without_device(mut self) -> Self {
        self.has_device = false;
        self
    }

    /// Enables one more device extension, along with those it depends on if they are named too.
    /// Opening fails if the device lacks it.
    pub fn extension(mut self, name: impl Into<String>) -> Self {
        self.device.extensions.push(name.into());
        self
    }

    /// Treats a feature or an extension as missing, to see how a program fares on a lesser device.
    pub fn without_feature(mut self, name: impl Into<String>) -> Self {
        self.device.disabled.push(name.into());
        self
    }

    /// Limits the bytes that tensors and images take together. A tensor past it fails alone.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.device.memory_budget = Some(bytes);
        self
    }

    /// Where SPIR-V and pipelines are cached, or `None` for nowhere. The default is
    /// `TICKGRAPH_CACHE`, or else `tickgraph` in the user's cache directory.
    pub fn cache_dir(mut self, dir: Option<PathBuf>) -> Self {
        self.cache_dir = dir;
        self
    }

    /// How many ticks the host may be ahead of the device: 3 by default, and at least 1.
    pub fn ticks_in_flight(mut self, ticks: usize) -> Self {
        self.ticks_in_flight = ticks.max(1);
        self
    }

    /// Ends any one blocking call after this long. By default they wait as long as it takes, and
    /// teardown waits 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs under the Vulkan validation layer, with its messages going to `log` and to `tracing`.
    /// Opening fails if the layer is not installed.
    pub fn validation(mut self, log: &ValidationLog) -> Self {
        self.device.validation = true;
        self.device.log = log.clone();
        self
    }

    /// Sends `debugPrintfEXT` to the `tracing` target `tickgraph::printf`, after the algorithm and the tick,
    /// and labels each dispatch for debuggers. It needs the validation layer to be installed.
    pub fn debug(mut self, on: bool) -> Self {
        self.device.debug = on;
        self
    }

    /// Times every sequence, as [`Sequence::timed`](crate::Sequence::timed) does for one.
    pub fn timing(mut self, on: bool) -> Self {
        self.timing = on;
        self
    }

    /// Reloads a shader when its file, or one that it includes, is saved. If the edit is broken, its
    /// algorithms get a [`Failed`](crate::Failed) event and keep running the old one.
    pub fn reload_shaders(mut self, on: bool) -> Self {
        self.reload_shaders = on;
        self
    }

    /// Sets where barriers go.
    pub fn barriers(mut self, barriers: Barriers) -> Self {
        self.barriers = barriers;
        self
    }

    /// Sets when dispatches are batched.
    pub fn batching(mut self, batching: Batching) -> Self {
        self.batching = batching;
        self
    }

    /// Sets when dependent dispatches are fused, with a [`Fusion`] or a `bool`. [`Batching::Off`] promises each shader
    /// as it was written, so it switches fusion off too.
    pub fn fusion(mut self, fusion: impl Into<Fusion>) -> Self {
        self.fusion = fusion.into();
        self
    }

    /// Sets every bit of scratch memory before its first use in each tick, so that a read before a write
    /// shows as NaN or −1.
    pub fn poison_scratch(mut self, on: bool) -> Self {
        self.poison_scratch = on;
        self
    }

    /// Fails a run in which a shader goes out of bounds, races, or reads shared or scratch memory that nothing has
    /// written, with an [`ErrorKind::Sanitizer`](crate::ErrorKind::Sanitizer). Shaders take several times as long,
    /// nothing is fused or batched, and a barrier follows every operation. `TICKGRAPH_SANITIZE=1` makes it the default.
    pub fn sanitize(mut self, on: bool) -> Self {
        self.sanitize = on;
        self
    }

    /// Fails a run in which a shader writes a NaN or an infinity to a tensor, with an
    /// [`ErrorKind::Sanitizer`](crate::ErrorKind::Sanitizer). Nothing is fused or batched. `TICKGRAPH_TRAP_NAN=1`
    /// makes it the default.
    pub fn trap_nan(mut self, on: bool) -> Self {
        self.trap_nan = on;
        self
    }

    /// Whether a shader's bug can fail a run.
    pub(crate) fn checks_shaders(&self) -> bool {
        self.sanitize || self.trap_nan
    }

    /// Whether any shader may be rewritten to check itself, or to say where its printed lines come from.
    pub(crate) fn instruments_shaders(&self) -> bool {
        self.checks_shaders() || self.device.debug
    }

    /// With what the checks of shaders need, whatever else was asked for.
    pub(crate) fn reconciled(mut self) -> Self {
        if self.checks_shaders() {
            self = self.batching(Batching::Off).fusion(Fusion::Off);
        }
        if self.sanitize { self.barriers(Barriers::AfterEverything) } else { self }
    }

    /// If not, every shader runs as it was written.
    pub(crate) fn may_fuse(&self) -> bool {
        self.fusion != Fusion::Off && self.batching != Batching::Off
    }

    pub(crate) fn teardown_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(30))
    }
}
