//! Counts of what the scheduler has done.

/// What the scheduler has done since it was installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Ticks. What blocking calls submit by themselves is not counted.
    pub ticks: u64,
    /// Ticks that the every-tick sequences skipped.
    pub skipped_ticks: u64,
    /// Calls of `vkQueueSubmit`.
    pub submits: u64,
    /// Command buffers recorded. A replayed tick adds none.
    pub recordings: u64,
    /// Dispatches of algorithms, as issued to the device. A batch counts once, and so does a fused group.
    pub dispatches: u64,
    /// Barriers between levels, as issued to the device.
    pub barriers: u64,
    /// Copy and fill commands issued to the device. A gathered group counts once.
    pub transfers: u64,
    /// Pipelines created for algorithms. Their batched and fused forms and the scheduler's own are not counted.
    pub pipelines: u64,
    /// Those of them for which the disk cache had the driver's data.
    pub cached_pipelines: u64,
    /// Shaders compiled from GLSL, rather than found in the disk cache.
    pub compiled_shaders: u64,
    /// Bytes that went to the device through staging memory.
    pub bytes_uploaded: u64,
    /// Bytes that came from the device through staging memory.
    pub bytes_downloaded: u64,
}
