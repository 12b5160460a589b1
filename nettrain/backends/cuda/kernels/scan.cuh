// A recurrent layer's whole scan in one kernel. A block takes 8 rows of the batch through all the steps. Where
// the weights are too many for its shared memory, a cluster of PARTS blocks does, and shares out the units.

constexpr int KEPT = 5;  // numbers that a unit keeps of each step, for the backward pass

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }

// A cell takes the step's own part of each gate and the state's part, and `carry` goes on to the next step.
// Going back, it gives the gates' gradients as ScanGradient in plan/sequences.py has them.
struct Lstm {
    static constexpr int GATES = 4;
    INLINE static int of_state(int gate) { return gate; }

    INLINE static float forward(const float* own, const float* state, float& carry, float* kept) {
        const float enter = logistic(own[0] + state[0]), forget = logistic(own[1] + state[1]);
        const float candidate = tanhf(own[2] + state[2]), show = logistic(own[3] + state[3]);
        kept[0] = enter, kept[1] = forget, kept[2] = candidate, kept[3] = show, kept[4] = carry;
        carry = forget * carry + enter * candidate;
        return show * tanhf(carry);
    }

    INLINE static void backward(const float* kept, float dy, float& carry, float* gates) {
        const float enter = kept[0], forget = kept[1], candidate = kept[2], show = kept[3], before = kept[4];
        const float shown = tanhf(forget * before + enter * candidate);
        const float dmemory = carry + dy * show * (1 - shown * shown);
        gates[0] = dmemory * candidate * enter * (1 - enter);
        gates[1] = dmemory * before * forget * (1 - forget);
        gates[2] = dmemory * enter * (1 - candidate * candidate);
        gates[3] = dy * shown * show * (1 - show);
        carry = dmemory * forget;
    }
};

struct Gru {
    static constexpr int GATES = 3;
    INLINE static int of_state(int gate) { return gate == 2 ? 3 : gate; }

    INLINE static float forward(const float* own, const float* state, float& carry, float* kept) {
        const float reset = logistic(own[0] + state[0]), update = logistic(own[1] + state[1]);
        const float candidate = tanhf(own[2] + reset * state[2]);
        kept[0] = reset, kept[1] = update, kept[2] = candidate, kept[3] = state[2], kept[4] = carry;
        return carry = candidate + update * (carry - candidate);
    }

    INLINE static void backward(const float* kept, float dy, float& carry, float* gates) {
        const float reset = kept[0], update = kept[1], candidate = kept[2], dstate = dy + carry;
        gates[2] = dstate * (1 - update) * (1 - candidate * candidate);
        gates[0] = gates[2] * kept[3] * reset * (1 - reset);
        gates[1] = dstate * (kept[4] - candidate) * update * (1 - update);
        gates[3] = gates[2] * reset;
        carry = dstate * update;
    }
};

// Units are padded with zeros to UNITS, and a line of them is PITCH long. A warp takes 16 units at a time: each
// lane has the units lane / 4 and lane / 4 + 8 of the rows lane % 4 × 2 and the next, with all their gates.
//
// Between steps the threads hand each other the state, or going back the gates' gradients, in `exchange`. It has
// two halves that take turns, so one barrier a step is enough. It lies in shared memory unless there is `scratch`
// for it. The weights of the first RESIDENT gates lie there too.
template <class T, bool EXACT, class Cell, int BATCH, int STEPS, int SIZE, bool REVERSE, int UNITS, int PITCH,
          int PARTS, int RESIDENT>
struct Scan {
    static constexpr int GATES = Cell::GATES, N = 16 / sizeof(T), HALF = GATES * 8 * PITCH;
    static constexpr int OWN = UNITS / PARTS, TILES = (OWN / 16 + WARPS - 1) / WARPS;  // units a block, tiles a warp
    using Piece = Vector<T, N>;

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
        Scan scan(block, scratch, weights, lengths);
        scan.template run<false>([&](int step, int top, float (&carry)[4], const T* state, T* next) {
            T own[4][GATES];  // Loaded before the product, which hides how long that takes.
#pragma unroll
            for (int at = 0; at < 4 * GATES; at++)
                own[at % 4][at / 4] = inputs[scan.place(step, top, at % 4, GATES) + at / 4 * SIZE];
            float sums[GATES][4] = {};
            scan.template multiply<0>(sums, top, state);
#pragma unroll
            for (int at = 0; at < 4; at++) {
                float of_step[GATES], of_state[GATES], memory[KEPT];
#pragma unroll
                for (int gate = 0; gate < GATES; gate++) {
                    of_step[gate] = widen(own[at][gate]);
                    of_state[gate] = sums[gate][at] + (bias ? bias[gate * SIZE + min(unit(top, at), SIZE - 1)] : 0);
                }
                float result = Cell::forward(of_step, of_state, carry[at], memory);
                if (!scan.real(step, top, at)) result = carry[at] = 0;
                narrow(next[row(at) * PITCH + unit(top, at)], result);
                if (!scan.exists(top, at)) continue;
                narrow(y[scan.place(step, top, at, 1)], result);
#pragma unroll
                for (int k = 0; k < KEPT; k++)
                    if (kept) kept[scan.place(step, top, at, KEPT) + k * SIZE] = memory[k];
            }
        });
    }

    template <class Scratch, class Lengths>
    INLINE static void backward(int block, T* out, Scratch scratch, const T* weights, const float* kept, const T* dy,
                                Lengths lengths) {
        Scan scan(block, scratch, weights, lengths);
        scan.template run<true>([&](int step, int top, float (&carry)[4], const T* later, T* next) {
            T own[4];
            float memory[4][KEPT], sums[GATES][4] = {};
#pragma unroll
            for (int at = 0; at < 4; at++) {
                own[at] = dy[scan.place(step, top, at, 1)];
#pragma unroll
                for (int k = 0; k < KEPT; k++) memory[at][k] = kept[scan.place(step, top, at, KEPT) + k * SIZE];
            }
            scan.template multiply<8 * PITCH>(sums, top, later);
#pragma unroll
            for (int at = 0; at < 4; at++) {
                float total = widen(own[at]), gates[4];
#pragma unroll
                for (int gate = 0; gate < GATES; gate++) total += sums[gate][at];
                Cell::backward(memory[at], total, carry[at], gates);
                if (!scan.real(step, top, at)) gates[0] = gates[1] = gates[2] = gates[3] = carry[at] = 0;
#pragma unroll
                for (int gate = 0; gate < 4; gate++) {
                    T* handed = next + (gate * 8 + row(at)) * PITCH + unit(top, at);
                    if (gate < GATES) narrow(*handed, gates[Cell::of_state(gate)]);
                    if (scan.exists(top, at)) narrow(out[scan.place(step, top, at, 4) + gate * SIZE], gates[gate]);
                }
            }
        });
    }

    int first_row, first_unit, ends[2];
    T *exchange, *resident;
    const T* weights;

    template <class Scratch, class Lengths> INLINE Scan(int block, Scratch scratch, const T* arranged, Lengths lengths) {
        first_row = block / PARTS * 8, first_unit = block % PARTS * OWN, weights = arranged;
#pragma unroll
        for (int at = 0; at < 2; at++)
            ends[at] = first_row + row(at) < BATCH ? length_of<STEPS>(lengths, first_row + row(at)) : 0;
        resident = reinterpret_cast<T*>(shared_memory());
        exchange = place_of_exchange(scratch, block / PARTS);
        for (int at = threadIdx.x; at < HALF && first_unit == 0; at += THREADS) exchange[at] = T{};
        for (int gate = 0; gate < RESIDENT; gate++) {
            const Piece* from = reinterpret_cast<const Piece*>(weights + (gate * UNITS + first_unit) * PITCH);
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

    template <bool BACKWARD, class Work> INLINE void run(Work work) const {
        float carry[TILES][4] = {};
#pragma unroll 1
        for (int done = 0; done < STEPS; done++) {
            if constexpr (PARTS > 1) cluster_barrier();
            else __syncthreads();
            const int step = BACKWARD == REVERSE ? done : STEPS - 1 - done;
#pragma unroll(TILES > 2 ? 1 : TILES)
            for (int tile = 0; tile < TILES; tile++) {
                const int top = (tile * WARPS + threadIdx.x / 32) * 16, half = done % 2 * HALF;
                if (top < OWN) work(step, first_unit + top, carry[tile], exchange + half, exchange + HALF - half);
            }
        }
    }

    INLINE static int row(int at) { return threadIdx.x % 4 * 2 + at % 2; }
    INLINE static int unit(int top, int at) { return top + threadIdx.x % 32 / 4 + at / 2 * 8; }
    INLINE bool exists(int top, int at) const { return first_row + row(at) < BATCH && unit(top, at) < SIZE; }
    INLINE bool real(int step, int top, int at) const { return step < ends[at % 2] && unit(top, at) < SIZE; }

    // In a tensor that has so many numbers for each unit. A lane past the edge gets a place inside it.
    INLINE long long place(int step, int top, int at, int numbers) const {
        const int line = min(first_row + row(at), BATCH - 1) * STEPS + step;
        return line * pitch_of(numbers * SIZE) + min(unit(top, at), SIZE - 1);
    }

    // For each gate, 16 lines of its weights times the 8 lines from `rows + gate × APART`.
    template <int APART> INLINE void multiply(float (&sums)[GATES][4], int top, const T* rows) const {
        const int lane = threadIdx.x % 32;
        const auto piece = [](const T* from) { return *reinterpret_cast<const Piece*>(from); };
        const auto words = [](const T* from) {
            Vector<unsigned, 4> four = *reinterpret_cast<const Vector<unsigned, 4>*>(from);
#pragma unroll
            for (int k = 0; k < 4; k++)
                if constexpr (!EXACT && sizeof(T) == 4) four.at[k] = to_tf32(__uint_as_float(four.at[k]));
            return four;
        };
#pragma unroll(PARTS > 1 ? 8 : 4)
        for (int depth = 0; depth < UNITS; depth += EXACT ? N : 4 * N)
#pragma unroll
            for (int gate = 0; gate < GATES; gate++) {
                const T* matrix = gate < RESIDENT ? resident + (gate * OWN + top - first_unit) * PITCH
                                                  : weights + (gate * UNITS + top) * (long long)PITCH;
                const T* lines = matrix + lane / 4 * PITCH + depth;
                const T* others = rows + gate * APART + depth;
                if constexpr (EXACT) {
#pragma unroll
                    for (int at = 0; at < 4; at++) {
                        const Piece a = piece(lines + at / 2 * 8 * PITCH), b = piece(others + row(at) * PITCH);
#pragma unroll
                        for (int k = 0; k < N; k++) sums[gate][at] += a.at[k] * b.at[k];
                    }
                } else {
                    // The tensor cores expect the depth in another order, but a sum does not mind as long as
                    // both sides agree. So each lane takes 16 bytes as they lie.
                    const int own = lane % 4 * N;
                    const auto upper = words(lines + own), lower = words(lines + 8 * PITCH + own);
                    const auto b = words(others + lane / 4 * PITCH + own);
#pragma unroll
                    for (int k = 0; k < 4; k += 2) {
                        const unsigned a[4] = {upper.at[k], lower.at[k], upper.at[k + 1], lower.at[k + 1]};
                        multiply_add<T>(sums[gate], a, b.at[k], b.at[k + 1]);
                    }
                }
            }
    }
};
