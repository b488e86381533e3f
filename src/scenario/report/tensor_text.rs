//! A tensor as the `print` step shows it.

use crate::scenario::console::printable;
use crate::scenario::values::{Selection, join};

/// A heading, then a line for each row or struct. `cover` holds the selection's bytes.
pub fn show(selection: &Selection, cover: &[u8]) -> String {
    const MOST_NUMBERS: usize = 10_000;
    let Selection { tensor, member, region, leaves, .. } = selection;
    let dtype = selection.scalar().map_or("struct", |scalar| scalar.name());
    let mut text = format!("{}: {dtype} {:?}\n", printable(&join(tensor, member)), region.shape);
    let mut cells: Vec<_> = selection.cells(cover).take(MOST_NUMBERS).collect();
    let row_len = if leaves.len() > 1 { leaves.len() } else { region.shape.last().map_or(1, |&len| len as usize) };
    let mut width = 0;
    if leaves.len() > 1 {
        for (cell, leaf) in cells.iter_mut().zip(leaves.iter().cycle()) {
            *cell = format!("{}={cell}", leaf.path);
        }
    } else if cells.len() > row_len {
        // Several rows of plain numbers line up in columns.
        width = cells.iter().map(String::len).max().unwrap_or(0);
    }
    for row in cells.chunks(row_len.max(1)) {
        text += &format!("[{}]\n", row.iter().map(|cell| format!("{cell:>width$}")).collect::<Vec<_>>().join(", "));
    }
    match (region.len() * leaves.len() as u64) - cells.len() as u64 {
        0 => text,
        more => text + &format!("and {more} more; print a slice, or save the tensor\n"),
    }
}
