// Attention that never writes out the steps × steps matrix. A block owns OWN steps of one head of one row, 16 to
// a warp, and goes through the steps that they meet, TILE at a time.
//
// The forward pass keeps the log₂ of each query's softmax total, from which the backward pass has any score's
// share at once. That runs once for the queries and once for the keys, so no two blocks add to one number.
//
// LEAN is for a wide head in float32 on a card with little shared memory. The block then reads its own steps from
// global memory, and holds one tile where it would hold two.
template <class T, bool EXACT, int BATCH, int STEPS, int HEADS, int SIZE, bool CAUSAL, int OWN, int TILE, bool LEAN>
struct Attention {
    static constexpr int WIDTH = HEADS * SIZE, BLOCKS = (STEPS + OWN - 1) / OWN;
    static constexpr int N = SIZE % 8 ? 1 : 16 / sizeof(T);  // numbers that are moved together
    using Own = Shared<T, OWN, SIZE>;
    using Met = Shared<T, TILE, SIZE>;
    using Shares = Shared<T, sizeof(T) == 2 ? 0 : OWN, TILE>;
    using Scores = Square[TILE / 16];
    using Vectors = Square[Own::WIDTH / 16];
    enum Part { QUERIES, KEYS, VALUES };

    // Keys and values, or else queries and their dy, with two statistics of each.
    struct Tile {
        static constexpr int BYTES = 2 * Met::BYTES + 8 * TILE;
        Met first, second;
        float *log_totals, *means;
    };

    // The block's own steps in global memory. Past the row's length, and past the head's size, they are zeros.
    template <int PARTS> struct InPlace {
        static constexpr int WIDTH = Own::WIDTH;
        const T* numbers;
        int lines;

        INLINE float at(int line, int column) const {
            return line < lines && column < SIZE ? numbers[line * pitch_of(PARTS * HEADS * SIZE) + column] : 0;
        }

        template <bool> INLINE Fragment first_factor(int top, int depth) const {
            const int line = top + threadIdx.x % 32 / 4, column = depth + threadIdx.x % 4;
            return {{to_tf32(at(line, column)), to_tf32(at(line + 8, column)),
                     to_tf32(at(line, column + 4)), to_tf32(at(line + 8, column + 4))}};
        }
    };

    template <class Lengths>
    INLINE static void forward(int block, T* y, float* log_totals, const T* qkv, Lengths lengths) {
        const Attention a(block, lengths);
        const auto queries = a.template fetch_own<3>(0, qkv, QUERIES);
        Vectors out;
        float best[2] = {lowest(), lowest()}, total[2] = {};
        a.each_key_tile(queries, qkv, [&](Scores& scores, Tile tile) {
            float highest[2] = {best[0], best[1]}, shrink[2];
            each(scores, [&](float& score, int lower, int) { highest[lower] = fmaxf(highest[lower], score); });
#pragma unroll
            for (int lower = 0; lower < 2; lower++) {
                highest[lower] = reduce_lanes<4, Max>(highest[lower]);
                shrink[lower] = quick_exp2((best[lower] - highest[lower]) * scale_to_log2());
                best[lower] = highest[lower], total[lower] *= shrink[lower];
            }
            each(scores, [&](float& score, int lower, int) {
                total[lower] += score = quick_exp2((score - best[lower]) * scale_to_log2());
            });
            each(out, [&](float& sum, int lower, int) { sum *= shrink[lower]; });
            add_weighted(out, scores, tile.second);
        });
#pragma unroll
        for (int lower = 0; lower < 2; lower++) {
            total[lower] = reduce_lanes<4, Sum>(total[lower]);
            a.report(log_totals, lower, best[lower] * scale_to_log2() + log2f(total[lower]));
            total[lower] = 1 / total[lower];
        }
        each(out, [&](float& sum, int lower, int) { sum *= total[lower]; });
        a.template store<1>(y, QUERIES, out);
    }

    // It also keeps each query's y · dy, which is the mean gradient of its shares.
    template <class Lengths>
    INLINE static void backward_queries(int block, T* out, float* means, const T* qkv, const float* log_totals,
                                        const T* y, const T* dy, Lengths lengths) {
        const Attention a(block, lengths);
        const auto queries = a.template fetch_own<3>(0, qkv, QUERIES);
        const auto own_dy = a.template fetch_own<1>(1, dy, QUERIES);
        float mean[2] = {}, log_total[2];
#pragma unroll
        for (int lower = 0; lower < 2; lower++) {
            const int step = min(a.step(lower), a.length - 1);
            const long long at = a.template place<1>(QUERIES, step);
#pragma unroll 4
            for (int left = 0; left < SIZE; left += 4 * N) {
                const int column = left + threadIdx.x % 4 * N;
                if (SIZE % (4 * N) && column >= SIZE) break;
                float values[N], gradients[N];
                load_vector(values, y + at + column, N), load_vector(gradients, dy + at + column, N);
#pragma unroll
                for (int k = 0; k < N; k++) mean[lower] += values[k] * gradients[k];
            }
            log_total[lower] = log_totals[a.statistic(step)];
        }
#pragma unroll
        for (int lower = 0; lower < 2; lower++) a.report(means, lower, mean[lower] = reduce_lanes<4, Sum>(mean[lower]));
        Vectors dq;
        a.each_key_tile(queries, qkv, [&](Scores& scores, Tile tile) {
            Scores dshares;
            multiply<false>(dshares, own_dy, tile.second);
            each(scores, dshares, [&](float& score, float& dshare, int lower, int) {
                score = quick_exp2(score * scale_to_log2() - log_total[lower]) * (dshare - mean[lower]);
            });
            add_weighted(dq, scores, tile.first);
        });
        each(dq, [](float& sum, int, int) { sum *= scale(); });
        a.template store<3>(out, QUERIES, dq);
    }

    // A query past the row's length adds nothing, since it comes as zeros, and so do its dy and its statistics.
    template <class Lengths>
    INLINE static void backward_keys(int block, T* out, const float* means, const T* qkv, const float* log_totals,
                                     const T* dy, Lengths lengths) {
        const Attention a(block, lengths, KEYS);
        const auto keys = a.template fetch_own<3>(0, qkv, KEYS);
        const auto values = a.template fetch_own<3>(1, qkv, VALUES);
        const auto fetch_tile = [&](Tile tile, int start) {
            a.template fetch<3>(tile.first, qkv, QUERIES, start);
            a.template fetch<1>(tile.second, dy, QUERIES, start);
            if (const int at = 4 * threadIdx.x; at < TILE) {
                start_copy(tile.log_totals + at, log_totals + a.statistic(start + at), start + at >= a.length);
                start_copy(tile.means + at, means + a.statistic(start + at), start + at >= a.length);
            }
        };
        Vectors dk, dv;
        a.each_tile(CAUSAL ? a.first : 0, a.length, fetch_tile, [&](Tile tile, int start) {
            if (CAUSAL && start + TILE <= a.first + top()) return;
            Scores scores, dshares;
            multiply<false>(scores, keys, tile.first);
            multiply<false>(dshares, values, tile.second);
            if (CAUSAL && start < a.first + top() + 15)
                each(scores, [&](float& score, int lower, int column) {
                    if (start + column < a.step(lower)) score = lowest();
                });
            each(scores, dshares, [&](float& score, float& dshare, int, int column) {
                score = quick_exp2(score * scale_to_log2() - tile.log_totals[column]);
                dshare = score * (dshare - tile.means[column]);
            });
            add_weighted(dv, scores, tile.second);
            add_weighted(dk, dshares, tile.first);
        });
        each(dk, [](float& sum, int, int) { sum *= scale(); });
        a.template store<3>(out, KEYS, dk);
        a.template store<3>(out, VALUES, dv);
    }

    int row, head, first, length;

    // Late queries and early keys meet the most steps if CAUSAL. Their blocks go first, so that all end together.
    template <class Lengths> INLINE Attention(int block, Lengths lengths, Part owned = QUERIES) {
        const int pair = CAUSAL ? block % (BATCH * HEADS) : block / BLOCKS;
        const int turn = CAUSAL ? block / (BATCH * HEADS) : block % BLOCKS;
        row = pair / HEADS, head = pair % HEADS, first = (CAUSAL && owned == QUERIES ? BLOCKS - 1 - turn : turn) * OWN;
        length = length_of<STEPS>(lengths, row);
    }

    INLINE static float scale() { return 1 / sqrtf(SIZE); }
    INLINE static float scale_to_log2() { return scale() * 1.44269504f; }
    INLINE static int top() { return threadIdx.x / 32 * 16; }

    // A lane has two of its warp's steps, and shares them with three other lanes.
    INLINE int step(int lower) const { return first + top() + threadIdx.x % 32 / 4 + 8 * lower; }
    INLINE long long statistic(int step) const { return (row * HEADS + head) * pitch_of(STEPS) + step; }

    INLINE void report(float* statistics, int lower, float value) const {
        if (top() < OWN && step(lower) < STEPS && threadIdx.x % 4 == 0)
            statistics[statistic(step(lower))] = step(lower) < length ? value : 0;
    }

    // Of this head's numbers, in a tensor that has so many parts.
    template <int PARTS> INLINE long long place(Part part, int step) const {
        return (row * STEPS + step) * pitch_of(PARTS * WIDTH) + part * WIDTH + head * SIZE;
    }

    // In shared memory. The forward pass has no use for own(1), which comes last.
    INLINE static T* shared(int bytes) { return reinterpret_cast<T*>(shared_memory() + bytes); }
    INLINE static Shares shares() { return {shared(0)}; }
    INLINE static Own own(int which) { return {shared(Shares::BYTES + 2 * Tile::BYTES + which * Own::BYTES)}; }
    INLINE static Tile tile(int which) {
        const int at = Shares::BYTES + which * Tile::BYTES;
        float* statistics = reinterpret_cast<float*>(shared(at + 2 * Met::BYTES));
        return {{shared(at)}, {shared(at + Met::BYTES)}, statistics, statistics + TILE};
    }

    // Starts to copy. Past the row's length, and past the head's size, it is zeros.
    template <int PARTS, int ROWS>
    INLINE void fetch(Shared<T, ROWS, SIZE> to, const T* from, Part part, int start) const {
        constexpr int PIECES = Own::WIDTH / N;
#pragma unroll 4
        for (int done = 0; done < ROWS * PIECES; done += THREADS) {
            const unsigned line = (done + threadIdx.x) / PIECES, column = (done + threadIdx.x) % PIECES * N;
            if (ROWS * PIECES % THREADS && line >= ROWS) break;
            const bool outside = start + line >= length || column >= SIZE;
            const T* source = from + place<PARTS>(part, start + line) + column;
            T* target = to.numbers + line * Own::PITCH + column;
            if constexpr (N > 1) start_copy(target, source, outside);
            else *target = outside ? T{} : *source;
        }
    }

    template <int PARTS> INLINE auto fetch_own(int which, const T* from, Part part) const {
        if constexpr (LEAN) {
            return InPlace<PARTS>{from + place<PARTS>(part, first), length - first};
        } else {
            fetch<PARTS>(own(which), from, part, first);
            return own(which);
        }
    }

    template <int PARTS> INLINE void store(T* to, Part part, Vectors& vectors) const {
        if (top() >= OWN) return;
        if constexpr (LEAN)
            each(vectors, [&](float& value, int lower, int column) {
                if (step(lower) < STEPS && column < SIZE)
                    to[place<PARTS>(part, step(lower)) + column] = step(lower) < length ? value : 0;
            });
        else store_in_pieces<PARTS>(to, part, vectors);
    }

    // By way of the warp's lines in own(0), so that neighbouring lanes write neighbouring pieces.
    template <int PARTS> INLINE void store_in_pieces(T* to, Part part, const Vectors& vectors) const {
        using Piece = Vector<T, N>;
        put(own(0), vectors);
#pragma unroll 4
        for (unsigned at = threadIdx.x % 32; at < 16 * SIZE / N; at += 32) {
            const int line = top() + at / (SIZE / N), column = at % (SIZE / N) * N;
            const Piece piece = *reinterpret_cast<const Piece*>(own(0).numbers + line * Own::PITCH + column);
            if (first + line >= STEPS) break;
            *reinterpret_cast<Piece*>(to + place<PARTS>(part, first + line) + column) =
                first + line < length ? piece : Piece{};
        }
    }

    // Into the warp's 16 lines, where all its lanes can then read them.
    template <class Matrix, int COUNT> INLINE static void put(Matrix to, const Square (&squares)[COUNT]) {
        __syncwarp();  // A slower lane may still be reading what was there.
#pragma unroll
        for (int n = 0; n < COUNT; n++)
            squares[n].template each_pair<16>([&](int line, int column, const float (&pair)[2]) {
                store_vector(to.numbers + (top() + line) * Matrix::PITCH + 16 * n + column, pair, 2);
            });
        __syncwarp();
    }

    // Each tile is fetched while the one before it is worked on, unless there is room for only one.
    template <class Fetch, class Work> INLINE void each_tile(int start, int end, Fetch fetch_tile, Work work) const {
        if (first >= length) end = 0;
        if (start < end) fetch_tile(tile(0), start);
#pragma unroll 1
        for (int turn = 0;; start += TILE, turn ^= !LEAN) {
            finish_copies();
            __syncthreads();
            if (!LEAN && start + TILE < end) fetch_tile(tile(turn ^ 1), start + TILE);
            if (top() < OWN && first + top() < length) work(tile(turn), start);
            if (start + TILE >= end) return;
            if constexpr (LEAN) {
                __syncthreads();  // A slower warp may still be reading the tile.
                fetch_tile(tile(0), start + TILE);
            }
        }
    }

    // Gives `work` the scores of the warp's queries, which are −∞ for the keys that they do not see.
    template <class Queries, class Work> INLINE void each_key_tile(Queries queries, const T* qkv, Work work) const {
        const auto fetch_tile = [&](Tile tile, int start) {
            fetch<3>(tile.first, qkv, KEYS, start);
            fetch<3>(tile.second, qkv, VALUES, start);
        };
        each_tile(0, CAUSAL ? min(first + OWN, length) : length, fetch_tile, [&](Tile tile, int start) {
            if (CAUSAL && start >= first + top() + 16) return;
            Scores scores;
            multiply<false>(scores, queries, tile.first);
            if (start + TILE > (CAUSAL ? min(first + top() + 1, length) : length))
                each(scores, [&](float& score, int lower, int column) {
                    if (start + column >= (CAUSAL ? min(step(lower) + 1, length) : length)) score = lowest();
                });
            work(scores, tile);
        });
    }

    // Visits this lane's numbers, with which of its two steps each belongs to, and its column.
    template <int COUNT, class Visit> INLINE static void each(Square (&a)[COUNT], Square (&b)[COUNT], Visit visit) {
#pragma unroll
        for (int at = 0; at < 8 * COUNT; at++) {
            const int n = at / 8, half = at / 4 % 2, k = at % 4;
            visit(a[n].halves[half][k], b[n].halves[half][k], k / 2, at / 4 * 8 + threadIdx.x % 4 * 2 + k % 2);
        }
    }

    template <int COUNT, class Visit> INLINE static void each(Square (&squares)[COUNT], Visit visit) {
        each(squares, squares, [&](float& value, float&, int lower, int column) { visit(value, lower, column); });
    }

    // sums += the warp's 16 rows of a, times b. DEPTH_IN_ROWS says which of b's axes is summed over.
    template <bool DEPTH_IN_ROWS, int COUNT, class A> INLINE static void multiply(Square (&sums)[COUNT], A a, Met b) {
        if constexpr (EXACT) {
            const int line = top() + threadIdx.x % 32 / 4;
#pragma unroll 4
            for (int depth = 0; depth < A::WIDTH; depth++)
                each(sums, [&](float& sum, int lower, int column) {
                    const int at = DEPTH_IN_ROWS ? depth * Met::PITCH + column : column * Met::PITCH + depth;
                    sum += a.at(line + 8 * lower, depth) * b.numbers[at];
                });
        } else {
#pragma unroll
            for (int depth = 0; depth < A::WIDTH; depth += STRIDE<T>) {
                const Fragment of_a = a.template first_factor<false>(top(), depth);
#pragma unroll
                for (int n = 0; n < COUNT; n++)
                    sums[n].template add_product<T>(of_a, b.template second_factor<DEPTH_IN_ROWS>(16 * n, depth));
            }
        }
    }

    // sums += weights × vectors. In bf16 each lane has just the weights that the tensor cores ask it for.
    INLINE static void add_weighted(Vectors& sums, const Scores& weights, Met vectors) {
        if constexpr (sizeof(T) == 2) {
#pragma unroll
            for (int depth = 0; depth < TILE; depth += 16) {
                const Fragment of_weights = weights[depth / 16].as_fragment();
#pragma unroll
                for (int n = 0; n < Own::WIDTH / 16; n++)
                    sums[n].template add_product<T>(of_weights, vectors.template second_factor<true>(16 * n, depth));
            }
        } else {
            put(shares(), weights);
            multiply<true>(sums, shares(), vectors);
        }
    }
};
