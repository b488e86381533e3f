// The digits of keys, for one pass of the radix sort. Keys are read as words, so none needs 64-bit arithmetic.

#if KEY_WORDS == 2
#define KEY uvec2
#else
#define KEY uint
#endif
#define DIGITS 256u
#define TILE (ITEMS * LOCAL)
#define SIGN 0x80000000u

layout(binding = 1) readonly buffer Keys { KEY keys[]; };

// The bits of a float as a number of the same order, with the zeros equal and every NaN last.
uint float_order(uint key) {
    uint size = key & ~SIGN;
    if (size > 0x7f800000u) return ~0u;
    return key > SIGN ? ~key : size | SIGN;
}

uvec2 float_order(uvec2 key) {
    uint size = key.y & ~SIGN, has_low = min(key.x, 1);
    if ((size | has_low) > 0x7ff00000u) return uvec2(~0u);
    return (key.y | has_low) > SIGN ? ~key : uvec2(key.x, size | SIGN);
}

uint word_at(uint key, uint shift) { return key; }
uint word_at(uvec2 key, uint shift) { return shift < 32 ? key.x : key.y; }

// `flip` has the sign of a signed integer, in the pass that meets it.
uint digit_at(KEY key, uint shift, uint mask, uint flip) {
#if IS_FLOAT
    key = float_order(key);
#endif
    return (word_at(key, shift) >> shift % 32 & mask) ^ flip;
}

// The digit of the pass that the push constants describe.
#define digit_of(key) digit_at(key, shift, mask, flip)
