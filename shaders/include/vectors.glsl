// WIDTH neighbouring elements of type T: STORED in memory, and FLOATS in arithmetic. WIDTH is 1, 2 or 4.

#if WIDTH == 1
#define FLOATS float
#define STORED T
#define AS_VEC4(floats) vec4(floats, 0.0, 0.0, 0.0)
#elif WIDTH == 2
#define FLOATS vec2
#define STORED T2
#define AS_VEC4(floats) vec4(floats, 0.0, 0.0)
#else
#define FLOATS vec4
#define STORED T4
#define AS_VEC4(floats) (floats)
#endif
