/* The step of dual coordinate descent at one row, for the losses that treat each class alone.
 *
 * With m = y w.x, each loss has a concave `worth` of its dual variable a:
 *
 *   loss                      worth(a)                           bounds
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

INLINE Floats OWN(worth)(Floats a, Loss loss, Floats cost, Floats diagonal, float margin,
                         float target) {
    if (loss == LOGISTIC) return OWN(entropy)(a, cost);
    if (loss == HINGE || loss == SQUARED_HINGE) return a * (margin - 0.5f * diagonal * a);
    return a * (target - 0.5f * diagonal * a) - margin * size_of(a);
}

/* The best a, which is C sigmoid(t) where t + curvature (C sigmoid(t) - a) + m = 0. That is convex
 * for t < 0, so with the root mirrored to that side, Newton's method cannot go astray. */
INLINE Floats OWN(logistic_best)(Floats a, Floats m, Floats curvature, Floats cost) {
    const Floats zero = {0}, reach = curvature * cost;
    Mask mirrored = reach / 2 + m - curvature * a < 0;
    Floats offset = choose(mirrored, -m - curvature * (cost - a), m - curvature * a);
    Floats t = minimum(choose(mirrored, m, -m), zero), p, move;
    for (int tries = 0; tries < 60; tries++) {
        Floats e = decay(t);
        p = e / (1 + e);
        move = minimum(-(t + reach * p + offset) / (1 + reach * p * (1 - p)), -t);
        t += move;
        if (!some(size_of(move) > 0.01f)) break;
    }
    p += p * (1 - p) * minimum(size_of(move), zero + 0.01f) * choose(move < 0, zero - 1, zero + 1);
    return cost * choose(mirrored, 1 - p, p);
}

/* Turns each of scores[PARTS] into the factor by which the row is to be added to the weights. */
INLINE Verdict OWN(dual_step)(Floats *scores, OWN(Sums) *sums, Tally *tally, int32_t i,
                              const Examples *examples, const Dual *dual, int descend, Loss loss) {
    const Floats zero = {0};
    const int squared = loss == SQUARED_HINGE || loss == SQUARED_TUBE;
    const int tube = loss == TUBE || loss == SQUARED_TUBE;
    const float margin = examples->margin, reach = dual->coupling * dual->norms[i];
    Mask restless = {0}, moves = {0};
    EACH_PART {
        OWN(Demand) demand = OWN(demand_of)(examples, i, p);
        Mask used = demand.cost > 0;
        Floats cost = maximum(demand.cost, zero + 1e-15f);
        Floats diagonal = zero, low = zero, high = cost;
        if (squared) diagonal = 0.5f / cost, high = zero + 1e30f;
        if (tube) low = -high;
        Floats curvature = reach + diagonal + 1e-20f;
#define WORTH(a) OWN(worth)(a, loss, cost, diagonal, margin, demand.target)

        /* Momentum can carry alpha out of bounds. It comes back in full, whatever `keep` is. */
        Floats *alpha = AT(dual->alpha, i) + p, previous = AT(dual->previous, i)[p];
        Floats a = minimum(maximum(*alpha, low), high), back = (a - *alpha) / dual->keep;
        Floats m = demand.sign * scores[p] + back * reach, worth = WORTH(a), paid, step = zero;
        restless |= (back != 0) | (a != previous);

        if (loss == LOGISTIC) {
            paid = OWN(expand)(examples, demand, demand.sign * m).loss;
            if (descend) step = choose(used, OWN(logistic_best)(a, m, curvature, cost) - a, zero);
            restless |= used;
        } else {
            Floats gradient = diagonal * a + m - (tube ? demand.target : margin);
            Floats excess = margin - m;
            if (tube) { /* on the side of 0 where the step will land, it is a hinge */
                excess = size_of(m - demand.target) - margin;
                Mask above = a * curvature > gradient;
                gradient += choose(above, zero + margin, zero - margin);
                low = choose(above, zero, low), high = choose(above, high, zero);
            }
            paid = demand.cost * maximum(excess, zero);
            if (squared) paid *= excess;

            /* With keep < 1, alpha only ever nears a bound, so near has to count as there. */
            Mask at_zero = size_of(a) * curvature <= 1e-7f;
            Mask at_low = at_zero, at_high = a >= high * (1 - 2e-6f);
            if (tube) {
                at_low = (at_zero & (low == 0)) | ((a <= low * (1 - 2e-6f)) & (low < 0));
                at_high = (at_zero & (high == 0)) | (at_high & (high > 0));
            }
            Mask pinned = (at_low & (gradient > 0)) | (at_high & (gradient < 0)) | ~used;
            Floats projected = choose(pinned, zero, gradient);
            AT(tally->highest, 0)[p] = maximum(AT(tally->highest, 0)[p], projected);
            AT(tally->lowest, 0)[p] = minimum(AT(tally->lowest, 0)[p], projected);
            restless |= used & ~(at_low & (gradient > AT(dual->rest_above, 0)[p])) &
                        ~(at_high & (gradient < AT(dual->rest_below, 0)[p]));
            step = choose(pinned, zero, minimum(maximum(a - gradient / curvature, low), high) - a);
        }
        sums->loss[p] += paid;
        sums->gap[p] += paid + (a * m - worth);
        if (!descend) continue;

        Floats now = a + dual->keep * step;
        if (loss == LOGISTIC) now = minimum(maximum(now, zero), cost); /* despite rounding */
        if (dual->previous != dual->alpha) worth = WORTH(previous);
        sums->gain[p] += WORTH(now) - worth;
        *alpha = now;
        scores[p] = (step + back) * dual->coupling * demand.sign;
        moves |= scores[p] != 0;
    }
    return (Verdict){descend && some(moves), any(restless)};
}
