/* Max pooling, and L2 pooling. */
static const float LEAST_SQUARES = 1e-6f; /* keeps the slope of a length finite at zero */

KERNEL void pool(float *out, const Fields *f, const float *in, int by_length) {
    const int64_t place = f->channels * f->batch, line = f->width * place;
    const int64_t tall = f->tall, wide = f->wide;
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++, out += place) {
            const float *window = in + window_at(f, row, column);
            for (int64_t at = 0; at < place; at += LANES) {
                Floats total = (Floats){0} + (by_length ? LEAST_SQUARES : -INFINITY);
                for (int64_t y = 0; y < tall; y++)
                    for (int64_t x = 0; x < wide; x++) {
                        const Floats value = VECTOR(window + y * line + x * place + at);
                        if (by_length) total += value * value;
                        else total = larger_widest(total, value);
                    }
                if (by_length) total = root_widest(total);
                VECTOR(out + at) = total;
            }
        }
}

KERNEL void pool_back(float *in_errors, const Fields *f, const float *in, const float *out,
                      const float *errors, int by_length) {
    const int64_t place = f->channels * f->batch, line = f->width * place;
    const int64_t tall = f->tall, wide = f->wide;
    const int tiles = f->stride == tall && f->rows * tall == f->height &&
                      f->columns * wide == f->width;
    if (!tiles) memset(in_errors, 0, sizeof(float) * f->height * line);
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++, out += place, errors += place) {
            const int64_t window = window_at(f, row, column);
            for (int64_t at = 0; at < place; at += LANES) {
                const Floats result = VECTOR(out + at);
                Floats left = VECTOR(errors + at);
                if (by_length) left /= result;
                for (int64_t y = 0; y < tall; y++)
                    for (int64_t x = 0; x < wide; x++) {
                        const int64_t own = window + y * line + x * place + at;
                        Floats share = left * VECTOR(in + own);
                        if (!by_length) /* of several that tie, the first takes it all */
                            left -= share = choose(VECTOR(in + own) == result, left, (Floats){0});
                        if (!tiles) share += VECTOR(in_errors + own);
                        VECTOR(in_errors + own) = share;
                    }
            }
        }
}
