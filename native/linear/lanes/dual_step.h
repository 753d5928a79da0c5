/* Takes the dual coordinate step at one row, for the losses that treat each class alone.
 *
 * With m = y w.x, each loss has a concave term in the dual objective, for its variable a:
 *
 *   loss                      dual_term(a)                       bounds
 *   hinge, squared hinge      margin a - D a^2 / 2               0 to U    Hsieh et al., 2008
 *   tube, squared tube        target a - margin |a| - D a^2 / 2  -U to U   Ho and Lin, 2012
 *   logistic                  C entropy(a / C)                   0 to C    Yu, Huang and Lin, 2011
 *
 * where D = 1 / 2C and U is infinite for the squared losses, and else D = 0 and U = C. */

typedef struct {
    Floats gap[PARTS], loss[PARTS], gain[PARTS];
} OWN(Sums);

INLINE Floats OWN(entropy)(Floats a, Floats cost) {
    const Floats least = (Floats){0} + 1e-30f, p = minimum(a, cost - a) / cost;
    return -cost * (p * logarithm(maximum(p, least)) + (1 - p) * log_one_plus(-p));
}

INLINE Floats OWN(dual_term)(Floats a, Loss loss, Floats cost, Floats diagonal, float margin,
                             float target) {
    if (loss == LOGISTIC) return OWN(entropy)(a, cost);
    if (loss == HINGE || loss == SQUARED_HINGE) return a * (margin - 0.5f * diagonal * a);
    return a * (target - 0.5f * diagonal * a) - margin * absolute(a);
}

/* Returns the best a, which is C sigmoid(t) where t + curvature (C sigmoid(t) - a) + m = 0. That is
 * convex for t < 0, so with the root mirrored to that side, Newton's method cannot go astray. */
INLINE Floats OWN(logistic_best)(Floats a, Floats m, Floats curvature, Floats cost) {
    const Floats zero = {0}, scaled_norm = curvature * cost;
    Mask mirrored = scaled_norm / 2 + m - curvature * a < 0;
    Floats offset = choose(mirrored, -m - curvature * (cost - a), m - curvature * a);
    Floats t = minimum(choose(mirrored, m, -m), zero), p, move;
    for (int tries = 0; tries < 60; tries++) {
        Floats e = exp_negative(t);
        p = e / (1 + e);
        move = minimum(-(t + scaled_norm * p + offset) / (1 + scaled_norm * p * (1 - p)), -t);
        t += move;
        if (!some(absolute(move) > 0.01f)) break;
    }
    p += p * (1 - p) * minimum(absolute(move), zero + 0.01f) * choose(move < 0, zero - 1, zero + 1);
    return cost * choose(mirrored, 1 - p, p);
}

/* Turns each of scores[PARTS] into the factor by which the row is to be added to the weights. */
INLINE StepResult OWN(dual_step)(Floats *scores, OWN(Sums) *sums, PassStats *stats, int32_t i,
                                 const Examples *examples, const Dual *dual, int descend,
                                 Loss loss) {
    const Floats zero = {0};
    const int squared = loss == SQUARED_HINGE || loss == SQUARED_TUBE;
    const int tube = loss == TUBE || loss == SQUARED_TUBE;
    const float margin = examples->margin, scaled_norm = dual->coupling * dual->norms[i];
    Mask active = {0}, moves = {0};
    EACH_PART {
        OWN(Label) label = OWN(label_of)(examples, i, p);
        Mask used = label.cost > 0;
        Floats cost = maximum(label.cost, zero + 1e-15f);
        Floats diagonal = zero, low = zero, high = cost;
        if (squared) diagonal = 0.5f / cost, high = zero + 1e30f;
        if (tube) low = -high;
        Floats curvature = scaled_norm + diagonal + 1e-20f;
#define DUAL_TERM(a) OWN(dual_term)(a, loss, cost, diagonal, margin, label.target)

        /* Momentum can carry alpha out of bounds. It comes back in full, whatever `keep` is. */
        Floats *alpha = AT(dual->alpha, i) + p, previous = AT(dual->previous, i)[p];
        Floats a = minimum(maximum(*alpha, low), high), back = (a - *alpha) / dual->keep;
        Floats m = label.sign * scores[p] + back * scaled_norm;
        Floats dual_term = DUAL_TERM(a), primal_loss, step = zero;
        active |= (back != 0) | (a != previous);

        if (loss == LOGISTIC) {
            primal_loss = OWN(derivatives)(examples, label, label.sign * m).loss;
            if (descend) step = choose(used, OWN(logistic_best)(a, m, curvature, cost) - a, zero);
            active |= used;
        } else {
            Floats gradient = diagonal * a + m - (tube ? label.target : margin);
            Floats excess = margin - m;
            if (tube) { /* On the side of 0 where the step will land, the tube is a hinge. */
                excess = absolute(m - label.target) - margin;
                Mask above = a * curvature > gradient;
                gradient += choose(above, zero + margin, zero - margin);
                low = choose(above, zero, low), high = choose(above, high, zero);
            }
            primal_loss = label.cost * maximum(excess, zero);
            if (squared) primal_loss *= excess;

            /* With keep < 1, alpha only approaches a bound, so being near it must count as being at
             * it. */
            Mask at_zero = absolute(a) * curvature <= 1e-7f;
            Mask at_low = at_zero, at_high = a >= high * (1 - 2e-6f);
            if (tube) {
                at_low = (at_zero & (low == 0)) | ((a <= low * (1 - 2e-6f)) & (low < 0));
                at_high = (at_zero & (high == 0)) | (at_high & (high > 0));
            }
            Mask pinned = (at_low & (gradient > 0)) | (at_high & (gradient < 0)) | ~used;
            Floats projected = choose(pinned, zero, gradient);
            AT(stats->highest, 0)[p] = maximum(AT(stats->highest, 0)[p], projected);
            AT(stats->lowest, 0)[p] = minimum(AT(stats->lowest, 0)[p], projected);
            active |= used & ~(at_low & (gradient > AT(dual->shrink_above, 0)[p])) &
                        ~(at_high & (gradient < AT(dual->shrink_below, 0)[p]));
            step = choose(pinned, zero, minimum(maximum(a - gradient / curvature, low), high) - a);
        }
        sums->loss[p] += primal_loss;
        sums->gap[p] += primal_loss + (a * m - dual_term);
        if (!descend) continue;

        Floats now = a + dual->keep * step;
        if (loss == LOGISTIC) now = minimum(maximum(now, zero), cost); /* Rounding may overshoot. */
        if (dual->previous != dual->alpha) dual_term = DUAL_TERM(previous);
        sums->gain[p] += DUAL_TERM(now) - dual_term;
        *alpha = now;
        scores[p] = (step + back) * dual->coupling * label.sign;
        moves |= scores[p] != 0;
    }
    return (StepResult){descend && some(moves), any(active)};
}
