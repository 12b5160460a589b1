// The work of one step of one sequence. There is so little that its time is that of waiting for memory, so
// each thread has many loads under way at once.

// One row times a matrix. A block takes LANES × 4 columns, and its threads share out the depth.
template <int DEPTH, int COLUMNS, int LANES, class Epilogue>
INLINE void vector_product(int block, const float* a, const float* b, Epilogue epilogue) {
    const int column = (block * LANES + threadIdx.x % LANES) * 4;
    float sums[4] = {};
#pragma unroll 12
    for (int first = 0; first < DEPTH; first += THREADS / LANES) {
        const int depth = first + threadIdx.x / LANES;
        float factor = 0, weights[4] = {};
        if (depth < DEPTH && column < COLUMNS) {
            factor = a[depth];
            load_vector(weights, b + depth * pitch_of(COLUMNS) + column, 4);
        }
#pragma unroll
        for (int k = 0; k < 4; k++) sums[k] += factor * weights[k];
    }
    pool_block<LANES, 4>(sums);
    if (threadIdx.x < LANES && column < COLUMNS) epilogue(0, column)(sums);
}

// AttendStep, with a block for each head. Of THREADS steps at a time, each thread first scores one, and then
// adds up N numbers of some of their values. LANES × N covers a head.
template <int HEADS, int KEY_HEADS, int SIZE, int WINDOW, int LANES, int N>
INLINE void attend_step(int head, float* out, const float* cache, const int* lengths) {
    constexpr long long PITCH = pitch_of(SIZE);
    const float* query = cache + head * PITCH;
    const float* keys = cache + (HEADS + head * KEY_HEADS / HEADS * WINDOW) * PITCH;
    const float* values = keys + KEY_HEADS * WINDOW * PITCH;
    float* shares = reinterpret_cast<float*>(shared_memory()) + THREADS / 32 * N * LANES;  // past pool_block's
    const int length = lengths[0], column = threadIdx.x % LANES * N;
    float best = lowest(), total = 0, sums[N] = {};
    for (int first = 0; first < length; first += THREADS) {
        float score = lowest();
        if (const int step = first + threadIdx.x; step < length) {
            score = 0;
#pragma unroll 16
            for (int left = 0; left < SIZE; left += 4) {
                float own[4], key[4];
                load_vector(own, query + left, 4), load_vector(key, keys + step * PITCH + left, 4);
#pragma unroll
                for (int k = 0; k < 4; k++) score += own[k] * key[k];
            }
            score /= sqrtf(SIZE);
        }
        // Its barriers also keep a fast warp from replacing shares that a slow one is still reading.
        const float highest = maximum(best, reduce_lanes<THREADS, Max>(score));
        const float shrink = expf(best - highest), share = expf(score - highest);
        best = highest, total = total * shrink + share, shares[threadIdx.x] = share;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < N; k++) sums[k] *= shrink;
#pragma unroll 16
        for (int turn = 0; turn < LANES; turn++) {
            const int step = turn * (THREADS / LANES) + threadIdx.x / LANES;
            float value[N] = {};
            if (first + step < length && column < SIZE) load_vector(value, values + (first + step) * PITCH + column, N);
#pragma unroll
            for (int k = 0; k < N; k++) sums[k] += shares[step] * value[k];
        }
    }
    total = reduce_lanes<THREADS, Sum>(total);
    pool_block<LANES, N>(sums);
    if (threadIdx.x >= LANES || column >= SIZE) return;
#pragma unroll
    for (int k = 0; k < N; k++) sums[k] /= total;
    store_vector(out + head * PITCH + column, sums, SIZE - column);
}
