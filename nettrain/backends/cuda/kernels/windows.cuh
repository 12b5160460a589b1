// How a window moves over a batch of images. Pixels and the window's places are numbered through the batch,
// and its own pixels, the taps, row by row. A sequence is an image of one row, along which taps are DILATION apart.
template <int BATCH, int HEIGHT, int WIDTH, int CHANNELS_, int ROWS, int COLUMNS, int STRIDE, int TOP, int LEFT,
          int DOWN, int ACROSS, int DILATION = 1>
struct Windows {
    static constexpr int PIXELS = BATCH * HEIGHT * WIDTH, PLACES = BATCH * DOWN * ACROSS, TAPS = ROWS * COLUMNS;
    static constexpr int CHANNELS = CHANNELS_;
    static constexpr long long PITCH = (CHANNELS + 7) / 8 * 8;
    static constexpr bool PADDED =
        TOP || LEFT || (DOWN - 1) * STRIDE + ROWS > HEIGHT || (ACROSS - 1) * STRIDE + COLUMNS > WIDTH;

    // Where a window's first tap lies, which may be outside the image. The pixel's number goes on there too.
    struct Corner { int pixel, row, column; };

    INLINE static Corner corner(unsigned place) {
        const int row = place / ACROSS % DOWN * STRIDE - TOP, column = place % ACROSS * STRIDE - LEFT;
        return {(int(place / (DOWN * ACROSS)) * HEIGHT + row) * WIDTH + column, row, column};
    }

    // The pixel under a tap, or -1 outside the image.
    INLINE static int pixel(Corner corner, unsigned tap) {
        const int down = tap / COLUMNS, across = tap % COLUMNS * DILATION;
        const bool inside = unsigned(corner.row + down) < HEIGHT && unsigned(corner.column + across) < WIDTH;
        return inside ? corner.pixel + (down * WIDTH + across) : -1;
    }

    INLINE static int pixel(unsigned place, unsigned tap) { return pixel(corner(place), tap); }

    // Calls visit(place, tap) wherever a tap lies on this pixel. Gradients are gathered so, since scattering
    // them would take atomic additions, whose order changes from run to run.
    template <class Visit> INLINE static void covering(unsigned pixel, Visit visit) {
        const int row = pixel / WIDTH % HEIGHT + TOP, column = pixel % WIDTH + LEFT;
        const int first = pixel / (HEIGHT * WIDTH) * DOWN;
        for (int r = row % STRIDE, i = row / STRIDE; r < ROWS && i >= 0; r += STRIDE, i--)
            for (int c = column % STRIDE, j = column / STRIDE; c < COLUMNS && j >= 0; c += STRIDE, j--)
                if (i < DOWN && j < ACROSS) visit((first + i) * ACROSS + j, r * COLUMNS + c);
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
