//! Listens to the engine's log.

use std::io::{Read, Seek};

use tracing::Level;

/// The warnings that this thread logs during `action`.
pub fn warnings(action: impl FnOnce()) -> Vec<String> {
    let mut file = tempfile::tempfile().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::WARN).with_writer(file.try_clone().unwrap());
    // With just one subscriber, `tracing` asks only the thread that first meets an event whether it is wanted.
    let _other = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber.finish(), action);
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    text.lines().filter(|line| line.contains(" WARN ")).map(str::to_owned).collect()
}
