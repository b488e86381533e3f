//! Makes a Vulkan queue safe to use from any thread, by putting a lock inside the functions that use it.
//!
//! wgpu and tickgraph each lock the queue, but with locks of their own, and wgpu offers no way to take its lock. Both
//! load their device's functions through the instance, though. The instance made here hands out versions that hold one
//! common lock for the length of the call, so neither library, nor the user, has a rule to follow.
//!
//! The four functions wrapped here are all that wgpu and tickgraph call on a queue. Look again when updating wgpu.

#![expect(unsafe_code, reason = "it stands between two libraries and the Vulkan loader")]

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::ptr::{fn_addr_eq, null};
use std::sync::OnceLock;

use parking_lot::Mutex;
use tickgraph::ash::{self, khr, vk};

/// A function pointer carries no state, so all devices of the process share the lock.
static QUEUE_LOCK: Mutex<()> = Mutex::new(());

/// Set before any function of this file is handed out.
static LOADER: OnceLock<Loader> = OnceLock::new();

/// The loader's own functions, which pass a call on to the driver of whichever handle they are given.
struct Loader {
    /// Keeps the library loaded.
    _entry: ash::Entry,
    get_device_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    core: ash::DeviceFnV1_0,
    swapchain: khr::swapchain::DeviceFn,
}

impl Loader {
    fn has_same_functions(&self, other: &Self) -> bool {
        fn_addr_eq(self.get_device_proc_addr, other.get_device_proc_addr)
            && fn_addr_eq(self.core.queue_submit, other.core.queue_submit)
            && fn_addr_eq(self.core.queue_wait_idle, other.core.queue_wait_idle)
            && fn_addr_eq(self.core.device_wait_idle, other.core.device_wait_idle)
            && fn_addr_eq(self.swapchain.queue_present_khr, other.swapchain.queue_present_khr)
    }
}

/// The functions of `instance`, changed so that its devices lock their queues. It is `None` if the loader has other
/// functions for this instance than for the first one.
///
/// # Safety
/// `instance` is alive, and was made from `entry`.
pub(crate) unsafe fn with_locked_queues(entry: &ash::Entry, instance: &ash::Instance) -> Option<ash::Instance> {
    let load = |name: &CStr| {
        // SAFETY: promised by the caller.
        let function = unsafe { entry.get_instance_proc_addr(instance.handle(), name.as_ptr()) };
        function.map_or(null(), |function| function as *const c_void)
    };
    let loader = || Loader {
        _entry: entry.clone(),
        get_device_proc_addr: instance.fp_v1_0().get_device_proc_addr,
        core: ash::DeviceFnV1_0::load(load),
        swapchain: khr::swapchain::DeviceFn::load(load),
    };
    if !LOADER.get_or_init(loader).has_same_functions(&loader()) {
        return None;
    }
    let core = ash::InstanceFnV1_0 { get_device_proc_addr, ..instance.fp_v1_0().clone() };
    Some(ash::Instance::from_parts_1_3(instance.handle(), core, instance.fp_v1_1().clone(), instance.fp_v1_3().clone()))
}

unsafe extern "system" fn get_device_proc_addr(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller keeps to the rules of `vkGetDeviceProcAddr`, so `name` is a C string.
    let (original, name) = unsafe { ((LOADER.get()?.get_device_proc_addr)(device, name)?, CStr::from_ptr(name)) };
    let locking = match name.to_bytes() {
        b"vkQueueSubmit" => queue_submit as vk::PFN_vkQueueSubmit as *const c_void,
        b"vkQueuePresentKHR" => queue_present as vk::PFN_vkQueuePresentKHR as *const c_void,
        b"vkQueueWaitIdle" => queue_wait_idle as vk::PFN_vkQueueWaitIdle as *const c_void,
        b"vkDeviceWaitIdle" => device_wait_idle as vk::PFN_vkDeviceWaitIdle as *const c_void,
        _ => return Some(original),
    };
    // SAFETY: it points to a function, and the caller casts it back to the type that goes with the name.
    Some(unsafe { transmute::<*const c_void, unsafe extern "system" fn()>(locking) })
}

fn locked(call: impl FnOnce(&Loader) -> vk::Result) -> vk::Result {
    let _guard = QUEUE_LOCK.lock();
    LOADER.get().map_or(vk::Result::ERROR_INITIALIZATION_FAILED, call)
}

unsafe extern "system" fn queue_submit(
    queue: vk::Queue,
    count: u32,
    submits: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the queue is locked, and the caller keeps to the call's other rules.
    locked(|loader| unsafe { (loader.core.queue_submit)(queue, count, submits, fence) })
}

unsafe extern "system" fn queue_present(queue: vk::Queue, info: *const vk::PresentInfoKHR<'_>) -> vk::Result {
    // SAFETY: the queue is locked, and the caller keeps to the call's other rules.
    locked(|loader| unsafe { (loader.swapchain.queue_present_khr)(queue, info) })
}

unsafe extern "system" fn queue_wait_idle(queue: vk::Queue) -> vk::Result {
    // SAFETY: the queue is locked, and the caller keeps to the call's other rules.
    locked(|loader| unsafe { (loader.core.queue_wait_idle)(queue) })
}

unsafe extern "system" fn device_wait_idle(device: vk::Device) -> vk::Result {
    // SAFETY: every queue of the device is locked, and the caller keeps to the call's other rules.
    locked(|loader| unsafe { (loader.core.device_wait_idle)(device) })
}
