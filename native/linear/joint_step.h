/* The step of dual coordinate descent at one row, for the multi-class SVM of Crammer and Singer
 * (Keerthi, Sundararajan, Chang, Hsieh and Lin, 2008).
 *
 *   loss   C max_k (e_k + w_k.x - w_y.x),   e_k = 1 for a wrong class k, and 0 for the right one, y
 *   dual   a_k <= 0 for each wrong class;  a_y = -(their sum) <= C, which is also the row's worth */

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
    for (int32_t k = 0; k < classes; k++) total -= b[k] = b[k] > level ? (level - b[k]) / curvature : 0;
    b[y] = total;
}

/* Turns each of scores[width] into the factor by which the row is to be added to the weights. */
KERNEL Verdict joint_step(float *scores, Tally *tally, int32_t i, const Examples *examples,
                          const Dual *dual, int descend) {
    const int32_t classes = examples->classes, y = examples->labels[i];
    const float cost = examples->positive[0] * (examples->costs ? examples->costs[i] : 1);
    const float reach = dual->coupling * dual->norms[i], curvature = reach + 1e-9f;
    float *alpha = dual->alpha + (int64_t)i * examples->width;
    const float *previous = dual->previous + (int64_t)i * examples->width, was_worth = previous[y];
    float *back = dual->scratch + examples->width, *best = back + examples->width;

    int outside = alpha[y] > cost * (1 + 1e-5f), drifting = 0;
    for (int32_t k = 0; k < classes; k++) {
        outside |= k != y && alpha[k] > 0;
        drifting |= alpha[k] != previous[k];
        back[k] = 0;
    }
    if (outside && descend) { /* by momentum */
        for (int32_t k = 0; k < classes; k++) best[k] = -alpha[k];
        joint_best(best, classes, y, 1, cost);
        for (int32_t k = 0; k < classes; k++) {
            back[k] = (best[k] - alpha[k]) / dual->keep;
            scores[k] += back[k] * reach;
            alpha[k] = best[k];
        }
    }

    float own = scores[y] - 1, worst = -INFINITY, owed = 0;
    for (int32_t k = 0; k < classes; k++) {
        scores[k] = k == y ? 0 : scores[k] - own; /* the gradient, less the right class's */
        worst = k != y && scores[k] > worst ? scores[k] : worst;
        owed += alpha[k] * scores[k];
    }
    float paid = worst > 0 ? cost * worst : 0;
    tally->loss[0] += paid;
    tally->gap[0] += paid + owed;
    /* A row with no gap is as good as it can be. It rests if no other class is near to mattering. */
    int idle = alpha[y] * curvature <= 1e-7f && worst <= 0;
    float violation = idle ? 0 : (paid + owed) / (cost + 1e-30f);
    tally->highest[0] = violation > tally->highest[0] ? violation : tally->highest[0];
    Verdict verdict = {0, drifting || outside || !idle || -worst <= dual->rest_above[0]};
    if (!descend) return verdict;

    if (!idle) {
        for (int32_t k = 0; k < classes; k++) best[k] = scores[k] - curvature * alpha[k];
        joint_best(best, classes, y, curvature, cost);
    }
    for (int32_t k = 0; k < classes; k++) {
        float step = idle ? 0 : best[k] - alpha[k];
        alpha[k] = dual->keep == 1 && !idle ? best[k] : alpha[k] + dual->keep * step;
        scores[k] = (step + back[k]) * dual->coupling;
        verdict.moves |= scores[k] != 0;
    }
    tally->gain[0] += alpha[y] - was_worth;
    return verdict;
}
