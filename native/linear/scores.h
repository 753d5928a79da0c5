/* Computes the scores and the norms of sparse rows. */

KERNEL void add_scores(float *scores, const Rows *rows, const float *weights, int32_t columns) {
    for (int64_t row = 0; row < rows->count; row++) {
        float *restrict out = scores + row * columns;
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            const float *restrict in = weights + (int64_t)rows->ids[at] * columns;
            float value = rows->values ? rows->values[at] : 1;
            for (int32_t k = 0; k < columns; k++) out[k] += value * in[k];
        }
    }
}

KERNEL void squared_norms(float *norms, const Rows *rows) {
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t at = rows->offsets[row], end = rows->offsets[row + 1];
        if (!rows->values) {
            norms[row] = (float)(end - at);
            continue;
        }
        Widest sums = {0};
        for (; at + LANES <= end; at += LANES) {
            Widest values = *(const Widest *)(rows->values + at);
            sums += values * values;
        }
        float sum = sum_lanes(sums);
        for (; at < end; at++) sum += rows->values[at] * rows->values[at];
        norms[row] = sum;
    }
}
