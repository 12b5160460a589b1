// Totals across threads, always added in the same order, so that a run repeats bit for bit.
// They use the start of shared_memory(), for which codegen/groups.py asks. Static shared memory would add up
// over the routines that are joined in one kernel, and could pass the card's limit.

struct Sum { INLINE static float of(float a, float b) { return a + b; } };
struct Max { INLINE static float of(float a, float b) { return maximum(a, b); } };

// Gives each of LANES neighbouring threads their joint total.
template <int LANES, class Combine> INLINE float reduce_lanes(float total) {
#pragma unroll
    for (int gap = (LANES < 32 ? LANES : 32) / 2; gap > 0; gap /= 2)
        total = Combine::of(total, __shfl_xor_sync(~0u, total, gap));
    if constexpr (LANES > 32) {
        float* of_warp = reinterpret_cast<float*>(shared_memory());
        __syncthreads();  // A slower warp may still be reading the previous reduction's totals.
        if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = total;
        __syncthreads();
        const int first = threadIdx.x / LANES * (LANES / 32);
        total = of_warp[first];
#pragma unroll
        for (int warp = 1; warp < LANES / 32; warp++) total = Combine::of(total, of_warp[first + warp]);
    }
    return total;
}

// Threads that are LANES apart hold sums for the same columns. Leaves their totals with the first LANES.
template <int LANES, int N> INLINE void pool_block(float* sums) {
    auto of_warp = reinterpret_cast<float(*)[N][LANES]>(shared_memory());
    __syncthreads();  // The first threads may still be reading the previous call's totals.
#pragma unroll
    for (int n = 0; n < N; n++) {
#pragma unroll
        for (int gap = 16; gap >= LANES; gap /= 2) sums[n] += __shfl_xor_sync(~0u, sums[n], gap);
        if (threadIdx.x % 32 < LANES) of_warp[threadIdx.x / 32][n][threadIdx.x % 32] = sums[n];
    }
    __syncthreads();
    if (threadIdx.x >= LANES) return;
#pragma unroll
    for (int n = 0; n < N; n++)
#pragma unroll
        for (int warp = 1; warp < THREADS / 32; warp++) sums[n] += of_warp[warp][n][threadIdx.x];
}

// Adds up column sums over the SPLITS blocks that share a tile. True in the threads that end with the totals.
template <int LANES, int SPLITS, int SUMS, int V>
INLINE bool reduce_columns(float (&by_sum)[SUMS][V], float* subtotals, unsigned* arrivals, int tile, int split) {
    constexpr int N = SUMS * V;
    float* sums = by_sum[0];
    pool_block<LANES, N>(sums);
    if constexpr (SPLITS > 1) {
        int& last = reinterpret_cast<int*>(shared_memory())[THREADS / 32 * N * LANES];  // past pool_block's
        float* of_tile = subtotals + tile * SPLITS * N * LANES + threadIdx.x % LANES;
        if (threadIdx.x < LANES) {
#pragma unroll
            for (int n = 0; n < N; n++) of_tile[(split * N + n) * LANES] = sums[n];
            __threadfence();  // Or the last block could see this one's arrival before its subtotals.
        }
        __syncthreads();
        // The count wraps to zero at the last arrival, ready for the next step.
        if (threadIdx.x == 0) last = atomicInc(arrivals + tile, SPLITS - 1) == SPLITS - 1;
        __syncthreads();
        if (!last) return false;
        __threadfence();
#pragma unroll
        for (int n = 0; n < N; n++) sums[n] = 0;
        for (int other = threadIdx.x / LANES; other < SPLITS; other += THREADS / LANES)
#pragma unroll
            for (int n = 0; n < N; n++) sums[n] += __ldcg(of_tile + (other * N + n) * LANES);
        pool_block<LANES, N>(sums);
    }
    return threadIdx.x < LANES;
}
