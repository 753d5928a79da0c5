/* Trains and searches label trees. A node's children sit side by side in groups of 16 lanes. */

enum { TREE_WIDTH = 16, MOST_CHILDREN = 256, MARGIN_BINS = 96 };

/* Points to one example's non-zeros. Multiplied by `scale`, they have the length 1. */
typedef struct {
    const int32_t *ids;
    const float *values; /* It is NULL when all are 1. */
    int32_t size;
    float scale;
} UnitRow;

/* Says how far a descent has come. All are doubles, so that one array can save them. */
typedef struct {
    double passes, position; /* The next row to visit is order[position]. */
    double gap, alpha_sum;   /* These cover the pass so far. */
    double stage;            /* It is 0 while rows are held out, then 1, and 2 when it is done. */
} DescentProgress;

/* Holds the training of up to 16 siblings, each against the rest of the node's examples. */
typedef struct {
    const UnitRow *rows;   /* [count] */
    const uint16_t *masks; /* [count]; bit k is set where the lane k is positive */
    const float *costs;    /* [count]; each is C times the example's weight */
    int32_t *order;        /* [count] */
    float *alpha;          /* [count, 16] */
    float *weights;        /* [features + 1, 16]; the last row is the bias's */
    /* [2, MARGIN_BINS]; the summed costs of the held-out negatives and positives, by their scores,
     * which run from -3 to 3. */
    double *histogram;
    DescentProgress *progress;
    int64_t count;
    uint64_t seed;
    int32_t features, lanes, most_passes;
    float bias, tolerance, min_weight;
} SiblingDescent;

/* An entry of a node's hash table. Its weights run from `start` to the next slot's `start`, so the
 * table ends with one more slot, which is never probed. If the node has as many children as that,
 * there is a weight for each. Otherwise each weight's lowest byte is the number of its child. */
typedef struct {
    int32_t feature; /* It is -1 in an empty slot. */
    int32_t start;
} FeatureSlot;

/* Describes the training examples, so that the search can allow for a row with fewer non-zeros. */
typedef struct {
    float short_size, usual_size; /* Of the examples, 0.1% and 25% have fewer non-zeros. */
    float usual_labels;           /* It is a little more than their mean number of labels. */
} RowProfile;

/* Holds trained trees. The first nodes are the roots, and each node comes before its children. */
typedef struct {
    int32_t trees, nodes, labels;
    const int64_t *slot_offsets, *weight_offsets, *child_offsets; /* Each is [nodes + 1]. */
    const FeatureSlot *slots;
    const float *weights;
    const int32_t *children; /* Each is a node's number or, under a leaf, -1 - its label's. */
    const float *intercepts; /* It has one for each of the `children`. */
    /* [nodes, 4]; a score's log-odds are those at a knot, plus a slope times the distance from it.
     * These are the knot, the log-odds there, and the slopes below and above it. */
    const float *links;
    /* Each child's link turns this into the share of its parent's examples that are its own. */
    const float *base_scores;
    RowProfile profile;
} Forest;

typedef struct {
    /* Goes on with dual coordinate descent on the squared hinge, for about `work` non-zeros. */
    void (*descend_siblings)(const SiblingDescent *descent, int64_t work);
    /* Moves the weights of at least `min_weight` out of table[rows, 16], and zeroes it. Each gets
     * `first_child` plus its lane as its lowest byte. Returns how many there are. */
    int64_t (*collect_weights)(int32_t *row_numbers, float *weights, float *table, int32_t rows,
                               int32_t first_child, float min_weight);
    /* Computes products[count, 16] = rows x table[features, 16]. */
    void (*multiply_rows)(float *products, const UnitRow *rows, int64_t count, const float *table);
    /* Computes table[features, 16] += the transposed rows x factors[count, 16]. */
    void (*add_rows)(float *table, const UnitRow *rows, int64_t count, const float *factors);
    /* Writes each row's `best` likeliest labels and their log-odds, from the likeliest down. Each
     * table is [rows, best]. It returns 0 if there was too little memory. */
    int (*search_forest)(int32_t *labels, float *log_odds, const Forest *forest, const Rows *rows,
                         int32_t beam, int32_t best);
} TreeKernels;

/* The remaining kernels are plain C, and are compiled only once. */

/* Copies the rows' non-zeros to `ids` and `values`, and points the rows there. The features are
 * numbered as they are met, and are listed in `features`, whose size is returned. `numbers` has an
 * entry for each old id, which is -1 before and after. */
int32_t compact_rows(int32_t *ids, float *values, int32_t *features, int32_t *numbers,
                     UnitRow *rows, int64_t count);

/* Gives each item in `order` the most similar of `clusters` that holds fewer than `capacity`.
 * `similarities` is [count, 16]. */
void assign_balanced(int32_t *assignment, const float *similarities, const int64_t *order,
                     int64_t count, int32_t clusters, int64_t capacity);

/* Makes a node's hash table of slot_count + 1 slots, and orders its weights to match. The row r of
 * the node's table is for features[r], and gets room for sizes[r] weights, in `packed`, which is
 * zeroed. `sizes` is overwritten. */
void pack_node(FeatureSlot *slots, float *packed, int32_t *sizes, int32_t slot_count,
               const int32_t *features, int32_t rows, const int32_t *row_numbers,
               const float *weights, int64_t count, int32_t children);
