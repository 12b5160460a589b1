// What moves a span along the steps: unfolding and pooling. A unit is whole rows of the batch.

enum reduction { SUM, MEAN, MAX, LAST };

struct span {
    float *out;
    const float *x, *y, *dy;  // Each kernel reads only some of them.
    const int *lengths;
    long rows, steps, channels, places, size, stride, dilation, before, rows_a_unit;
    union {
        long repeats, how;
    };
};

#define FOR_OWN_ROWS(s) \
    for (long row = unit * s.rows_a_unit; row < least((unit + 1) * s.rows_a_unit, s.rows); row++)

// Where the step under a tap starts in x, or -1 if it reads zeros.
INLINE long under(const struct span *s, long row, long place, long tap) {
    long step = place * s->stride + tap * s->dilation - s->before,
         length = length_of(s->lengths, row, s->steps);
    if (s->repeats) step = clipped(step, length ? length : 1);
    return step < 0 || step >= s->steps ? -1 : (row * s->steps + step) * s->channels;
}

void unfold(const struct span *span, long unit) {
    const struct span s = *span;
    FOR_OWN_ROWS (s) {
        float *out = s.out + row * s.places * s.size * s.channels;
        for (long place = 0; place < s.places; place++)
            for (long tap = 0; tap < s.size; tap++, out += s.channels) {
                long at = under(&s, row, place, tap);
                FOR_VECTORS(0, s.channels, {
                    store(out + column, at < 0 ? splat(0) : load(s.x + at + column, count), count);
                });
            }
    }
}

void fold(const struct span *span, long unit) {
    const struct span s = *span;
    FOR_OWN_ROWS (s) {
        const float *dy = s.dy + row * s.places * s.size * s.channels;
        memset(s.out + row * s.steps * s.channels, 0, s.steps * s.channels * sizeof(float));
        for (long place = 0; place < s.places; place++)
            for (long tap = 0; tap < s.size; tap++, dy += s.channels) {
                long at = under(&s, row, place, tap);
                if (at < 0) continue;
                FOR_VECTORS(0, s.channels, {
                    store(s.out + at + column, load(s.out + at + column, count) + load(dy + column, count),
                          count);
                });
            }
    }
}

// The real steps under a pool's span that count, as offsets in x, and what each is multiplied by.
struct taps {
    long first, end;
    float share;
};

INLINE struct taps taps_of(const struct span *s, long row, long place) {
    long first = place * s->stride, end = least(first + s->size, length_of(s->lengths, row, s->steps));
    if (end <= first) return (struct taps){0, 0, 0};
    first = s->how == LAST ? end - 1 : first;
    long start = row * s->steps;
    return (struct taps){(start + first) * s->channels, (start + end) * s->channels,
                         s->how == MEAN ? 1.0f / (end - first) : 1};
}

void pool_steps(const struct span *span, long unit) {
    const struct span s = *span;
    FOR_OWN_ROWS (s)
        for (long place = 0; place < s.places; place++) {
            struct taps taps = taps_of(&s, row, place);
            FOR_VECTORS(0, s.channels, {
                floats y = splat(s.how == MAX && taps.end ? -INFINITE : 0);
                for (long at = taps.first; at < taps.end; at += s.channels) {
                    floats x = load(s.x + at + column, count);
                    y = s.how == MAX ? maximum(y, x) : y + x * taps.share;
                }
                store(s.out + (row * s.places + place) * s.channels + column, y, count);
            });
        }
}

void pool_steps_gradient(const struct span *span, long unit) {
    const struct span s = *span;
    FOR_OWN_ROWS (s) {
        memset(s.out + row * s.steps * s.channels, 0, s.steps * s.channels * sizeof(float));
        for (long place = 0; place < s.places; place++) {
            struct taps taps = taps_of(&s, row, place);
            FOR_VECTORS(0, s.channels, {
                long own = (row * s.places + place) * s.channels + column;
                floats dy = load(s.dy + own, count) * taps.share, y = load(s.y + own, count);
                mask waiting = splat_ints(-1);
                for (long at = taps.first + column; at < taps.end; at += s.channels) {
                    mask takes = waiting;
                    if (s.how == MAX) {
                        takes &= (load(s.x + at, count) == y) | (y != y);
                        waiting &= ~takes;
                    }
                    store(s.out + at, load(s.out + at, count) + choose(takes, dy, dy * 0), count);
                }
            });
        }
    }
}
