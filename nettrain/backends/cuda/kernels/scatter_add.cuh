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
