// Number types, loads and stores, and random bits. No CUDA header is included: they take seconds to compile.

#define INLINE __device__ __forceinline__

struct bf16 { unsigned short bits; };

template <class T> INLINE T widen(T x) { return x; }
INLINE float widen(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }

template <class T, class U> INLINE void narrow(T& to, U x) { to = x; }
template <class U> INLINE void narrow(bf16& to, U number) {
    const float x = number;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
    // To the nearest, ties to even. Rounding a NaN's bits could carry them into a number.
    const unsigned bits = __float_as_uint(x);
    to.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

INLINE unsigned two_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
#else
    bf16 first, second;
    narrow(first, low), narrow(second, high);
    return first.bits | unsigned(second.bits) << 16;
#endif
}

// fmaxf and fminf would turn NaN into a number, and so hide a run that has diverged.
#if __CUDA_ARCH__ >= 800
INLINE float maximum(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#else
INLINE float maximum(float a, float b) { return a > b || a != a ? a : b; }
#endif
INLINE float minimum(float a, float b) { return a < b || a != a ? a : b; }
INLINE float sign(float x) { return x > 0 ? 1.0f : x < 0 ? -1.0f : x; }
INLINE float lowest() { return __uint_as_float(0xff800000); }
INLINE bool is_finite(float x) { return fabsf(x) < -lowest(); }

// The alignment lets the compiler move the whole vector with one instruction.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T at[N]; };

// Of a thread's N columns, only the first `count` lie inside the matrix.
template <class R, class T, int N> INLINE void load_vector(R (&values)[N], const T* from, int count) {
    const Vector<T, N> vector = *reinterpret_cast<const Vector<T, N>*>(from);
#pragma unroll
    for (int k = 0; k < N; k++) values[k] = widen(vector.at[k]);
}

template <class R, class T, int N> INLINE void load_each(R (&values)[N], const T* from, int count) {
#pragma unroll
    for (int k = 0; k < N; k++) values[k] = k < count ? widen(from[k]) : 0;
}

template <class R, class T, int N> INLINE void store_vector(T* to, const R (&values)[N], int count) {
    Vector<T, N> vector;
#pragma unroll
    for (int k = 0; k < N; k++) narrow(vector.at[k], k < count ? values[k] : R(0));  // Padding stays zero.
    *reinterpret_cast<Vector<T, N>*>(to) = vector;
}

template <class R, class T, int N> INLINE void store_each(T* to, const R (&values)[N], int count) {
#pragma unroll
    for (int k = 0; k < N; k++)
        if (k < count) narrow(to[k], values[k]);
}

// The number at a position that is counted row by row, without the padding.
template <int COLUMNS, int PITCH, class T> INLINE float element(const T* matrix, long long position) {
    return widen(matrix[position / COLUMNS * PITCH + position % COLUMNS]);
}

// The same bits as plan/random.py gives on the host.
INLINE unsigned scramble(unsigned x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}
INLINE unsigned derive(unsigned key, unsigned counter) { return scramble(scramble(counter) + key); }
INLINE float uniform(unsigned bits) { return (bits >> 8) * (1.0f / (1 << 24)); }

// Two moments in 16 bits, as plan/packing.py defines them.
template <int DROPPED, unsigned LARGEST> INLINE unsigned encoded(float x, float offset, unsigned dither) {
    const unsigned bits = __float_as_uint(fabsf(x) + offset) - __float_as_uint(offset);
    return min(bits + dither, LARGEST << DROPPED) >> DROPPED;
}
template <int DROPPED> INLINE float decoded(unsigned code, float offset) {
    return __uint_as_float((code << DROPPED) + __float_as_uint(offset)) - offset;
}
INLINE unsigned pack_moments(float ratio, float square, float noise, unsigned place) {
    const unsigned dither = unsigned(noise * 0x1p32f) + place * 0x9e3779b9u;
    return __float_as_uint(ratio) >> 31 << 15 | encoded<20, 63>(ratio, 1, dither & 0xfffff) << 9 |
           encoded<21, 511>(square, 0x1p-80f, dither >> 11);
}
INLINE float unpack_ratio(unsigned packed) {
    return __uint_as_float(__float_as_uint(decoded<20>(packed >> 9 & 63, 1)) | packed >> 15 << 31);
}
INLINE float unpack_square(unsigned packed) { return decoded<21>(packed & 511, 0x1p-80f); }
