/* The loops of the linear solvers, which call the kernels of api.h. They are plain C. */

/* Holds Newton's method with a line search, for an L2 penalty plus a smooth loss.
 *
 * It never reads an example. It asks for a sum over all of them and is then given that, so the
 * examples may be in any number of shards. The arrays have an entry for each lane. */
typedef struct {
    const LinearKernels *kernels;
    Conjugate tables;
    float *weights;     /* [rows, width]; the last that were accepted */
    const float *start; /* [rows, width]; it goes here once it has the gradient at 0; or NULL */

    /* The tolerance bounds the duality gap if `bounds_gap` is set. Otherwise each lane's gradient
     * must meet its `balance` times the tolerance. */
    double tolerance, balance[MAX_WIDTH];
    int32_t bounds_gap;
    int32_t has_flats; /* The loss has no curvature where it is 0. */
    int32_t continues; /* The penalty is on the distance from earlier weights. */

    int32_t has_gradient, has_step;
    double first_gradient[MAX_WIDTH]; /* It is the gradient's norm at 0. */
    uint8_t overshot[MAX_WIDTH];      /* These lanes have at some time stepped too far. */

    /* These describe a step from the accepted weights, which is first solved for and then tried. */
    uint8_t live[MAX_WIDTH];      /* These lanes are not solved yet. */
    uint8_t unsettled[MAX_WIDTH]; /* For these, the quadratic model is still falling fast. */
    double objective[MAX_WIDTH], gradient[MAX_WIDTH]; /* These are at the accepted weights. */
    double forcing[MAX_WIDTH];   /* The forcing term says when conjugate gradients stop. */
    double residual[MAX_WIDTH];  /* It is the residual's squared norm, under the preconditioner. */
    double direction[MAX_WIDTH]; /* It is the direction's squared norm, under the penalty. */
    double fall[MAX_WIDTH];      /* It is the model's fall, half of what the slope promises. */
    int32_t products, halvings;

    /* These are the status, as of the last weights that were accepted. */
    double total, gap;
    int32_t has_status, stopped, converged;
    int32_t has_moved; /* It has accepted weights that differ from those that it began with. */
} Newton;

typedef enum {
    NEWTON_PRODUCT,             /* It wants the last Hessian times tables.direction. */
    NEWTON_DERIVATIVES,         /* It wants the loss and its derivatives at tables.trial. */
    NEWTON_DERIVATIVES_RECALLED /* It wants the same, with some of the last curvatures kept. */
} NewtonQuery;

/* Says which sum is needed next. If curvatures are to be kept, memory[width] gets their shares. */
NewtonQuery newton_query(float *memory, const Newton *newton);

/* Takes the answer to the query: the loss[width] and tables[2, rows, width] of the gradient and the
 * Hessian's diagonal, or else the quadratic form and the product. */
void newton_advance(Newton *newton, const double *sums, const float *tables);

/* Holds what Newton's method keeps of a shard that has all of a problem's examples. */
typedef struct {
    Examples *examples;
    const int32_t *rows; /* [count]; the rows to train on */
    int32_t *curved;     /* [count]; the first `curved_count` have some curvature */
    int64_t count, curved_count;
    float *curvatures; /* [examples, width] */
    float *tables;     /* scratch[2, features + 1, width] */
} NewtonShard;

/* Answers the queries from that shard until the method stops, or for so many passes. Returns the
 * number that it made. */
int64_t newton_solve(Newton *newton, NewtonShard *shard, int64_t most_passes);

/* Doubles every C, and starts again from the accepted weights. */
void newton_double_costs(Newton *newton, NewtonShard *shard);

/* Holds passes of dual coordinate descent, with shrinking, over some rows of a problem of width 1.
 * Each field from `round` on starts at 0. */
typedef struct {
    const LinearKernels *kernels;
    int32_t *order; /* [count]; the active rows */
    int64_t count;
    uint64_t seed, key; /* These and the round decide the order of each pass. */
    int64_t most_rounds;
    double wanted; /* It ends after a pass whose gap is at most this. */
    float caution; /* The shrinking bounds are this share of the extreme projected gradients. */

    int64_t round, visited, kept; /* The last two count rows in the present pass. */
    PassStats stats;
    double gain;    /* The unpenalised dual objective has risen this much. */
    int64_t visits; /* It counts the rows in all the passes. */
} DualRounds;

/* Goes on for up to so many visits to rows, and returns whether it has ended. */
int dual_rounds(DualRounds *rounds, float *weights, const Examples *examples, Dual *dual,
                int64_t most_visits);
