/* Everything that Python calls. cffi reads this file too, less its preprocessor lines.
 * Outputs come first, shapes are in brackets, and the caller owns all memory. */
#ifndef CHARES_KERNELS_H
#define CHARES_KERNELS_H
#include <stdint.h>

/* Sparse rows. Within a row the ids ascend and do not repeat. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1] */
    const int32_t *ids;     /* [offsets[count]] */
    const float *values;    /* [offsets[count]], or NULL when all are 1 */
} Rows;

/* ---- linear/ ---- */

enum { MAX_WIDTH = 16 };

/* One shard of `classes` one-against-rest SVMs, solved side by side in `width` lanes. */
typedef struct {
    Rows rows;
    const int32_t *labels; /* [rows]; lane k is positive where the label is first_class + k */
    const float *norms;    /* [rows]; squared lengths, the bias included */
    float *alpha;          /* [rows, width] */
    const float *previous; /* [rows, width]; alpha before `extrapolate`, or alpha itself */
    int32_t width;         /* 1, 4, 8 or 16 */
    int32_t first_class, classes;
    int32_t features; /* the weights are [features + 1, width]; the last row is the bias's */
    float bias, cost;
    int32_t squared; /* squared hinge, or hinge */
    float coupling;  /* multiplies the quadratic term and the change to the weights */
    float keep;      /* the part of each step that alpha keeps */
    /* A row rests when in every lane alpha is 0 with a gradient above `rest_above`,
     * or at its upper bound with a gradient below `rest_below`, and has no momentum. */
    float rest_above[MAX_WIDTH], rest_below[MAX_WIDTH];
} Dual;

/* Sums and extremes over the rows visited, lane by lane. The kernels add to what is here. */
typedef struct {
    double gap[MAX_WIDTH];  /* the duality gap */
    double loss[MAX_WIDTH]; /* cost times loss */
    float highest[MAX_WIDTH], lowest[MAX_WIDTH]; /* projected gradients */
} DualTally;

typedef struct {
    /* Visits rows order[0..count), taking a coordinate step at each if `descend` is set.
     * Moves the rows that do not rest to the front of `order`, and returns their number. */
    int64_t (*dual_visit)(DualTally *tally, float *weights, int32_t *order, int64_t count,
                          const Dual *dual, int descend);
    /* scores[rows, columns] += rows x weights[features, columns] */
    void (*add_scores)(float *scores, const Rows *rows, const float *weights, int32_t columns);
    /* norms[rows] = the squared length of each row */
    void (*squared_norms)(float *norms, const Rows *rows);
    /* moments[2, width] = the sum, and the sum of squares, of each column of table[rows, width] */
    void (*column_moments)(double *moments, const float *table, int64_t rows, int32_t width);
    /* table, previous = table + momentum[width] * (table - previous), table */
    void (*extrapolate)(float *table, float *previous, const float *momentum, int64_t rows,
                        int32_t width);
} Kernels;

/* A uniform permutation that depends on the three keys alone. */
void shuffle(int32_t *order, int64_t count, uint64_t seed, uint64_t shard, uint64_t step);

/* ---- isa/ ---- Each is NULL where this processor cannot run it. */

const Kernels *baseline_kernels(void);
const Kernels *avx2_kernels(void);
const Kernels *avx512_kernels(void);

/* ---- lexicon/ ---- */

/* Byte strings laid end to end. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1] */
    const uint8_t *bytes;
} Keys;

/* Merges two sorted sets of keys, adding the counts of equal ones. Returns the union's size.
 * The outputs have room for both inputs. */
int64_t merge_keys(int64_t *offsets, uint8_t *bytes, int64_t *counts, const Keys *a,
                   const int64_t *a_counts, const Keys *b, const int64_t *b_counts);

/* places[i] = the position of wanted key i in `sorted`, or -1 - (where it would go). */
void find_keys(int64_t *places, const Keys *sorted, const Keys *wanted);

/* ---- parse/ ---- */

typedef enum {
    LIBSVM_OK,
    LIBSVM_BAD_LABEL,
    LIBSVM_BAD_PAIR,
    LIBSVM_BAD_VALUE,
    LIBSVM_BIG_INDEX,
    LIBSVM_REPEATED_INDEX,
    LIBSVM_BAD_QID
} LibsvmFault;

typedef struct {
    int32_t id;
    float value;
} Entry;

typedef struct {
    /* With room for one row a line, and one entry a colon. */
    double *labels;   /* [rows]; NaN where a line starts with its first pair */
    int64_t *groups;  /* [rows]; the qid, or -1 */
    int64_t *lines;   /* [rows]; counted from 0 */
    int64_t *offsets; /* [rows + 1] */
    Entry *entries;   /* sorted by index within a row; zeros are left out */
    int64_t rows;
    int64_t fault_line, fault_at; /* of the first fault; `fault_at` is its token's first byte */
    int32_t repeated;             /* the index, after LIBSVM_REPEATED_INDEX */
} Libsvm;

/* Parses text[0..size), which ends with a newline. */
LibsvmFault parse_libsvm(Libsvm *out, const char *text, int64_t size);

#endif
