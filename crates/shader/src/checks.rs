//! What an instrumented shader checks, and the table through which it talks to the host.
//!
//! Each dispatch has a table of words: a header, one report for each kind of fault, and a row for each descriptor and
//! each address. The host fills in all but the reports, which start as zeros. *Shadow memory* is a second buffer, with a
//! *cell* for each piece of checked memory that holds stamps of its last accesses, and a *mark* for each word of scratch
//! memory that is nonzero once the word has been written.

use std::ops::Range;

use crate::sites::Site;

/// A position in shadow memory that stands for "not checked".
pub(crate) const NOWHERE: u32 = u32::MAX;
/// The last write, the last other access, and an earlier access that was not ordered before that one.
pub(crate) const CELL_WORDS: u32 = 3;

pub(crate) const TICK: u32 = 0;
pub(crate) const SHARED_CELLS: u32 = 1;
pub(crate) const SHARED_WORKGROUPS: u32 = 2;
pub(crate) const SUBGROUP_SIZE: u32 = 3;
pub(crate) const REPORTS: u32 = 4;
/// The site, the row, three details, the workgroup, the local index, and the three workgroup counts.
pub(crate) const REPORT_WORDS: u32 = 10;
pub(crate) const ROWS: u32 = REPORTS + Fault::ALL.len() as u32 * REPORT_WORDS;
pub(crate) const ROW_WORDS: u32 = Column::AddressHigh as u32 + 1;

/// The words of a row. [`Shadowed`] explains them.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    Bytes,
    Cells,
    Marks,
    FloatChannels,
    Width,
    Height,
    Depth,
    TexelBytes,
    AddressLow,
    AddressHigh,
}

/// The kinds of report. One comes before those that it can cause, and the first that a dispatch has is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Its details are the index and the length.
    Index,
    /// Its details are the index into the open array, and the offset in bytes.
    Overrun,
    /// Its details are the three coordinates.
    TexelOverrun,
    /// Its details are the other access's stamp, and the offset.
    Race,
    /// Its second detail is the offset.
    Unwritten,
    /// Its details are whether it is a NaN, and the offset.
    NotFinite,
}

impl Fault {
    pub const ALL: [Self; 6] =
        [Self::Index, Self::Overrun, Self::TexelOverrun, Self::Race, Self::Unwritten, Self::NotFinite];

    /// Where its report starts in the table.
    pub fn report(self) -> u32 {
        REPORTS + self as u32 * REPORT_WORDS
    }
}

/// What to add to a shader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checks {
    /// Whether to look for accesses out of bounds, races and reads of unwritten memory.
    pub memory: bool,
    /// Whether to look for writes of a NaN or an infinity.
    pub floats: bool,
    /// What goes before the tick at the start of each `debugPrintfEXT` line.
    pub printf_name: Option<String>,
    /// Whether two descriptors may show the same bytes, so that one that is only read can race too.
    pub has_aliases: bool,
    /// Whether any descriptor may show scratch memory.
    pub has_scratch: bool,
    /// How many addresses of tensors the dispatch is given. Their rows follow those of the descriptors.
    pub addresses: u32,
}

/// What the host must know of the checks in a module.
#[derive(Debug, Default)]
pub struct Probes {
    /// Whether it takes shadow memory.
    pub has_shadow: bool,
    /// For each descriptor, whether the shader may write it in a way that leaves no marks.
    pub writes_unseen: Vec<bool>,
    /// The bytes of a buffer that one cell stands for: 1, 2 or 4. An image or a texel buffer has a cell for each texel.
    pub cell_bytes: u32,
    /// The cells of one workgroup's shared memory.
    pub(crate) shared_cells: u32,
    pub(crate) local_size: [u32; 3],
    pub(crate) sites: Vec<Site>,
}

/// A descriptor or an address, with its places in shadow memory, which are counted in words.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shadowed {
    /// The bytes that are bound.
    pub bytes: u32,
    /// Where the cell of its first byte is, if it is checked for races.
    pub cells: Option<u32>,
    /// Where the mark of its first word is, if it is scratch memory.
    pub marks: Option<u32>,
    /// How many channels of a texel must stay finite. For a buffer, any number but 0 stands for all its floats.
    pub float_channels: u32,
    /// The texels along each axis, if it has texels.
    pub extent: [u32; 3],
    /// The size of one of those.
    pub texel_bytes: u32,
}

impl Probes {
    /// The first bytes of the table, which [`Self::start_run`] writes and [`Self::finding`] reads.
    pub const HEAD_BYTES: u64 = 4 * ROWS as u64;

    /// The words of shadow memory for the cells of `bytes`, where each cell stands for `cell_bytes`.
    pub fn cell_words(bytes: u64, cell_bytes: u64) -> u64 {
        bytes.div_ceil(cell_bytes.max(1)) * u64::from(CELL_WORDS)
    }

    /// The words of shadow memory for one workgroup's shared memory.
    pub fn shared_words(&self) -> u64 {
        u64::from(self.shared_cells) * u64::from(CELL_WORDS)
    }

    /// The table of a dispatch, in which the first `shared_workgroups` have cells from word `shared_cells` on.
    pub fn table(rows: &[Shadowed], shared_cells: u32, shared_workgroups: u32, subgroup_size: u32) -> Vec<u8> {
        let mut words = vec![0; ROWS as usize];
        words[SHARED_CELLS as usize] = shared_cells;
        words[SHARED_WORKGROUPS as usize] = shared_workgroups;
        words[SUBGROUP_SIZE as usize] = subgroup_size.max(1);
        for &Shadowed { bytes, cells, marks, float_channels, extent: [x, y, z], texel_bytes } in rows {
            let [cells, marks] = [cells, marks].map(|first| first.unwrap_or(NOWHERE));
            let row: [u32; ROW_WORDS as usize] = [bytes, cells, marks, float_channels, x, y, z, texel_bytes, 0, 0];
            words.extend(row);
        }
        words.into_iter().flat_map(u32::to_ne_bytes).collect()
    }

    /// The bytes of a table that hold the address of `row`, lowest first.
    pub fn address_bytes(row: usize) -> Range<u64> {
        let start = 4 * (u64::from(ROWS) + row as u64 * u64::from(ROW_WORDS) + Column::AddressLow as u64);
        start..start + 8
    }

    /// Readies the head of a table for a run in `tick`.
    pub fn start_run(head: &mut [u8], tick: u32) {
        for (position, word) in (0..ROWS).zip(head.as_chunks_mut().0) {
            match position {
                TICK => *word = tick.to_ne_bytes(),
                REPORTS.. => *word = [0; 4],
                _ => {}
            }
        }
    }
}
