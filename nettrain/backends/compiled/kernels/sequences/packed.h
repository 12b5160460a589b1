// Products whose second factor is packed once and used many times, within one thread.

#define CACHED_NUMBERS (1 << 15)  // of the panels, which all rows go through before the next are fetched

// Its number in row i and at depth k is at[i * stride + depths[k]].
struct factor {
    const float *at;
    long stride;
    const long *depths;
};

struct packed {
    const float *panels;
    long depth;
};

struct result {
    float *at;
    long stride, rows, columns;
    int adds;
    const float *bias;
};

// `depth` may be less than was packed.
static __attribute__((noinline)) void multiply_packed(struct result out, struct factor a, struct packed b,
                                                      long depth) {
    struct tile tile = {.depths = a.depths,
                        .depth = depth,
                        .panel_size = panel_size(b.depth),
                        .pitch = PANEL_COLUMNS,
                        .adds = out.adds};
    long width = (CACHED_NUMBERS / tile.panel_size + 1) * PANEL_COLUMNS;
    for (long column = 0; column < out.columns; column += width)
        for (long row = 0; row < out.rows; row += tile.rows) {
            tile.rows = tile_rows(out.rows - row);
            tile.bias = out.bias ? out.bias + column : 0;
            for (int i = 0; i < TILE_ROWS; i++) {
                tile.a[i] = a.at + (row + least(i, tile.rows - 1)) * a.stride;
                tile.out[i] = out.at + (row + least(i, tile.rows - 1)) * out.stride + column;
            }
            multiply_panels(&tile, b.panels + column / PANEL_COLUMNS * tile.panel_size,
                            least(width, out.columns - column));
        }
}

// Of b, whose number at depth k and in column j is at[depths[k] + j * stride].
static struct packed packed_into(float *panels, struct factor b, long depth, long columns) {
    if (b.stride == 1) pack(panels, b.at, b.depths, depth, columns);
    else pack_transposed(panels, b.at, b.depths, depth, columns, b.stride);
    return (struct packed){panels, depth};
}

INLINE long length_of(const int *lengths, long row, long steps) {
    return lengths ? clipped(lengths[row], steps + 1) : steps;
}
