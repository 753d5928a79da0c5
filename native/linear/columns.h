/* These kernels sweep a table of 1, 4, 8 or 16 columns as one flat array. Each of those widths
 * divides MAX_WIDTH, so lane k always falls in column k % width. */

KERNEL void column_moments(double *moments, const float *table, int64_t rows, int32_t width) {
    double sums[MAX_WIDTH] = {0}, squares[MAX_WIDTH] = {0};
    int64_t at = 0, size = rows * width;
    for (; at + MAX_WIDTH <= size; at += MAX_WIDTH) {
#pragma GCC unroll 1 /* If it were unrolled first, it would not be vectorised. */
        for (int k = 0; k < MAX_WIDTH; k++) {
            double value = table[at + k];
            sums[k] += value;
            squares[k] += value * value;
        }
    }
    for (int k = 0; k < 2 * width; k++) moments[k] = 0;
    for (int k = 0; k < MAX_WIDTH; k++) {
        double value = at + k < size ? table[at + k] : 0;
        moments[k % width] += sums[k] + value;
        moments[width + k % width] += squares[k] + value * value;
    }
}

KERNEL void extrapolate(float *restrict table, float *restrict previous, const float *momentum,
                        int64_t rows, int32_t width) {
    float factors[MAX_WIDTH];
    for (int k = 0; k < MAX_WIDTH; k++) factors[k] = momentum[k % width];
    for (int64_t at = 0, size = rows * width; at < size; at += MAX_WIDTH) {
        int64_t lanes = size - at < MAX_WIDTH ? size - at : MAX_WIDTH;
        for (int k = 0; k < lanes; k++) {
            float value = table[at + k];
            table[at + k] = value + factors[k] * (value - previous[at + k]);
            previous[at + k] = value;
        }
    }
}
