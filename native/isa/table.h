/* Compiles every kernel for the including file's instruction set. */
#include "kernels.h"
#include "simd.h"

#include "linear/columns.h"
#include "linear/dual.h"
#include "linear/scores.h"

static const Kernels table = {
    .dual_visit = dual_visit,
    .add_scores = add_scores,
    .squared_norms = squared_norms,
    .column_moments = column_moments,
    .extrapolate = extrapolate,
};
