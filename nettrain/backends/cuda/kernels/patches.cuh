// A row of `patches` for each place of the window: the numbers under it, in the order of the weight's rows.
// The pixels of x lie PITCH apart.
template <class W, long long PITCH, class T> INLINE void unfold(int block, T* patches, const T* x) {
    const Eight<W::PLACES, W::TAPS * W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float values[8];
#pragma unroll
    for (int k = 0; k < 8; k++) {
        const long long at = W::template number<PITCH>(W::corner(mine.row), mine.column + k);
        values[k] = k < mine.count && at >= 0 ? widen(x[at]) : 0;
    }
    store_vector(patches + mine.offset, values, mine.count);
}

// The gradient of `unfold`.
template <class W, class T> INLINE void fold(int block, T* dx, const T* dpatches) {
    constexpr long long PATCH = (W::TAPS * W::CHANNELS + 7) / 8 * 8;
    const Eight<W::PIXELS, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float total[8] = {};
    typename W::template Cell<1>(mine.row).covering([&](int place, const int* tap) {
        if (*tap < 0) return;
        float values[8];
        load_each(values, dpatches + place * PATCH + *tap * W::CHANNELS + mine.column, mine.count);
#pragma unroll
        for (int k = 0; k < 8; k++) total[k] += values[k];
    });
    store_vector(dx + mine.offset, total, mine.count);
}
