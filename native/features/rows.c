/* Counts, weighs and renumbers the entries of sparse rows. */
#include <math.h>
#include <string.h>

#include "kernels.h"

/* These kernels look up a run of ids before they use any, so that the cache misses overlap. */
enum { RUN = 256 };

static inline int64_t look_up(int32_t *restrict out, const int32_t *ids, int64_t left,
                              const int32_t *new_ids) {
    int64_t count = left < RUN ? left : RUN;
    if (!new_ids) memcpy(out, ids, (size_t)count * sizeof *out);
    for (int64_t n = 0; new_ids && n < count; n++) out[n] = new_ids[ids[n]];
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

/* Returns the sum of the squares of the weighted entries from `first` up to `stop`. */
static double weigh_entries(float *values, const Rows *rows, int64_t first, int64_t stop,
                            const Weighting *weighting, float unknown) {
    int32_t found[RUN];
    double squares = 0;
    for (int64_t at = first; at < stop; at += RUN) {
        int64_t run = look_up(found, rows->ids + at, stop - at, weighting->new_ids);
        for (int64_t n = 0; n < run; n++) {
            int32_t id = found[n] & ~(found[n] >> 31);
            float scales[2] = {weighting->scales[id], unknown};
            double value = rows->values ? rows->values[at + n] : 1;
            if (weighting->shifts && found[n] >= 0) value -= weighting->shifts[id];
            float weighted = values[at + n] = (float)(value * scales[found[n] < 0]);
            squares += (double)weighted * weighted;
        }
    }
    return squares;
}

void weigh_rows(float *values, const Rows *rows, const Weighting *weighting) {
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t at = rows->offsets[row], end = rows->offsets[row + 1];
        for (int32_t n = 0; n < weighting->count; n++) {
            const UnitRange *range = weighting->ranges + n;
            int64_t first = at, stop;
            while (first < end && rows->ids[first] < range->start) first++;
            for (stop = first; stop < end && rows->ids[stop] < range->stop;) stop++;
            weigh_entries(values, rows, at, first, weighting, 0);
            double squares = weigh_entries(values, rows, first, stop, weighting, range->unknown);
            double factor = squares ? 1 / sqrt(squares) : 1;
            for (at = first; at < stop; at++) values[at] = (float)(values[at] * factor);
        }
        weigh_entries(values, rows, at, end, weighting, 0);
    }
}
