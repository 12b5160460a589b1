// Along one axis of the source: the pixels before and after a point, and how near the second is.
struct Between {
    int before, after;
    float share;

    INLINE Between(const float* terms, float down, float across, int side, bool nearest) {
        const float wanted = terms[0] * down + terms[1] * across + (terms[2] + (side - 1) * 0.5f);
        float place = fminf(fmaxf(wanted, 0), side - 1);  // The edge goes on outside the image.
        if (nearest) place = floorf(place + 0.5f);
        before = floorf(place), after = ceilf(place), share = place - before;
    }
};

// Resamples flat images as plan/images.py describes.
template <int BATCH, int HEIGHT, int WIDTH, int CHANNELS, bool NEAREST>
INLINE void warp(int block, float* out, const float* images, const float* maps) {
    constexpr long long PITCH = (HEIGHT * WIDTH * CHANNELS + 7) / 8 * 8;
    const Eight<BATCH, HEIGHT * WIDTH * CHANNELS> mine(block);
    if (!mine.exists) return;
    float map[8], values[8];
    load_vector(map, maps + mine.row * 8LL, 6);
#pragma unroll
    for (int k = 0; k < 8; k++) {
        const int pixel = (mine.column + k) / CHANNELS;
        const float down = pixel / WIDTH - (HEIGHT - 1) * 0.5f, across = pixel % WIDTH - (WIDTH - 1) * 0.5f;
        const Between rows(map, down, across, HEIGHT, NEAREST), columns(map + 3, down, across, WIDTH, NEAREST);
        const auto along = [&](int row) {
            const float* line = images + mine.row * PITCH + row * WIDTH * CHANNELS + (mine.column + k) % CHANNELS;
            const float left = line[columns.before * CHANNELS];
            return left + (line[columns.after * CHANNELS] - left) * columns.share;
        };
        const float above = along(rows.before);
        values[k] = above + (along(rows.after) - above) * rows.share;
    }
    store_vector(out + mine.offset, values, mine.count);
}
