//! What can go wrong on the device's side.

use ash::vk;

/// How to install what is missing, on the system that tickgraph was built for.
struct Advice {
    driver: &'static str,
    layer: &'static str,
}

const ADVICE: Advice = if cfg!(target_os = "macos") {
    Advice {
        driver: "Install the loader and MoltenVK (`brew install vulkan-loader molten-vk`)",
        layer: "`brew install vulkan-validationlayers`, and set VK_LAYER_PATH as Homebrew says",
    }
} else if cfg!(windows) {
    Advice {
        driver: "Install the current driver from your GPU's maker, which includes Vulkan",
        layer: "it comes with LunarG's Vulkan SDK",
    }
} else {
    Advice {
        driver: "Install your GPU's Vulkan driver, or lavapipe to run on the CPU \
                 (Debian and Ubuntu: `apt install libvulkan1 mesa-vulkan-drivers`)",
        layer: "Debian and Ubuntu: `apt install vulkan-validationlayers`",
    }
};

/// A failure of the Vulkan loader, the driver or the device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// There is no loader, or no driver with a usable device.
    #[error("no usable Vulkan 1.2 device: {reason}. {}", ADVICE.driver)]
    NoDriver {
        /// What was found instead.
        reason: String,
    },
    /// No device matches the choice.
    #[error(
        "no device matches {wanted}; the devices are: {}. If a GPU is missing, install its Vulkan 1.2 driver",
        .available.join(", ")
    )]
    NoSuchDevice {
        /// The index or name asked for.
        wanted: String,
        /// Each device's index and name.
        available: Vec<String>,
    },
    /// Validation or shader printf was asked for, and the layer that does it is missing.
    #[error("the Vulkan validation layer is not installed ({})", ADVICE.layer)]
    NoValidationLayer,
    /// Validation or shader printf was asked for, and the layer's manifest exists, but Vulkan starts only without it.
    #[error(
        "the Vulkan validation layer is installed, but does not load: vkCreateInstance failed with {result:?}. \
         Set VK_LOADER_DEBUG=error to see why, or install it again ({})",
        ADVICE.layer
    )]
    BrokenValidationLayer {
        /// What the loader returned.
        result: vk::Result,
    },
    /// The device lacks a feature, an extension or an image format.
    #[error("device `{device}` lacks {feature}")]
    Unsupported {
        /// Its name in the Vulkan specification.
        feature: String,
        /// The device's name.
        device: String,
    },
    /// An allocation would pass the memory budget.
    #[error("{requested} bytes do not fit in the memory budget of {budget} bytes, of which {in_use} are in use")]
    OverBudget {
        /// The size of the allocation.
        requested: u64,
        /// The bytes allocated already.
        in_use: u64,
        /// The limit.
        budget: u64,
    },
    /// The driver has no memory left.
    #[error("the driver could not allocate {requested} bytes, with {in_use} in use")]
    OutOfMemory {
        /// The size of the allocation.
        requested: u64,
        /// The bytes allocated already.
        in_use: u64,
    },
    /// The device crashed or was reset. Nothing more runs on it.
    #[error("the device was lost")]
    Lost,
    /// The host and unfinished work, or two threads of the host, were to use the same mapped bytes at once.
    #[error("the mapped memory is in use")]
    InUse,
    /// A call was refused before it reached the driver. That is a bug in tickgraph.
    #[error("tickgraph broke a rule of Vulkan: {rule}")]
    Misuse {
        /// The rule.
        rule: &'static str,
    },
    /// Another Vulkan call failed.
    #[error("{call} failed: {reason}")]
    Call {
        /// The function's name.
        call: &'static str,
        /// The result's name.
        reason: String,
    },
}

impl DeviceError {
    /// Turns the failure of `call` into an error.
    pub(crate) fn of(call: &'static str) -> impl Fn(vk::Result) -> Self {
        move |result| match result {
            vk::Result::ERROR_DEVICE_LOST => Self::Lost,
            _ => Self::Call { call, reason: format!("{result:?}") },
        }
    }
}

/// Fails unless `rule` holds.
pub(crate) fn require(holds: bool, rule: &'static str) -> Result<(), DeviceError> {
    if holds { Ok(()) } else { Err(DeviceError::Misuse { rule }) }
}
