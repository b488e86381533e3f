//! Standard output and the log.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::layout::{Selection, join};
use super::problem::{Problem, Result};

/// Writes to standard output. A reader that has gone, as `head` does, is no reason to stop a job.
pub fn print(text: impl Display) -> Result<()> {
    match write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Problem::fault(error).about("cannot print")),
        _ => Ok(()),
    }
}

/// A name on one line, with no character that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Shader printf always shows. Errors that become a scenario's problems show only when `verbosity` asks.
pub fn log_to_stderr(verbosity: u8) {
    let level = [None, Some(Level::INFO), Some(Level::DEBUG), Some(Level::TRACE)][usize::from(verbosity.min(3))];
    let targets = Targets::new().with_default(level).with_target("tickgraph::printf", Level::INFO);
    let is_verbose = verbosity > 0;
    let format = tracing_subscriber::fmt::layer().without_time().with_level(is_verbose).with_target(is_verbose);
    // A host program's own subscriber stays.
    let _ = tracing_subscriber::registry().with(format.with_writer(io::stderr)).with(targets).try_init();
}

/// A heading, then a line for each row or struct. `cover` holds the selection's bytes.
pub fn show(selection: &Selection, cover: &[u8]) -> String {
    const MOST_NUMBERS: usize = 10_000;
    let Selection { tensor, member, region, leaves, .. } = selection;
    let dtype = selection.scalar().map_or("struct", |scalar| scalar.name());
    let mut text = format!("{}: {dtype} {:?}\n", printable(&join(tensor, member)), region.shape);
    let mut cells: Vec<_> = selection.cells(cover).take(MOST_NUMBERS).collect();
    let mut row_len = region.shape.last().map_or(1, |&len| len as usize);
    if leaves.len() > 1 {
        row_len = leaves.len();
        cells.iter_mut().zip(leaves.iter().cycle()).for_each(|(cell, leaf)| *cell = format!("{}={cell}", leaf.path));
    }
    let is_table = cells.len() > row_len;
    let width = cells.iter().map(String::len).max().filter(|_| is_table && leaves.len() == 1).unwrap_or(0);
    for row in cells.chunks(row_len.max(1)) {
        text += &format!("[{}]\n", row.iter().map(|cell| format!("{cell:>width$}")).collect::<Vec<_>>().join(", "));
    }
    match (region.len() * leaves.len() as u64) - cells.len() as u64 {
        0 => text,
        more => text + &format!("and {more} more; print a slice, or save the tensor\n"),
    }
}
