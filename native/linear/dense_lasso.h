/* Takes a proximal Newton step on an L1 penalty plus the logistic or squared hinge loss (Lee, Sun
 * and Saunders, 2014), in double precision. The quadratic model has the whole Hessian of a working
 * set of columns, and is solved exactly, so the columns' scales and correlations do not slow it. */
#include <stdlib.h>

#include "linear/active_set.h"

enum { FEWEST_ENTERING = 16, MOST_HALVINGS = 50, PANEL_ROWS = 64, TILE_ROWS = 4 };
/* The Hessian may be singular, so its diagonal gets this share of the most that it could be. */
#define DAMPING 1e-13
#define LEAST_CURVATURE 1e-20 /* An example with less is left out of the Hessian. */
#define MOST_REACH 1.0        /* It is the width of the margin. */
#define SUFFICIENT 0.01       /* A step must give this share of the fall that the slope promises. */
#define ROUNDING 1e-14        /* It may seem to raise the objective by this much. */

typedef struct {
    double gain;
    int32_t column;
} Entrant;

/* Holds what one step works out. */
typedef struct {
    double *costs; /* [count]; each has the sign of its example's label */
    double *scores, *slopes, *curvatures, *moves; /* [count] */
    double *gradient;                             /* [columns] */
    Entrant *working;                             /* [columns] */
} Workspace;

INLINE Row column_at(const Examples *examples, int32_t j) {
    return row_at(&examples->rows, j, !examples->rows.values);
}

INLINE void add_column(double *sums, double factor, Row column) {
    for (int64_t at = 0; factor && at < column.size; at++)
        sums[column.ids[at]] += factor * (column.values ? column.values[at] : 1);
}

INLINE double dot_column(const double *vector, Row column) {
    double sums[4] = {0};
    int64_t at = 0;
    for (; at + 4 <= column.size; at += 4)
        for (int s = 0; s < 4; s++)
            sums[s] += (column.values ? column.values[at + s] : 1) * vector[column.ids[at + s]];
    for (; at < column.size; at++)
        sums[0] += (column.values ? column.values[at] : 1) * vector[column.ids[at]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Returns the loss at scores + length x moves, and writes the slopes and curvatures there. */
INLINE double loss_along(const Workspace *w, int64_t count, const Examples *examples,
                         double length) {
    double loss = 0;
    for (int64_t i = 0; i < count; i++) {
        const double cost = fabs(w->costs[i]);
        const double margin = copysign(1, w->costs[i]) * (w->scores[i] + length * w->moves[i]);
        if (examples->loss == LOGISTIC) {
            const double e = exp(-fabs(margin)), likelier = 1 / (1 + e);
            loss += cost * ((margin < 0 ? -margin : 0) + (e < 1e-8 ? e : log1p(e)));
            w->slopes[i] = -w->costs[i] * (margin > 0 ? e * likelier : likelier);
            w->curvatures[i] = cost * e * likelier * likelier;
        } else {
            const double miss = margin < examples->margin ? examples->margin - margin : 0;
            loss += cost * miss * miss;
            w->slopes[i] = -2 * w->costs[i] * miss;
            w->curvatures[i] = miss > 0 ? 2 * cost : 0;
        }
    }
    return loss;
}

/* The slopes, shrunk until no gradient is over its penalty, are a point of the dual. Its objective
 * is concave, is 0 at 0, and is loss - weights . gradient at the slopes, which bounds it there. */
INLINE void measure_lasso(DenseLasso *lasso, const Workspace *w, const Examples *examples) {
    for (int32_t j = 0; j < lasso->columns; j++)
        add_column(w->scores, lasso->weights[j], column_at(examples, j));
    double dual = lasso->objective = loss_along(w, lasso->count, examples, 0), steepest = 1;
    lasso->subgradient = 0;
    for (int32_t j = 0; j < lasso->columns; j++) {
        const double weight = lasso->weights[j], penalty = lasso->penalties[j];
        const double gradient = w->gradient[j] = dot_column(w->slopes, column_at(examples, j));
        lasso->objective += penalty * fabs(weight), dual -= weight * gradient;
        lasso->subgradient += weight ? fabs(gradient + copysign(penalty, weight))
                                     : fmax(fabs(gradient) - penalty, 0);
        if (penalty) steepest = fmax(steepest, fabs(gradient) / penalty);
    }
    lasso->gap = fabs(lasso->objective - dual / steepest);
}

static int by_gain(const void *first, const void *second) {
    const Entrant *a = first, *b = second;
    return a->gain != b->gain ? (a->gain < b->gain) - (a->gain > b->gain) : a->column - b->column;
}

/* Lists the columns whose weights are not 0, and those of the rest whose own steps would gain the
 * most. Returns how many they are. */
INLINE int32_t choose_working_set(const DenseLasso *lasso, const Workspace *w) {
    int32_t used = 0, found = 0;
    for (int32_t j = 0; j < lasso->columns; j++)
        if (lasso->weights[j]) w->working[used++] = (Entrant){0, j};
    for (int32_t j = 0; j < lasso->columns; j++) {
        const double excess = fabs(w->gradient[j]) - lasso->penalties[j];
        if (!lasso->weights[j] && excess > 0)
            w->working[used + found++] = (Entrant){excess * excess / lasso->squares[j], j};
    }
    const int32_t room = FEWEST_ENTERING + used / 2;
    if (found <= room) return used + found;
    qsort(w->working + used, (size_t)found, sizeof *w->working, by_gain);
    return used + room;
}

/* Adds the outer products of panel[rows, stride] to the lower triangle, and some of the upper. */
INLINE void add_outer_products(Quadratic *q, const double *panel, int64_t rows) {
    for (int32_t i = 0; i < q->size; i += TILE_ROWS)
        for (int32_t j = 0; j < i + TILE_ROWS; j += 2 * DOUBLES) {
            Doubles sums[TILE_ROWS][2] = {0};
            for (const double *row = panel; row < panel + rows * q->stride; row += q->stride)
                for (int a = 0; a < TILE_ROWS; a++)
                    for (int b = 0; b < 2; b++) sums[a][b] += row[i + a] * ((Doubles *)(row + j))[b];
            for (int a = 0; a < TILE_ROWS; a++)
                for (int b = 0; b < 2; b++)
                    ((Doubles *)(q->hessian + (i + a) * q->stride + j))[b] += sums[a][b];
        }
}

/* The squared hinge has no curvature past the margin. On data that is nearly separable, a step then
 * throws many examples back over it, and must be cut short. So those within reach get some. */
INLINE void soften_hinge(const DenseLasso *lasso, const Workspace *w, const Examples *examples) {
    if (examples->loss != SQUARED_HINGE || !*lasso->reach) return;
    for (int64_t i = 0; i < lasso->count; i++) {
        const double past = copysign(1, w->costs[i]) * w->scores[i] - examples->margin;
        const double ratio = past / *lasso->reach;
        if (past >= 0) w->curvatures[i] = 2 * fabs(w->costs[i]) / (1 + ratio * ratio);
    }
}

/* After a short step the reach grows, to at least the mean miss. After a whole one it shrinks. */
INLINE void adapt_reach(DenseLasso *lasso, const Workspace *w, int was_short) {
    if (!was_short) {
        *lasso->reach /= 2;
        return;
    }
    double slopes = 0, curvatures = 1e-30;
    for (int64_t i = 0; i < lasso->count; i++)
        slopes += fabs(w->slopes[i]), curvatures += w->curvatures[i];
    *lasso->reach = fmin(fmax(4 * *lasso->reach, slopes / curvatures), MOST_REACH);
}

/* Writes the Hessian of the working set. Returns 0 if there was too little memory. */
INLINE int fill_hessian(Quadratic *q, const DenseLasso *lasso, const Workspace *w,
                        const Examples *examples) {
    int64_t rows = 0, *places = malloc((size_t)lasso->count * sizeof *places);
    if (!places) return 0;
    for (int64_t i = 0; i < lasso->count; i++) { /* Those with no curvature share a spare row. */
        places[i] = w->curvatures[i] > LEAST_CURVATURE ? ++rows * q->stride : 0;
        w->curvatures[i] = sqrt(w->curvatures[i]);
    }
    double *panel = calloc((size_t)((rows + 1) * q->stride), sizeof *panel);
    for (int32_t k = 0; panel && k < q->size; k++) {
        const Row column = column_at(examples, w->working[k].column);
        for (int64_t at = 0; at < column.size; at++) {
            const int32_t i = column.ids[at];
            panel[places[i] + k] = w->curvatures[i] * (column.values ? column.values[at] : 1);
        }
    }
    for (int64_t done = 0; panel && done < rows; done += PANEL_ROWS)
        add_outer_products(q, panel + (done + 1) * q->stride,
                           rows - done < PANEL_ROWS ? rows - done : PANEL_ROWS);
    for (int32_t i = 0; i < q->size; i++) {
        double *line = q->hessian + i * q->stride;
        line[i] += q->damping[i];
        for (int32_t j = 0; j < i; j++) q->hessian[j * q->stride + i] = line[j];
    }
    const int had_memory = panel != NULL;
    free(places), free(panel);
    return had_memory;
}

/* Moves the weights towards the model's minimum, by a step that is halved until it gains enough. */
INLINE void search_line(DenseLasso *lasso, const Workspace *w, const Quadratic *q,
                        const Examples *examples) {
    double promised = 0, length = 1;
    for (int32_t k = 0; k < q->size; k++) {
        const int32_t j = w->working[k].column;
        const double weight = lasso->weights[j], change = q->step[k] = q->weights[k] - weight;
        promised += w->gradient[j] * change;
        promised += q->penalties[k] * (fabs(q->weights[k]) - fabs(weight));
        add_column(w->moves, change, column_at(examples, j));
    }
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++, length /= 2) {
        double reached = loss_along(w, lasso->count, examples, length);
        for (int32_t k = 0; k < q->size; k++) {
            q->weights[k] = lasso->weights[w->working[k].column] + length * q->step[k];
            reached += q->penalties[k] * fabs(q->weights[k]);
        }
        if (!(reached <= lasso->objective * (1 + ROUNDING) + SUFFICIENT * length * promised))
            continue;
        for (int32_t k = 0; k < q->size; k++) lasso->weights[w->working[k].column] = q->weights[k];
        adapt_reach(lasso, w, halvings > 0);
        return;
    }
}

INLINE int step_lasso(DenseLasso *lasso, const Workspace *w, const Examples *examples) {
    const int32_t size = choose_working_set(lasso, w), tile = 2 * DOUBLES;
    const int32_t stride = (size / tile + 1) * tile;
    double *room = calloc((size_t)stride * (size_t)(2 * stride + 7), sizeof *room), most_cost = 0;
    if (!room) return 0;
    Quadratic q = {.size = size, .stride = stride, .hessian = room};
    q.factor = room + stride * stride;
    double *vectors = q.factor + stride * stride;
    q.damping = vectors, q.weights = vectors + stride, q.gradient = vectors + 2 * stride;
    q.penalties = vectors + 3 * stride, q.signs = vectors + 4 * stride;
    q.step = vectors + 5 * stride, q.active = (int32_t *)(vectors + 6 * stride);
    for (int64_t i = 0; i < lasso->count; i++)
        if (fabs(w->costs[i]) > most_cost) most_cost = fabs(w->costs[i]);
    for (int32_t k = 0; k < size; k++) {
        const int32_t j = w->working[k].column;
        q.weights[k] = lasso->weights[j], q.gradient[k] = w->gradient[j];
        q.penalties[k] = lasso->penalties[j];
        q.damping[k] = DAMPING * most_cost * lasso->squares[j];
    }
    soften_hinge(lasso, w, examples);
    const int had_memory = fill_hessian(&q, lasso, w, examples);
    if (had_memory) minimise_quadratic(&q), search_line(lasso, w, &q, examples);
    free(room);
    return had_memory;
}

KERNEL int dense_lasso_step(DenseLasso *lasso, const Examples *examples, double enough_gap,
                            double enough_subgradient) {
    const int64_t count = lasso->count;
    double *room = calloc((size_t)(5 * count + 3 * (int64_t)lasso->columns), sizeof *room);
    if (!room) return 0;
    const Workspace w = {room, room + count, room + 2 * count, room + 3 * count, room + 4 * count,
                         room + 5 * count, (Entrant *)(room + 5 * count + lasso->columns)};
    const int32_t lane = lasso->lane, own_class = examples->first_class + lane;
    for (int64_t i = 0; i < count; i++) {
        const int is_positive = examples->masks ? examples->masks[i] >> lane & 1
                                                : examples->labels[i] == own_class;
        w.costs[i] = is_positive ? examples->positive[lane] : -examples->negative[lane];
        if (examples->costs) w.costs[i] *= examples->costs[i];
    }
    measure_lasso(lasso, &w, examples);
    lasso->is_solved = !(lasso->gap > enough_gap * lasso->objective) &&
                       !(lasso->subgradient > enough_subgradient);
    const int had_memory = lasso->is_solved || step_lasso(lasso, &w, examples);
    free(room);
    return had_memory;
}
