// The operations of plan/sequences.py that take each step on its own.

// The real steps of a row. Without lengths, all are.
template <int STEPS> INLINE int length_of(const int* lengths, int row) { return lengths[row * 8]; }
template <int STEPS> INLINE int length_of(decltype(nullptr), int row) { return STEPS; }

INLINE constexpr long long pitch_of(int columns) { return (columns + 7) / 8 * 8; }

// A thread's N neighbouring columns of one step of a batch of sequences.
template <int BATCH, int STEPS, int COLUMNS, int N> struct Spot {
    long long offset;
    int row, step, column;
    bool exists;

    INLINE Spot(int block) {
        const unsigned long long index = (unsigned long long)block * THREADS + threadIdx.x;
        const unsigned line = index / (COLUMNS / N);
        row = line / STEPS, step = line % STEPS, column = index % (COLUMNS / N) * N;
        offset = line * pitch_of(COLUMNS) + column, exists = row < BATCH;
    }
};

// A span that moves along the steps. A thread takes N channels, and N divides CHANNELS.
template <int BATCH, int STEPS, int CHANNELS, int N, int PLACES, int SIZE, int STRIDE, int DILATION, int BEFORE>
struct Spans {
    static constexpr long long PITCH = pitch_of(CHANNELS);

    template <bool REPEATS, class T, class Lengths>
    INLINE static void unfold(int block, T* out, const T* x, Lengths lengths) {
        const Spot<BATCH, PLACES, SIZE * CHANNELS, N> mine(block);
        if (!mine.exists) return;
        int step = mine.step * STRIDE + mine.column / CHANNELS * DILATION - BEFORE;
        if (REPEATS) step = min(max(step, 0), length_of<STEPS>(lengths, mine.row) - 1);
        float values[N] = {};
        if (step >= 0 && step < STEPS)
            load_vector(values, x + (mine.row * STEPS + step) * PITCH + mine.column % CHANNELS, N);
        store_vector(out + mine.offset, values, N);
    }

    // Gradients are gathered, since scattering them would take atomic additions, whose order changes.
    template <bool REPEATS, class T, class U, class Lengths>
    INLINE static void fold(int block, T* out, const U* dy, Lengths lengths) {
        const Spot<BATCH, STEPS, CHANNELS, N> mine(block);
        if (!mine.exists) return;
        const int end = REPEATS ? length_of<STEPS>(lengths, mine.row) : STEPS;
        float total[N] = {}, values[N];
        for (int tap = 0; tap < SIZE && mine.step < end; tap++) {
            const int moved = mine.step + BEFORE - tap * DILATION;
            if (moved % STRIDE) continue;
            const int first = REPEATS && mine.step == 0 ? 0 : max(moved / STRIDE, 0);
            const int last = REPEATS && mine.step == end - 1 ? PLACES - 1 : min(moved / STRIDE, PLACES - 1);
            for (int place = first; place <= last; place++) {
                const long long line = (mine.row * PLACES + place) * pitch_of(SIZE * CHANNELS);
                load_vector(values, dy + line + tap * CHANNELS + mine.column, N);
#pragma unroll
                for (int k = 0; k < N; k++) total[k] += values[k];
            }
        }
        store_vector(out + mine.offset, total, N);
    }
};

enum Reduction { STEP_SUM, STEP_MEAN, STEP_MAX, STEP_LAST };

template <int BATCH, int STEPS, int CHANNELS, int PLACES, int SIZE, int STRIDE, Reduction HOW> struct StepPool {
    static constexpr long long PITCH = pitch_of(CHANNELS);

    template <class T, class Lengths> INLINE static void forward(int block, T* out, const T* x, Lengths lengths) {
        const Spot<BATCH, PLACES, CHANNELS, 1> mine(block);
        if (!mine.exists) return;
        const int first = mine.step * STRIDE, end = min(first + SIZE, length_of<STEPS>(lengths, mine.row));
        float total = HOW == STEP_MAX ? lowest() : 0;
#pragma unroll 16
        for (int step = HOW == STEP_LAST ? max(end - 1, first) : first; step < end; step++) {
            const float value = widen(x[(mine.row * STEPS + step) * PITCH + mine.column]);
            total = HOW == STEP_MAX ? maximum(total, value) : total + value;
        }
        narrow(out[mine.offset], end <= first ? 0 : HOW == STEP_MEAN ? total / (end - first) : total);
    }

    // A thread takes N channels, and N divides CHANNELS.
    template <int N, class T, class U, class Lengths>
    INLINE static void backward(int block, T* out, const U* x, const U* y, const U* dy, Lengths lengths) {
        const Spot<BATCH, STEPS, CHANNELS, N> mine(block);
        if (!mine.exists) return;
        const int length = length_of<STEPS>(lengths, mine.row);
        float total[N] = {}, values[N];
        for (int place = min(mine.step / STRIDE, PLACES - 1); place >= 0; place--) {
            const int first = place * STRIDE, end = min(first + SIZE, length);
            if (mine.step >= end) break;
            const long long pooled = (mine.row * PLACES + place) * PITCH + mine.column;
            load_vector(values, dy + pooled, N);
#pragma unroll
            for (int k = 0; k < N; k++) {
                bool counts = HOW != STEP_LAST || mine.step == end - 1;
                if (HOW == STEP_MAX) counts = is_first(x + mine.offset + k, mine.step - first, widen(y[pooled + k]));
                if (counts) total[k] += values[k] / (HOW == STEP_MEAN ? end - first : 1);
            }
        }
        store_vector(out + mine.offset, total, N);
    }

    // Whether x has the maximum, and none of the `earlier` steps before it has.
    template <class U> INLINE static bool is_first(const U* x, int earlier, float maximum) {
        bool is = widen(*x) == maximum;
        for (int back = earlier; is && back > 0; back--) is = widen(x[-back * PITCH]) != maximum;
        return is;
    }
};

// A thread turns N points of one head, whose two halves have HALF numbers each.
template <int BATCH, int STEPS, int COLUMNS, int HALF, int N, int SIGN, class T>
INLINE void rotate(int block, T* out, const T* qkv, const float* turns) {
    const Spot<BATCH, STEPS, COLUMNS / 2, N> mine(block);
    if (!mine.exists) return;
    const int point = mine.column % HALF, column = mine.column / HALF * 2 * HALF + point;
    const long long at = (mine.row * STEPS + mine.step) * pitch_of(COLUMNS) + column;
    float first[N], second[N];
    load_vector(first, qkv + at, N);
    load_vector(second, qkv + at + HALF, N);
#pragma unroll
    for (int k = 0; k < N; k++) {
        if (column >= COLUMNS / 3 * 2) break;
        // Whole circles are taken off, since the fast sine is exact only near 0.
        const float circles = mine.step * turns[point + k], angle = (circles - rintf(circles)) * (SIGN * 6.2831853f);
        const float cosine = quick_cos(angle), sine = quick_sin(angle), before = first[k];
        first[k] = before * cosine - second[k] * sine;
        second[k] = second[k] * cosine + before * sine;
    }
    store_vector(out + at, first, N);
    store_vector(out + at + HALF, second, N);
}
