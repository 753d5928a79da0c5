/* Max pooling and L2 pooling. */
static const float LEAST_SQUARES = 1e-6f; /* It keeps a norm's derivative finite at zero. */

KERNEL void pool(float *out, const Geometry *f, const float *in, int by_length) {
    const int64_t place = f->channels * f->batch, line = f->width * place;
    const int64_t window_rows = f->window_rows, window_columns = f->window_columns;
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++, out += place) {
            const float *window = in + window_at(f, row, column);
            for (int64_t at = 0; at < place; at += LANES) {
                Floats total = (Floats){0} + (by_length ? LEAST_SQUARES : -INFINITY);
                for (int64_t y = 0; y < window_rows; y++)
                    for (int64_t x = 0; x < window_columns; x++) {
                        const Floats value = VECTOR(window + y * line + x * place + at);
                        if (by_length) total += value * value;
                        else total = larger_widest(total, value);
                    }
                if (by_length) total = sqrt_widest(total);
                VECTOR(out + at) = total;
            }
        }
}

KERNEL void pool_backward(float *in_errors, const Geometry *f, const float *in, const float *out,
                          const float *errors, int by_length) {
    const int64_t place = f->channels * f->batch, line = f->width * place;
    const int64_t window_rows = f->window_rows, window_columns = f->window_columns;
    const int tiles = f->stride == window_rows && f->rows * window_rows == f->height &&
                      f->columns * window_columns == f->width;
    if (!tiles) memset(in_errors, 0, sizeof(float) * f->height * line);
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++, out += place, errors += place) {
            const int64_t window = window_at(f, row, column);
            for (int64_t at = 0; at < place; at += LANES) {
                const Floats result = VECTOR(out + at);
                Floats left = VECTOR(errors + at);
                if (by_length) left /= result;
                for (int64_t y = 0; y < window_rows; y++)
                    for (int64_t x = 0; x < window_columns; x++) {
                        const int64_t own = window + y * line + x * place + at;
                        Floats share = left * VECTOR(in + own);
                        if (!by_length) { /* Of several that tie, the first takes all the error. */
                            share = choose(VECTOR(in + own) == result, left, (Floats){0});
                            left -= share;
                        }
                        if (!tiles) share += VECTOR(in_errors + own);
                        VECTOR(in_errors + own) = share;
                    }
            }
        }
}
