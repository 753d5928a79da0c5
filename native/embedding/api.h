/* Word and node vectors, and the changes that replicas of a table exchange. */

enum { MAX_WINDOW = 1000, MAX_NEGATIVES = 1000, MAX_BATCH = 256, MAX_SHARED = 256, LINE_END = -1 };

/* Some words to train on. Word i has the neighbours from i - before[i] to i + after[i]. */
typedef struct {
    float *inputs, *outputs;                /* [vocabulary, stride] */
    const int32_t *words, *before, *after;  /* [count] */
    const int32_t *noise;                   /* [noise_count] */
    int64_t count, noise_count;
    int32_t stride, negatives; /* a multiple of 16; the noise words for each true pair */
    float rate;
} Run;

/* One of several copies of a table. */
typedef struct {
    float *table, *base; /* [rows, stride]; the base is what all the copies last agreed on */
    const float *axes;   /* [rows / run, stride]; for each run of rows, of length 1 or 0 */
    int64_t run;
} Replica;

typedef struct {
    int64_t *rows;    /* [count], ascending */
    uint16_t *values; /* [count, stride], as bfloat16 */
    float *squares;   /* [count, 2]; those of the changes that were added, along and across the axis */
    int64_t count, stride;
} Changes;

typedef struct {
    /* Each trains on a run, and returns the sum of its losses, each taken just before its step. */

    /* Skip-gram, with `shared` noise words for each `batch` of words. Both are multiples of 4.
     * scratch[batch, stride + shared] */
    double (*learn_in_batches)(float *scratch, const Run *run, int32_t batch, int32_t shared);
    /* Skip-gram, with noise words for each pair. scratch[stride] */
    double (*learn_pairs)(float *scratch, const Run *run);
    /* The continuous bag of words, with noise words for each word. scratch[2, stride] */
    double (*learn_bags)(float *scratch, const Run *run);

    /* out = table - base, in those of rows[count] where they differ. Returns how many do. */
    int64_t (*find_changes)(Changes *out, const Replica *replica, const int64_t *rows,
                            int64_t count);
    /* out = a + b. Returns its count. */
    int64_t (*add_changes)(Changes *out, const Changes *a, const Changes *b);
    /* base += a share of the total, and table += the same - own; or without `own`, table = base.
     * Across the axis, the share is the lesser of shares[row] and boldness x `squares` / the
     * total's square. Along it, the share is the lesser of that and `squares` / the total's. */
    void (*apply_changes)(const Replica *replica, const Changes *total, const float *shares,
                          float boldness, const Changes *own);
} EmbeddingKernels;

/* The rest are in plain C. */

/* Keeps each token with chances[token], and draws its reach. Returns how many were kept. */
int64_t draw_windows(int32_t *words, int32_t *before, int32_t *after, const int32_t *tokens,
                     int64_t count, const float *chances, int32_t window, uint64_t seed,
                     uint64_t step);

/* A slot gives its own number with a chance of own / 2^32, and otherwise the other. */
typedef struct {
    uint32_t own;
    int32_t other;
} Alias;

/* shares[count] have a mean of 1, and are used up. pending[count] is scratch. */
void build_alias(Alias *table, double *shares, int32_t *pending, int32_t count);
void draw_noise(int32_t *noise, int64_t count, const Alias *table, int32_t words, uint64_t seed,
                uint64_t step);

typedef struct {
    const int64_t *offsets; /* [nodes + 1] */
    const int32_t *targets; /* [edges], ascending for each node */
    const double *sums;     /* [edges + 1]; running sums of weights that add up to 1 for each node,
                               or NULL when a node's edges all weigh the same */
} Graph;

/* Writes up to `length` nodes and a LINE_END for each start, and returns the total. */
int64_t walk_graph(int32_t *tokens, const Graph *graph, const int32_t *starts, int64_t count,
                   int32_t length, double p, double q, uint64_t seed, int64_t first);
