// A row of `patches` for each place of the window: the numbers under it, in the order of the weight's rows.
template <class W, class T> INLINE void unfold(int block, T* patches, const T* x) {
    const Eight<W::PLACES, W::TAPS * W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float values[8];
#pragma unroll
    for (int k = 0; k < 8; k++) {
        const int pixel = k < mine.count ? W::pixel(mine.row, (mine.column + k) / W::CHANNELS) : -1;
        values[k] = pixel < 0 ? 0 : widen(x[pixel * W::PITCH + (mine.column + k) % W::CHANNELS]);
    }
    store_vector(patches + mine.offset, values, mine.count);
}

// The gradient of `unfold`.
template <class W, class T> INLINE void fold(int block, T* dx, const T* dpatches) {
    constexpr long long PATCH = (W::TAPS * W::CHANNELS + 7) / 8 * 8;
    const Eight<W::PIXELS, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float total[8] = {};
    W::covering(mine.row, [&](int place, int tap) {
        float values[8];
        load_each(values, dpatches + place * PATCH + tap * W::CHANNELS + mine.column, mine.count);
#pragma unroll
        for (int k = 0; k < 8; k++) total[k] += values[k];
    });
    store_vector(dx + mine.offset, total, mine.count);
}

// Our weight is (taps, channels, filters), and cuDNN's fast kernels want (filters, taps, channels).
template <class W, int FILTERS, class T> INLINE void filters_first(int block, T* theirs, const T* ours) {
    constexpr long long PITCH = (FILTERS + 7) / 8 * 8;
    const Eight<PITCH * W::TAPS, W::CHANNELS> mine(block);  // The padding counts as filters of zeros there.
    if (!mine.exists) return;
    const T* from = ours + (mine.row % W::TAPS * W::CHANNELS + mine.column) * PITCH + mine.row / W::TAPS;
    float values[8];
#pragma unroll
    for (int k = 0; k < 8; k++) values[k] = k < mine.count ? widen(from[k * PITCH]) : 0;
    store_vector(theirs + mine.offset, values, mine.count);
}

template <class W, int FILTERS, class T> INLINE void filters_last(int block, T* ours, const T* theirs) {
    const Eight<W::TAPS * W::CHANNELS, FILTERS> mine(block);
    if (!mine.exists) return;
    const T* from = theirs + (mine.column * W::TAPS + mine.row / W::CHANNELS) * W::PITCH + mine.row % W::CHANNELS;
    float values[8];
#pragma unroll
    for (int k = 0; k < 8; k++) values[k] = k < mine.count ? widen(from[k * W::TAPS * W::PITCH]) : 0;
    store_vector(ours + mine.offset, values, mine.count);
}
