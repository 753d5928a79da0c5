/* Compiles the solvers in lanes/ once for each width, and picks one by the problem's.
 *
 * The classes of one-against-rest share their rows, so they sit side by side in SIMD lanes: one
 * visit to a non-zero reads one cache line of weights and serves up to 16 classes. */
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

/* What to fetch while a row is read, since no hardware prefetcher can follow random ids or rows:
 * the cells of a row that comes `soon`, and the non-zeros of one that comes `later`. */
typedef struct {
    Row soon, later;
    int others;
    const float *other[2]; /* tables that will be wanted at the same ids */
} Foresight;

/* What a coordinate step has to say of its row. */
typedef struct {
    int moves, restless;
} Verdict;

#include "linear/joint_step.h"

#if LANES < 16
#define WIDTH 1
#define SPAN 1
#include "linear/lanes/all.h"
#define WIDTH 4
#define SPAN 4
#include "linear/lanes/all.h"
#define WIDTH 8
#define SPAN LANES
#include "linear/lanes/all.h"
#endif
#define WIDTH 16
#define SPAN LANES
#include "linear/lanes/all.h"

#if LANES == 16
/* The narrower widths fill no more than AVX2's registers, so its code serves as well. */
extern const LinearKernels avx2_linear;
#define BY_WIDTH(kernel, ...) \
    (examples->width < 16 ? avx2_linear.kernel(__VA_ARGS__) : kernel##16(__VA_ARGS__))
#else
#define BY_WIDTH(kernel, ...)                            \
    (examples->width == 1   ? kernel##1(__VA_ARGS__)     \
     : examples->width == 4 ? kernel##4(__VA_ARGS__)     \
     : examples->width == 8 ? kernel##8(__VA_ARGS__)     \
                            : kernel##16(__VA_ARGS__))
#endif

KERNEL int64_t dual_visit(Tally *tally, float *weights, int32_t *order, int64_t count,
                          const Examples *examples, const Dual *dual, int descend) {
    return BY_WIDTH(dual_visit, tally, weights, order, count, examples, dual, descend);
}

KERNEL int64_t newton_evaluate(double *loss, float *gradient, float *diagonal, float *curvatures,
                               int32_t *order, int64_t count, const Examples *examples,
                               const float *weights) {
    return BY_WIDTH(newton_evaluate, loss, gradient, diagonal, curvatures, order, count, examples,
                    weights);
}

KERNEL void newton_multiply(double *bend, float *product, const int32_t *order, int64_t count,
                            const Examples *examples, const float *curvatures, const float *vector) {
    BY_WIDTH(newton_multiply, bend, product, order, count, examples, curvatures, vector);
}

KERNEL void lasso_expand(double *loss, float *model, const float *margins, int64_t count,
                         const Examples *examples) {
    BY_WIDTH(lasso_expand, loss, model, margins, count, examples);
}

KERNEL int64_t lasso_visit(Tally *tally, float *model, int32_t *order, int64_t count,
                           const Examples *examples, const Lasso *lasso, int descend) {
    return BY_WIDTH(lasso_visit, tally, model, order, count, examples, lasso, descend);
}

KERNEL void lasso_spread(float *margins, const int32_t *order, int64_t count,
                         const Examples *examples, const float *changes) {
    BY_WIDTH(lasso_spread, margins, order, count, examples, changes);
}
