/* The smooth losses, with their first and second derivatives. */

/* Holds one example's label and cost, for the classes in one vector's lanes. */
typedef struct {
    Floats sign, cost; /* The sign is 1 in regression, and the cost is 0 in a spare lane. */
    float target;
} OWN(Label);

INLINE OWN(Label) OWN(label_of)(const Examples *examples, int32_t i, int p) {
    const Floats one = (Floats){0} + 1;
    Mask classes, bits;
    for (int k = 0; k < SPAN; k++) classes[k] = p * SPAN + k, bits[k] = 1 << (p * SPAN + k);
    Mask positive = classes == (examples->labels ? examples->labels[i] - examples->first_class : 0);
    if (examples->masks) positive = (bits & (int32_t)examples->masks[i]) != 0;
    Floats cost = choose(positive, AT(examples->positive, 0)[p], AT(examples->negative, 0)[p]);
    if (examples->costs) cost *= examples->costs[i];
    return (OWN(Label)){choose(positive, one, -one), cost,
                        examples->targets ? examples->targets[i] : 0};
}

typedef struct {
    Floats loss, slope, curvature; /* Each is multiplied by the cost. */
} OWN(Derivatives);

INLINE OWN(Derivatives) OWN(derivatives)(const Examples *examples, OWN(Label) label, Floats score) {
    const Floats zero = {0}, cost = label.cost, margin = label.sign * score;
    if (examples->loss == LOGISTIC) {
        Floats e = exp_negative(-absolute(margin)), likelier = 1 / (1 + e);
        return (OWN(Derivatives)){cost * (maximum(-margin, zero) + log_one_plus(e)),
                                  -cost * label.sign * choose(margin > 0, e * likelier, likelier),
                                  cost * e * likelier * likelier};
    }
    Floats miss = score - label.target, tube = zero + examples->margin, excess;
    if (examples->loss == SQUARED_TUBE) excess = miss - minimum(maximum(miss, -tube), tube);
    else excess = label.sign * minimum(margin - examples->margin, zero);
    return (OWN(Derivatives)){cost * excess * excess, 2 * cost * excess,
                              choose(excess != 0, 2 * cost, zero)};
}
