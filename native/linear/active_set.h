/* Minimises a dense quadratic plus an L1 penalty exactly, by an active-set method (feature-sign
 * search: Lee, Battle, Raina and Ng, 2007). It solves for the weights that are not 0, stops where
 * one of them reaches 0, and otherwise frees the weight that most wants to move. */
#include <string.h>

typedef struct {
    int32_t size, stride;
    double *hessian;                         /* [size, stride]; it is symmetric */
    double *damping;                         /* [size]; this much of the diagonal was added to it */
    double *weights, *gradient, *penalties;  /* [size]; the first two are moved to the minimum */
    double *factor;                          /* [size, stride]; Cholesky's, of the active weights */
    double *signs, *step;                    /* [size]; these are in the order of `active` */
    int32_t *active, count;
} Quadratic;

INLINE double dot_doubles(const double *first, const double *second, int32_t size) {
    Doubles parts = {0};
    int32_t at = 0;
    for (; at + DOUBLES <= size; at += DOUBLES)
        parts += *(const Doubles *)(first + at) * *(const Doubles *)(second + at);
    double sum = 0;
    for (int lane = 0; lane < DOUBLES; lane++) sum += parts[lane];
    for (; at < size; at++) sum += first[at] * second[at];
    return sum;
}

INLINE void add_doubles(double *restrict sums, double factor, const double *restrict terms,
                        int32_t size) {
    for (int32_t at = 0; at < size; at++) sums[at] += factor * terms[at];
}

INLINE void solve_lower(double *vector, const Quadratic *q) {
    for (int32_t i = 0; i < q->count; i++) {
        const double *line = q->factor + i * q->stride;
        vector[i] = (vector[i] - dot_doubles(line, vector, i)) / line[i];
    }
}

INLINE void activate(Quadratic *q, int32_t j, double sign) {
    const double *own = q->hessian + j * q->stride;
    double *line = q->factor + q->count * q->stride;
    for (int32_t i = 0; i < q->count; i++) line[i] = own[q->active[i]];
    solve_lower(line, q);
    /* No pivot is under the damping, unless rounding has made it so. */
    line[q->count] = sqrt(fmax(own[j] - dot_doubles(line, line, q->count), q->damping[j]));
    q->signs[q->count] = sign, q->active[q->count++] = j;
}

/* Removes a row of the factor, and makes it triangular again with Givens rotations. */
INLINE void deactivate(Quadratic *q, int32_t place) {
    q->count--;
    for (int32_t i = place; i < q->count; i++) {
        double *line = q->factor + i * q->stride;
        memcpy(line, line + q->stride, (size_t)(i + 2) * sizeof *line);
        q->signs[i] = q->signs[i + 1], q->active[i] = q->active[i + 1];
    }
    for (int32_t i = place; i < q->count; i++) {
        double *pair = q->factor + i * q->stride + i;
        const double length = sqrt(pair[0] * pair[0] + pair[1] * pair[1]);
        const double cosine = pair[0] / length, sine = pair[1] / length;
        for (int32_t below = i; below < q->count; below++, pair += q->stride) {
            const double first = pair[0], second = pair[1];
            pair[0] = cosine * first + sine * second, pair[1] = cosine * second - sine * first;
        }
    }
}

/* Moves the active weights towards their minimum. Returns the place of one that reached 0 on the
 * way, or -1. */
INLINE int32_t move_active(Quadratic *q) {
    for (int32_t i = 0; i < q->count; i++)
        q->step[i] = -q->gradient[q->active[i]] - q->signs[i] * q->penalties[q->active[i]];
    solve_lower(q->step, q);
    for (int32_t i = q->count - 1; i >= 0; i--) {
        const double *line = q->factor + i * q->stride;
        q->step[i] /= line[i];
        add_doubles(q->step, -q->step[i], line, i);
    }
    double length = 1;
    int32_t blocked = -1;
    for (int32_t i = 0; i < q->count; i++) {
        const double size = fabs(q->weights[q->active[i]]), fall = -q->signs[i] * q->step[i];
        if (q->penalties[q->active[i]] && size < length * fall) length = size / fall, blocked = i;
    }
    for (int32_t i = 0; i < q->count; i++) {
        const int32_t j = q->active[i];
        const double change = i == blocked ? -q->weights[j] : length * q->step[i];
        q->weights[j] += change;
        add_doubles(q->gradient, change, q->hessian + j * q->stride, q->size);
    }
    return blocked;
}

/* Returns the weight at 0 whose own step would gain the most, or -1 if none would gain. */
INLINE int32_t most_promising(const Quadratic *q) {
    int32_t best = -1;
    double most = 0;
    for (int32_t j = 0; j < q->size; j++) {
        const double excess = fabs(q->gradient[j]) - q->penalties[j];
        if (q->weights[j] || excess <= 1e-9 * q->penalties[j]) continue;
        const double gain = excess * excess / q->hessian[j * q->stride + j];
        if (gain > most) most = gain, best = j;
    }
    return best;
}

INLINE void minimise_quadratic(Quadratic *q) {
    q->count = 0;
    for (int32_t j = 0; j < q->size; j++)
        if (q->weights[j]) activate(q, j, copysign(1, q->weights[j]));
    /* Every move lowers the objective, so it does no harm to stop at this limit. */
    for (int32_t moves = 0; moves < 2 * q->size + 20; moves++) {
        const int32_t blocked = move_active(q);
        if (blocked >= 0) {
            deactivate(q, blocked);
            continue;
        }
        const int32_t j = most_promising(q);
        if (j < 0) return;
        for (int32_t i = 0; i < q->count; i++)
            if (q->active[i] == j) return; /* Its step was lost in rounding. */
        activate(q, j, -copysign(1, q->gradient[j]));
    }
}
