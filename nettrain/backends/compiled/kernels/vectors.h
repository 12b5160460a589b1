// Vectors as wide as the processor's, in the notation that GCC and Clang share.
// The few instructions that it lacks are written as assembly, since <immintrin.h> takes long to read.

#include <string.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#if (LANES == 16 && defined(__AVX512F__)) || (LANES == 8 && defined(__AVX__))
#define AVX
#define IN_REGISTER "v"
#elif LANES == 4 && defined(__SSE2__)
#define SSE
#define IN_REGISTER "x"
#elif LANES == 4 && defined(__aarch64__)
#define NEON
#define IN_REGISTER "w"
#else
#define IN_REGISTER "m"
#endif

#define INLINE static inline __attribute__((always_inline))
#define VECTOR(type, lanes) type __attribute__((vector_size(lanes * sizeof(type))))
#define AT(vector, address) \
    (((struct __attribute__((packed, may_alias)) { vector value; } *)(address))->value)

typedef VECTOR(float, LANES) floats;
typedef VECTOR(double, LANES) doubles;
typedef VECTOR(int, LANES) ints;
typedef VECTOR(unsigned, LANES) words;
typedef ints mask;  // all bits set in the lanes where something holds

typedef VECTOR(float, 4) four;
typedef VECTOR(int, 4) four_ints;

#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (four_ints){__VA_ARGS__})
#endif

#define FOR_UNROLLED(index, count) UNROLLED for (int index = 0; index < (count); index++)

// Writes four numbers from each of four rows as four columns.
INLINE void transpose_four(float *to, long pitch, const float *const from[4], long at) {
    four p = AT(four, from[0] + at), q = AT(four, from[1] + at);
    four r = AT(four, from[2] + at), s = AT(four, from[3] + at);
    four low[] = {SHUFFLE(p, q, 0, 4, 1, 5), SHUFFLE(r, s, 0, 4, 1, 5)};
    four high[] = {SHUFFLE(p, q, 2, 6, 3, 7), SHUFFLE(r, s, 2, 6, 3, 7)};
    AT(four, to) = SHUFFLE(low[0], low[1], 0, 1, 4, 5);
    AT(four, to + pitch) = SHUFFLE(low[0], low[1], 2, 3, 6, 7);
    AT(four, to + 2 * pitch) = SHUFFLE(high[0], high[1], 0, 1, 4, 5);
    AT(four, to + 3 * pitch) = SHUFFLE(high[0], high[1], 2, 3, 6, 7);
}

// Runs the statements for each vector of a row, with `column` at its start and `count` of its lanes in use.
#define FOR_VECTORS(first, end, ...)                     \
    do {                                                 \
        long column = first;                             \
        for (; column + LANES <= end; column += LANES) { \
            enum { count = LANES };                      \
            __VA_ARGS__;                                 \
        }                                                \
        if (column < end) {                              \
            const int count = end - column;              \
            __VA_ARGS__;                                 \
        }                                                \
    } while (0)

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE long greatest(long a, long b) { return a > b ? a : b; }

INLINE floats splat(float x) { return x - (floats){}; }  // Adding zero would turn -0 into 0.
INLINE ints splat_ints(int x) { return x + (ints){}; }

INLINE ints lane_numbers(void) {
    static const int numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return AT(ints, numbers);
}

INLINE mask first_lanes(int count) {
    return count == LANES ? splat_ints(-1) : (mask)(lane_numbers() < count);
}

INLINE floats choose(mask condition, floats a, floats b) {
    return (floats)(((ints)a & condition) | ((ints)b & ~condition));
}

INLINE int any(mask lanes) {
#if defined(AVX) && LANES == 8
    int signs;
    __asm__("vmovmskps %1, %0" : "=r"(signs) : "x"(lanes));
    return signs;
#elif defined(AVX)
    unsigned short bits;
    __asm__("vptestmd %1, %1, %0" : "=k"(bits) : "v"(lanes));
    return bits;
#else
    typedef VECTOR(long, LANES / 2) pairs;
    long found = 0;
    FOR_UNROLLED (pair, LANES / 2) found |= ((pairs)lanes)[pair];
    return found != 0;
#endif
}

// Both give NaN where x is NaN. The bound must not be.

INLINE floats at_least(floats x, floats bound) {
#if defined(AVX)
    __asm__("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
#else
    return choose(x < bound, bound, x);
#endif
}

INLINE floats at_most(floats x, floats bound) {
#if defined(AVX)
    __asm__("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
#else
    return choose(x > bound, bound, x);
#endif
}

// Hides where x came from, so that the compiler can neither fuse a product with a sum nor repeat a load.
INLINE floats opaque(floats x) {
    __asm__("" : "+" IN_REGISTER(x));
    return x;
}

INLINE floats square_root(floats x) {
#if defined(AVX)
    __asm__("vsqrtps %0, %0" : "+v"(x));
#elif defined(SSE)
    __asm__("sqrtps %0, %0" : "+x"(x));
#elif defined(NEON)
    __asm__("fsqrt %0.4s, %0.4s" : "+w"(x));
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
#endif
    return x;
}

// Loads and stores touch only the first `count` numbers: the next may be another thread's, or on no page.

INLINE floats load(const void *from, int count) {
    if (__builtin_constant_p(count) && count == LANES) return AT(floats, from);
    floats x = {};
#if defined(AVX) && LANES == 16
    __asm__("vmovups %1, %0%{%2%}%{z%}"
            : "=v"(x)
            : "m"(AT(floats, from)), "Yk"((unsigned short)((1 << count) - 1)));
#elif defined(AVX)
    __asm__("vmaskmovps %1, %2, %0" : "=x"(x) : "m"(AT(floats, from)), "x"(lane_numbers() < count));
#else
    FOR_UNROLLED (lane, LANES)
        if (lane < count) x[lane] = ((const float *)from)[lane];
#endif
    return x;
}

INLINE void store(void *to, floats x, int count) {
    if (__builtin_constant_p(count) && count == LANES) {
        AT(floats, to) = x;
        return;
    }
#if defined(AVX) && LANES == 16
    __asm__("vmovups %1, %0%{%2%}" : "+m"(AT(floats, to)) : "v"(x), "Yk"((unsigned short)((1 << count) - 1)));
#elif defined(AVX)
    __asm__("vmaskmovps %1, %2, %0" : "+m"(AT(floats, to)) : "x"(x), "x"(lane_numbers() < count));
#else
    FOR_UNROLLED (lane, LANES)
        if (lane < count) ((float *)to)[lane] = x[lane];
#endif
}
