// out[picks[row]] += values[row]. Of the rows that share a pick, the first adds them all, in order.
// Atomic additions would come in another order, and so round differently, in every run.
template <int ROWS, int COLUMNS, int PITCH, int PICK_PITCH>
INLINE void scatter_add(int block, float* out, const float* values, const int* picks) {
    const int index = block * THREADS + threadIdx.x, row = index / COLUMNS, column = index % COLUMNS;
    if (row >= ROWS) return;
    const int pick = picks[row * PICK_PITCH];
    float* target = out + pick * (long long)PITCH + column;
    bool first = true;
    float total = 0;
#pragma unroll 8
    for (int other = 0; other < ROWS; other++) {
        if (picks[other * PICK_PITCH] != pick) continue;
        first &= other >= row;
        total += values[other * PITCH + column];
    }
    if (first) *target += total;
}

// The same for many rows, where comparing each with all the others would be slow. Each row of out belongs to
// one of the BLOCKS, and within it to one team of threads, which adds to it in order.
template <int ROWS, int COLUMNS, int PITCH, int PICK_PITCH, int BLOCKS>
INLINE void scatter_add_many(int block, float* out, const float* values, const int* picks) {
    constexpr int TEAM = COLUMNS < THREADS ? COLUMNS : THREADS, TEAMS = THREADS / TEAM;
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
            for (int column = 0; zeros && column < COLUMNS; column++)
                zeros = values[(first + bit) * (long long)PITCH + column] == 0;
            bits ^= unsigned(zeros) << bit;
        }
        __syncthreads();  // A slower warp may still be reading the previous tile's bits.
        ours[threadIdx.x] = bits;
        __syncthreads();
        for (int word = 0; word < THREADS; word++) {
            int row = tile + 32 * word;
            for (unsigned left = ours[word]; left; left >>= 1, row++) {
                if (!(left & 1)) continue;
                const int pick = picks[row * PICK_PITCH];
                if (pick / BLOCKS % TEAMS != threadIdx.x / TEAM) continue;
                for (int column = threadIdx.x % TEAM; column < COLUMNS; column += TEAM)
                    out[pick * (long long)PITCH + column] += values[row * (long long)PITCH + column];
            }
        }
    }
}
