/* What an example asks of its score, and the smooth losses with their derivatives. */

/* e^x for x <= 0. It stops at e^-60, well short of the subnormal numbers, which are slow. */
INLINE Floats OWN(decay)(Floats x) {
    const float whole = 12582912; /* 1.5 * 2^23: adding it rounds to a whole number */
    x = larger(x, (Floats){0} - 60);
    Floats shifted = x * 1.44269504f + whole, twos = shifted - whole;
    Floats r = x - twos * 0.693359375f + twos * 2.12194440e-4f, series = (Floats){0} + 1;
    for (int k = 7; k > 0; k--) series = 1 + series * r * (1.0f / k);
    return series * (Floats)((((Mask)shifted + 127) & 0xff) << 23);
}

/* log(1 + x) for x from -1/2 to 1, as 2 atanh(x / (2 + x)). */
INLINE Floats OWN(log_one_plus)(Floats x) {
    Floats s = x / (2 + x), series = {0};
    for (int k = 13; k > 0; k -= 2) series = 2.0f / k + series * (s * s);
    return s * series;
}

/* For a normal x > 0. */
INLINE Floats OWN(logarithm)(Floats x) {
    Mask twos = ((Mask)x - 0x3f3504f3) >> 23; /* which leaves from sqrt(1/2) to sqrt(2) */
    Floats rest = (Floats)((Mask)x - twos * (1 << 23));
    return __builtin_convertvector(twos, Floats) * 0.693147181f + OWN(log_one_plus)(rest - 1);
}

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
        Floats e = OWN(decay)(-size_of(margin)), likelier = 1 / (1 + e);
        return (OWN(Expansion)){cost * (larger(-margin, zero) + OWN(log_one_plus)(e)),
                                -cost * demand.sign * choose(margin > 0, e * likelier, likelier),
                                cost * e * likelier * likelier};
    }
    Floats miss = score - demand.target, tube = zero + examples->margin, excess;
    if (examples->loss == SQUARED_TUBE) excess = miss - smaller(larger(miss, -tube), tube);
    else excess = demand.sign * smaller(margin - examples->margin, zero);
    return (OWN(Expansion)){cost * excess * excess, 2 * cost * excess,
                            choose(excess != 0, 2 * cost, zero)};
}
