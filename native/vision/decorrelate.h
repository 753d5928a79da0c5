/* Estimates a natural gradient's input side from one batch (Povey, Zhang and Khudanpur, 2015).
 *
 * A dense layer's step is X E', for inputs X[inputs, images] and errors E. Dividing X by its own
 * covariance, plus a ridge, damps the few directions that all the images share, which otherwise set
 * the limit on the rate. That equals X (E P)', where P = (I + X'X / ridge)^-1 is only as large as
 * the batch. The step is then scaled, so that X P is as long as X. */
enum { BLOCK = 64 }; /* This many images are taken together. */
static const float RIDGE = 2; /* It multiplies an input's mean squared length. */

/* Inverts a matrix[size, BLOCK] in place. It is positive definite, and so needs no pivoting. */
INLINE void invert(float *matrix, int64_t size) {
    for (int64_t k = 0; k < size; k++) {
        float *pivots = matrix + k * BLOCK;
        const float inverse = 1 / pivots[k];
        Floats row[BLOCK / LANES];
        pivots[k] += 1; /* The sweep below then leaves the inverse's own column k. */
        for (int at = 0; at < BLOCK / LANES; at++) row[at] = inverse * VECTOR(pivots + at * LANES);
        for (int64_t i = 0; i < size; i++) {
            const float factor = matrix[i * BLOCK + k];
            for (int at = 0; at < BLOCK / LANES; at++)
                VECTOR(matrix + i * BLOCK + at * LANES) -= factor * row[at];
        }
        for (int at = 0; at < BLOCK / LANES; at++) VECTOR(pivots + at * LANES) = row[at];
        pivots[k] = inverse;
    }
}

KERNEL void decorrelate(float *out, const float *in, const float *errors, int64_t inputs,
                        int64_t units, int64_t batch, int64_t count) {
    for (int64_t first = 0; first < count; first += BLOCK) {
        const int64_t size = count - first < BLOCK ? count - first : BLOCK;
        const int64_t width = (size + 15) / 16 * 16;
        _Alignas(64) float matrix[BLOCK * BLOCK] = {0};
        for (int64_t top = 0; top < size; top += 32) { /* Two bands cover one triangle. */
            const Product products = {{in + first + top, 1, batch}, in + first + top, batch, BLOCK,
                                      inputs, 1};
            multiply_runs(matrix + top * BLOCK + top, &products, size - top < 32 ? size - top : 32,
                          width - top, 0);
        }
        float total = 0, kept = 0;
        /* The 1 is the bias. */
        for (int64_t i = 0; i < size; i++) total += matrix[i * BLOCK + i] + 1;
        const float ridge = RIDGE * total / size;
        for (int64_t i = 0; i < size; i++) {
            for (int64_t j = i; j < size; j++)
                matrix[j * BLOCK + i] = matrix[i * BLOCK + j] =
                    (matrix[i * BLOCK + j] + 1) / ridge + (i == j);
            for (int64_t j = size; j < width; j++) matrix[i * BLOCK + j] = 0;
        }
        invert(matrix, size);
        /* The squared length of X P is ridge times the trace of P - P². */
        for (int64_t i = 0; i < size; i++) {
            Floats squares = {0};
            for (int64_t at = i * BLOCK; at < i * BLOCK + width; at += LANES)
                squares += VECTOR(matrix + at) * VECTOR(matrix + at);
            kept += matrix[i * BLOCK + i] - sum_lanes(squares);
        }
        const float scale = sqrtf(total / (ridge * kept));
        for (int64_t at = 0; at < size * BLOCK; at += LANES) VECTOR(matrix + at) *= scale;
        const Product mixing = {{errors + first, batch, 1}, matrix, BLOCK, batch, size, 1};
        multiply_runs(out + first, &mixing, units, width, 0);
    }
}
