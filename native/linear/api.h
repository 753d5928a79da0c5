/* The solvers of linear models. */

enum { MAX_WIDTH = 16 };

typedef enum {
    HINGE,
    SQUARED_HINGE,
    LOGISTIC,
    TUBE,         /* for regression: the distance from the target, less `margin` */
    SQUARED_TUBE,
    JOINT_HINGE   /* Crammer and Singer's, which is one loss over all the classes */
} Loss;

/* One shard of `classes` one-against-rest problems, which sit side by side in `width` lanes. */
typedef struct {
    Rows rows;
    const int32_t *labels; /* [examples]; lane k is positive where the label is first_class + k */
    const float *targets;  /* [examples], in place of the labels; or NULL */
    const float *costs;    /* [examples], by which each one's loss is multiplied; or NULL */
    int32_t width;         /* 1, 4, 8 or 16; with JOINT_HINGE, also any multiple of 16 */
    int32_t first_class, classes;
    int32_t features; /* the weights are [features + 1, width]; the last row is the bias's */
    Loss loss;
    float margin, bias;
    float positive[MAX_WIDTH], negative[MAX_WIDTH]; /* C, for the examples of each sign */
} Examples;

/* Sums and extremes over the rows visited, lane by lane. The kernels add to what is here. */
typedef struct {
    double gap[MAX_WIDTH];  /* the duality gap; under L1, the length of the least subgradient */
    double loss[MAX_WIDTH]; /* cost times loss */
    double gain[MAX_WIDTH]; /* the rise since `previous` in the dual objective, less its penalty */
    float highest[MAX_WIDTH], lowest[MAX_WIDTH]; /* projected gradients */
} Tally;

/* The state of dual coordinate descent. */
typedef struct {
    const float *norms;    /* [rows]; squared lengths, the bias included */
    float *alpha;          /* [rows, width] */
    const float *previous; /* [rows, width]; alpha before `extrapolate`, or alpha itself */
    float *scratch;        /* [3, width] */
    float coupling;        /* multiplies the quadratic term and the change to the weights */
    float keep;            /* the part of each step that alpha keeps */
    /* A row rests when in every lane alpha is at its lower bound with a gradient above
     * `rest_above`, or at its upper with a gradient below `rest_below`, and has no momentum. */
    float rest_above[MAX_WIDTH], rest_below[MAX_WIDTH];
} Dual;

/* A quadratic model of the loss under an L1 penalty. Here `rows` holds the data's columns. */
typedef struct {
    float *weights;          /* [columns, width] */
    float *diagonal;         /* [columns, width]; of the Hessian */
    const float *penalties;  /* [columns] */
    float slack[MAX_WIDTH];  /* a column rests when its weights are 0, and this far from moving */
} Lasso;

/* The tables of conjugate gradients, each [rows, width]. The penalty's Hessian is the identity in
 * the first `penalised` rows, and 0 in any other. */
typedef struct {
    float *trial, *residual, *direction, *scales;
    int64_t rows, penalised;
    int32_t width;
} Conjugate;

/* Each kernel that takes an `order` visits rows order[0..count). One that returns a number has
 * moved that many rows to the front of `order`: those that are worth another visit. */
typedef struct {
    /* Takes a dual coordinate step at each row if `descend` is set, and else only tallies. */
    int64_t (*dual_visit)(Tally *tally, float *weights, int32_t *order, int64_t count,
                          const Examples *examples, const Dual *dual, int descend);

    /* Adds up the loss[width], its gradient and its Hessian's diagonal, and writes each row's
     * curvatures[rows, width]. Rows with no curvature play no part in the products that follow. */
    int64_t (*newton_evaluate)(double *loss, float *gradient, float *diagonal, float *curvatures,
                               int32_t *order, int64_t count, const Examples *examples,
                               const float *weights);
    /* product += Hessian x vector; bend[width] += vector . that */
    void (*newton_multiply)(double *bend, float *product, const int32_t *order, int64_t count,
                            const Examples *examples, const float *curvatures, const float *vector);
    /* Starts from the loss's gradient and diagonal at `trial`. sums[4, width] = the squared
     * lengths of the weights and the whole gradient, residual . direction, and |direction|^2. */
    void (*conjugate_begin)(double *sums, const Conjugate *tables, const float *gradient,
                            const float *diagonal);
    /* Moves `steps` along the direction. sums[width] = the scaled square of the new residual. */
    void (*conjugate_move)(double *sums, const Conjugate *tables, const float *product,
                           const float *steps);
    /* direction = scaled residual + kept[width] x direction; sums[width] = |direction|^2 */
    void (*conjugate_turn)(double *sums, const Conjugate *tables, const float *kept);

    /* The loss[width] at margins[count, width], and model[count, 2, width]: each example's slopes
     * and curvatures there. They lie side by side, so that a step misses the cache once for both. */
    void (*lasso_expand)(double *loss, float *model, const float *margins, int64_t count,
                         const Examples *examples);
    /* Takes a coordinate step at each column if `descend` is set, which moves the slopes.
     * Otherwise tallies, and writes the diagonal of the columns that do not rest. */
    int64_t (*lasso_visit)(Tally *tally, float *model, int32_t *order, int64_t count,
                           const Examples *examples, const Lasso *lasso, int descend);
    /* margins += the columns, each times its row of changes[count, width] */
    void (*lasso_spread)(float *margins, const int32_t *order, int64_t count,
                         const Examples *examples, const float *changes);

    /* scores[rows, columns] += rows x weights[features, columns] */
    void (*add_scores)(float *scores, const Rows *rows, const float *weights, int32_t columns);
    /* norms[rows] = the squared length of each row */
    void (*squared_norms)(float *norms, const Rows *rows);
    /* moments[2, width] = the sum, and the sum of squares, of each column of table[rows, width] */
    void (*column_moments)(double *moments, const float *table, int64_t rows, int32_t width);
    /* table, previous = table + momentum[width] * (table - previous), table */
    void (*extrapolate)(float *table, float *previous, const float *momentum, int64_t rows,
                        int32_t width);
} LinearKernels;

/* The rest are in plain C. */

/* A uniform permutation that depends on the three keys alone. */
void shuffle(int32_t *order, int64_t count, uint64_t seed, uint64_t shard, uint64_t step);

/* Copies the entries of `rows`, which are numbered from `first`, into columns. An entry with the id
 * j goes to place ends[column_of[j]], which then moves on; or nowhere, if column_of[j] is -1. */
void scatter_columns(int32_t *ids, float *values, int64_t *ends, const Rows *rows, int32_t first,
                     const int32_t *column_of);

/* As add_scores, in double precision and in the order that LIBLINEAR adds. `values` replaces those
 * of the rows, and ids outside [0, features) are passed over. */
void add_exact_scores(double *scores, const Rows *rows, const double *values,
                      const double *weights, int32_t features, int32_t columns);
