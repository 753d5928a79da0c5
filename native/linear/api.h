/* The solvers of linear models. */

enum { MAX_WIDTH = 16 };

typedef enum {
    HINGE,
    SQUARED_HINGE,
    LOGISTIC,
    TUBE,         /* Regression's loss is the distance from the target, less `margin`. */
    SQUARED_TUBE,
    JOINT_HINGE   /* Crammer and Singer's is one loss over all the classes. */
} Loss;

/* Describes one shard of `classes` one-vs-rest problems, which sit side by side in `width`
 * lanes. */
typedef struct {
    Rows rows;
    const int32_t *labels; /* [examples]; lane k is positive where the label is first_class + k */
    const uint16_t *masks; /* [examples], in place of the labels, with bit k for lane k; or NULL */
    const float *targets;  /* [examples], in place of the labels; or NULL */
    const float *costs;    /* [examples]; each one's loss is multiplied by its cost; or NULL */
    int32_t width;         /* It is 1, 4, 8 or 16, or with JOINT_HINGE any multiple of 16. */
    int32_t first_class, classes;
    int32_t features; /* The weights are [features + 1, width], and the last row is the bias's. */
    Loss loss;
    float margin, bias;
    float positive[MAX_WIDTH], negative[MAX_WIDTH]; /* These are C for the examples of each sign. */
} Examples;

/* Holds sums and extremes over the rows visited, lane by lane. The kernels add to it. */
typedef struct {
    double gap[MAX_WIDTH];  /* This is the duality gap, or under L1 the least subgradient's norm. */
    double loss[MAX_WIDTH]; /* This is the cost times the loss. */
    double gain[MAX_WIDTH]; /* The unpenalised dual objective rose this much since `previous`. */
    float highest[MAX_WIDTH], lowest[MAX_WIDTH]; /* These are the extreme projected gradients. */
} PassStats;

/* Holds the state of dual coordinate descent. */
typedef struct {
    const float *norms;    /* [rows]; squared lengths, the bias included */
    float *alpha;          /* [rows, width] */
    const float *previous; /* [rows, width]; alpha before `extrapolate`, or alpha itself */
    float *scratch;        /* [3, width] */
    float coupling;        /* It multiplies the quadratic term and the change to the weights. */
    float keep;            /* Alpha keeps this fraction of each step. */
    /* As in LIBLINEAR, shrinking drops a row from the active set. That happens when alpha has no
     * momentum and, in every lane, is at its lower bound with a gradient above `shrink_above`, or
     * at its upper bound with a gradient below `shrink_below`. */
    float shrink_above[MAX_WIDTH], shrink_below[MAX_WIDTH];
} Dual;

/* Holds a quadratic model of the loss under an L1 penalty. `rows` then holds the data's columns. */
typedef struct {
    float *weights;          /* [columns, width] */
    float *diagonal;         /* [columns, width]; the Hessian's diagonal */
    const float *penalties;  /* [columns] */
    /* A column is shrunk when its weights are 0, and this far from moving. */
    float slack[MAX_WIDTH];
} Lasso;

/* Holds one class's weights under an L1 penalty. `rows` then holds all the data's columns. */
typedef struct {
    double *weights;        /* [columns] */
    double *reach;          /* [1]; examples about this far past the margin count as curved */
    const float *penalties; /* [columns] */
    const float *squares;   /* [columns]; their squared lengths, which are above 0 */
    int64_t count;          /* It is the number of examples. */
    int32_t columns, lane;
    /* A step writes these, of the weights that it starts from: the objective, a bound on the
     * duality gap, the least subgradient's norm, and whether those two were small enough. */
    double objective, gap, subgradient;
    int32_t is_solved;
} DenseLasso;

/* Holds the tables of conjugate gradients, each [rows, width]. The penalty's Hessian is the
 * identity in the first `penalised` rows, and 0 in any other. */
typedef struct {
    float *trial, *residual, *direction, *scales;
    int64_t rows, penalised;
    int32_t width;
} Conjugate;

/* Holds one term of a loss in the interior-point method: max(low x error, high x error). */
typedef struct {
    double row, target, low, high;
    double above, below;  /* Its dual variable is this far above `low`, and below `high`. */
    double slack, excess; /* These are the multipliers of those two bounds. */
    double error;         /* It is the target less the row's score. */
    double step, slack_step, excess_step;
} LossTerm;

/* The kernels of the interior-point method add to these. */
typedef struct {
    double *vectors; /* [features + 1, 2] */
    double *matrix;  /* [features + 2, stride]; the last row is scratch, and starts as 0 */
    int32_t stride;  /* It is a multiple of 8, and more than `features`. */
    double loss, dual, products;
    double steepest; /* A whole step takes away up to this share of a positive variable. */
} InteriorSums;

/* Each kernel that takes an `order` visits the rows order[0..count). One that returns a number has
 * moved that many rows to the front of `order`. They are the active set, which is worth another
 * visit. */
typedef struct {
    /* Takes a dual coordinate step at each row if `descend` is set, and otherwise only measures. */
    int64_t (*dual_visit)(PassStats *stats, float *weights, int32_t *order, int64_t count,
                          const Examples *examples, const Dual *dual, int descend);

    /* Adds up the loss[width], its gradient and its Hessian's diagonal, and writes each row's
     * curvatures[rows, width]. Rows with no curvature play no part in the products that follow.
     * Unless memory[width] is NULL, a row keeps at least that share of its last curvature. */
    int64_t (*newton_evaluate)(double *loss, float *gradient, float *diagonal, float *curvatures,
                               int32_t *order, int64_t count, const Examples *examples,
                               const float *weights, const float *memory);
    /* Computes product += Hessian x vector, and quadratic[width] += vector . that. */
    void (*newton_multiply)(double *quadratic, float *product, const int32_t *order, int64_t count,
                            const Examples *examples, const float *curvatures, const float *vector);
    /* Starts from the loss's gradient and diagonal at `trial`. sums[4, width] gets the squared
     * norms of the weights and of the whole gradient, residual . direction, and |direction|^2. */
    void (*conjugate_begin)(double *sums, const Conjugate *tables, const float *gradient,
                            const float *diagonal);
    /* Moves `steps` along the direction. sums[width] gets the new residual's preconditioned
     * square. */
    void (*conjugate_move)(double *sums, const Conjugate *tables, const float *product,
                           const float *steps);
    /* Sets direction = scaled residual + kept[width] x direction, and sums[width] =
     * |direction|^2. */
    void (*conjugate_turn)(double *sums, const Conjugate *tables, const float *kept);

    /* Computes loss[width] at margins[count, width], and writes each example's slopes and
     * curvatures to model[count, 2, width]. They lie side by side, so that a step misses the cache
     * once for both. */
    void (*lasso_quadratic)(double *loss, float *model, const float *margins, int64_t count,
                            const Examples *examples);
    /* Takes a coordinate step at each column if `descend` is set, which moves the slopes. Otherwise
     * it only measures, and writes the diagonal of the columns that stay active. */
    int64_t (*lasso_visit)(PassStats *stats, float *model, int32_t *order, int64_t count,
                           const Examples *examples, const Lasso *lasso, int descend);
    /* Adds each column, times its row of changes[count, width], to the margins. */
    void (*lasso_add_columns)(float *margins, const int32_t *order, int64_t count,
                              const Examples *examples, const float *changes);
    /* Measures the weights, and takes an exact proximal Newton step unless both the relative gap
     * and the subgradient are small enough. It returns 0 if there was too little memory. */
    int (*dense_lasso_step)(DenseLasso *lasso, const Examples *examples, double enough_gap,
                            double enough_subgradient);

    /* Moves the terms `length` along their steps, and then sums the loss at the weights, alpha x
     * target, and each multiplier times its distance. With theta = 1 / (slack / above + excess /
     * below), the vectors get alpha x and theta error x, and the matrix theta x x'. */
    void (*interior_move)(InteriorSums *sums, LossTerm *terms, int64_t count,
                          const Examples *examples, const double *weights, double length);
    /* Sets the steps that go with this change to the weights. With a barrier of 0 they are the
     * predictor's, and it also sums their products, and in the vectors what the corrector adds to
     * the right-hand side: for each unit of barrier, and for those products. */
    void (*interior_aim)(InteriorSums *sums, LossTerm *terms, int64_t count,
                         const Examples *examples, const double *change, double barrier);
    /* Replaces the lower triangle of matrix[size, stride] with the factor of itself plus
     * the identity. */
    void (*cholesky)(double *matrix, int32_t size, int32_t stride);

    /* Computes scores[rows, columns] += rows x weights[features, columns]. */
    void (*add_scores)(float *scores, const Rows *rows, const float *weights, int32_t columns);
    /* Writes the squared norm of each row to norms[rows]. */
    void (*squared_norms)(float *norms, const Rows *rows);
    /* Writes the sum and the sum of squares of each column of table[rows, width] to moments[2,
     * width]. */
    void (*column_moments)(double *moments, const float *table, int64_t rows, int32_t width);
    /* Adds momentum[width] x (table - previous) to the table, whose old value goes to
     * `previous`. */
    void (*extrapolate)(float *table, float *previous, const float *momentum, int64_t rows,
                        int32_t width);
} LinearKernels;

/* The remaining kernels are plain C, and are compiled only once. */

/* Applies a uniformly random permutation, which depends only on the three keys. */
void shuffle(int32_t *order, int64_t count, uint64_t seed, uint64_t shard, uint64_t step);

/* Copies the entries of `rows`, which are numbered from `first`, into columns. An entry with the id
 * j goes to place ends[column_of[j]], which then moves on; or nowhere, if column_of[j] is -1. */
void scatter_columns(int32_t *ids, float *values, int64_t *ends, const Rows *rows, int32_t first,
                     const int32_t *column_of);

/* Copies the columns chosen[count] of table[rows, width] to columns[count, rows], or with `back`
 * the other way. */
void copy_columns(float *columns, float *table, int64_t rows, int32_t width, const int32_t *chosen,
                  int32_t count, int back);

/* Does what add_scores does, for sparse weights, which must have values. */
void add_sparse_scores(float *scores, const Rows *rows, const Rows *weights, int32_t columns);

/* Does what add_scores does, in double precision and in the order that LIBLINEAR adds. `values`
 * replaces those of the rows, and ids outside [0, features) are skipped. */
void add_exact_scores(double *scores, const Rows *rows, const double *values,
                      const double *weights, int32_t features, int32_t columns);

/* Writes a hash of each row and its label, which does not depend on the order of its entries. */
void hash_rows(uint64_t *hashes, const Rows *rows, const double *labels);

/* Solves in place the equations whose matrix `cholesky` has factored. */
void cholesky_solve(double *vector, const double *factor, int32_t size, int32_t stride);
