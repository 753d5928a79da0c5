/* What an example asks of its score, and the smooth losses with their derivatives. */

/* For one example, in one vector's lanes. */
typedef struct {
    Floats sign, cost; /* the sign is 1 in regression; the cost is 0 in a spare lane */
    float target;
} OWN(Demand);

INLINE OWN(Demand) OWN(demand_of)(const Examples *examples, int32_t i, int p) {
    const Floats one = (Floats){0} + 1;
    Mask classes;
    for (int k = 0; k < SPAN; k++) classes[k] = p * SPAN + k;
    Mask positive = classes == (examples->labels ? examples->labels[i] - examples->first_class : 0);
    Floats cost = choose(positive, AT(examples->positive, 0)[p], AT(examples->negative, 0)[p]);
    if (examples->costs) cost *= examples->costs[i];
    return (OWN(Demand)){choose(positive, one, -one), cost,
                         examples->targets ? examples->targets[i] : 0};
}

typedef struct {
    Floats loss, slope, curvature; /* each times the cost */
} OWN(Expansion);

INLINE OWN(Expansion) OWN(expand)(const Examples *examples, OWN(Demand) demand, Floats score) {
    const Floats zero = {0}, cost = demand.cost, margin = demand.sign * score;
    if (examples->loss == LOGISTIC) {
        Floats e = decay(-size_of(margin)), likelier = 1 / (1 + e);
        return (OWN(Expansion)){cost * (maximum(-margin, zero) + log_one_plus(e)),
                                -cost * demand.sign * choose(margin > 0, e * likelier, likelier),
                                cost * e * likelier * likelier};
    }
    Floats miss = score - demand.target, tube = zero + examples->margin, excess;
    if (examples->loss == SQUARED_TUBE) excess = miss - minimum(maximum(miss, -tube), tube);
    else excess = demand.sign * minimum(margin - examples->margin, zero);
    return (OWN(Expansion)){cost * excess * excess, 2 * cost * excess,
                            choose(excess != 0, 2 * cost, zero)};
}
