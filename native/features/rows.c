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

/* The next two look up a run of ids before they use any, so that the cache misses overlap. */
enum { RUN = 256 };

static inline int64_t look_up(int32_t *restrict out, const int32_t *ids, int64_t left,
                              const int32_t *new_ids) {
    int64_t count = left < RUN ? left : RUN;
    for (int64_t n = 0; n < count; n++) out[n] = new_ids[ids[n]];
    return count;
}

void count_by_class(int32_t *counts, int64_t keys, const Rows *rows, const int32_t *new_ids,
                    const int32_t *classes) {
    int32_t found[RUN];
    for (int64_t row = 0; row < rows->count; row++) {
        if (classes[row] < 0) continue;
        int32_t *own = counts + classes[row] * keys;
        for (int64_t at = rows->offsets[row], end = rows->offsets[row + 1]; at < end; at += RUN) {
            int64_t run = look_up(found, rows->ids + at, end - at, new_ids);
            for (int64_t n = 0; n < run; n++) own[found[n] & ~(found[n] >> 31)] += found[n] >= 0;
        }
    }
}

void renumber_rows(int64_t *offsets, int32_t *ids, float *values, const Rows *rows,
                   const int64_t *chosen, int64_t count, const int32_t *new_ids) {
    int32_t found[RUN];
    int64_t size = offsets[0] = 0;
    for (int64_t row = 0; row < count; row++) {
        const int64_t *edges = rows->offsets + chosen[row];
        for (int64_t at = edges[0], end = edges[1]; at < end; at += RUN) {
            int64_t run = look_up(found, rows->ids + at, end - at, new_ids);
            const float *given = values ? rows->values + at : 0;
            for (int64_t n = 0; n < run; n++) {
                int32_t id = found[n];
                if (values) values[size] = given[n];
                ids[size] = id, size += id >= 0;
            }
        }
        offsets[row + 1] = size;
    }
}
