// Padding, pooling and warping of images: (batch, height, width, channels). A line is one row of pixels.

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

struct axis {
    long side, places, size, before;  // of the image, of the result, of the window and of the padding
};

struct pool {
    float *out;
    const float *x, *dy;
    struct axis down, across;
    long stride, channels, is_mean;
    long lines, lines_a_unit;  // of the result. For the gradient, a unit is whole images.
    long is_tiled;             // Every pixel is under the window exactly once.
};

// The part of a window that lies inside the image.
struct window {
    long corner, height, width, line;
};

INLINE struct window window_at(const struct pool *p, long image, long down, long across) {
    long top = down * p->stride - p->down.before, left = across * p->stride - p->across.before;
    long bottom = least(top + p->down.size, p->down.side);
    long right = least(left + p->across.size, p->across.side);
    top = greatest(top, 0);
    left = greatest(left, 0);
    long line = p->across.side * p->channels;
    return (struct window){(image * p->down.side + top) * line + left * p->channels, bottom - top,
                           right - left, line};
}

#define FOR_TAPS(window, channels)                 \
    for (long row = 0; row < window.height; row++) \
        for (long tap = row * window.line, end = tap + window.width * channels; tap < end; tap += channels)

void pool_images(const struct pool *pool, long unit) {
    const struct pool p = *pool;
    float area = p.down.size * p.across.size;
    for (long line = unit * p.lines_a_unit; line < least((unit + 1) * p.lines_a_unit, p.lines); line++)
        for (long across = 0, image = line / p.down.places; across < p.across.places; across++) {
            struct window window = window_at(&p, image, line - image * p.down.places, across);
            float *out = p.out + (line * p.across.places + across) * p.channels;
            FOR_VECTORS(0, p.channels, {
                const float *x = p.x + window.corner + column;
                floats y = splat(p.is_mean ? 0 : -INFINITE);
                if (p.is_mean)
                    FOR_TAPS (window, p.channels) y += load(x + tap, count);
                else
                    FOR_TAPS (window, p.channels) y = maximum(y, load(x + tap, count));
                store(out + column, p.is_mean ? y / area : y, count);
            });
        }
}

// Which tap takes the gradient in each lane: the first of equal maxima, or the last NaN.
INLINE ints winners(const float *x, struct window window, long channels, int count) {
    floats highest = splat(-INFINITE);
    ints winner = {}, number = {};
    FOR_TAPS (window, channels) {
        floats next = load(x + tap, count);
        mask wins = (next > highest) | (next != next);
        highest = choose(wins, next, highest);
        winner = (ints)choose(wins, (floats)number, (floats)winner);
        number += 1;
    }
    return winner;
}

void pool_gradient(const struct pool *pool, long unit) {
    const struct pool p = *pool;
    float area = p.down.size * p.across.size;
    long first = unit * p.lines_a_unit, last = least(first + p.lines_a_unit, p.lines);
    long image_size = p.down.side * p.across.side * p.channels;
    if (!p.is_tiled)
        memset(p.out + first / p.down.places * image_size, 0,
               (last - first) / p.down.places * image_size * sizeof(float));
    for (long line = first; line < last; line++)
        for (long across = 0, image = line / p.down.places; across < p.across.places; across++) {
            struct window window = window_at(&p, image, line - image * p.down.places, across);
            FOR_VECTORS(0, p.channels, {
                floats dy = load(p.dy + (line * p.across.places + across) * p.channels + column, count);
                floats won = p.is_mean ? dy / area : dy, lost = p.is_mean ? won : dy * 0;
                ints winner =
                    p.is_mean ? (ints){} : winners(p.x + window.corner + column, window, p.channels, count);
                float *dx = p.out + window.corner + column;
                FOR_TAPS (window, p.channels) {
                    floats part = choose(winner == 0, won, lost);
                    store(dx + tap, p.is_tiled ? part : load(dx + tap, count) + part, count);
                    winner -= 1;
                }
            });
        }
}

struct warp {
    float *out;
    const float *images, *maps;
    long count, height, width, channels, images_a_unit, is_nearest;
};

// Along one axis: the pixels before and after a place, and how near the second is.
struct between {
    long before, after;
    float share;
};

INLINE struct between source_of(const float *terms, float down, float across, long side, int is_nearest) {
    float place = terms[0] * down + terms[1] * across + (terms[2] + (side - 1) * 0.5f);
    place = place > 0 ? (place < side - 1 ? place : side - 1) : 0;
    if (is_nearest) place = (long)(place + 0.5f);
    long before = place;
    return (struct between){before, before + (place > before), place - before};
}

void warp(const struct warp *warp, long unit) {
    const struct warp w = *warp;
    long line = w.width * w.channels;
    for (long image = unit * w.images_a_unit; image < least((unit + 1) * w.images_a_unit, w.count); image++) {
        const float *pixels = w.images + image * w.height * line, *map = w.maps + 6 * image;
        float *out = w.out + image * w.height * line;
        for (long row = 0; row < w.height; row++)
            for (long column = 0; column < w.width; column++) {
                float down = row - (w.height - 1) * 0.5f, across = column - (w.width - 1) * 0.5f;
                struct between y = source_of(map, down, across, w.height, w.is_nearest);
                struct between x = source_of(map + 3, down, across, w.width, w.is_nearest);
                const float *top = pixels + y.before * line, *bottom = pixels + y.after * line;
                for (long channel = 0; channel < w.channels; channel++) {
                    long left = x.before * w.channels + channel, right = x.after * w.channels + channel;
                    float above = top[left] + (top[right] - top[left]) * x.share;
                    float below = bottom[left] + (bottom[right] - bottom[left]) * x.share;
                    *out++ = above + (below - above) * y.share;
                }
            }
    }
}
