/* Counts, weighs and renumbers the entries of sparse rows. */
#include <math.h>

#include "kernels.h"

void weigh_rows(float *values, const Rows *rows, const float *scales, const float *shifts,
                const int64_t *ranges, int32_t count) {
    const int32_t *ids = rows->ids;
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t first = rows->offsets[row], end = rows->offsets[row + 1];
        for (int64_t at = first; at < end; at++) {
            double value = rows->values ? rows->values[at] : 1;
            values[at] = (float)((shifts ? value - shifts[ids[at]] : value) * scales[ids[at]]);
        }
        for (int32_t n = 0; n < count; n++) {
            while (first < end && ids[first] < ranges[2 * n]) first++;
            int64_t stop = first;
            double squares = 0;
            for (; stop < end && ids[stop] < ranges[2 * n + 1]; stop++)
                squares += (double)values[stop] * values[stop];
            double factor = squares ? 1 / sqrt(squares) : 1;
            for (; first < stop; first++) values[first] = (float)(values[first] * factor);
        }
    }
}

void count_by_class(int32_t *counts, int64_t keys, const Rows *rows, const int32_t *new_ids,
                    const int32_t *classes) {
    for (int64_t row = 0; row < rows->count; row++) {
        if (classes[row] < 0) continue;
        for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
            int64_t id = new_ids[rows->ids[at]];
            counts[classes[row] * keys + (id < 0 ? 0 : id)] += id >= 0;
        }
    }
}

void renumber_rows(int64_t *offsets, int32_t *ids, float *values, const Rows *rows,
                   const int64_t *chosen, int64_t count, const int32_t *new_ids) {
    int64_t size = offsets[0] = 0;
    for (int64_t n = 0; n < count; n++) {
        for (int64_t at = rows->offsets[chosen[n]]; at < rows->offsets[chosen[n] + 1]; at++) {
            int32_t id = ids[size] = new_ids[rows->ids[at]];
            if (values) values[size] = rows->values[at];
            size += id >= 0;
        }
        offsets[n + 1] = size;
    }
}
