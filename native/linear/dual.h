/* Dual coordinate descent for the linear SVM (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).
 *
 *   primal   min_w  |w|^2 / 2 + C sum_i max(0, 1 - y_i w.x_i)^p                  p = 1 or 2
 *   dual     min_a  |w|^2 / 2 + sum_i (D a_i^2 / 2 - a_i),   w = sum_i a_i y_i x_i,  0 <= a_i <= U
 *
 * with D = 0, U = C for the hinge, and D = 1 / 2C, U = infinity for the squared hinge.
 *
 * The classes of one-against-rest share their rows, so they sit side by side in SIMD lanes: one
 * visit to a non-zero reads one cache line of weights and serves up to 16 classes.
 *
 * The duality gap is a sum over rows of terms that need only a_i and w.x_i, so every visit adds
 * it up for free. It is exact when the weights stand still, and an estimate while they move. */
#include <math.h>

/* One row's non-zeros. */
typedef struct {
    const int32_t *ids;
    const float *values; /* NULL when all are 1 */
    int64_t size;
} Row;

INLINE Row row_at(const Rows *rows, int32_t row, int ones) {
    int64_t start = rows->offsets[row];
    return (Row){rows->ids + start, ones ? 0 : rows->values + start, rows->offsets[row + 1] - start};
}

/* Rows come in random order, which no hardware prefetcher can follow. */
INLINE void prefetch_line(Row row, int64_t at, int ones) {
    __builtin_prefetch(row.ids + at);
    if (!ones) __builtin_prefetch(row.values + at);
}

#define WIDTH 1
#define SPAN 1
#include "linear/dual_lanes.h"
#define WIDTH 4
#define SPAN 4
#include "linear/dual_lanes.h"
#define WIDTH 8
#if LANES < 8
#define SPAN LANES
#else
#define SPAN 8
#endif
#include "linear/dual_lanes.h"
#define WIDTH 16
#define SPAN LANES
#include "linear/dual_lanes.h"

KERNEL int64_t dual_visit(DualTally *tally, float *weights, int32_t *order, int64_t count,
                          const Dual *dual, int descend) {
    switch (dual->width) {
    case 1: return visit1(tally, weights, order, count, dual, descend);
    case 4: return visit4(tally, weights, order, count, dual, descend);
    case 8: return visit8(tally, weights, order, count, dual, descend);
    default: return visit16(tally, weights, order, count, dual, descend);
    }
}
