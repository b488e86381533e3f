// What follows a layer's sums: its bias, its residual and its activation. It needs `vectors.glsl`, and takes
// bindings 4 and 5.
// With none of the three it declares nothing, so that a shader is the same as one without it.

#define HAS_EPILOGUE (HAS_BIAS || HAS_RESIDUAL || ACTIVATION != 0)

#if HAS_EPILOGUE
#include "activation.glsl"

#if HAS_BIAS && OUT_NHWC
layout(binding = 4) readonly buffer Bias { STORED bias[]; };
#elif HAS_BIAS
layout(binding = 4) readonly buffer Bias { T bias[]; };
#endif
#if HAS_RESIDUAL
layout(binding = 5) readonly buffer Residual { STORED residual[]; };
#endif

// The outputs to store at `index`, whose first is in `channel`. With OUT_NHWC the others are in the next channels.
FLOATS finished(FLOATS sums, uint index, uint channel) {
#if HAS_BIAS && OUT_NHWC
    sums += FLOATS(bias[channel / WIDTH]);
#elif HAS_BIAS
    sums += float(bias[channel]);
#endif
#if HAS_RESIDUAL
    sums += FLOATS(residual[index]);
#endif
#if WIDTH == 1
    sums = activated(sums);
#else
    [[unroll]] for (uint i = 0; i < WIDTH; i++) sums[i] = activated(sums[i]);
#endif
    return sums;
}
#else
#define finished(sums, index, channel) (sums)
#endif
