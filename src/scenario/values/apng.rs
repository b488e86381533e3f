//! The pieces of an animated PNG, made from the PNG file of each frame.
//!
//! The `png` crate must know the count of frames before it writes the first, and cannot go on with a file. So it only
//! compresses each frame, and the chunks are put together here. Every frame has one chunk of control and one of data.

use crate::scenario::problem::{Result, refuse};

/// The signature and the `IHDR` chunk. The chunk that counts the frames comes next.
pub const HEADER_BYTES: usize = 33;
/// The most that a chunk's length or its sequence number may be.
const MOST: u64 = i32::MAX as u64;
const FRAMES_PER_SECOND: u16 = 25;

/// The chunk that counts the frames. The animation repeats for ever.
pub fn count_chunk(frames: u64) -> Vec<u8> {
    chunk(b"acTL", &[&(frames as u32).to_be_bytes(), &[0; 4]])
}

/// The last chunk of a file.
pub fn end_chunk() -> Vec<u8> {
    chunk(b"IEND", &[])
}

/// What the `nth` frame adds to the file. The first brings the file's header.
pub fn frame(png: &[u8], nth: u64) -> Result<Vec<u8>> {
    let Some((header, chunks)) = png.split_first_chunk::<HEADER_BYTES>() else { refuse!("the frame has no header") };
    let pixels = compressed_pixels(chunks);
    if pixels.len() as u64 > MOST - 4 {
        refuse!("the frame takes {} bytes; the limit is {}", pixels.len(), MOST - 4);
    }
    if nth > MOST / 2 {
        refuse!("the animation has {nth} frames, which is the limit");
    }
    let sequence = 2 * nth as u32;
    let size = &header[16..24];
    let corner = [0; 8];
    let delay = [1, FRAMES_PER_SECOND].map(u16::to_be_bytes).concat();
    // Each frame replaces all of the one before it, even where it is transparent.
    let dispose_and_blend = [0, 0];
    let control =
        chunk(b"fcTL", &[&sequence.saturating_sub(1).to_be_bytes(), size, &corner, &delay, &dispose_and_blend]);
    Ok(match nth {
        0 => [header.to_vec(), count_chunk(1), control, chunk(b"IDAT", &[&pixels])].concat(),
        _ => [control, chunk(b"fdAT", &[&sequence.to_be_bytes(), &pixels])].concat(),
    })
}

/// The contents of all the `IDAT` chunks.
fn compressed_pixels(mut chunks: &[u8]) -> Vec<u8> {
    let mut pixels = Vec::new();
    while let Some((length, rest)) = chunks.split_first_chunk()
        && let Some((kind, rest)) = rest.split_first_chunk()
        && let Some((contents, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        if kind == b"IDAT" {
            pixels.extend(contents);
        }
        chunks = rest.get(4..).unwrap_or_default();
    }
    pixels
}

fn chunk(kind: &[u8; 4], parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let mut chunk = [&(contents.len() as u32).to_be_bytes()[..], kind, &contents].concat();
    chunk.extend(crc32fast::hash(&chunk[4..]).to_be_bytes());
    chunk
}
