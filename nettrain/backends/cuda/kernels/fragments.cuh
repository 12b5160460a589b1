// Matrices in shared memory, and the pieces of them that the tensor cores take.

constexpr int WARPS = THREADS / 32;

INLINE constexpr int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// The threads that share a row of so many pieces: a power of two, and at most a warp.
INLINE constexpr int lanes_for(int pieces) { return pieces > 16 ? 32 : pieces > 1 ? 2 * lanes_for((pieces + 1) / 2) : 1; }

// How far along the summed axis one multiply_add goes.
template <class T> constexpr int STRIDE = 32 / sizeof(T);

// 16 rows of a, or 16 columns of b, over one STRIDE of the depth.
struct Fragment { unsigned at[4]; };

// 16 bytes of a row as they lie, which is a lane's share of two STRIDEs. The tensor cores expect the depth in another
// order, but a sum does not mind as long as both sides agree.
using Words = Vector<unsigned, 4>;

template <class T> INLINE Words words_at(const T* from) {
    Words words = *reinterpret_cast<const Words*>(from);
#pragma unroll
    for (int k = 0; k < 4; k++)
        if constexpr (sizeof(T) == 4) words.at[k] = to_tf32(__uint_as_float(words.at[k]));
    return words;
}

template <class T, int ROWS, int COLUMNS> struct Shared {
    // The extra 8 put neighbouring rows into different banks. shared_pitch in layout.py is the same.
    static constexpr int WIDTH = round_up(COLUMNS, 16), PITCH = WIDTH + 8, BYTES = ROWS * PITCH * sizeof(T);
    T* numbers;

    INLINE T at(int row, int column) const { return numbers[row * PITCH + column]; }

    // Starts to copy a part of a matrix in global memory. What lies past that matrix's edges is zero.
    // The work is shared among the block's last TEAM threads.
    template <int ALL_ROWS, int ALL_COLUMNS, int TEAM = THREADS>
    INLINE void fetch(const T* matrix, int top, int left) const {
        // A thread keeps to its columns, so that all its addresses are one address plus a constant.
        constexpr int N = 16 / sizeof(T), LANES = lanes_for(WIDTH / N), FROM_PITCH = round_up(ALL_COLUMNS, 8);
        const int row = threadIdx.x % TEAM / LANES, column = threadIdx.x % LANES * N;
        const T* from = matrix + (top + row) * (long long)FROM_PITCH + left + column;
#pragma unroll
        for (int across = 0; across < WIDTH; across += LANES * N)
#pragma unroll
            for (int down = 0; down < ROWS; down += TEAM / LANES) {
                const bool wanted = (WIDTH % (LANES * N) == 0 || column + across < WIDTH)
                                 && (ROWS % (TEAM / LANES) == 0 || row + down < ROWS);
                const bool outside = top + row + down >= ALL_ROWS || left + column + across >= FROM_PITCH;
                T* to = numbers + (row + down) * PITCH + column + across;
                if (wanted) start_copy(to, from + down * (long long)FROM_PITCH + across, outside);
            }
    }

    // A product runs over the columns up to WIDTH, and whatever lay there before may be NaN.
    INLINE void clear_padding() const {
        const int row = threadIdx.x / 16, column = COLUMNS + threadIdx.x % 16;
        if (row < ROWS && column < WIDTH) numbers[row * PITCH + column] = T{};
    }

    // DEPTH_IN_ROWS says which of the two axes is the one that is summed over.
    template <bool DEPTH_IN_ROWS> INLINE Fragment first_factor(int outer, int depth) const {
        return fragment<DEPTH_IN_ROWS, false>(outer, depth);
    }

    // The tensor cores want a second factor's halves of the depth in neighbouring registers. Loading them in that
    // order saves two moves for each multiply_add.
    template <bool DEPTH_IN_ROWS> INLINE Fragment second_factor(int outer, int depth) const {
        const Fragment loaded = fragment<DEPTH_IN_ROWS, true>(outer, depth);
        return {{loaded.at[0], loaded.at[2], loaded.at[1], loaded.at[3]}};
    }

    // Its four parts are the halves of both axes. Those of the outer axis are neighbours, unless DEPTH_FIRST.
    template <bool DEPTH_IN_ROWS, bool DEPTH_FIRST> INLINE Fragment fragment(int outer, int depth) const {
        // A matrix of 8 rows gives them twice, since another warp may be writing to what follows them.
        constexpr int OUTER = !DEPTH_IN_ROWS && ROWS < 16 ? 8 : 16;
        const int lane = threadIdx.x % 32;
        const auto outer_half = [](int part) { return DEPTH_FIRST ? part / 2 : part % 2; };
        const auto depth_half = [](int part) { return DEPTH_FIRST ? part % 2 : part / 2; };
        Fragment fragment;
        if constexpr (sizeof(T) == 2) {
            const int along = outer_half(lane / 8) * 8 % OUTER, deep = depth_half(lane / 8) * 8;
            const T* own = numbers + lane % 8 * PITCH + (DEPTH_IN_ROWS ? deep * PITCH + along : along * PITCH + deep);
            load_blocks<DEPTH_IN_ROWS>(fragment.at, own + (DEPTH_IN_ROWS ? depth * PITCH + outer : outer * PITCH + depth));
        } else {
#pragma unroll
            for (int part = 0; part < 4; part++) {
                const int along = outer + lane / 4 + outer_half(part) * 8 % OUTER;
                const int deep = depth + lane % 4 + depth_half(part) * 4;
                fragment.at[part] = to_tf32(numbers[DEPTH_IN_ROWS ? deep * PITCH + along : along * PITCH + deep]);
            }
        }
        return fragment;
    }
};

// A warp's 16 × 16 sums. Lane l has two neighbouring columns of rows l / 4 and l / 4 + 8, in each half.
struct Square {
    float halves[2][4] = {};

    template <class T> INLINE void add_product(const Fragment& a, const Fragment& b) {
        multiply_add<T>(halves[0], a.at, b.at[0], b.at[2]);
        multiply_add<T>(halves[1], a.at, b.at[1], b.at[3]);
    }

    // Rounded to bf16, as the first factor of another product.
    INLINE Fragment as_fragment() const {
        const auto &left = halves[0], &right = halves[1];
        return {{two_bf16(left[0], left[1]), two_bf16(left[2], left[3]),
                 two_bf16(right[0], right[1]), two_bf16(right[2], right[3])}};
    }

    // Hands `use` this lane's pairs in the first ROWS rows, each with its row and column.
    template <int ROWS, class Use> INLINE void each_pair(Use use) const {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int lower = 0; lower < ROWS / 8; lower++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const float pair[2] = {halves[half][2 * lower], halves[half][2 * lower + 1]};
                use(lane / 4 + 8 * lower, 8 * half + lane % 4 * 2, pair);
            }
    }
};
