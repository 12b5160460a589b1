// out = relu(maximum of x × slope + bias), where each pointer but `out` and `x` may be null, and RELU false.
// `choices` gets the tap that the gradient goes back to, or TAPS, which is none, where the relu stops it.
// `chosen` gets the x under that tap.
template <class W, bool RELU, class T, class Choice>
INLINE void max_pool(int block, T* out, Choice* choices, T* chosen, const T* x, const float* slope, const float* bias) {
    const Eight<W::PLACES, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    float best[8], raw[8], slopes[8], values[8];
    int choice[8];
    const auto corner = W::corner(mine.row);
    if (slope) load_vector(slopes, slope + mine.column, 8);
#pragma unroll(W::TAPS > 9 ? 4 : W::TAPS)
    for (int turn = 0; turn < W::TAPS; turn++) {
        // Seeing a tap twice does no harm, and a branch would hold up the loads.
        const unsigned tap = W::nearest(corner, turn);
        load_vector(values, x + (corner.pixel + W::pixels_from_corner(tap)) * W::PITCH + mine.column, 8);
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const float value = slope ? values[k] * slopes[k] : values[k];
            if (turn == 0 || value > best[k] || value != value) best[k] = value, raw[k] = values[k], choice[k] = tap;
        }
    }
    if (bias) load_vector(values, bias + mine.column, 8);
#pragma unroll
    for (int k = 0; k < 8; k++) {
        if (bias) best[k] += values[k];
        if (RELU && !(best[k] > 0)) best[k] = maximum(best[k], 0), choice[k] = W::TAPS;
    }
    store_vector(out + mine.offset, best, mine.count);
    if (choices) store_vector(choices + mine.offset, choice, mine.count);
    if (chosen) store_vector(chosen + mine.offset, raw, mine.count);
}

// A thread takes a cell of 1 or 4 pixels, which share their loads. The epilogue is as in tile_product.cuh, for 8 columns.
template <class W, int SIDE, class T, class Choice, class Epilogue>
INLINE void max_pool_gradient(int block, const T* dy, const Choice* choices, Epilogue epilogue) {
    using Cell = typename W::template Cell<SIDE>;
    const Eight<Cell::COUNT, W::CHANNELS> mine(block);
    if (!mine.exists) return;
    const Cell cell(mine.row);
    const auto start = [&](int own) { return epilogue(max(cell.pixel(own % (SIDE * SIDE)), 0), mine.column); };
    const decltype(start(0)) finishes[] = {start(0), start(1), start(2), start(3)};
    float totals[SIDE * SIDE][8] = {};
    cell.covering([&](int place, const int* taps) {
        float values[8];
        int choice[8];
        load_vector(values, dy + place * W::PITCH + mine.column, 8);
        load_vector(choice, choices + place * W::PITCH + mine.column, 8);
#pragma unroll
        for (int own = 0; own < SIDE * SIDE; own++)
#pragma unroll
            for (int k = 0; k < 8; k++)
                if (choice[k] == taps[own]) totals[own][k] += values[k];
    });
#pragma unroll
    for (int own = 0; own < SIDE * SIDE; own++)
        if (cell.pixel(own) >= 0) finishes[own](totals[own]);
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
    typename W::template Cell<1>(mine.row).covering([&](int place, const int* tap) {
        if (*tap >= 0) add_share<W::TAPS>(total, dy + place * W::PITCH + mine.column);
    });
    store_vector(dx + mine.offset, total, mine.count);
}
