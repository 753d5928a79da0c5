/* The kernels of word and node vectors, and of the changes that replicas of a table exchange. */

enum { MAX_WINDOW = 1000, MAX_NEGATIVES = 1000, MAX_BATCH = 256, MAX_SHARED = 256, LINE_END = -1 };

/* Holds a chunk of words. Word i has the neighbours from i - before[i] to i + after[i]. */
typedef struct {
    float *inputs, *outputs;                /* [vocabulary, stride] */
    const int32_t *words, *before, *after;  /* [count] */
    const int32_t *sources;                 /* [count]; each word's row among the inputs */
    const int32_t *noise;                   /* [noise_count] */
    int64_t count, noise_count;
    /* The stride is a multiple of 16. Each true pair has so many negatives. */
    int32_t stride, negatives;
    float rate;
} WordChunk;

typedef enum { IN_BATCHES, IN_PAIRS, IN_BAGS } WordPass;

/* Says how to train with subwords. `room` is block + 2 x window. */
typedef struct {
    Rows parts; /* A word's vector is the mean of these rows of the inputs, which may repeat. */
    WordPass pass;
    int32_t batch, shared, window, block; /* A block is a multiple of any batch. */
    int32_t *places;                      /* scratch[vocabulary], all zero between calls */
    int32_t *distinct, *sources;          /* scratch[room] */
    float *means;                         /* scratch[2, room, stride] */
} Composing;

/* Holds one of several replicas of a table. */
typedef struct {
    float *table, *base; /* [rows, stride]; the base is what all the replicas last agreed on */
    const float *axes;   /* [rows / run, stride]; a unit or zero vector for each run of rows */
    int64_t run;
} Replica;

typedef struct {
    int64_t *rows;    /* [count], ascending */
    uint16_t *values; /* [count, stride], as bfloat16 */
    float *squares;   /* [count, 2]; the summed changes' squared norms, along and across the axis */
    int64_t count, stride;
} Changes;

typedef struct {
    /* These three train on a chunk, and return the sum of its losses, each taken before its
     * step. */

    /* Trains skip-gram with `shared` negatives for each `batch` of words. Both are multiples of 4.
     * It needs scratch[batch, stride + shared]. */
    double (*learn_in_batches)(float *scratch, const WordChunk *chunk, int32_t batch,
                               int32_t shared);
    /* Trains skip-gram with separate negatives for each pair. It needs scratch[stride]. */
    double (*learn_pairs)(float *scratch, const WordChunk *chunk);
    /* Trains CBOW with separate negatives for each word. It needs scratch[2, stride]. */
    double (*learn_bags)(float *scratch, const WordChunk *chunk);
    /* Runs one of those three with subwords, and needs the same scratch. */
    double (*learn_with_subwords)(float *scratch, const WordChunk *chunk, const Composing *how);

    /* Writes table - base for those of rows[count] where they differ, and returns how many do. */
    int64_t (*find_changes)(Changes *out, const Replica *replica, const int64_t *rows,
                            int64_t count);
    /* Computes out = a + b, and returns its number of rows. */
    int64_t (*add_changes)(Changes *out, const Changes *a, const Changes *b);
    /* Adds a share of the total change to the base, and the same less `own` to the table. Without
     * `own`, the table becomes the base. Across the axis, the share is the lesser of shares[row]
     * and `max_gain` x `squares` / the total's square. Along it, the share is the lesser of that
     * and `squares` / the total's square. */
    void (*apply_changes)(const Replica *replica, const Changes *total, const float *shares,
                          float max_gain, const Changes *own);
} EmbeddingKernels;

/* The remaining kernels are plain C, and are compiled only once. */

/* Keeps each token with the probability chances[token], and draws its window. Returns how many
 * stay. */
int64_t draw_windows(int32_t *words, int32_t *before, int32_t *after, const int32_t *tokens,
                     int64_t count, const float *chances, int32_t window, uint64_t seed,
                     uint64_t step);

/* Sets offsets[words + 1] to where each word's character n-grams start and, unless it is NULL,
 * hashed[offsets[words]] to their buckets. */
void hash_subwords(int32_t *hashed, int64_t *offsets, const Keys *words, int32_t shortest,
                   int32_t longest, int32_t buckets);

/* Adds to each row of sums[rows, width] its chosen rows of table[, stride], times their values. It
 * skips an id of -1. */
void add_chosen_rows(float *sums, const Rows *chosen, const float *table, int64_t width,
                     int64_t stride);

/* A slot of an alias table gives its own number with a chance of own / 2^32, and else the other. */
typedef struct {
    uint32_t own;
    int32_t other;
} Alias;

/* Builds an alias table. shares[count] average 1, and are overwritten. pending[count] is
 * scratch. */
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
