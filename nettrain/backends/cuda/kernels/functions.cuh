// Elementwise functions from the hardware's approximations, for plans that round to bf16 or tf32 anyway.
// With the library's exact ones, arithmetic would take longer than memory does. All of them keep NaN.

INLINE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }
INLINE float quick_logistic(float x) { return quick_reciprocal(1 + quick_exp(-x)); }

// Within 7e-7. The polynomial is a fit of log₂(1 − erf a) / a, and falls without bound.
INLINE float quick_erf(float x) {
    const float a = fabsf(x);
    const float slope = (((-0.0029441572f * a + 0.02959004f) * a - 0.14866562f) * a - 0.91850936f) * a - 1.627889f;
    return copysignf(1 - quick_exp2(slope * a), x);
}

INLINE float exp_of(float x) { return EXACT_FUNCTIONS ? expf(x) : quick_exp(x); }
INLINE float erf_of(float x) { return EXACT_FUNCTIONS ? erff(x) : quick_erf(x); }
