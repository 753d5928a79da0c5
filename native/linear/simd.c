/* Compiles the linear solvers for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "linear/columns.h"
#include "linear/conjugate.h"
#include "linear/scores.h"
#include "linear/widths.h"

#include "linear/interior.h"

#include "linear/dense_lasso.h"

const LinearKernels OF_THIS_ISA(linear) = {
    .dual_visit = dual_visit,
    .newton_evaluate = newton_evaluate,
    .newton_multiply = newton_multiply,
    .conjugate_begin = conjugate_begin,
    .conjugate_move = conjugate_move,
    .conjugate_turn = conjugate_turn,
    .lasso_quadratic = lasso_quadratic,
    .lasso_visit = lasso_visit,
    .lasso_add_columns = lasso_add_columns,
    .dense_lasso_step = dense_lasso_step,
    .interior_move = interior_move,
    .interior_aim = interior_aim,
    .cholesky = cholesky,
    .add_scores = add_scores,
    .squared_norms = squared_norms,
    .column_moments = column_moments,
    .extrapolate = extrapolate,
};
#endif
