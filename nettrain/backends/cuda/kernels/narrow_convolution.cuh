// Convolutions in bf16 with few channels and few filters, where writing the patches out would take longer than
// multiplying them. `Patches` is one of the readers in patch_readers.cuh.
template <class W, int FILTERS> struct NarrowConvolution {
    static constexpr int PITCH = round_up(FILTERS, 8), TILES = lanes_for((FILTERS + 15) / 16);  // of 16 filters
    static constexpr int CHUNKS = (PIECES<W> + 3) / 4;

    // As the fragments that `forward` multiplies, with the filters dealt out so that a lane ends with neighbours.
    // The input's gradient is a convolution of dy in which the taps go BACKWARD, and channels and filters trade places.
    template <bool BACKWARD> INLINE static void arrange(int block, bf16* out, const bf16* weight) {
        const int at = block * THREADS + threadIdx.x, word = at / 2 % 4, lane = at / 8 % 32;
        const int half = at / 256 % 2, tile = at / 512 % TILES, piece = at / 512 / TILES * 4 + lane % 4;
        const int tap = piece / PIECES_A_TAP<W>, from = piece % PIECES_A_TAP<W> * 8 + half * 4 + word / 2 * 2 + at % 2;
        const int to = (lane / 4 * TILES + tile) * 2 + word % 2;
        const int place = BACKWARD ? ((W::TAPS - 1 - tap) * FILTERS + to) * W::PITCH + from
                                   : (tap * W::CHANNELS + from) * PITCH + to;
        out[at] = piece < PIECES<W> && from < W::CHANNELS && to < FILTERS ? weight[place] : bf16{};
    }

    // A warp takes 4 × 8 places, and four pieces of their patches at a time, one for each lane of a place.
    // The epilogue is as in tile_product.cuh, for 2 × TILES columns.
    template <class Patches, class Epilogue>
    INLINE static void forward(int block, const bf16* x, const bf16* arranged, Epilogue epilogue) {
        const int lane = threadIdx.x % 32, first = threadIdx.x / 32 * 32;
        const Patches patches{x, reinterpret_cast<bf16*>(shared_memory()), block * THREADS};
        patches.fetch();
        if (Patches::BYTES) finish_copies(), __syncthreads();
        // Eight lanes read at once, from two places. Those that are four apart lie in different banks.
        const auto row = [&](int eight, int own) { return first + 8 * eight + own / 2 + own % 2 * 4; };
        struct { Words of[4]; } ahead;
        const auto load_ahead = [&](int chunk) {
#pragma unroll
            for (int at = 0; at < 4; at++) ahead.of[at] = patches.words(row(at, lane / 4), 4 * chunk + lane % 4);
        };
        float sums[4][TILES][4] = {};
        load_ahead(0);
#pragma unroll(CHUNKS > 18 ? 2 : CHUNKS)
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const auto pieces = ahead;
            if (chunk + 1 < CHUNKS) load_ahead(chunk + 1);
#pragma unroll
            for (int part = 0; part < 2 * TILES; part++) {
                const Words weights = words_at(arranged + ((chunk * 2 * TILES + part) * 32 + lane) * 8);
#pragma unroll
                for (int at = 0; at < 4; at++) {
                    const unsigned* half = pieces.of[at].at + part % 2 * 2;
                    multiply_add<bf16>(sums[at][part / 2], weights.at, half[0], half[1]);
                }
            }
        }
        const int column = lane / 4 * 2 * TILES;
        if (column >= FILTERS) return;
#pragma unroll
        for (int at = 0; at < 8; at++) {
            const int place = patches.top + row(at / 2, lane % 4 * 2 + at % 2);
            const auto finish = epilogue(W::PLACES % THREADS ? min(place, W::PLACES - 1) : place, column);
            float values[2 * TILES];
#pragma unroll
            for (int k = 0; k < 2 * TILES; k++) values[k] = sums[at / 2][k / 2][k % 2 * 2 + at % 2];
            if (W::PLACES % THREADS == 0 || place < W::PLACES) finish(values);
        }
    }

    // A block takes OWN of the patches' pieces, and one of SPLITS shares of the places, a lot at a time. Each lot is
    // fetched while the one before it is multiplied. `subtotals` gets a whole weight for each share.
    template <class Patches, int OWN, int SPLITS>
    INLINE static void weight_gradient(int block, float* subtotals, const bf16* x, const bf16* dy) {
        constexpr int ROWS = Patches::ROWS, PARTS = (PIECES<W> + OWN - 1) / OWN;
        using Gradients = Shared<bf16, ROWS, PITCH>;
        constexpr int DOWN = (OWN / 2 + WARPS - 1) / WARPS, ACROSS = Gradients::WIDTH / 16;  // squares of a warp
        const int first_piece = block % PARTS * OWN, split = block / PARTS, lane = threadIdx.x % 32;
        const auto gradients = [](int turn) {
            return Gradients{reinterpret_cast<bf16*>(shared_memory() + turn * (Gradients::BYTES + Patches::BYTES))};
        };
        const auto patches = [&](int turn, int top) {
            return Patches{x, gradients(turn).numbers + ROWS * Gradients::PITCH, top, first_piece};
        };
        const auto fetch = [&](int turn, int top) {
            gradients(turn).template fetch<W::PLACES, FILTERS>(dy, top, 0);
            patches(turn, top).fetch();
        };
        const auto left = [](int down) { return int(threadIdx.x / 32 * DOWN + down) * 16; };
        Square sums[DOWN][ACROSS];
        fetch(0, split * ROWS);
#pragma unroll 1
        for (int top = split * ROWS, turn = 0; top < W::PLACES; top += SPLITS * ROWS, turn ^= 1) {
            finish_copies();
            __syncthreads();
            if (top + SPLITS * ROWS < W::PLACES) fetch(turn ^ 1, top + SPLITS * ROWS);
            if (left(0) >= 8 * OWN) continue;
#pragma unroll 4
            for (int depth = 0; depth < ROWS; depth += 16) {
                Fragment of_dy[ACROSS];
#pragma unroll
                for (int n = 0; n < ACROSS; n++) of_dy[n] = gradients(turn).template second_factor<true>(16 * n, depth);
#pragma unroll
                for (int down = 0; down < DOWN; down++) {
                    if (OWN / 2 % DOWN && left(down) >= 8 * OWN) break;
                    const int row = depth + lane / 16 * 8 + lane % 8, piece = first_piece + left(down) / 8 + lane / 8 % 2;
                    Fragment of_x;
                    load_blocks<true>(of_x.at, patches(turn, top).address(row, piece));
#pragma unroll
                    for (int n = 0; n < ACROSS; n++) sums[down][n].template add_product<bf16>(of_x, of_dy[n]);
                }
            }
        }
#pragma unroll
        for (int at = 0; at < DOWN * ACROSS; at++)
            sums[at / ACROSS][at % ACROSS].template each_pair<16>([&](int line, int across, const float (&pair)[2]) {
                const int own = left(at / ACROSS) + line, column = at % ACROSS * 16 + across;
                const int tap = (8 * first_piece + own) / W::PITCH, channel = (8 * first_piece + own) % W::PITCH;
                if (own >= 8 * OWN || tap >= W::TAPS || channel >= W::CHANNELS || column >= PITCH) return;
                const int row = (split * W::TAPS + tap) * W::CHANNELS + channel;
                store_vector(subtotals + row * PITCH + column, pair, FILTERS - column);
            });
    }

    // A block takes 32 numbers of the weight.
    template <int SPLITS, class T> INLINE static void add_subtotals(int block, T* out, const float* subtotals) {
        constexpr int SIZE = W::TAPS * W::CHANNELS * PITCH;
        const int at = block * 32 + threadIdx.x % 8 * 4;
        float sums[4] = {}, values[4];
#pragma unroll 4
        for (int split = threadIdx.x / 8; split < SPLITS && at < SIZE; split += THREADS / 8) {
            load_vector(values, subtotals + split * SIZE + at, 4);
#pragma unroll
            for (int k = 0; k < 4; k++) sums[k] += values[k];
        }
        pool_block<8, 4>(sums);
        if (threadIdx.x < 8 && at < SIZE) store_vector(out + at, sums, 4);
    }
};
