/* Computes weighted sums over windows. A dense layer has one window, a convolution shares its
 * weights among many, and a locally connected layer does not. */

INLINE int64_t window_at(const Geometry *f, int64_t row, int64_t column) {
    return (row * f->width + column) * f->stride * f->channels * f->batch;
}

KERNEL void affine(float *out, const Geometry *f, const float *weights, const float *in,
                   Activation activation) {
    const int64_t run = f->window_columns * f->channels, batch = f->batch;
    Product product = {{0, 1, f->pitch}, 0, batch, batch, run, f->window_rows, run * f->pitch,
                       f->width * f->channels * batch};
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++) {
            product.left.at = weights, product.right = in + window_at(f, row, column);
            multiply_runs(out, &product, f->units, batch, 0);
            activate(out, weights + f->window_rows * run * f->pitch, f->units, batch, activation);
            out += f->units * batch, weights += f->place_step;
        }
}

KERNEL void affine_backward(float *in_errors, const Geometry *f, const float *weights,
                            const float *errors) {
    const int64_t run = f->window_columns * f->channels, batch = f->batch;
    const int64_t line = f->width * f->channels * batch;
    const int adds = f->window_rows < f->height || f->window_columns < f->width;
    if (adds) memset(in_errors, 0, sizeof(float) * f->height * line);
    Product product = {{0, f->pitch, 1}, errors, batch, batch, f->units, 1};
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns; column++) {
            for (int64_t y = 0; y < f->window_rows; y++) {
                product.left.at = weights + y * run * f->pitch;
                multiply_runs(in_errors + window_at(f, row, column) + y * line, &product, run,
                              batch, adds);
            }
            product.right += f->units * batch, weights += f->place_step;
        }
}

/* Writes factor times the transpose of from[4, 4] to out[4, 4]. */
INLINE void transpose_4x4(float *out, int64_t out_down, const float *from, int64_t down,
                          float factor) {
    Floats4 a = *(Floats4 *)from, b = *(Floats4 *)(from + down);
    Floats4 c = *(Floats4 *)(from + 2 * down), d = *(Floats4 *)(from + 3 * down);
    const Floats4 halves[4] = {{a[0], b[0], a[1], b[1]}, {c[0], d[0], c[1], d[1]},
                               {a[2], b[2], a[3], b[3]}, {c[2], d[2], c[3], d[3]}};
    for (int k = 0; k < 4; k += 2) {
        a = halves[k], b = halves[k + 1];
        *(Floats4 *)(out + k * out_down) = factor * (Floats4){a[0], a[1], b[0], b[1]};
        *(Floats4 *)(out + (k + 1) * out_down) = factor * (Floats4){a[2], a[3], b[2], b[3]};
    }
}

/* Writes factor times the transpose of one place's errors[units, batch] to out[count, pitch]. */
INLINE void transpose_errors(float *out, const Geometry *f, const float *errors, int64_t count,
                             float factor) {
    const int64_t pitch = f->pitch, batch = f->batch, units = f->units;
    int64_t unit = 0;
    for (; unit + 4 <= units; unit += 4)
        for (int64_t n = 0; n < count; n += 4)
            transpose_4x4(out + n * pitch + unit, pitch, errors + unit * batch + n, batch, factor);
    for (; unit < units; unit++)
        for (int64_t n = 0; n < count; n++)
            out[n * pitch + unit] = factor * errors[unit * batch + n];
}

enum { FEW_UNITS = 3, FEW_INPUTS = LANES == 16 ? 5 : 3 };

/* Adds the gradient over a row of places to weights[FEW_INPUTS, FEW_UNITS], or to those left. */
INLINE void step_tile(float *weights, const Geometry *f, const float *in, const float *errors,
                      int64_t inputs, int64_t units, int64_t count, float factor) {
    int64_t down[FEW_INPUTS], across[FEW_UNITS];
    for (int i = 0; i < FEW_INPUTS; i++) down[i] = (i < inputs ? i : 0) * f->batch;
    for (int j = 0; j < FEW_UNITS; j++) across[j] = (j < units ? j : 0) * f->batch;
    Floats sums[FEW_INPUTS][FEW_UNITS] = {0};
    const int64_t in_jump = f->stride * f->channels * f->batch, jump = f->units * f->batch;
    for (int64_t left = f->columns; left; left--, in += in_jump, errors += jump)
        for (int64_t n = 0; n < count; n += LANES)
            for (int i = 0; i < FEW_INPUTS; i++)
                for (int j = 0; j < FEW_UNITS; j++)
                    sums[i][j] += VECTOR(in + down[i] + n) * VECTOR(errors + across[j] + n);
    for (int i = 0; i < FEW_INPUTS; i++)
        for (int j = 0; j < FEW_UNITS; j++)
            if (i < inputs && j < units)
                weights[i * f->pitch + j] += factor * sum_lanes(sums[i][j]);
}

/* Updates a convolution whose few filters would not fill a vector. Here the lanes are images. */
KERNEL void step_narrow(float *weights, const Geometry *f, const float *in, const float *errors,
                        int64_t count, float factor) {
    const int64_t run = f->window_columns * f->channels, batch = f->batch, pitch = f->pitch;
    for (int64_t row = 0; row < f->rows; row++, errors += f->columns * f->units * batch) {
        for (int64_t unit = 0; unit < f->units; unit += FEW_UNITS)
            for (int64_t y = 0; y < f->window_rows; y++)
                for (int64_t k = 0; k < run; k += FEW_INPUTS)
                    step_tile(weights + (y * run + k) * pitch + unit, f,
                              in + window_at(f, row, 0) + (y * f->width * f->channels + k) * batch,
                              errors + unit * batch, run - k, f->units - unit, count, factor);
        for (int64_t unit = 0; unit < f->units; unit++) {
            Floats total = {0};
            for (int64_t column = 0; column < f->columns; column++)
                for (int64_t n = 0; n < count; n += LANES)
                    total += VECTOR(errors + (column * f->units + unit) * batch + n);
            weights[f->window_rows * run * pitch + unit] += factor * sum_lanes(total);
        }
    }
}

KERNEL void affine_update(float *weights, const Geometry *f, const float *in, const float *errors,
                          int64_t count, float factor, float *scratch) {
    if (!f->place_step && f->columns > 1 && f->units <= 16 && count % LANES == 0) {
        step_narrow(weights, f, in, errors, count, factor);
        return;
    }
    const int64_t run = f->window_columns * f->channels, batch = f->batch, pitch = f->pitch;
    const int64_t width = (f->units + 15) / 16 * 16, line = f->width * f->channels * batch;
    const int64_t together = f->place_step ? 1 : f->columns; /* So many places are one product. */
    Product product = {{0, batch, 1}, scratch, pitch, pitch, count, together,
                       f->stride * f->channels * batch, batch * pitch};
    for (int64_t row = 0; row < f->rows; row++)
        for (int64_t column = 0; column < f->columns;
             column += together, weights += f->place_step) {
            for (int64_t place = 0; place < together; place++, errors += f->units * batch) {
                float *transposed = scratch + place * batch * pitch;
                transpose_errors(transposed, f, errors, count, factor);
                for (int64_t at = 0; at < width; at += LANES) {
                    Floats total = {0};
                    for (int64_t n = 0; n < count; n++)
                        total += VECTOR(transposed + n * pitch + at);
                    VECTOR(weights + f->window_rows * run * pitch + at) += total;
                }
            }
            for (int64_t y = 0; y < f->window_rows; y++) {
                product.left.at = in + window_at(f, row, column) + y * line;
                multiply_runs(weights + y * run * pitch, &product, run, width, 1);
            }
        }
}
