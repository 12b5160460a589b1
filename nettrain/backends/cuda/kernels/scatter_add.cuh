// out[picks[row]] += values[row]. Of the rows that share a pick, the first adds them all, in order.
// Atomic additions would come in another order, and so round differently, in every run.
// A thread takes N neighbouring columns. Past the last column it adds the padding's zeros.

template <int N> INLINE void add_vector(float* target, const float (&more)[N]) {
    float total[N];
    load_vector(total, target, N);
#pragma unroll
    for (int k = 0; k < N; k++) total[k] += more[k];
    store_vector(target, total, N);
}

template <int ROWS, int VECTORS, int N, int PITCH, int PICK_PITCH>
INLINE void scatter_add(int block, float* out, const float* values, const int* picks) {
    int* all_picks = reinterpret_cast<int*>(shared_memory());
    for (int at = threadIdx.x; at < (ROWS + 7) / 8 * 8; at += THREADS)
        all_picks[at] = at < ROWS ? picks[at * PICK_PITCH] : -1;
    __syncthreads();
    const int index = block * THREADS + threadIdx.x, row = index / VECTORS, column = index % VECTORS * N;
    if (row >= ROWS) return;
    const int pick = all_picks[row];
    float total[N] = {}, *target = out + pick * (long long)PITCH + column;
#pragma unroll 1
    for (int top = 0; top < ROWS; top += 8) {  // Eight at a time, so that their loads wait together.
        int others[8];
        load_vector(others, all_picks + top, 8);
        unsigned same = 0;
#pragma unroll
        for (int k = 0; k < 8; k++) same |= unsigned(others[k] == pick) << k;
        if (!same) continue;
        if (top + __ffs(same) - 1 < row) return;
        float more[8][N] = {};
#pragma unroll
        for (int k = 0; k < 8; k++)
            if (same >> k & 1) load_vector(more[k], values + (top + k) * PITCH + column, N);
#pragma unroll
        for (int k = 0; k < 8 * N; k++) total[k % N] += more[k / N][k % N];
    }
    add_vector(target, total);
}

// The same for many rows, where comparing each with all the others would be slow. Each row of out belongs to
// one of the BLOCKS, and within it to one team of threads, which adds to it in order.
template <int ROWS, int VECTORS, int N, int PITCH, int PICK_PITCH, int BLOCKS>
INLINE void scatter_add_many(int block, float* out, const float* values, const int* picks) {
    constexpr int TEAM = VECTORS < THREADS ? VECTORS : THREADS, TEAMS = THREADS / TEAM;
    unsigned* ours = reinterpret_cast<unsigned*>(shared_memory());  // a bit for each row of a tile
    for (int tile = 0; tile < ROWS; tile += 32 * THREADS) {
        const int first = tile + 32 * threadIdx.x;
        unsigned bits = 0;
#pragma unroll 8
        for (int bit = 0; bit < 32; bit++)
            if (first + bit < ROWS) bits |= unsigned(picks[(first + bit) * PICK_PITCH] % BLOCKS == block) << bit;
        // Padding picks one row again and again and adds zeros, which would keep one team busy for long.
        for (int bit = 0; bit < 32 && bits >> bit; bit++) {
            bool zeros = bits >> bit & 1;
            for (int column = 0; zeros && column < VECTORS * N; column++)
                zeros = values[(first + bit) * (long long)PITCH + column] == 0;
            bits ^= unsigned(zeros) << bit;
        }
        __syncthreads();  // A slower warp may still be reading the previous tile's bits.
        ours[threadIdx.x] = bits;
        __syncthreads();
        for (int word = 0; word < THREADS; word++) {
            for (unsigned left = ours[word]; left; left &= left - 1) {
                const int row = tile + 32 * word + __ffs(left) - 1;
                const int pick = picks[row * PICK_PITCH];
                if (pick / BLOCKS % TEAMS != threadIdx.x / TEAM) continue;
                for (int column = threadIdx.x % TEAM * N; column < VECTORS * N; column += TEAM * N) {
                    float more[N];
                    load_vector(more, values + row * (long long)PITCH + column, N);
                    add_vector(out + pick * (long long)PITCH + column, more);
                }
            }
        }
    }
}
