// Three ways for a block to reach the patches of ROWS places, from `top` on, in pieces of 8 bf16 channels.
// `fetch` starts whatever copies there are. Past the last place or piece they give zeros or other numbers of x.

template <class W> constexpr int PIECES_A_TAP = W::PITCH / 8;
template <class W> constexpr int PIECES = W::TAPS * PIECES_A_TAP<W>;

// Where they lie. The cache serves what repeats.
template <class W, int ROWS_> struct InPlace {
    static constexpr int ROWS = ROWS_, BYTES = 0;
    const bf16* x;
    bf16* shared;
    int top;

    INLINE void fetch() const {}

    // Any other piece is zeros.
    INLINE bool exists(int row, unsigned piece) const {
        return piece < PIECES<W> && (!W::PADDED || W::inside(corner(row), piece / PIECES_A_TAP<W>));
    }

    INLINE const bf16* address(int row, unsigned piece) const {
        const unsigned pixel = corner(row).pixel + W::pixels_from_corner(piece / PIECES_A_TAP<W>);
        return x + (pixel * PIECES_A_TAP<W> + piece % PIECES_A_TAP<W>) * 8LL;
    }

    INLINE Words words(int row, unsigned piece) const {
        return exists(row, piece) ? words_at(address(row, piece)) : Words{};
    }

    INLINE typename W::Corner corner(int row) const { return W::corner(min(top + row, W::PLACES - 1)); }
};

// OWN pieces of each, from the `first` on, written out in shared memory.
template <class W, int ROWS_, int OWN> struct WrittenOut {
    static constexpr int ROWS = ROWS_, PITCH = Shared<bf16, ROWS, 8 * OWN>::PITCH, BYTES = ROWS * PITCH * 2;
    const bf16* x;
    bf16* shared;
    int top, first;

    INLINE void fetch() const {
        constexpr int LANES = lanes_for(OWN);
        const InPlace<W, ROWS> source{x, nullptr, top};
        const int piece = first + threadIdx.x % LANES;
#pragma unroll
        for (int done = 0; done < ROWS; done += THREADS / LANES) {
            const int row = done + threadIdx.x / LANES;
            if (piece >= first + OWN || row >= ROWS) break;
            start_copy<true>(address(row, piece), source.address(row, piece), !source.exists(row, piece));
        }
    }

    INLINE bf16* address(int row, unsigned piece) const { return shared + row * PITCH + 8 * (piece - first); }
};

// In shared memory, as PIXELS pixels in the order of a Layout of windows.cuh. That is far less than the patches.
template <class W, class Layout, int ROWS_, int PIXELS> struct Staged {
    // An odd number of pieces puts neighbouring pixels into different banks.
    static constexpr int ROWS = ROWS_, PITCH = 8 * (PIECES_A_TAP<W> | 1), BYTES = PIXELS * PITCH * 2;
    const bf16* x;
    bf16* shared;
    int top, first;

    INLINE void fetch() const {
        const unsigned pieces = (corner(ROWS - 1) + Layout::from_corner(W::TAPS - 1) + 1) * PIECES_A_TAP<W>;
#pragma unroll 2
        for (unsigned at = threadIdx.x; at < pieces; at += THREADS) {
            const int own = at / PIECES_A_TAP<W>, channel = at % PIECES_A_TAP<W> * 8;
            const int pixel = Layout::pixel(Layout::corner(top), own);
            start_copy(shared + own * PITCH + channel, x + pixel * W::PITCH + channel, pixel < 0);
        }
    }

    INLINE bf16* address(int row, unsigned piece) const {
        piece = piece < PIECES<W> ? piece : 0;
        const int from_corner = Layout::from_corner(piece / PIECES_A_TAP<W>) * PITCH + piece % PIECES_A_TAP<W> * 8;
        return shared + corner(row) * PITCH + from_corner;
    }

    INLINE Words words(int row, unsigned piece) const { return words_at(address(row, piece)); }

    INLINE int corner(int row) const { return Layout::corner(min(top + row, W::PLACES - 1)) - Layout::corner(top); }
};
