//! The loader, the instance, and the validation layer's messages.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use ash::{ext, khr, vk};
use parking_lot::Mutex;

use crate::DeviceError;

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// Loaders and layers have raced when several threads create and destroy instances and devices.
pub(crate) static LIFECYCLE: Mutex<()> = Mutex::new(());

/// macOS searches none of the places where Homebrew, the Vulkan SDK and MacPorts put the loader.
const MAC_LOADERS: [&str; 3] =
    ["/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib", "/opt/local/lib/libvulkan.1.dylib"];

static LOADER: LazyLock<Result<ash::Entry, String>> = LazyLock::new(|| {
    let mut elsewhere = MAC_LOADERS.into_iter().filter(|_| cfg!(target_os = "macos"));
    // SAFETY: this runs the system loader's initialisers, and the static keeps it loaded for good.
    unsafe {
        ash::Entry::load().or_else(|error| elsewhere.find_map(|path| ash::Entry::load_from(path).ok()).ok_or(error))
    }
    .map_err(|error| format!("the Vulkan loader did not load ({error})"))
});

/// The warnings and errors of the validation layer and of the order checker.
///
/// Clones share one list, which outlives the device, so that leaks reported at teardown show too.
#[derive(Clone, Debug, Default)]
pub struct ValidationLog(Arc<Mutex<Vec<String>>>);

impl ValidationLog {
    /// A fault that repeats every tick must not fill the host's memory.
    const CAPACITY: usize = 1000;

    /// Removes and returns the messages so far, of which the first thousand are kept.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn push(&self, message: String) {
        tracing::error!(target: "tickgraph::validation", "{message}");
        let mut messages = self.0.lock();
        if messages.len() < Self::CAPACITY {
            messages.push(message);
        }
    }
}

/// What the validation layer is asked to do.
#[derive(Clone, Copy, Default)]
pub(crate) struct LayerUse {
    pub validation: bool,
    pub printf: bool,
}

pub(crate) struct Instance {
    pub entry: ash::Entry,
    pub raw: ash::Instance,
    pub has_debug_utils: bool,
    messenger: Option<vk::DebugUtilsMessengerEXT>,
    /// Boxed because the layer holds its address.
    _log: Option<Box<ValidationLog>>,
    owned: bool,
}

impl Instance {
    pub fn new(layer: LayerUse, log: &ValidationLog) -> Result<Self, DeviceError> {
        let entry = LOADER.clone().map_err(|reason| DeviceError::NoDriver { reason })?;
        let lifecycle = LIFECYCLE.lock();
        let use_layer = layer.validation || layer.printf;
        if use_layer && !has_validation_layer(&entry) {
            return Err(DeviceError::NoValidationLayer);
        }
        let has_debug_utils = use_layer || lists(&entry, None, ext::debug_utils::NAME);
        let portable = lists(&entry, None, khr::portability_enumeration::NAME);
        let has_settings = use_layer && lists(&entry, Some(VALIDATION_LAYER), ext::layer_settings::NAME);
        let extensions: Vec<_> = [
            (has_debug_utils, ext::debug_utils::NAME),
            (portable, khr::portability_enumeration::NAME),
            (has_settings, ext::layer_settings::NAME),
            (use_layer && !has_settings, ext::validation_features::NAME),
        ]
        .iter()
        .filter_map(|(wanted, name)| wanted.then_some(name.as_ptr()))
        .collect();

        let application = vk::ApplicationInfo::default().engine_name(c"tickgraph").api_version(vk::API_VERSION_1_3);
        let layers = [VALIDATION_LAYER.as_ptr()];
        let mut info =
            vk::InstanceCreateInfo::default().application_info(&application).enabled_extension_names(&extensions);
        if portable {
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let mut settings = vec![
            switch(c"validate_sync", layer.validation),
            switch(c"syncval_shader_accesses_heuristic", layer.validation),
            switch(c"printf_enable", layer.printf),
        ];
        // Until there is a messenger, the layer would remark on printf's set-up on standard output.
        let only_callbacks = [c"VK_DBG_LAYER_ACTION_CALLBACK".as_ptr()];
        if layer.printf {
            let (p_values, ty) = (only_callbacks.as_ptr().cast(), vk::LayerSettingTypeEXT::STRING);
            settings.push(vk::LayerSettingEXT { p_values, ty, ..switch(c"debug_action", true) });
        }
        let mut settings = vk::LayerSettingsCreateInfoEXT::default().settings(&settings);
        let features: Vec<_> = [
            layer.validation.then_some(vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION),
            layer.printf.then_some(vk::ValidationFeatureEnableEXT::DEBUG_PRINTF),
        ]
        .into_iter()
        .flatten()
        .collect();
        let mut features = vk::ValidationFeaturesEXT::default().enabled_validation_features(&features);
        let log = Box::new(log.clone());
        // With none for the creation itself, the layer would print to standard output.
        let mut first_messenger = messenger_info(&log, layer.printf);
        if use_layer {
            info = info.enabled_layer_names(&layers).push_next(&mut first_messenger);
            info = if has_settings { info.push_next(&mut settings) } else { info.push_next(&mut features) };
        }

        // SAFETY: all that `info` points to is alive, and its layers and extensions are listed.
        let created = unsafe { entry.create_instance(&info, None) };
        if created.is_ok() {
            keep_drivers_loaded(&entry);
        }
        drop(lifecycle);
        let raw = match created {
            Ok(raw) => raw,
            Err(result) if use_layer => {
                // Loaders differ in what they return for a layer that does not load, so only a try without it tells.
                Self::new(LayerUse::default(), &log)?;
                return Err(DeviceError::BrokenValidationLayer { result });
            }
            Err(result) => {
                return Err(DeviceError::NoDriver { reason: format!("vkCreateInstance failed with {result:?}") });
            }
        };
        let mut instance = Self { entry, raw, has_debug_utils, messenger: None, _log: Some(log), owned: true };
        if use_layer {
            let info = vk::DebugUtilsMessengerCreateInfoEXT { p_next: std::ptr::null(), ..first_messenger };
            // SAFETY: the extension is enabled, and the log outlives the instance.
            let messenger = unsafe { instance.debug_utils().create_debug_utils_messenger(&info, None) };
            instance.messenger = Some(messenger.map_err(DeviceError::of("vkCreateDebugUtilsMessengerEXT"))?);
        }
        Ok(instance)
    }

    /// Wraps a host program's instance, which is never destroyed here.
    pub fn borrowed(entry: ash::Entry, raw: ash::Instance) -> Self {
        Self { entry, raw, has_debug_utils: false, messenger: None, _log: None, owned: false }
    }

    fn debug_utils(&self) -> ext::debug_utils::Instance {
        ext::debug_utils::Instance::new(&self.entry, &self.raw)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _lifecycle = LIFECYCLE.lock();
        // SAFETY: a `Device` owns its instance and is destroyed first, so nothing else uses these.
        unsafe {
            if let Some(messenger) = self.messenger {
                self.debug_utils().destroy_debug_utils_messenger(messenger, None);
            }
            if self.owned {
                self.raw.destroy_instance(None);
            }
        }
    }
}

/// Counts an instance, and with the second makes another that is never destroyed.
///
/// The loader unloads the drivers with the last instance, and NVIDIA's fails once it has been loaded some dozens of
/// times. A program that opens a device only once need not pay for this.
fn keep_drivers_loaded(entry: &ash::Entry) {
    static INSTANCES: AtomicUsize = AtomicUsize::new(0);
    if INSTANCES.fetch_add(1, Ordering::Relaxed) == 1 {
        // SAFETY: it names no layer and no extension. If it fails, the drivers are only loaded more often.
        _ = unsafe { entry.create_instance(&vk::InstanceCreateInfo::default(), None) };
    }
}

fn messenger_info(log: &ValidationLog, printf: bool) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};
    let printed = if printf { Severity::INFO } else { Severity::empty() };
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR | printed)
        .message_type(Type::GENERAL | Type::VALIDATION | Type::PERFORMANCE)
        .pfn_user_callback(Some(on_message))
        .user_data(std::ptr::from_ref(log).cast_mut().cast())
}

fn has_validation_layer(entry: &ash::Entry) -> bool {
    // SAFETY: a query with no preconditions.
    let layers = unsafe { entry.enumerate_instance_layer_properties() }.unwrap_or_default();
    layers.iter().any(|layer| layer.layer_name_as_c_str() == Ok(VALIDATION_LAYER))
}

fn lists(entry: &ash::Entry, layer: Option<&CStr>, extension: &CStr) -> bool {
    // SAFETY: a query with no preconditions.
    let extensions = unsafe { entry.enumerate_instance_extension_properties(layer) }.unwrap_or_default();
    extensions.iter().any(|listed| listed.extension_name_as_c_str() == Ok(extension))
}

fn switch(name: &'static CStr, on: bool) -> vk::LayerSettingEXT<'static> {
    let value: &'static vk::Bool32 = if on { &vk::TRUE } else { &vk::FALSE };
    // ash's `values` takes bytes and would count four values.
    let setting =
        vk::LayerSettingEXT { value_count: 1, p_values: std::ptr::from_ref(value).cast(), ..Default::default() };
    setting.layer_name(VALIDATION_LAYER).setting_name(name).ty(vk::LayerSettingTypeEXT::BOOL32)
}

unsafe extern "system" fn on_message(
    severity: vk::DebugUtilsMessageSeverityFlagsEXT,
    kind: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    log: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the log that `messenger_info` gave it.
    let (id, text, log) =
        unsafe { ((*data).message_id_name_as_c_str(), (*data).message_as_c_str(), &*log.cast::<ValidationLog>()) };
    let (id, text) = (id.unwrap_or_default().to_string_lossy(), text.unwrap_or_default().to_string_lossy());
    // The loader remarks on other programs' drivers and layers, and the layer on its own set-up.
    let about_set_up = kind == vk::DebugUtilsMessageTypeFlagsEXT::GENERAL || id.to_lowercase().contains("setting");
    // Older layers advise against copying images in the general layout, which is valid and meant.
    let about_layouts = kind == vk::DebugUtilsMessageTypeFlagsEXT::PERFORMANCE && id.contains("InvalidImageLayout");
    // So is an allocation above the size that a driver vouches for: it works, or reports a lack of memory.
    let about_size = id.contains("vkAllocateMemory-maxMemoryAllocationSize");
    if id.contains("DEBUG-PRINTF") {
        tracing::info!(target: "tickgraph::printf", "{}", text.trim_end());
    } else if about_set_up || about_layouts || about_size || severity == vk::DebugUtilsMessageSeverityFlagsEXT::INFO {
        tracing::debug!(target: "tickgraph::validation", "{id}: {text}");
    } else {
        log.push(format!("{id}: {text}"));
    }
    vk::FALSE
}
