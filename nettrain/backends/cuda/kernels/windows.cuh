// How a window moves over a batch of images. Pixels and the window's places are numbered through the batch,
// and its own pixels, the taps, row by row. A sequence is an image of one row, along which taps are DILATION apart.
template <int BATCH, int HEIGHT, int WIDTH, int CHANNELS_, int ROWS, int COLUMNS, int STRIDE_DOWN, int STRIDE_ACROSS,
          int TOP, int LEFT, int DOWN, int ACROSS, int DILATION>
struct Windows {
    static constexpr int PIXELS = BATCH * HEIGHT * WIDTH, PLACES = BATCH * DOWN * ACROSS, TAPS = ROWS * COLUMNS;
    static constexpr int CHANNELS = CHANNELS_;
    static constexpr long long PITCH = (CHANNELS + 7) / 8 * 8;
    static constexpr bool PADDED = TOP || LEFT || (DOWN - 1) * STRIDE_DOWN + ROWS > HEIGHT
                                || (ACROSS - 1) * STRIDE_ACROSS + (COLUMNS - 1) * DILATION >= WIDTH;

    // Where a window's first tap lies. Before the image's edge the numbers wrap round.
    struct Corner { unsigned pixel, row, column; };

    INLINE static Corner corner(unsigned place) {
        const unsigned row = place / ACROSS % DOWN * STRIDE_DOWN - TOP, column = place % ACROSS * STRIDE_ACROSS - LEFT;
        return {(place / (DOWN * ACROSS) * HEIGHT + row) * WIDTH + column, row, column};
    }

    INLINE static bool inside(Corner corner, unsigned tap) {
        return corner.row + tap / COLUMNS < HEIGHT && corner.column + tap % COLUMNS * DILATION < WIDTH;
    }

    INLINE static int pixels_from_corner(unsigned tap) { return tap / COLUMNS * WIDTH + tap % COLUMNS * DILATION; }

    // The pixel under a tap, or -1 outside the image.
    INLINE static int pixel(unsigned place, unsigned tap) {
        return inside(corner(place), tap) ? int(corner(place).pixel + pixels_from_corner(tap)) : -1;
    }

    // The tap itself, or the nearest one that lies inside the image. Pools, which have no dilation, use it.
    INLINE static unsigned nearest(Corner corner, int tap) {
        if (!PADDED) return tap;
        const int row = corner.row, column = corner.column;
        return min(max(tap / COLUMNS, -row), HEIGHT - 1 - row) * COLUMNS
             + min(max(tap % COLUMNS, -column), WIDTH - 1 - column);
    }

    // Where one of a patch's numbers is, or -1 in the padding. The pixels lie APART numbers from one another.
    template <long long APART> INLINE static long long number(Corner corner, unsigned at) {
        constexpr unsigned RUN = COLUMNS * CHANNELS;
        if (APART != CHANNELS || DILATION > 1) {
            const unsigned tap = at / CHANNELS;
            return inside(corner, tap) ? (corner.pixel + pixels_from_corner(tap)) * APART + at % CHANNELS : -1;
        }
        // With no gaps, each row of the window is one run of numbers, and takes no dividing into taps.
        const unsigned down = ROWS > 1 ? at / RUN : 0, along = corner.column * CHANNELS + at - down * RUN;
        const bool exists = corner.row + down < HEIGHT && along < WIDTH * CHANNELS;
        return exists ? (corner.pixel - corner.column + down * WIDTH) * APART + along : -1;
    }

    // Two layouts number the pixels with their padding, so that no window has an edge to mind, and later places
    // have higher corners. `pixel` takes a distance from a corner to a number without the padding, or to -1 in it.
    static constexpr int WIDE = (ACROSS - 1) * STRIDE_ACROSS + (COLUMNS - 1) * DILATION + 1;

    // Row after row, with each pixel just once.
    struct Band {
        static constexpr int HIGH = (DOWN - 1) * STRIDE_DOWN + ROWS;

        INLINE static unsigned corner(unsigned place) {
            const unsigned image = place / (DOWN * ACROSS), line = place / ACROSS;
            return place * STRIDE_ACROSS + line * (STRIDE_DOWN * WIDE - ACROSS * STRIDE_ACROSS)
                 + image * ((HIGH - DOWN * STRIDE_DOWN) * WIDE);
        }

        INLINE static int from_corner(unsigned tap) { return tap / COLUMNS * WIDE + tap % COLUMNS * DILATION; }

        INLINE static int pixel(unsigned corner, unsigned distance) {
            const unsigned padded = corner + distance;
            const unsigned row = padded / WIDE % HIGH - TOP, column = padded % WIDE - LEFT;
            return row < HEIGHT && column < WIDTH ? int((padded / (HIGH * WIDE) * HEIGHT + row) * WIDTH + column) : -1;
        }
    };

    // A strip of LENGTH pixels for each row of the window. It leaves out the rest of a wide image's rows.
    template <int LENGTH> struct Strips {
        INLINE static unsigned corner(unsigned place) {
            return place * STRIDE_ACROSS + place / ACROSS * (WIDE - ACROSS * STRIDE_ACROSS);
        }

        INLINE static int from_corner(unsigned tap) { return tap / COLUMNS * LENGTH + tap % COLUMNS * DILATION; }

        INLINE static int pixel(unsigned corner, unsigned distance) {
            const unsigned along = corner + distance % LENGTH, line = along / WIDE, column = along % WIDE - LEFT;
            const unsigned row = line % DOWN * STRIDE_DOWN + distance / LENGTH - TOP;
            const bool exists = line < BATCH * DOWN && row < HEIGHT && column < WIDTH;
            return exists ? int((line / DOWN * HEIGHT + row) * WIDTH + column) : -1;
        }
    };

    // A square of SIDE × SIDE pixels, counted from the padding's corner. SIDE divides the strides, so any window
    // that lies on a pixel of the square also lies on its first.
    template <int SIDE> struct Cell {
        static constexpr int HIGH = (TOP + HEIGHT + SIDE - 1) / SIDE - TOP / SIDE;
        static constexpr int WIDE = (LEFT + WIDTH + SIDE - 1) / SIDE - LEFT / SIDE, COUNT = BATCH * HIGH * WIDE;
        unsigned image, row, column;

        INLINE Cell(unsigned number)
            : image(number / (HIGH * WIDE)), row((number / WIDE % HIGH + TOP / SIDE) * SIDE),
              column((number % WIDE + LEFT / SIDE) * SIDE) {}

        // One of its pixels, or -1 outside the image.
        INLINE int pixel(int own) const {
            const unsigned down = row + own / SIDE - TOP, across = column + own % SIDE - LEFT;
            return down < HEIGHT && across < WIDTH ? int((image * HEIGHT + down) * WIDTH + across) : -1;
        }

        // Calls visit(place, taps) wherever the window may lie on it, with the tap on each of its pixels or -1.
        // The place always exists, so that a visit's loads need not wait behind a branch.
        // Gradients are gathered so, since scattering them would take atomic additions, whose order changes.
        template <class Visit> INLINE void covering(Visit visit) const {
            constexpr int ALONG = (COLUMNS + STRIDE_ACROSS - 1) / STRIDE_ACROSS;
            constexpr int MOST = (ROWS + STRIDE_DOWN - 1) / STRIDE_DOWN * ALONG;
#pragma unroll(MOST > 9 ? 1 : MOST)
            for (int at = 0; at < MOST; at++) {
                const unsigned r = row % STRIDE_DOWN + at / ALONG * STRIDE_DOWN, i = row / STRIDE_DOWN - at / ALONG;
                const unsigned c = column % STRIDE_ACROSS + at % ALONG * STRIDE_ACROSS;
                const unsigned j = column / STRIDE_ACROSS - at % ALONG;
                const bool exists = i < DOWN && j < ACROSS;
                int taps[SIDE * SIDE];
#pragma unroll
                for (int own = 0; own < SIDE * SIDE; own++) {
                    const unsigned down = r + own / SIDE, across = c + own % SIDE;
                    taps[own] = exists && down < ROWS && across < COLUMNS ? down * COLUMNS + across : -1;
                }
                visit(exists ? (image * DOWN + i) * ACROSS + j : 0, taps);
            }
        }
    };
};

// The eight columns of one row of a matrix that a thread writes. The first `count` lie inside the matrix.
template <int ROWS, int COLUMNS> struct Eight {
    static constexpr int VECTORS = (COLUMNS + 7) / 8;
    long long offset;
    int row, column, count;
    bool exists;

    INLINE Eight(int block) {
        const unsigned long long index = (unsigned long long)block * THREADS + threadIdx.x;
        offset = index * 8, row = index / VECTORS, column = index % VECTORS * 8;
        count = min(COLUMNS - column, 8), exists = index / VECTORS < ROWS;
    }
};
