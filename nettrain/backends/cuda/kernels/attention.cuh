// Attention that never writes out the steps × steps matrix. A block owns OWN steps of one head of one row, 16 to
// a warp, and goes through the steps that they meet, TILE at a time.
//
// The forward pass keeps the logarithm of each query's softmax total, from which the backward pass has any score's
// share at once. That runs once for the queries and once for the keys, so no two blocks add to one number.
template <class T, bool EXACT, int STEPS, int HEADS, int SIZE, bool CAUSAL, int OWN, int TILE> struct Attention {
    static constexpr int WIDTH = HEADS * SIZE, BLOCKS = (STEPS + OWN - 1) / OWN;
    using Own = Shared<T, OWN, SIZE>;
    using Met = Shared<T, TILE, SIZE>;
    using Shares = Shared<T, OWN, TILE>;
    using Scores = Square[TILE / 16];
    using Vectors = Square[Own::WIDTH / 16];
    enum Part { QUERIES, KEYS, VALUES };

    template <class Lengths>
    INLINE static void forward(int block, T* y, float* log_totals, const T* qkv, Lengths lengths) {
        const Attention a(block, lengths);
        a.template fetch<3>(own(0), qkv, QUERIES, a.first);
        Vectors out;
        float best[2] = {lowest(), lowest()}, total[2] = {};
        a.each_key_tile(qkv, [&](int start) {
            Scores scores;
            multiply<false>(scores, own(0), met(0));
            float highest[2] = {best[0], best[1]}, shrink[2];
            each(scores, [&](float& score, int lower, int column) {
                score = a.sees(a.step(lower), start + column) ? score * scale() : lowest();
                highest[lower] = fmaxf(highest[lower], score);
            });
#pragma unroll
            for (int lower = 0; lower < 2; lower++) {
                highest[lower] = reduce_lanes<4, Max>(highest[lower]);
                shrink[lower] = expf(best[lower] - highest[lower]);
                best[lower] = highest[lower], total[lower] *= shrink[lower];
            }
            each(scores, [&](float& score, int lower, int) { total[lower] += score = expf(score - best[lower]); });
            each(out, [&](float& sum, int lower, int) { sum *= shrink[lower]; });
            add_weighted(out, scores, met(1));
        });
#pragma unroll
        for (int lower = 0; lower < 2; lower++) {
            total[lower] = reduce_lanes<4, Sum>(total[lower]);
            if (a.reports(lower)) log_totals[a.statistic(a.step(lower))] = best[lower] + logf(total[lower]);
        }
        each(out, [&](float& sum, int lower, int) { sum /= total[lower]; });
        a.template store<1>(y, QUERIES, out);
    }

    // It also keeps each query's y · dy, which is the mean gradient of its shares.
    template <class Lengths>
    INLINE static void backward_queries(int block, T* out, float* means, const T* qkv, const float* log_totals,
                                        const T* y, const T* dy, Lengths lengths) {
        const Attention a(block, lengths);
        a.template fetch<3>(own(0), qkv, QUERIES, a.first);
        a.template fetch<1>(own(1), dy, QUERIES, a.first);
        float mean[2] = {}, log_total[2];
#pragma unroll
        for (int lower = 0; lower < 2; lower++) {
            const int step = min(a.step(lower), a.length - 1);
            const long long at = a.template place<1>(QUERIES, step);
            for (int k = threadIdx.x % 4; k < SIZE; k += 4) mean[lower] += widen(y[at + k]) * widen(dy[at + k]);
            mean[lower] = reduce_lanes<4, Sum>(mean[lower]), log_total[lower] = log_totals[a.statistic(step)];
            if (a.reports(lower)) means[a.statistic(step)] = mean[lower];
        }
        Vectors dq;
        a.each_key_tile(qkv, [&](int start) {
            Scores scores, dshares;
            multiply<false>(scores, own(0), met(0));
            multiply<false>(dshares, own(1), met(1));
            each(scores, dshares, [&](float& score, float& dshare, int lower, int column) {
                const float share = a.sees(a.step(lower), start + column) ? expf(score * scale() - log_total[lower]) : 0;
                score = share * (dshare - mean[lower]) * scale();
            });
            add_weighted(dq, scores, met(0));
        });
        a.template store<3>(out, QUERIES, dq);
    }

    template <class Lengths>
    INLINE static void backward_keys(int block, T* out, const float* means, const T* qkv, const float* log_totals,
                                     const T* dy, Lengths lengths) {
        const Attention a(block, lengths);
        a.template fetch<3>(own(0), qkv, KEYS, a.first);
        a.template fetch<3>(own(1), qkv, VALUES, a.first);
        Vectors dk, dv;
#pragma unroll 1
        for (int start = CAUSAL ? a.first : 0; start < a.length && a.first < a.length; start += TILE) {
            __syncthreads();  // A slower warp may still be reading the previous tile.
            a.template fetch<3>(met(0), qkv, QUERIES, start);
            a.template fetch<1>(met(1), dy, QUERIES, start);
            __syncthreads();
            if (!a.works() || (CAUSAL && start + TILE <= a.first + top())) continue;
            Scores scores, dshares;
            multiply<false>(scores, own(0), met(0));
            multiply<false>(dshares, own(1), met(1));
            each(scores, dshares, [&](float& score, float& dshare, int lower, int column) {
                const int query = start + column;
                const long long at = a.statistic(min(query, a.length - 1));
                score = query < a.length && a.sees(query, a.step(lower)) ? expf(score * scale() - log_totals[at]) : 0;
                dshare = score * (dshare - means[at]) * scale();
            });
            add_weighted(dv, scores, met(1));
            add_weighted(dk, dshares, met(0));
        }
        a.template store<3>(out, KEYS, dk);
        a.template store<3>(out, VALUES, dv);
    }

    int row, head, first, length;

    template <class Lengths> INLINE Attention(int block, Lengths lengths) {
        row = block / BLOCKS / HEADS, head = block / BLOCKS % HEADS, first = block % BLOCKS * OWN;
        length = length_of<STEPS>(lengths, row);
    }

    INLINE static float scale() { return 1 / sqrtf(SIZE); }
    INLINE static int top() { return threadIdx.x / 32 * 16; }

    // A lane has two of its warp's steps, and shares them with three other lanes.
    INLINE int step(int lower) const { return first + top() + threadIdx.x % 32 / 4 + 8 * lower; }
    INLINE bool works() const { return top() < OWN && first + top() < length; }
    INLINE bool reports(int lower) const { return top() < OWN && step(lower) < length && threadIdx.x % 4 == 0; }
    INLINE bool sees(int query, int key) const { return key < length && (!CAUSAL || key <= query); }
    INLINE long long statistic(int step) const { return (row * HEADS + head) * pitch_of(STEPS) + step; }

    // Of this head's numbers, in a tensor that has so many parts.
    template <int PARTS> INLINE long long place(Part part, int step) const {
        return (row * STEPS + step) * pitch_of(PARTS * WIDTH) + part * WIDTH + head * SIZE;
    }

    // In shared memory. The forward pass has no use for own(1), which comes last.
    INLINE static T* shared(int bytes) { return reinterpret_cast<T*>(shared_memory() + bytes); }
    INLINE static Shares shares() { return {shared(0)}; }
    INLINE static Met met(int which) { return {shared(Shares::BYTES + which * Met::BYTES)}; }
    INLINE static Own own(int which) { return {shared(Shares::BYTES + 2 * Met::BYTES + which * Own::BYTES)}; }

    // Past the row's length, and past the head's size, it is zeros.
    template <int PARTS, int ROWS>
    INLINE void fetch(Shared<T, ROWS, SIZE> to, const T* from, Part part, int start) const {
        constexpr int N = SIZE % 8 ? 1 : 16 / sizeof(T), PIECES = Own::WIDTH / N;
        using Piece = Vector<T, N>;
#pragma unroll 4
        for (int at = threadIdx.x; at < ROWS * PIECES; at += THREADS) {
            const int line = at / PIECES, column = at % PIECES * N;
            Piece piece = {};
            if (start + line < length && column < SIZE)
                piece = *reinterpret_cast<const Piece*>(from + place<PARTS>(part, start + line) + column);
            *reinterpret_cast<Piece*>(to.numbers + line * Own::PITCH + column) = piece;
        }
    }

    template <int PARTS> INLINE void store(T* to, Part part, const Vectors& vectors) const {
#pragma unroll
        for (int n = 0; n < Own::WIDTH / 16; n++)
            vectors[n].template each_pair<16>([&](int line, int across, const float (&pair)[2]) {
                const int step = first + top() + line, column = 16 * n + across;
                if (top() >= OWN || step >= STEPS || column >= SIZE) return;
                const float kept[2] = {step < length ? pair[0] : 0, step < length ? pair[1] : 0};
                if (SIZE % 2) store_each(to + place<PARTS>(part, step) + column, kept, SIZE - column);
                else store_vector(to + place<PARTS>(part, step) + column, kept, 2);
            });
    }

    // Calls `work` with the tile's first step, once its keys are in met(0) and its values in met(1).
    template <class Work> INLINE void each_key_tile(const T* qkv, Work work) const {
        const int end = first >= length ? 0 : CAUSAL ? min(first + OWN, length) : length;
#pragma unroll 1
        for (int start = 0; start < end; start += TILE) {
            __syncthreads();  // A slower warp may still be reading the previous tile.
            fetch<3>(met(0), qkv, KEYS, start);
            fetch<3>(met(1), qkv, VALUES, start);
            __syncthreads();
            if (works() && !(CAUSAL && start >= first + top() + 16)) work(start);
        }
    }

    // Visits this lane's numbers, with which of its two steps each belongs to, and its column.
    template <int N, class Visit> INLINE static void each(Square (&a)[N], Square (&b)[N], Visit visit) {
#pragma unroll
        for (int at = 0; at < 8 * N; at++) {
            const int n = at / 8, half = at / 4 % 2, k = at % 4;
            visit(a[n].halves[half][k], b[n].halves[half][k], k / 2, at / 4 * 8 + threadIdx.x % 4 * 2 + k % 2);
        }
    }

    template <int N, class Visit> INLINE static void each(Square (&squares)[N], Visit visit) {
        each(squares, squares, [&](float& value, float&, int lower, int column) { visit(value, lower, column); });
    }

    // sums += the warp's 16 rows of a, times b. DEPTH_IN_ROWS says which of b's axes is summed over.
    template <bool DEPTH_IN_ROWS, int N, class A> INLINE static void multiply(Square (&sums)[N], A a, Met b) {
        if constexpr (EXACT) {
            const T* lines = a.numbers + (top() + threadIdx.x % 32 / 4) * A::PITCH;
#pragma unroll 4
            for (int depth = 0; depth < A::WIDTH; depth++)
                each(sums, [&](float& sum, int lower, int column) {
                    const int at = DEPTH_IN_ROWS ? depth * Met::PITCH + column : column * Met::PITCH + depth;
                    sum += lines[8 * lower * A::PITCH + depth] * b.numbers[at];
                });
        } else {
#pragma unroll
            for (int depth = 0; depth < A::WIDTH; depth += STRIDE<T>) {
                const Fragment of_a = a.template fragment<false>(top(), depth);
#pragma unroll
                for (int n = 0; n < N; n++)
                    sums[n].template add_product<T>(of_a, b.template fragment<DEPTH_IN_ROWS>(16 * n, depth));
            }
        }
    }

    // sums += weights × vectors. The weights go through shared memory, to reach the lanes that need them.
    INLINE static void add_weighted(Vectors& sums, const Scores& weights, Met vectors) {
        __syncwarp();  // A slower lane may still be reading the previous weights.
#pragma unroll
        for (int n = 0; n < TILE / 16; n++)
            weights[n].template each_pair<16>([&](int line, int column, const float (&pair)[2]) {
                store_vector(shares().numbers + (top() + line) * Shares::PITCH + 16 * n + column, pair, 2);
            });
        __syncwarp();
        multiply<true>(sums, shares(), vectors);
    }
};
