//! How a parent and a worker process talk, with one line of JSON for each message, and the worker's end of that.

use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossbeam::channel::{Receiver, unbounded};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::scenario::{exit_between_saves, redirect_warnings};

/// Holds a worker's role. It is not an argument, so that any test binary can be its own worker.
pub const WORKER_VARIABLE: &str = "TICKGRAPH_WORKER";
/// Starts each message, since drivers and shaders print to the same pipe.
const MARK: &str = "\u{1e}tickgraph:";

/// Whether a request has arrived that is not finished yet.
static BUSY: AtomicBool = AtomicBool::new(false);

/// From a worker to its parent.
#[derive(Serialize, Deserialize)]
pub enum FromWorker<T> {
    Reply(T),
    /// The parent shows each once, however many workers meet its cause.
    Warning(String),
}

pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(format!("{MARK}{}\n", serde_json::to_string(message)?).as_bytes())?;
    pipe.flush()
}

/// What was printed on a line, and the message that ends it, if any.
pub fn receive<'a, T: Deserialize<'a>>(line: &'a str) -> (&'a str, Option<T>) {
    let message = line.rsplit_once(MARK).and_then(|(printed, json)| Some((printed, serde_json::from_str(json).ok()?)));
    message.map_or((line, None), |(printed, message)| (printed, Some(message)))
}

/// What the parent started this process for, if it is a worker.
pub fn worker_role() -> Option<String> {
    std::env::var(WORKER_VARIABLE).ok()
}

/// Makes this process a worker, and gives the requests. When they end, so does the process, unless it is idle.
pub fn listen_to_parent<T: DeserializeOwned + Send + 'static>() -> Receiver<T> {
    // Ctrl-C reaches the whole process group. The parent's exit, which closes the pipe, is the signal to go.
    let _ = ctrlc::set_handler(|| {});
    redirect_warnings(|text| tell_parent(&FromWorker::<()>::Warning(text)));
    let (sender, requests) = unbounded();
    std::thread::spawn(move || {
        for line in io::stdin().lock().lines().map_while(io::Result::ok) {
            BUSY.store(true, SeqCst);
            if let (_, Some(request)) = receive(&line) {
                let _ = sender.send(request);
            }
        }
        // The parent is gone, perhaps killed, and the main thread may be in an endless shader.
        if BUSY.load(SeqCst) {
            exit_between_saves(1);
        }
    });
    requests
}

/// Comes before the last reply to a request. An idle worker gets to close its device when its parent ends.
pub fn become_idle() {
    BUSY.store(false, SeqCst);
}

pub fn reply(reply: &impl Serialize) {
    tell_parent(&FromWorker::Reply(reply));
}

fn tell_parent(message: &impl Serialize) {
    if send(&mut io::stdout(), message).is_err() {
        exit_between_saves(1);
    }
}
