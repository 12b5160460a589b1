// out = relu(maximum + bias), where `bias` may be null and RELU false. `choices`, unless null, gets the tap
// that the gradient goes back to, or TAPS, which is none, where the relu stops it.
template <class W, bool RELU, class T, class Choice>
INLINE void max_pool(int block, T* out, const T* x, const float* bias, Choice* choices) {
    const Eight<W::PLACES, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float best[8], values[8];
    int choice[8] = {};
    bool first = true;
#pragma unroll 4
    for (int tap = 0; tap < W::TAPS; tap++) {
        const int pixel = W::pixel(mine.row, tap);
        if (W::PADDED && pixel < 0) continue;
        load_vector(values, x + pixel * W::PITCH + mine.column, 8);
#pragma unroll
        for (int k = 0; k < 8; k++)
            if (first || values[k] > best[k] || values[k] != values[k]) best[k] = values[k], choice[k] = tap;
        first = false;
    }
    if (bias) load_vector(values, bias + mine.column, 8);
#pragma unroll
    for (int k = 0; k < 8; k++) {
        if (bias) best[k] += values[k];
        if (RELU && !(best[k] > 0)) best[k] = maximum(best[k], 0), choice[k] = W::TAPS;
    }
    store_vector(out + mine.offset, best, mine.count);
    if (choices) store_vector(choices + mine.offset, choice, mine.count);
}

template <class W, class T, class Choice>
INLINE void max_pool_gradient(int block, T* dx, const T* dy, const Choice* choices) {
    const Eight<W::PIXELS, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float total[8] = {};
    W::covering(mine.row, [&](int place, int tap) {
        float values[8];
        int choice[8];
        load_vector(values, dy + place * W::PITCH + mine.column, 8);
        load_vector(choice, choices + place * W::PITCH + mine.column, 8);
#pragma unroll
        for (int k = 0; k < 8; k++) total[k] += choice[k] == tap ? values[k] : 0;
    });
    store_vector(dx + mine.offset, total, mine.count);
}

template <int TAPS, class T> INLINE void add_share(float (&total)[8], const T* from) {
    float values[8];
    load_vector(values, from, 8);
#pragma unroll
    for (int k = 0; k < 8; k++) total[k] += values[k] * (1.0f / TAPS);
}

template <class W, class T> INLINE void mean_pool(int block, T* out, const T* x) {
    const Eight<W::PLACES, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float total[8] = {};
#pragma unroll 8
    for (int tap = 0; tap < W::TAPS; tap++) {
        const int pixel = W::pixel(mine.row, tap);
        if (!W::PADDED || pixel >= 0) add_share<W::TAPS>(total, x + pixel * W::PITCH + mine.column);
    }
    store_vector(out + mine.offset, total, mine.count);
}

template <class W, class T> INLINE void mean_pool_gradient(int block, T* dx, const T* dy) {
    const Eight<W::PIXELS, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float total[8] = {};
    W::covering(mine.row, [&](int place, int) { add_share<W::TAPS>(total, dy + place * W::PITCH + mine.column); });
    store_vector(dx + mine.offset, total, mine.count);
}
