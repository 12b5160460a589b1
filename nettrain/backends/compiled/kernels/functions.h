// The plan's primitives on vectors. Each is within a few units in the last place,
// and gives NaN or infinity where NumPy does.

#define INFINITE __builtin_inff()
#define ROUNDER 0x1.8p23f      // A sum with it is a whole number, which its low bits hold.
#define LN2_HIGH 0.693359375f  // so short that its product with any exponent is exact
#define LN2_LOW -2.12194440e-4f

INLINE floats absolute(floats x) { return (floats)((words)x & 0x7FFFFFFFu); }
INLINE floats times_sign_of(floats x, floats sign) {
    return (floats)((words)x ^ ((words)sign & 0x80000000u));
}
// A mask's set bits are a NaN.
INLINE floats maximum(floats a, floats b) { return (floats)((ints)at_least(a, b) | (b != b)); }
INLINE floats minimum(floats a, floats b) { return (floats)((ints)at_most(a, b) | (b != b)); }
INLINE floats sign(floats x) { return choose(x > 0, splat(1), choose(x < 0, splat(-1), x)); }
INLINE floats within(floats x, float low, float high) {
    return at_most(at_least(x, splat(low)), splat(high));
}
INLINE floats power_of_two(ints exponent) { return (floats)((words)(exponent + 127) << 23); }

INLINE floats floor_of(floats x) {
    floats nearest = times_sign_of(absolute(x) + 0x1p23f - 0x1p23f, x);
    return choose(absolute(x) < 0x1p23f, choose(nearest > x, nearest - 1, nearest), x);
}

// exp(x) = 2 ** exponent * (1 + the result)
INLINE floats exp_fraction(floats x, ints *exponent) {
    floats shifted = x * 1.44269504f + ROUNDER, whole = shifted - ROUNDER;
    floats r = x - whole * LN2_HIGH - whole * LN2_LOW, r2 = r * r;
    *exponent = (ints)((words)shifted - (words)splat(ROUNDER));
    floats high = 0.0416676f + r * 0.0083666975f + r2 * 0.0013858138f;
    return r + r2 * (0.49999997f + r * 0.16666542f + r2 * high);
}

INLINE floats exp_of(floats x) {
    ints exponent;
    floats fraction = exp_fraction(within(x, -105, 89), &exponent);
    // One factor could not reach the subnormal numbers, nor the largest.
    floats first = power_of_two(exponent >> 1), second = power_of_two(exponent - (exponent >> 1));
    return opaque((fraction * first + first) * second);
}

INLINE floats expm1_of(floats x) {
    ints exponent;
    floats fraction = exp_fraction(within(x, -20, 89), &exponent), half = power_of_two(exponent - 1);
    return choose(exponent == 0, fraction, 2 * (half * fraction + (half - 0.5f)));
}

INLINE floats tanh_of(floats x) {
    ints exponent;
    floats fraction = exp_fraction(minimum(2 * absolute(x), splat(20)), &exponent);
    floats scale = power_of_two(exponent), grown = scale * fraction + (scale - 1);
    return times_sign_of(grown / (grown + 2), x);
}

// Abramowitz and Stegun 7.1.26, as on the NumPy path.
INLINE floats erf_of(floats x) {
    floats t = 1 / (1 + 0.3275911f * absolute(x));
    floats tail =
        0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    return times_sign_of(absolute(1 - t * tail * exp_of(-x * x)), x);
}

// With x = 2 ** exponent * m and s = (m - 1) / (m + 1), log(m) = 2 (s + s ** 3 / 3 + s ** 5 / 5 + ...).
INLINE floats log_of(floats x) {
    mask subnormal = x < 0x1p-126f;
    words bits = (words)choose(subnormal, x * 0x1p23f, x);
    ints exponent = (ints)(bits - (words)splat(0.70710678f)) >> 23;
    floats f = (floats)(bits - ((words)exponent << 23)) - 1, s = f / (f + 2), s2 = s * s;
    floats rest = s2 * (2.0f / 3 + s2 * (2.0f / 5 + s2 * (2.0f / 7 + s2 * (2.0f / 9))));
    floats whole = __builtin_convertvector(exponent - (subnormal & 23), floats);
    floats result = whole * LN2_HIGH + (whole * LN2_LOW + (f - s * (f - rest)));
    floats special = choose(x == 0, splat(-INFINITE), choose(x < 0, splat(__builtin_nanf("")), x));
    return choose((x > 0) & (x < INFINITE), result, special);
}

INLINE floats log1p_of(floats x) {
    floats sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return log_of(sum) + choose((sum > 0) & (sum < INFINITE), lost, splat(0));
}

static __attribute__((noinline, cold, unused)) floats far_sine(floats x, floats near, int cosine) {
    for (int lane = 0; lane < LANES; lane++)
        if (__builtin_fabsf(x[lane]) > 8192)
            near[lane] = cosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
    return near;
}

// Takes the nearest zero of the function from x, with pi in pieces whose products are exact up to 8192.
INLINE floats sine(floats x, int cosine) {
    floats shifted = (cosine ? x * 0.318309886f + 0.5f : x * 0.318309886f) + ROUNDER;
    floats zero = shifted - ROUNDER - (cosine ? 0.5f : 0);
    floats r = x - zero * 0x1.92p1f - zero * 0x1.fb4p-11f - zero * 0x1.444p-23f - zero * 0x1.68c234p-38f,
           r2 = r * r;
    floats rest = -0.1666666f + r2 * (0.008333058f + r2 * (-0.00019809006f + r2 * 2.6044904e-06f));
    floats near = (floats)((words)(r + r * r2 * rest) ^ (words)shifted << 31);
    return any(absolute(x) > 8192) ? far_sine(x, near, cosine) : near;
}

static __attribute__((noinline, unused)) floats power(floats x, floats exponent) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_powf(x[lane], exponent[lane]);
    return x;
}

// The random numbers of plan/random.py.

INLINE words scramble(words x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

INLINE words derive(words key, words counter) { return scramble(scramble(counter) + key); }
INLINE floats uniform(words bits) { return __builtin_convertvector((ints)(bits >> 8), floats) * 0x1p-24f; }

// Reductions over the lanes, always in the same order.

INLINE four combined(four a, four b, int highest) {
    four_ints taken = (a < b) | (b != b);
    return highest ? (four)(((four_ints)b & taken) | ((four_ints)a & ~taken)) : a + b;
}

INLINE float reduced(floats x, int highest) {
    union {
        floats whole;
        four parts[LANES / 4];
    } lanes = {x};
    four folded = lanes.parts[0];
    FOR_UNROLLED (part, LANES / 4 - 1) folded = combined(folded, lanes.parts[part + 1], highest);
    folded = combined(folded, SHUFFLE(folded, folded, 2, 3, 0, 1), highest);
    return combined(folded, SHUFFLE(folded, folded, 1, 0, 3, 2), highest)[0];
}

// Two moments in 16 bits, as plan/packing.py defines them. Like all operands, the bits travel as a float.

INLINE words encoded(floats x, float offset, words dither, int dropped, int largest) {
    const ints code = (ints)(((words)(absolute(x) + offset) - (words)splat(offset) + dither) >> dropped);
    return (words)choose(code < largest, (floats)code, (floats)splat_ints(largest));
}

INLINE floats decoded(words code, float offset, int dropped) {
    return (floats)((code << dropped) + (words)splat(offset)) - offset;
}

INLINE words whole(floats x) { return (words)__builtin_convertvector(x, ints); }

INLINE floats pack_moments(floats ratio, floats square, floats noise, floats place) {
    const words dither = (whole(noise * 0x1p24f) << 8) + whole(place) * 0x9e3779b9u;
    const words packed = (words)ratio >> 31 << 15 | encoded(ratio, 1, dither & 0xfffff, 20, 63) << 9 |
                         encoded(square, 0x1p-80f, dither >> 11, 21, 511);
    return __builtin_convertvector((ints)packed, floats);
}

INLINE floats unpack_ratio(floats packed) {
    return (floats)((words)decoded(whole(packed) >> 9 & 63, 1, 20) | whole(packed) >> 15 << 31);
}

INLINE floats unpack_square(floats packed) { return decoded(whole(packed) & 511, 0x1p-80f, 21); }
