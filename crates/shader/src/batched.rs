//! A shader rewritten to run many instances in one dispatch, and the table that tells them apart.
//!
//! The table is a storage buffer: a row for each instance, with its push constants and workgroup counts, and then, if
//! they are listed, an entry for each workgroup, with its id and its instance.

/// Enough for any member of a push constant block.
const ROW_ALIGNMENT: u32 = 32;
pub(crate) const ENTRY_BYTES: u32 = 16;

/// How a workgroup finds its instance. A module does one or the other, since a branch between them costs an H100
/// half a microsecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// All instances have the same counts and one layer, and each is a layer of the batch. That needs no load.
    Stacked,
    /// The workgroups of all instances lie along x, and look themselves up.
    Listed,
}

impl Arrangement {
    /// The better one for instances with these workgroup counts.
    pub fn of(mut counts: impl Iterator<Item = [u32; 3]>) -> Self {
        let is_stacked = counts.next().is_some_and(|first| first[2] == 1 && counts.all(|other| other == first));
        if is_stacked { Self::Stacked } else { Self::Listed }
    }
}

/// Where a batched module finds its table, and how that is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchTable {
    pub(crate) binding: u32,
    pub(crate) capacity: u32,
    pub(crate) push_bytes: u32,
    pub(crate) arrangement: Arrangement,
}

/// Why a shader cannot be batched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unbatchable {
    /// It uses something that the rewriting does not cover.
    #[error("the shader has {0}")]
    Has(&'static str),
    /// The validator refused the result.
    #[error("the shader would not be valid once rewritten: {0}")]
    Invalid(String),
}

impl BatchTable {
    /// Its binding, in set 0.
    pub fn binding(&self) -> u32 {
        self.binding
    }

    /// The length of each array of descriptors.
    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    /// The table's bytes and the workgroups to dispatch, given each instance's workgroups and push constants.
    ///
    /// The instances suit the arrangement and the capacity, and their workgroups together fit along x.
    pub fn fill<'a>(&self, instances: impl Iterator<Item = ([u32; 3], &'a [u8])> + Clone) -> (Vec<u8>, [u32; 3]) {
        let all_counts = instances.clone().map(|(counts, _)| counts);
        let count = all_counts.clone().count();
        let first = all_counts.clone().next().unwrap_or_default();
        let is_stacked = self.arrangement == Arrangement::Stacked;
        let rows = match (is_stacked, self.push_bytes) {
            (true, 0) => 0,
            (true, _) => count,
            (false, _) => self.capacity as usize,
        };

        let mut bytes = vec![0; rows * self.row_bytes() as usize];
        for (row, (counts, push)) in bytes.chunks_exact_mut(self.row_bytes() as usize).zip(instances) {
            let (own_push, own_counts) = row.split_at_mut(self.counts_offset() as usize);
            let used = push.len().min(self.push_bytes as usize);
            own_push[..used].copy_from_slice(&push[..used]);
            own_counts[..12].copy_from_slice(counts.map(u32::to_le_bytes).as_flattened());
        }
        if is_stacked {
            return (bytes, [first[0], first[1], count as u32]);
        }

        let mut total = 0;
        for (instance, [width, height, depth]) in (0..).zip(all_counts) {
            for nth in 0..width * height * depth {
                let entry = [nth % width, nth / width % height, nth / width / height, instance];
                bytes.extend_from_slice(entry.map(u32::to_le_bytes).as_flattened());
            }
            total += width * height * depth;
        }
        (bytes, [total, 1, 1])
    }

    pub(crate) fn counts_offset(&self) -> u32 {
        self.push_bytes.next_multiple_of(ROW_ALIGNMENT)
    }

    pub(crate) fn row_bytes(&self) -> u32 {
        self.counts_offset() + ROW_ALIGNMENT
    }
}
