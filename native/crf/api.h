/* A linear-chain conditional random field: its gradient, its marginals and its best sequences.
 *
 * Every kernel takes a decoder of order 1. `scratch` has (2 n + 3 labels + 8) × `labels` rounded up
 * to 16 doubles, for the n tokens of the longest sentence. */

/* Holds the sentences to learn from, and says which weights each feature has.
 *
 * A common feature has a row of the table, with a weight for every tag. So has one that reads the
 * tag before. A rare feature has a weight only for the tags that it was seen with. */
typedef struct {
    Rows rows;
    const int32_t *labels;      /* [rows] */
    const int64_t *starts;      /* [sentences + 1] */
    int32_t common;             /* A feature with a lower id has the row id + 1. */
    const int32_t *pair_starts; /* [rare features + 1]; where each one's weights start */
    const uint16_t *pair_tags;  /* [pairs] */
    float margin;               /* It is added to the score of every wrong tag. */
    float negligible;           /* A token whose tag is this near to certain adds no gradient. */
    Term *rare;                 /* scratch[the most non-zeros in a sentence + 1] */
    int64_t *rare_ends;         /* scratch[n + 1] */
} CrfData;

/* The gradient, times a factor, is added to these. If they are the weights themselves, that is
 * stochastic gradient descent. */
typedef struct {
    float *table, *pairs;
    float factor;
} CrfGradient;

/* For each feature, sets the bits of its tokens' tags in seen[features, bytes], adds 1 to
 * sums[feature, 0], and adds the square of its value to sums[feature, 1]. */
void survey_features(uint8_t *seen, int32_t bytes, float *sums, const CrfData *data,
                     const int32_t *order, int64_t count);

/* A prefix of a tag sequence ends in some tag, and continues the `rank`-th best that ends in
 * `back`. */
typedef struct {
    double score;
    int32_t back, rank;
} Prefix;

typedef struct {
    /* Adds the gradient of the sentences order[count], and returns their negative log-likelihood.
     */
    double (*add_gradient)(const CrfGradient *gradient, const WeightTable *table,
                           const float *pairs, const CrfData *data, const Decoder *decoder,
                           double *scratch, const int32_t *order, int64_t count);
    /* Adds to marginals[rows, 3, labels] the probability of every tag: at all, after one with the
     * same types[tag], and before one. */
    void (*find_marginals)(double *marginals, const int32_t *types, const WeightTable *table,
                           const Rows *rows, const Decoder *decoder, double *scratch,
                           const int64_t *starts, int64_t count);
    /* At the first token of each span in tags[rows], adds to chances[rows] the probability of a
     * span with those ends and that type. A tag outside any span has a negative types[tag], and
     * joins[labels, labels] says which tags go on with the span of the tag before. */
    void (*find_span_chances)(double *chances, const int32_t *tags, const int32_t *types,
                              const uint8_t *joins, const WeightTable *table, const Rows *rows,
                              const Decoder *decoder, double *scratch, const int64_t *starts,
                              int64_t count);
    /* Writes the best tags[most, rows] of the one sentence in `rows`, and their
     * probabilities[most]. Returns how many there are. It needs prefixes[rows × labels + 1, most]
     * and heads[labels]. */
    int32_t (*find_best)(int32_t *tags, double *probabilities, int32_t most,
                         const WeightTable *table, const Rows *rows, const Decoder *decoder,
                         double *scratch, Prefix *prefixes, int32_t *heads);
    /* Computes to += factor × from, and returns the dot product of the result with `other`. */
    double (*add_and_dot)(float *to, float factor, const float *from, const float *other,
                          int64_t count);
} CrfKernels;
