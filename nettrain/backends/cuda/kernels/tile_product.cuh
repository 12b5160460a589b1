// One tile of a matrix product, whose results go straight into elementwise code such as the optimiser's.
//
// An epilogue is called with a row and a column. It starts its own loads there, and gives the function
// that takes the four results from that column on. So those loads are under way while the product is made.

// The product is M × N over a depth of K, which is taken CHUNK at a time. A warp takes 32 × 32 results, and
// SPLITS warps share their depth. With SUMS, the top tiles also add up b's columns.
template <class T, int M, int N, int K, bool TRANSPOSE_A, bool TRANSPOSE_B, int HEIGHT, int WIDTH, int CHUNK,
          int SPLITS, bool SUMS>
struct TileProduct {
    static constexpr int ACROSS = WIDTH / 32, DOWN = HEIGHT / 32, VECTORS = HEIGHT * WIDTH / 4 / THREADS;
    using A = Shared<T, TRANSPOSE_A ? CHUNK : HEIGHT, TRANSPOSE_A ? HEIGHT : CHUNK>;
    using B = Shared<T, TRANSPOSE_B ? WIDTH : CHUNK, TRANSPOSE_B ? CHUNK : WIDTH>;
    using Results = Shared<float, HEIGHT + 1, WIDTH>;  // one for each split; the last row is the sums

    const T *a, *b;
    int top, left;

    template <class Epilogue, class SumsEpilogue>
    INLINE static void run(int block, const T* a, const T* b, Epilogue epilogue, SumsEpilogue sums_epilogue) {
        constexpr int TILES_ACROSS = (N + WIDTH - 1) / WIDTH;
        const TileProduct tile{a, b, block / TILES_ACROSS * HEIGHT, block % TILES_ACROSS * WIDTH};
        tile.fetch(0);
        const int column = tile.inner_column();
        const auto started = several<VECTORS>([&](int at) { return epilogue(tile.inner_row(at), column); });
        tile.multiply();
        if constexpr (SUMS) {
            const auto finish_sums = sums_epilogue(0, column);
            tile.finish(started);
            if (tile.top == 0 && threadIdx.x >= THREADS - WIDTH / 4) tile.hand_over(finish_sums, HEIGHT);
        } else {
            tile.finish(started);
        }
    }

    template <class Started> INLINE void finish(const Started& started) const {
        __syncthreads();  // The results are in place, and no thread still loads what another's epilogue will store.
#pragma unroll
        for (int at = 0; at < VECTORS; at++)
            if (M % HEIGHT == 0 || top + row_of(at) < M) hand_over(started.at[at], row_of(at));
    }

    INLINE static int row_of(int vector) { return vector * (THREADS / (WIDTH / 4)) + threadIdx.x / (WIDTH / 4); }
    INLINE static int own_column() { return threadIdx.x % (WIDTH / 4) * 4; }

    // A thread past the edge loads from inside it instead: a branch here would make the loads wait in turn.
    INLINE int inner_column() const { return N % WIDTH ? min(left + own_column(), (N - 1) / 4 * 4) : left + own_column(); }
    INLINE int inner_row(int vector) const { return M % HEIGHT ? min(top + row_of(vector), M - 1) : top + row_of(vector); }

    template <class Finish> INLINE void hand_over(const Finish& finish, int row) const {
        if (N % WIDTH && left + own_column() >= N) return;
        float total[4], part[4];
#pragma unroll
        for (int split = 0; split < SPLITS; split++) {
            load_vector(part, results(split) + row * Results::PITCH + own_column(), 4);
#pragma unroll
            for (int k = 0; k < 4; k++) total[k] = split ? total[k] + part[k] : part[k];
        }
        finish(total);
    }

    INLINE static A shared_a() { return {reinterpret_cast<T*>(shared_memory())}; }
    INLINE static B shared_b() { return {reinterpret_cast<T*>(shared_memory() + A::BYTES)}; }

    // They take the operands' place.
    INLINE static float* results(int split) { return reinterpret_cast<float*>(shared_memory() + split * Results::BYTES); }

    INLINE void fetch(int depth) const {
        if (TRANSPOSE_A) shared_a().template fetch<K, M>(a, depth, top);
        else shared_a().template fetch<M, K>(a, top, depth);
        if (TRANSPOSE_B) shared_b().template fetch<N, K>(b, left, depth);
        else shared_b().template fetch<K, N>(b, depth, left);
    }

    INLINE void multiply() const {
        const int warp = threadIdx.x / 32, split = warp / (ACROSS * DOWN);
        const int warp_top = warp / ACROSS % DOWN * 32, warp_left = warp % ACROSS * 32;
        const bool working = split < SPLITS, summing = SUMS && top + warp_top == 0;
        constexpr unsigned ONE = sizeof(T) == 2 ? 0x3f803f80 : 0x3f800000;
        Square squares[2][2], sums;  // The sums of the left 16 columns are in rows 0 to 7, the others below.
#pragma unroll 1
        for (int next = CHUNK; next < K + CHUNK; next += CHUNK) {
            finish_copies();
            __syncthreads();
#pragma unroll 2
            for (int first = 0; working && first < CHUNK; first += SPLITS * STRIDE<T>) {
                const int depth = first + split * STRIDE<T>;
                if (CHUNK % (SPLITS * STRIDE<T>) && depth >= CHUNK) break;
                Fragment of_a[2], of_b[2];
#pragma unroll
                for (int i = 0; i < 2; i++) {
                    of_a[i] = shared_a().template first_factor<TRANSPOSE_A>(warp_top + 16 * i, depth);
                    of_b[i] = shared_b().template second_factor<!TRANSPOSE_B>(warp_left + 16 * i, depth);
                }
#pragma unroll
                for (int j = 0; j < 2; j++) {
                    squares[0][j].template add_product<T>(of_a[0], of_b[j]);
                    squares[1][j].template add_product<T>(of_a[1], of_b[j]);
                    if (summing) sums.add_product<T>(j ? Fragment{{0, ONE, 0, ONE}} : Fragment{{ONE, 0, ONE, 0}}, of_b[j]);
                }
            }
            __syncthreads();  // What comes next will overwrite what a slower warp still reads.
            if (next < K) fetch(next);
        }
        if (working) {
            float* corner = results(split) + warp_left;
#pragma unroll
            for (int at = 0; at < 4; at++)
                squares[at / 2][at % 2].template each_pair<16>([&](int row, int column, const float (&pair)[2]) {
                    store_vector(corner + (warp_top + at / 2 * 16 + row) * Results::PITCH + at % 2 * 16 + column, pair, 2);
                });
            sums.each_pair<16>([&](int row, int column, const float (&pair)[2]) {
                if (summing && row % 8 == 0) store_vector(corner + HEIGHT * Results::PITCH + 2 * row + column, pair, 2);
            });
        }
    }
};
