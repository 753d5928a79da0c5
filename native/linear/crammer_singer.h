/* Takes the dual coordinate step at one row, for the multi-class SVM of Crammer and Singer
 * (Keerthi, Sundararajan, Chang, Hsieh and Lin, 2008).
 *
 *   loss   C max_k (e_k + w_k.x - w_y.x),   e_k = 1 for a wrong class k, and 0 for the right one, y
 *   dual   a_k <= 0 for each wrong class;  a_y = -(their sum) <= C, which is the row's dual term */

/* Replaces b[classes] by the feasible a that minimises  sum_k curvature a_k^2 / 2 + b_k a_k.
 * That is a projection onto a simplex, whose level is raised until it settles (Michelot, 1986). */
INLINE void joint_best(float *b, int32_t classes, int32_t y, double curvature, double cost) {
    double own = b[y] + curvature * cost, level = own;
    b[y] = -INFINITY;
    for (int32_t k = 0; k < classes; k++) level = b[k] > level ? b[k] : level;
    level -= curvature * cost;
    for (int32_t before = classes + 1, count; ; before = count) {
        double sum = own >= level ? own : 0;
        count = own >= level;
        for (int32_t k = 0; k < classes; k++) {
            sum += b[k] >= level ? b[k] : 0;
            count += b[k] >= level;
        }
        if (count >= before || count == 0) break;
        level = (sum - curvature * cost) / count;
    }
    double total = 0;
    for (int32_t k = 0; k < classes; k++) {
        b[k] = b[k] > level ? (level - b[k]) / curvature : 0;
        total -= b[k];
    }
    b[y] = total;
}

/* Turns each of scores[width] into the factor by which the row is to be added to the weights. */
KERNEL StepResult joint_step(float *scores, PassStats *stats, int32_t i, const Examples *examples,
                             const Dual *dual, int descend) {
    const int32_t classes = examples->classes, y = examples->labels[i];
    const float cost = examples->positive[0] * (examples->costs ? examples->costs[i] : 1);
    const float scaled_norm = dual->coupling * dual->norms[i], curvature = scaled_norm + 1e-9f;
    float *alpha = dual->alpha + (int64_t)i * examples->width;
    const float *previous = dual->previous + (int64_t)i * examples->width;
    const float previous_term = previous[y];
    float *back = dual->scratch + examples->width, *best = back + examples->width;

    int outside = alpha[y] > cost * (1 + 1e-5f), has_momentum = 0;
    for (int32_t k = 0; k < classes; k++) {
        outside |= k != y && alpha[k] > 0;
        has_momentum |= alpha[k] != previous[k];
        back[k] = 0;
    }
    if (outside && descend) { /* Momentum has carried alpha out of bounds. */
        for (int32_t k = 0; k < classes; k++) best[k] = -alpha[k];
        joint_best(best, classes, y, 1, cost);
        for (int32_t k = 0; k < classes; k++) {
            back[k] = (best[k] - alpha[k]) / dual->keep;
            scores[k] += back[k] * scaled_norm;
            alpha[k] = best[k];
        }
    }

    float own = scores[y] - 1, worst = -INFINITY, dual_part = 0;
    for (int32_t k = 0; k < classes; k++) {
        /* This is the gradient, less the right class's. */
        scores[k] = k == y ? 0 : scores[k] - own;
        worst = k != y && scores[k] > worst ? scores[k] : worst;
        dual_part += alpha[k] * scores[k];
    }
    float primal_loss = worst > 0 ? cost * worst : 0;
    stats->loss[0] += primal_loss;
    stats->gap[0] += primal_loss + dual_part;
    /* A row with no gap is optimal. It is shrunk if no other class is close to mattering. */
    int idle = alpha[y] * curvature <= 1e-7f && worst <= 0;
    float violation = idle ? 0 : (primal_loss + dual_part) / (cost + 1e-30f);
    stats->highest[0] = violation > stats->highest[0] ? violation : stats->highest[0];
    StepResult result = {0, has_momentum || outside || !idle || -worst <= dual->shrink_above[0]};
    if (!descend) return result;

    if (!idle) {
        for (int32_t k = 0; k < classes; k++) best[k] = scores[k] - curvature * alpha[k];
        joint_best(best, classes, y, curvature, cost);
    }
    for (int32_t k = 0; k < classes; k++) {
        float step = idle ? 0 : best[k] - alpha[k];
        alpha[k] = dual->keep == 1 && !idle ? best[k] : alpha[k] + dual->keep * step;
        scores[k] = (step + back[k]) * dual->coupling;
        result.moves |= scores[k] != 0;
    }
    stats->gain[0] += alpha[y] - previous_term;
    return result;
}
