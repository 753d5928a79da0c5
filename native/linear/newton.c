/* The decisions of Newton's method: its steps, its line search and its rule for stopping.
 *
 * Each step comes from preconditioned conjugate gradients, which stop once the quadratic model has
 * nearly ceased to fall (Galli and Lin, 2021). The lanes move in step. */
#include <math.h>
#include <string.h>

#include "kernels.h"

#define EACH_LANE for (int k = 0; k < newton->tables.width; k++)

enum { MOST_HALVINGS = 20 };
/* A step must give this share of the fall that the slope promises. */
static const double SUFFICIENT = 0.01;
/* A small gradient can be far from the optimum, so the last step must also gain under this. */
static const double SMALL_GAIN = 0.01;
/* This is the rounding error of an objective that is summed from floats. */
static const double NOISE = 1e-7;
/* A gradient that has fallen this far, and stalls, has met the limit of single precision. */
static const double PRECISION = 1e-4;
static const double TIGHT = 0.005; /* The default tolerance on the gradient is above this. */
/* A squared loss has no curvature where it is 0, so a step can run blindly into examples there,
 * time after time. Once one has, an example keeps a fading part of its last curvature. */
static const float CURVATURE_DECAY = 0.5f;

static int any(const Newton *newton, const uint8_t *flags) {
    EACH_LANE if (flags[k]) return 1;
    return 0;
}

static size_t table_size(const Newton *newton) {
    return (size_t)newton->tables.rows * (size_t)newton->tables.width;
}

NewtonQuery newton_query(float *memory, const Newton *newton) {
    if (newton->has_step && any(newton, newton->unsettled)) return NEWTON_PRODUCT;
    if (!newton->has_step || !any(newton, newton->overshot)) return NEWTON_DERIVATIVES;
    EACH_LANE memory[k] = newton->overshot[k] * (newton->halvings ? 1 : CURVATURE_DECAY);
    return NEWTON_DERIVATIVES_RECALLED;
}

/* Takes one step of conjugate gradients. A settled lane goes on, since that costs nothing. */
static void improve(Newton *newton, const double *quadratic, const float *product) {
    double fall[MAX_WIDTH], residual[MAX_WIDTH];
    float lengths[MAX_WIDTH], kept[MAX_WIDTH];
    int moving[MAX_WIDTH];
    EACH_LANE {
        double curvature = quadratic[k] + newton->direction[k];
        moving[k] = newton->live[k] && curvature > 1e-30 && newton->residual[k] > 1e-30;
        double length = moving[k] ? newton->residual[k] / curvature : 0;
        lengths[k] = (float)length, fall[k] = length * newton->residual[k] / 2;
    }
    newton->kernels->conjugate_move(residual, &newton->tables, product, lengths);
    newton->products++;
    EACH_LANE {
        newton->fall[k] += fall[k];
        newton->unsettled[k] &= newton->products * fall[k] > newton->forcing[k] * newton->fall[k];
    }
    if (!any(newton, newton->unsettled)) return;
    EACH_LANE {
        kept[k] = moving[k] ? (float)(residual[k] / newton->residual[k]) : 0;
        newton->residual[k] = residual[k];
    }
    newton->kernels->conjugate_turn(newton->direction, &newton->tables, kept);
}

/* Halves the step of each lane that has not fallen enough, and in the end drops it. Returns whether
 * there was one. */
static int shortens(Newton *newton, const double *reached) {
    int enough[MAX_WIDTH], is_short = 0;
    EACH_LANE {
        double promised = SUFFICIENT * 2 * newton->fall[k];
        /* A tight tolerance needs steps whose fall rounding can hide, so those are trusted. */
        const int is_hidden = newton->fall[k] < 10 * NOISE * newton->objective[k];
        const double allowed = is_hidden && newton->tolerance < TIGHT ? 10 * NOISE : NOISE;
        enough[k] = reached[k] <= newton->objective[k] * (1 + allowed) - promised;
        is_short |= newton->live[k] && !enough[k];
    }
    if (!is_short || newton->halvings > MOST_HALVINGS) return 0;
    const float kept = ++newton->halvings <= MOST_HALVINGS ? 0.5f : 0;
    EACH_LANE if (!enough[k]) {
        newton->overshot[k] |= (uint8_t)newton->has_flats;
        newton->fall[k] *= kept;
    }
    float *trial = newton->tables.trial;
    const float *weights = newton->weights;
    for (size_t row = 0; row < table_size(newton); row += (size_t)newton->tables.width) {
        EACH_LANE if (!enough[k]) {
            size_t at = row + (size_t)k;
            trial[at] = kept ? weights[at] + kept * (trial[at] - weights[at]) : weights[at];
        }
    }
    return 1;
}

/* Decides which lanes go on. The penalty makes the objective 1-strongly convex, so half of the
 * gradient's squared norm bounds its distance from the optimum. That is the duality gap. */
static void check_convergence(Newton *newton, const double *reached, const double *gradient) {
    newton->total = newton->gap = 0, newton->has_status = newton->converged = 1;
    EACH_LANE {
        const double left = gradient[k] / fmax(newton->first_gradient[k], 1e-30);
        const double gap = newton->bounds_gap
                               ? gradient[k] * gradient[k] / 2 / fmax(reached[k], 1e-30)
                               : left / newton->balance[k];
        const int solved = gap <= newton->tolerance;
        int live = !solved;
        if (newton->has_step) {
            const double before = newton->objective[k];
            live |= !newton->bounds_gap && reached[k] < before * (1 - SMALL_GAIN);
            /* The gradient can go on falling once the objective's digits no longer show it. */
            const int is_closing = gradient[k] < 0.9 * newton->gradient[k];
            live &= newton->live[k] && (is_closing || reached[k] < before * (1 - NOISE / 10));
        } else if (newton->continues) { /* Even a small gradient may have a step worth taking. */
            live |= left > 0;
        }
        newton->live[k] = (uint8_t)live;
        newton->total += reached[k];
        if (!(gap <= newton->gap)) newton->gap = gap;
        newton->converged &= !live && (solved || left <= PRECISION);
    }
    newton->stopped = !any(newton, newton->live);
}

void newton_advance(Newton *newton, const double *sums, const float *tables) {
    if (newton->has_step && any(newton, newton->unsettled)) {
        improve(newton, sums, tables);
        return;
    }
    const int width = newton->tables.width;
    const size_t size = table_size(newton);
    double norms[4 * MAX_WIDTH], reached[MAX_WIDTH], gradient[MAX_WIDTH];
    newton->kernels->conjugate_begin(norms, &newton->tables, tables, tables + size);
    EACH_LANE reached[k] = sums[k] + norms[k] / 2, gradient[k] = sqrt(norms[width + k]);
    if (!newton->has_gradient) {
        newton->has_gradient = newton->has_status = 1, newton->total = 0, newton->gap = 1;
        EACH_LANE newton->first_gradient[k] = gradient[k], newton->total += reached[k];
        if (newton->start) {
            memcpy(newton->tables.trial, newton->start, size * sizeof(float));
            newton->start = 0;
            return;
        }
    }
    if (newton->has_step && shortens(newton, reached)) return;

    const size_t bytes = size * sizeof(float);
    if (newton->has_step && !newton->has_moved)
        newton->has_moved = memcmp(newton->weights, newton->tables.trial, bytes) != 0;
    memcpy(newton->weights, newton->tables.trial, bytes);
    check_convergence(newton, reached, gradient);
    newton->has_step = 1, newton->products = newton->halvings = 0;
    EACH_LANE {
        newton->unsettled[k] = newton->live[k];
        newton->objective[k] = reached[k], newton->gradient[k] = gradient[k], newton->fall[k] = 0;
        newton->residual[k] = norms[2 * width + k], newton->direction[k] = norms[3 * width + k];
        newton->forcing[k] = fmin(0.5, sqrt(sqrt(newton->residual[k])));
    }
}

int64_t newton_solve(Newton *newton, NewtonShard *shard, int64_t most_passes) {
    const LinearKernels *kernels = newton->kernels;
    const size_t size = table_size(newton);
    int64_t passes = 0;
    for (; passes < most_passes && !newton->stopped && isfinite(newton->total); passes++) {
        double sums[MAX_WIDTH] = {0};
        float memory[MAX_WIDTH];
        const NewtonQuery query = newton_query(memory, newton);
        memset(shard->tables, 0, (query == NEWTON_PRODUCT ? 1 : 2) * size * sizeof(float));
        if (query == NEWTON_PRODUCT) {
            kernels->newton_multiply(sums, shard->tables, shard->curved, shard->curved_count,
                                     shard->examples, shard->curvatures, newton->tables.direction);
        } else {
            memcpy(shard->curved, shard->rows, (size_t)shard->count * sizeof *shard->rows);
            shard->curved_count = kernels->newton_evaluate(
                sums, shard->tables, shard->tables + size, shard->curvatures, shard->curved,
                shard->count, shard->examples, newton->tables.trial,
                query == NEWTON_DERIVATIVES_RECALLED ? memory : 0);
        }
        newton_advance(newton, sums, shard->tables);
    }
    return passes;
}

void newton_double_costs(Newton *newton, NewtonShard *shard) {
    EACH_LANE {
        shard->examples->positive[k] *= 2, shard->examples->negative[k] *= 2;
        newton->first_gradient[k] *= 2; /* Doubling is exact, so a pass would find the same. */
        newton->overshot[k] = 0;
    }
    memcpy(newton->tables.trial, newton->weights, table_size(newton) * sizeof(float));
    newton->has_step = newton->has_moved = newton->stopped = newton->converged = 0;
}
