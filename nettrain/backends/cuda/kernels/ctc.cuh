// The operations of plan/ctc.py. A block takes one row of the batch, and its threads share the states.

template <int STEPS, int COLUMNS, int TOKENS> struct Ctc {
    static constexpr float LOG_ZERO = -1e30f, NO_PATH = 1e29f;
    static constexpr long long PITCH = pitch_of(COLUMNS), TABLE_PITCH = pitch_of(2 * TOKENS + 1);

    // Steps × states. Other threads write it between two barriers, which a plain load might be moved across.
    using Table = volatile float*;

    const float* x;
    const int* picks;
    int states;

    INLINE Ctc(int row, const float* all_x, const int* all_picks)
        : x(all_x + row * (STEPS * PITCH)), picks(all_picks + row * pitch_of(TOKENS)), states(1) {
        while (states / 2 < TOKENS && picks[states / 2]) states += 2;
    }

    INLINE int column(int state) const { return state % 2 ? picks[state / 2] : 0; }

    INLINE float own(int step, int state) const {
        return column(state) < 0 ? LOG_ZERO : x[step * PITCH + column(state)];
    }

    INLINE static float log_sum(float a, float b, float c) {
        const float top = maximum(a, maximum(b, c));
        return top + logf(expf(a - top) + expf(b - top) + expf(c - top));
    }

    // A path stays in its state, takes the next, or skips the blank between two different tokens.
    // WAY is 1 from the first step on, and -1 from the last one back.
    template <int WAY> INLINE void sweep(Table table) const {
        for (int done = 0; done < STEPS; done++) {
            const int step = WAY > 0 ? done : STEPS - 1 - done;
            for (int place = threadIdx.x; place < states; place += THREADS) {
                const int state = WAY > 0 ? place : states - 1 - place;
                const float gained = own(step, state);
                float arriving = place < 2 ? 0 : LOG_ZERO;
                if (done) {
                    const Table before = table + (step - WAY) * TABLE_PITCH + state;
                    const bool skips = place > 1 && column(state) != column(state - 2 * WAY);
                    arriving = log_sum(before[0], place ? before[-WAY] : LOG_ZERO, skips ? before[-2 * WAY] : LOG_ZERO);
                }
                table[step * TABLE_PITCH + state] = arriving + gained;
            }
            __syncthreads();
        }
    }

    INLINE float total(Table forward) const {
        const Table last = forward + (STEPS - 1) * TABLE_PITCH + states - 1;
        return log_sum(last[0], states > 1 ? last[-1] : LOG_ZERO, LOG_ZERO);
    }

    INLINE static void loss(int row, float* out, float* tables, const float* x, const int* picks) {
        const Ctc lattice(row, x, picks);
        const Table forward = tables + row * (STEPS * TABLE_PITCH);
        lattice.template sweep<1>(forward);
        if (threadIdx.x == 0) out[row * pitch_of(1)] = -lattice.total(forward);
    }

    template <class T>
    INLINE static void gradient(int row, float* all_out, float* tables, const float* x, const int* picks, const T* dy) {
        const Ctc lattice(row, x, picks);
        const Table forward = tables + row * (2 * STEPS * TABLE_PITCH), backward = forward + STEPS * TABLE_PITCH;
        volatile float* out = all_out + row * (STEPS * PITCH);
        // The sweeps' barriers put this before the sums below.
        for (long long at = threadIdx.x; at < STEPS * PITCH; at += THREADS) out[at] = 0;
        lattice.template sweep<1>(forward);
        lattice.template sweep<-1>(backward);
        const float total = lattice.total(forward), factor = -widen(dy[row * pitch_of(1)]);
        // A thread takes a whole step, since states that share a column must be added in a fixed order.
        for (int step = threadIdx.x; step < STEPS && !(total < -NO_PATH); step += THREADS)
            for (int state = 0; state < lattice.states; state++) {
                const long long at = step * TABLE_PITCH + state, to = step * PITCH + max(lattice.column(state), 0);
                out[to] = out[to] + factor * expf(forward[at] + backward[at] - lattice.own(step, state) - total);
            }
    }
};
