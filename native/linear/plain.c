/* These kernels wait on memory, or must round as plain C does, and so are compiled only once. */
#include <string.h>

#include "kernels.h"
#include "random.h"

void shuffle(int32_t *order, int64_t count, uint64_t seed, uint64_t shard, uint64_t step) {
    Rng rng = rng_keyed(seed, shard, step);
    for (int64_t last = count - 1; last > 0; last--) {
        uint64_t drawn = rng_below(&rng, (uint64_t)last + 1);
        int32_t row = order[drawn];
        order[drawn] = order[last];
        order[last] = row;
    }
}

void scatter_columns(int32_t *ids, float *values, int64_t *ends, const Rows *rows, int32_t first,
                     const int32_t *column_of) {
    for (int64_t row = 0; row < rows->count; row++) {
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            int32_t column = column_of[rows->ids[at]];
            if (column < 0) continue;
            int64_t to = ends[column]++;
            ids[to] = first + (int32_t)row;
            if (values) values[to] = rows->values ? rows->values[at] : 1;
        }
    }
}

void copy_columns(float *columns, float *table, int64_t rows, int32_t width, const int32_t *chosen,
                  int32_t count, int back) {
    enum { BLOCK = 128 }; /* This many rows of the table stay in the first cache. */
    for (int64_t start = 0; start < rows; start += BLOCK) {
        int64_t size = rows - start < BLOCK ? rows - start : BLOCK;
        for (int32_t k = 0; k < count; k++) {
            float *restrict column = columns + k * rows + start;
            float *restrict cells = table + start * width + chosen[k];
            if (back) for (int64_t at = 0; at < size; at++) cells[at * width] = column[at];
            else for (int64_t at = 0; at < size; at++) column[at] = cells[at * width];
        }
    }
}

void add_sparse_scores(float *scores, const Rows *rows, const Rows *weights, int32_t columns) {
    for (int64_t row = 0; row < rows->count; row++) {
        float *restrict out = scores + row * columns;
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            const int64_t *ends = weights->offsets + rows->ids[at];
            float value = rows->values ? rows->values[at] : 1;
            for (int64_t k = ends[0]; k < ends[1]; k++)
                out[weights->ids[k]] += value * weights->values[k];
        }
    }
}

void add_exact_scores(double *scores, const Rows *rows, const double *values,
                      const double *weights, int32_t features, int32_t columns) {
    for (int64_t row = 0; row < rows->count; row++) {
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            int64_t id = rows->ids[at];
            if (id < 0 || id >= features) continue;
            for (int32_t k = 0; k < columns; k++)
                scores[row * columns + k] += weights[id * columns + k] * values[at];
        }
    }
}

static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 32) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 32) * 0x94D049BB133111EBu;
    return bits ^ bits >> 32;
}

void hash_rows(uint64_t *hashes, const Rows *rows, const double *labels) {
    for (int64_t row = 0; row < rows->count; row++) {
        uint64_t sum;
        memcpy(&sum, labels + row, sizeof sum);
        sum = mixed(~sum);
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            const float value = rows->values ? rows->values[at] : 1;
            uint32_t bits;
            memcpy(&bits, &value, sizeof bits);
            sum += mixed((uint64_t)rows->ids[at] << 32 | bits);
        }
        hashes[row] = sum;
    }
}

void cholesky_solve(double *vector, const double *factor, int32_t size, int32_t stride) {
    for (int64_t i = 0; i < size; i++) {
        double rest = vector[i];
        for (int64_t k = 0; k < i; k++) rest -= factor[i * stride + k] * vector[k];
        vector[i] = rest / factor[i * stride + i];
    }
    for (int64_t i = size - 1; i >= 0; i--) {
        const double solved = vector[i] /= factor[i * stride + i];
        for (int64_t k = 0; k < i; k++) vector[k] -= factor[i * stride + k] * solved;
    }
}
