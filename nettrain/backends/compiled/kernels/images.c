// Padding and pooling of images, which are (batch, height, width, channels). A line is one row of pixels.

struct padding {
    float *out;
    const float *images;
    long height, line, padded_height, padded_line, top, left;  // with lines and `left` counted in numbers
    long lines, lines_a_unit;
};

void pad(const struct padding *p, long unit) {
    for (long line = unit * p->lines_a_unit; line < least((unit + 1) * p->lines_a_unit, p->lines); line++) {
        long image = line / p->padded_height, down = line % p->padded_height - p->top;
        float *out = p->out + line * p->padded_line;
        if (down < 0 || down >= p->height) {
            memset(out, 0, p->padded_line * sizeof(float));
            continue;
        }
        memset(out, 0, p->left * sizeof(float));
        memcpy(out + p->left, p->images + (image * p->height + down) * p->line, p->line * sizeof(float));
        memset(out + p->left + p->line, 0, (p->padded_line - p->left - p->line) * sizeof(float));
    }
}

struct pool {
    float *out;
    const float *x, *dy;
    const long *corners;      // for each pixel of y, where its window starts in x
    const long *taps;         // for each pixel of the window, how far it lies from the corner
    long area, channels, is_mean, pixels, pixels_a_unit;
    long x_size, x_a_unit;  // For the gradient, a unit is whole images.
};

void pool_images(const struct pool *pool, long unit) {
    const struct pool p = *pool;
    for (long pixel = unit * p.pixels_a_unit; pixel < least((unit + 1) * p.pixels_a_unit, p.pixels); pixel++)
        FOR_VECTORS(0, p.channels,
            const float *x = p.x + p.corners[pixel] + column;
            floats y = load(x, count);
            for (long tap = 1; tap < p.area; tap++) {
                floats next = load(x + p.taps[tap], count);
                y = p.is_mean ? y + next : maximum(y, next);
            }
            store(p.out + pixel * p.channels + column, p.is_mean ? y / (float)p.area : y, count);
        )
}

// Which tap takes the gradient in each lane: the first of equal maxima, or the last NaN.
INLINE ints winners(const struct pool *p, const float *x, int count) {
    floats highest = load(x, count);
    ints winner = {};
    for (int tap = 1; tap < p->area; tap++) {
        floats next = load(x + p->taps[tap], count);
        mask wins = (next > highest) | (next != next);
        highest = choose(wins, next, highest);
        winner = (wins & tap) | (~wins & winner);
    }
    return winner;
}

void pool_gradient(const struct pool *pool, long unit) {
    const struct pool p = *pool;
    memset(p.out + unit * p.x_a_unit, 0, least(p.x_a_unit, p.x_size - unit * p.x_a_unit) * sizeof(float));
    for (long pixel = unit * p.pixels_a_unit; pixel < least((unit + 1) * p.pixels_a_unit, p.pixels); pixel++)
        FOR_VECTORS(0, p.channels,
            long corner = p.corners[pixel] + column;
            floats dy = load(p.dy + pixel * p.channels + column, count), share = dy / (float)p.area;
            ints winner = p.is_mean ? (ints){} : winners(&p, p.x + corner, count);
            for (int tap = 0; tap < p.area; tap++) {
                float *dx = p.out + corner + p.taps[tap];
                floats part = p.is_mean ? share : dy * choose(winner == tap, splat(1), splat(0));
                store(dx, load(dx, count) + part, count);
            }
        )
}
