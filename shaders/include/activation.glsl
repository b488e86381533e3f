// The function that ACTIVATION names, with the two parameters whose bits are in ACTIVATION_BITS. NaN stays NaN.

#define ACTIVATION_IDENTITY 0
#define ACTIVATION_CLIP 1
#define ACTIVATION_TANH 2
#define ACTIVATION_SIGMOID 3
#define ACTIVATION_HARD_SIGMOID 4
#define ACTIVATION_HARD_SWISH 5

// It finds NaN by the bits, since drivers may assume that floats are numbers.
float clipped(float value, float lo, float hi) {
    return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u ? value : min(max(value, lo), hi);
}

float activated(float value) {
    vec2 parameters = uintBitsToFloat(ACTIVATION_BITS);
#if ACTIVATION == ACTIVATION_CLIP
    // As integers, the negative numbers lie below all NaNs. That halves the work of a plain ReLU.
    if (ACTIVATION_BITS == uvec2(0, 0x7f800000u)) return floatBitsToInt(value) <= int(0xff800000u) ? 0.0 : value;
    return clipped(value, parameters.x, parameters.y);
#elif ACTIVATION == ACTIVATION_TANH
    // Vulkan's own tanh may overflow far from 0, and lose every digit near it.
    float s = value * value, decay = exp(-2.0 * abs(value));
    float series = 1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0))));
    return abs(value) >= 0.25 ? sign(value) * (1.0 - decay) / (1.0 + decay) : value * series;
#elif ACTIVATION == ACTIVATION_SIGMOID
    // The exponent is never positive, so nothing overflows.
    float decay = exp(-abs(value));
    return (value >= 0.0 ? 1.0 : decay) / (1.0 + decay);
#elif ACTIVATION == ACTIVATION_HARD_SIGMOID
    return clipped(parameters.x * value + parameters.y, 0.0, 1.0);
#elif ACTIVATION == ACTIVATION_HARD_SWISH
    return value * clipped((value + 3.0) * (1.0 / 6.0), 0.0, 1.0);
#else
    return value;
#endif
}
