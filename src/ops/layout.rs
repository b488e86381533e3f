//! The order of the axes of a batch of images.

/// The order of the axes of a batch of images. A tensor's shape lists them in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Channels first: `[N, C, H, W]`.
    #[default]
    Nchw,
    /// Channels last: `[N, H, W, C]`.
    Nhwc,
}

impl Layout {
    pub(crate) fn is_nhwc(self) -> bool {
        self == Self::Nhwc
    }

    /// Puts something of N, C, H and W in this order.
    pub(crate) fn arrange<T>(self, [n, c, h, w]: [T; 4]) -> [T; 4] {
        if self.is_nhwc() { [n, h, w, c] } else { [n, c, h, w] }
    }

    /// N, C, H and W of a shape in this order.
    pub(crate) fn sizes(self, shape: [u64; 4]) -> [u64; 4] {
        if self.is_nhwc() { [0, 3, 1, 2].map(|axis| shape[axis]) } else { shape }
    }

    pub(crate) fn axis_names(self) -> [&'static str; 4] {
        self.arrange(["N", "C", "H", "W"])
    }

    /// The row-major position of an element. Both arguments are in the order N, C, H, W.
    pub(crate) fn position(self, sizes: [u64; 4], place: [u64; 4]) -> usize {
        let axes = self.arrange(sizes).into_iter().zip(self.arrange(place));
        axes.fold(0, |position, (len, coordinate)| position * len + coordinate) as usize
    }

    /// The N, C, H and W of the element at a row-major position.
    pub(crate) fn place(self, sizes: [u64; 4], position: usize) -> [u64; 4] {
        let [_, b, c, d] = self.arrange(sizes);
        let position = position as u64;
        self.sizes([position / d / c / b, position / d / c % b, position / d % c, position % d])
    }
}
