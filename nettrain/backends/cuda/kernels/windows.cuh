// How a window moves over a batch of images. Pixels and the window's places are numbered through the batch,
// and its own pixels, the taps, row by row. A sequence is an image of one row, along which taps are DILATION apart.
template <int BATCH, int HEIGHT, int WIDTH, int CHANNELS_, int ROWS, int COLUMNS, int STRIDE, int TOP, int LEFT,
          int DOWN, int ACROSS, int DILATION = 1>
struct Windows {
    static constexpr int PIXELS = BATCH * HEIGHT * WIDTH, PLACES = BATCH * DOWN * ACROSS, TAPS = ROWS * COLUMNS;
    static constexpr int CHANNELS = CHANNELS_;
    static constexpr long long PITCH = (CHANNELS + 7) / 8 * 8;
    static constexpr bool PADDED =
        TOP || LEFT || (DOWN - 1) * STRIDE + ROWS > HEIGHT || (ACROSS - 1) * STRIDE + (COLUMNS - 1) * DILATION >= WIDTH;

    // Where a window's first tap lies. Before the image's edge the numbers wrap round.
    struct Corner { unsigned pixel, row, column; };

    INLINE static Corner corner(unsigned place) {
        const unsigned row = place / ACROSS % DOWN * STRIDE - TOP, column = place % ACROSS * STRIDE - LEFT;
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

    // Calls visit(place, tap) wherever a tap lies on this pixel. Gradients are gathered so, since scattering
    // them would take atomic additions, whose order changes from run to run.
    template <class Visit> INLINE static void covering(unsigned pixel, Visit visit) {
        const unsigned row = pixel / WIDTH % HEIGHT + TOP, column = pixel % WIDTH + LEFT;
        const int first = pixel / (HEIGHT * WIDTH) * DOWN;
        constexpr int WIDE = (COLUMNS + STRIDE - 1) / STRIDE, MOST = (ROWS + STRIDE - 1) / STRIDE * WIDE;
#pragma unroll(MOST > 9 ? 1 : MOST)
        for (int at = 0; at < MOST; at++) {
            const unsigned r = row % STRIDE + at / WIDE * STRIDE, i = row / STRIDE - at / WIDE;
            const unsigned c = column % STRIDE + at % WIDE * STRIDE, j = column / STRIDE - at % WIDE;
            if (r < ROWS && c < COLUMNS && i < DOWN && j < ACROSS) visit((first + i) * ACROSS + j, r * COLUMNS + c);
        }
    }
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
