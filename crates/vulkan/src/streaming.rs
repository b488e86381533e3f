//! A copy for data that the processor will not read again soon, such as a large upload.

/// Copies between slices of one length, past the caches where the processor can.
///
/// An ordinary store first reads the line that it overwrites, which wastes a third of the memory's
/// bandwidth. `memcpy` avoids that only for copies far larger than one thread's share.
pub fn copy_past_caches(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

        let (head, body, tail) = bytemuck::pod_align_to_mut::<u8, u128>(to);
        let (from_head, from) = from.split_at(head.len());
        let (from_body, from_tail) = from.split_at(size_of_val(body));
        head.copy_from_slice(from_head);
        tail.copy_from_slice(from_tail);
        const { assert!(align_of::<u128>() == align_of::<__m128i>()) };
        // SAFETY: every x86-64 has SSE2, each target is an aligned 16 bytes that we may write, and
        // the fence comes before anything else can see them.
        unsafe {
            for (to, from) in body.iter_mut().zip(from_body.as_chunks::<16>().0) {
                _mm_stream_si128(std::ptr::from_mut(to).cast(), std::mem::transmute::<[u8; 16], __m128i>(*from));
            }
            _mm_sfence();
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_alignment_and_length_is_copied_exactly() {
        let from: Vec<u8> = (1..=100).collect();
        for (start, len) in (0..20).flat_map(|start| (0..70).map(move |len| (start, len))) {
            let mut to = [0; 100];
            super::copy_past_caches(&from[3..3 + len], &mut to[start..start + len]);
            assert_eq!(to.to_vec(), [&vec![0; start], &from[3..3 + len], &vec![0; 100 - start - len]].concat());
        }
    }
}
