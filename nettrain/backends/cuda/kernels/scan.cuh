// A recurrent layer's whole scan in one kernel. A block takes ROWS rows of the batch through all the steps. Where
// the weights are too many for it, a cluster of PARTS blocks does, and shares out the units.
//
// Units are padded with zeros to UNITS, and a line of them is PITCH long. A warp takes 16 units at a time. The
// tensor cores multiply them by 8 rows, so fewer rows are repeated, and the lanes then share out the cells.
//
// Between steps the threads hand each other the state, or going back the gates' gradients, in `exchange`. It has
// two halves that take turns, so one barrier a step is enough. It lies in shared memory unless there is `scratch`
// for it. The weights of the first HELD gates stay in registers, and those of the next RESIDENT in shared memory.
template <class T, bool EXACT, class Cell, int BATCH, int STEPS, int SIZE, bool REVERSE, int ROWS, int UNITS,
          int PITCH, int PARTS, int HELD, int RESIDENT>
struct Scan {
    static constexpr int GATES = Cell::GATES, N = 16 / sizeof(T), HALF = GATES * ROWS * PITCH;
    static constexpr int OWN = UNITS / PARTS, TILES = (OWN / 16 + WARPS - 1) / WARPS;  // units a block, tiles a warp
    static constexpr int CELLS = ROWS / 2;  // of a tile, for each lane
    using Piece = Vector<T, N>;
    struct Place { int row, unit; };  // The row is counted within the block.

    // One matrix for each gate, with a line for each unit that the product gives.
    template <bool BACKWARD> INLINE static void arrange(int block, T* out, const T* weight) {
        const Spot<GATES, UNITS, PITCH, 1> mine(block);
        if (!mine.exists) return;
        const int from = BACKWARD ? mine.step : mine.column, to = BACKWARD ? mine.column : mine.step;
        const bool inside = from < SIZE && to < SIZE;
        out[mine.offset] = inside ? weight[from * pitch_of(GATES * SIZE) + mine.row * SIZE + to] : T{};
    }

    template <class Scratch, class Lengths>
    INLINE static void forward(int block, T* y, float* kept, Scratch scratch, const T* weights, const T* inputs,
                               const float* bias, Lengths lengths) {
        struct Loaded { T own[GATES]; float bias[GATES]; };
        const Scan scan(block, scratch, weights, lengths);
        const auto load = [&](Loaded& to, int step, Place at) {
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) {
                to.own[gate] = inputs[scan.offset(step, at, GATES) + gate * SIZE];
                to.bias[gate] = bias ? bias[gate * SIZE + min(at.unit, SIZE - 1)] : 0;
            }
        };
        scan.template run<false, Loaded>(load, [&](const Loaded& loaded, const float* sums, int step, Place at,
                                                   bool real, float& carry, T* next) {
            float of_step[GATES], of_state[GATES], memory[KEPT];
#pragma unroll
            for (int gate = 0; gate < GATES; gate++)
                of_step[gate] = widen(loaded.own[gate]), of_state[gate] = sums[gate] + loaded.bias[gate];
            float result = Cell::forward(of_step, of_state, carry, memory);
            if (!real) result = carry = 0;
            narrow(*next, result);
            if (!scan.exists(at)) return;
            narrow(y[scan.offset(step, at, 1)], result);
#pragma unroll
            for (int k = 0; k < KEPT; k++)
                if (kept) kept[scan.offset(step, at, KEPT) + k * SIZE] = memory[k];
        });
    }

    template <class Scratch, class Lengths>
    INLINE static void backward(int block, T* out, Scratch scratch, const T* weights, const float* kept, const T* dy,
                                Lengths lengths) {
        struct Loaded { T dy; float memory[KEPT]; };
        const Scan scan(block, scratch, weights, lengths);
        const auto load = [&](Loaded& to, int step, Place at) {
            to.dy = dy[scan.offset(step, at, 1)];
#pragma unroll
            for (int k = 0; k < KEPT; k++) to.memory[k] = kept[scan.offset(step, at, KEPT) + k * SIZE];
        };
        scan.template run<true, Loaded>(load, [&](const Loaded& loaded, const float* sums, int step, Place at,
                                                  bool real, float& carry, T* next) {
            float total = widen(loaded.dy), gates[4];
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) total += sums[gate];
            Cell::backward(loaded.memory, total, carry, gates);
            if (!real) gates[0] = gates[1] = gates[2] = gates[3] = carry = 0;
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) narrow(next[gate * ROWS * PITCH], gates[Cell::of_state(gate)]);
#pragma unroll
            for (int gate = 0; gate < 4; gate++)
                if (scan.exists(at)) narrow(out[scan.offset(step, at, 4) + gate * SIZE], gates[gate]);
        });
    }

    struct Lines { Words upper, lower; };  // of weights, 8 apart

    int first_row, first_unit, ends[CELLS];
    T *exchange, *resident;
    const T* weights;
    Lines held[HELD ? HELD : 1][HELD ? UNITS / (4 * N) : 1];

    template <class Scratch, class Lengths> INLINE Scan(int block, Scratch scratch, const T* arranged, Lengths lengths) {
        first_row = block / PARTS * ROWS, first_unit = block % PARTS * OWN, weights = arranged;
#pragma unroll
        for (int cell = 0; cell < CELLS; cell++) {
            const int row = first_row + place(0, cell).row;
            ends[cell] = row < BATCH ? length_of<STEPS>(lengths, row) : 0;
        }
        resident = reinterpret_cast<T*>(shared_memory());
        exchange = place_of_exchange(scratch, block / PARTS);
        for (int at = threadIdx.x; at < HALF && first_unit == 0; at += THREADS) exchange[at] = T{};
        if constexpr (HELD > 0)
#pragma unroll
            for (int gate = 0; gate < HELD; gate++)
#pragma unroll
                for (int depth = 0; depth < UNITS; depth += 4 * N)
                    held[gate][depth / (4 * N)] = lines(in_memory(gate, min(top(0), OWN - 16)) + depth);
        for (int gate = 0; gate < RESIDENT; gate++) {
            const Piece* from = reinterpret_cast<const Piece*>(in_memory(HELD + gate, 0));
            Piece* to = reinterpret_cast<Piece*>(resident + gate * OWN * PITCH);
#pragma unroll 4
            for (int at = threadIdx.x; at < OWN * PITCH / N; at += THREADS) to[at] = from[at];
        }
    }

    INLINE T* place_of_exchange(decltype(nullptr), int) const { return resident + RESIDENT * OWN * PITCH; }
    INLINE T* place_of_exchange(T* scratch, int cluster) const {
        expect_changes(scratch);  // Or the compiler could move its loads over a barrier.
        return scratch + cluster * 2LL * HALF;
    }

    // A tile's numbers are loaded while the one before it is worked out, which hides how long that takes.
    template <bool BACKWARD, class Loaded, class Load, class Work> INLINE void run(Load load, Work work) const {
        const auto step = [](int done) { return BACKWARD == REVERSE ? done : STEPS - 1 - done; };
        float carry[TILES][CELLS] = {};
        struct { Loaded of[CELLS]; } ahead = {};
        const auto load_ahead = [&](int done, int tile) {
#pragma unroll
            for (int cell = 0; cell < CELLS; cell++)
                if (works(tile)) load(ahead.of[cell], step(min(done, STEPS - 1)), place(tile, cell));
        };
        load_ahead(0, 0);
#pragma unroll 1
        for (int done = 0; done < STEPS; done++) {
            if constexpr (PARTS > 1) cluster_barrier();
            else __syncthreads();
            const int half = done % 2 * HALF;
#pragma unroll(TILES > 2 ? 1 : TILES)
            for (int tile = 0; tile < TILES; tile++) {
                const auto loaded = ahead;
                load_ahead(done + (tile + 1) / TILES, (tile + 1) % TILES);
                if (!works(tile)) continue;
                float sums[CELLS][GATES] = {};
                multiply<BACKWARD ? ROWS * PITCH : 0>(sums, tile, exchange + half);
#pragma unroll
                for (int cell = 0; cell < CELLS; cell++) {
                    const Place at = place(tile, cell);
                    work(loaded.of[cell], sums[cell], step(done), at, step(done) < ends[cell] && at.unit < SIZE,
                         carry[tile][cell], exchange + HALF - half + at.row * PITCH + at.unit);
                }
            }
        }
    }

    INLINE static int top(int tile) { return (tile * WARPS + threadIdx.x / 32) * 16; }  // among the block's units
    INLINE static bool works(int tile) { return OWN % (16 * WARPS) == 0 || top(tile) < OWN; }

    // Which of the four sums that the tensor cores give a lane is that of its cell.
    INLINE static int slot(int cell) { return threadIdx.x % 4 / CELLS * CELLS + cell; }

    INLINE Place place(int tile, int cell) const {
        const int lane = threadIdx.x % 32;
        return {(lane % 4 * 2 + slot(cell) % 2) % ROWS, first_unit + top(tile) + lane / 4 + slot(cell) / 2 * 8};
    }

    INLINE bool exists(Place at) const {
        return (BATCH % ROWS == 0 || first_row + at.row < BATCH) && (SIZE == UNITS || at.unit < SIZE);
    }

    // In a tensor that has so many numbers for each unit. A lane past the edge gets one inside it.
    INLINE long long offset(int step, Place at, int numbers) const {
        return (min(first_row + at.row, BATCH - 1) * STEPS + step) * pitch_of(numbers * SIZE) + min(at.unit, SIZE - 1);
    }

    INLINE const T* in_memory(int gate, int top) const {
        return weights + (gate * UNITS + first_unit + top) * (long long)PITCH;
    }

    INLINE const T* weights_of(int gate, int top) const {
        return gate < HELD + RESIDENT ? resident + ((gate - HELD) * OWN + top) * PITCH : in_memory(gate, top);
    }

    INLINE static Lines lines(const T* matrix) {
        const T* own = matrix + threadIdx.x % 32 / 4 * PITCH + threadIdx.x % 4 * N;
        return {words_at(own), words_at(own + 8 * PITCH)};
    }

    // For each gate, a tile's weights times the lines from `rows + gate × APART`.
    template <int APART> INLINE void multiply(float (&sums)[CELLS][GATES], int tile, const T* rows) const {
        if constexpr (EXACT) {
#pragma unroll 4
            for (int depth = 0; depth < UNITS; depth += N)
#pragma unroll
                for (int each = 0; each < GATES * CELLS; each++) {
                    const int gate = each / CELLS, cell = each % CELLS;
                    const Place at = place(tile, cell);
                    const Piece a = *reinterpret_cast<const Piece*>(weights_of(gate, at.unit - first_unit) + depth);
                    const Piece b = *reinterpret_cast<const Piece*>(rows + gate * APART + at.row * PITCH + depth);
#pragma unroll
                    for (int k = 0; k < N; k++) sums[cell][gate] += a.at[k] * b.at[k];
                }
        } else {
            float all[GATES][4] = {};
            rows += threadIdx.x % 32 / 4 % ROWS * PITCH + threadIdx.x % 4 * N;
#pragma unroll(HELD ? UNITS : 4)
            for (int depth = 0; depth < UNITS; depth += 4 * N)
#pragma unroll
                for (int gate = 0; gate < GATES; gate++) {
                    const Lines a = gate < HELD ? held[gate][depth / (4 * N)] : lines(weights_of(gate, top(tile)) + depth);
                    const Words b = words_at(rows + gate * APART + depth);
#pragma unroll
                    for (int k = 0; k < 4; k += 2) {
                        const unsigned four[4] = {a.upper.at[k], a.lower.at[k], a.upper.at[k + 1], a.lower.at[k + 1]};
                        multiply_add<T>(all[gate], four, b.at[k], b.at[k + 1]);
                    }
                }
#pragma unroll
            for (int gate = 0; gate < GATES; gate++)
#pragma unroll
                for (int at = 0; at < 4; at++)  // An index that varies by lane would put them in memory.
                    if (at < CELLS || slot(at % CELLS) == at) sums[at % CELLS][gate] = all[gate][at];
        }
    }
};
