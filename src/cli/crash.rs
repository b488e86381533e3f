//! Says so when the process crashes, for the commands that load the driver themselves.
//!
//! They need no worker process, since they have nothing to go on with. The handler may interrupt any code, so it does
//! not allocate or wait for a lock. It writes a text that was made beforehand, and exits.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use crate::scenario::printable;

const HINT: &str =
    "  = the usual cause is a fault in the driver, or on a software driver a shader that follows a bad pointer\n";

/// Standard error without its lock, which the thread that crashed may hold.
static STDERR: OnceLock<File> = OnceLock::new();
/// The message, up to the name of the crash.
static MESSAGE: Mutex<String> = Mutex::new(String::new());

/// From now on a crash ends the process with status 1, and a message that says what it was `doing`.
pub fn report_crash_while(doing: impl Display) {
    // A progress bar may be on the line.
    let new_line = if io::stderr().is_terminal() { "\n" } else { "" };
    *MESSAGE.lock() = format!("{new_line}error: the process crashed while {}: ", printable(&doing.to_string()));
    if STDERR.get().is_none()
        && let Ok(stderr) = system::duplicate_stderr()
        && STDERR.set(stderr).is_ok()
    {
        system::install_handler();
    }
}

fn report_and_exit(name: &str) -> ! {
    static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
    // All the threads of a software driver may crash together. The first ends the process.
    if HAS_CRASHED.swap(true, SeqCst) {
        std::thread::sleep(Duration::from_secs(10));
    } else if let Some(mut stderr) = STDERR.get() {
        let message = MESSAGE.try_lock();
        for part in [message.as_deref().map_or("error: the process crashed: ", String::as_str), name, "\n", HINT] {
            let _ = stderr.write_all(part.as_bytes());
        }
        // Unlocking might have to wake a thread.
        std::mem::forget(message);
    }
    signal_hook::low_level::exit(1)
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;

    use libc::c_int;

    const CRASHES: [(c_int, &str); 6] = [
        (libc::SIGSEGV, "SIGSEGV, an invalid memory access"),
        (libc::SIGBUS, "SIGBUS, an invalid memory access"),
        (libc::SIGILL, "SIGILL, an illegal instruction"),
        (libc::SIGFPE, "SIGFPE, an arithmetic fault"),
        (libc::SIGTRAP, "SIGTRAP, a trap"),
        (libc::SIGABRT, "SIGABRT, an abort"),
    ];

    pub fn duplicate_stderr() -> io::Result<File> {
        Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
    }

    extern "C" fn handle(signal: c_int) {
        super::report_and_exit(CRASHES.iter().find(|crash| crash.0 == signal).map_or("a signal", |crash| crash.1));
    }

    #[expect(unsafe_code, reason = "signal-hook refuses these signals, and cannot handle one on the alternate stack")]
    pub fn install_handler() {
        // SAFETY: the structure holds only numbers and nullable pointers. With zeros, it blocks no other signal.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        action.sa_sigaction = handle as extern "C" fn(c_int) as libc::sighandler_t;
        // After a stack overflow, only the alternate stack has room.
        action.sa_flags = libc::SA_ONSTACK;
        for (signal, _) in CRASHES {
            // SAFETY: `action` is valid, and without `SA_SIGINFO` a handler takes only the signal. This one uses atomics,
            // `write`, `nanosleep` and `_exit`, which are safe in a handler, and never returns to the code that crashed.
            unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
        }
    }
}

#[cfg(windows)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::windows::io::AsHandle;

    use windows_sys::Win32::System::Diagnostics::Debug::{EXCEPTION_POINTERS, SetUnhandledExceptionFilter};

    pub fn duplicate_stderr() -> io::Result<File> {
        Ok(io::stderr().as_handle().try_clone_to_owned()?.into())
    }

    extern "system" fn handle(_: *const EXCEPTION_POINTERS) -> i32 {
        super::report_and_exit("an unhandled exception, such as an access violation")
    }

    #[expect(unsafe_code, reason = "the standard library cannot see an unhandled exception")]
    pub fn install_handler() {
        // SAFETY: the filter has the signature that Windows calls, ignores its pointer, and lasts as long as the process.
        unsafe { SetUnhandledExceptionFilter(Some(handle)) };
    }
}
