/* Everything that Python calls. cffi reads this file too, less its preprocessor lines.
 * Outputs come first, shapes are in brackets, and the caller owns all memory. */
#ifndef CHARES_KERNELS_H
#define CHARES_KERNELS_H
#include <stdint.h>

/* Sparse rows. Within a row, no id repeats. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1] */
    const int32_t *ids;     /* [offsets[count]] */
    const float *values;    /* [offsets[count]], or NULL when all are 1 */
} Rows;

/* ---- linear/ ---- */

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
    const float *curvatures; /* [examples, width] */
    float slack[MAX_WIDTH];  /* a column rests when its weights are 0, and this far from moving */
} Lasso;

/* The tables of conjugate gradients, each [rows, width]. The penalty's Hessian is the identity in
 * the first `penalised` rows, and 0 in any other. */
typedef struct {
    float *trial, *residual, *direction, *scales;
    int64_t rows, penalised;
    int32_t width;
} Conjugate;

/* ---- embedding/ ---- */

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

#include "downpour/api.h"
#include "leabra/api.h"
#include "nets/api.h"

/* ---- online/ ---- */

/* Weights that have a row only for the features that have been changed. */
typedef struct {
    int32_t *slots; /* [features + 1]; each one's row, or 0 for a row of zeros; the bias is last */
    float *weights; /* [room, width] */
    float *sums;    /* [room, width]; of each change times the clock; or NULL */
    int64_t used, room;
    int32_t features;
    int32_t width; /* 4, 8 or a multiple of 16 */
    double clock;  /* the examples or sentences seen */
} Table;

typedef enum {
    BY_MISTAKE,  /* the perceptron's */
    BY_FACTOR,   /* Winnow's */
    BY_DISTANCE, /* passive-aggressive */
    BY_LOGISTIC,
    BY_HINGE,
    BY_SQUARE,
    BY_COUNT
} Rule;

/* What to learn from, and how. */
typedef struct {
    Rows rows;
    const int32_t *labels; /* [rows] */
    const float *targets;  /* [rows], in place of the labels; or NULL */
    const Rows *sets;      /* the classes that each label stands for; or NULL, if for itself */
    int32_t classes;
    Rule rule;
    float rate, margin;
    float dropout; /* the chance that a non-zero is passed over, by a draw that `key` fixes */
    uint64_t key;
    float *scratch; /* [2, width] */
    int32_t *moved; /* scratch[width] */
    double loss;    /* the kernels add to it */
} Lesson;

enum { MAX_LAG = 4 };

/* A feature that reads earlier tags. It has a row from `base` on for each value that they have. */
typedef struct {
    int32_t base;
    int32_t lags; /* bit k is set if it reads the tag k + 1 back */
    float value;
} Recall;

/* The start of a tag sequence. */
typedef struct {
    float score;
    int32_t back;          /* its own start, among the last token's */
    int32_t tags[MAX_LAG]; /* the latest first */
} Path;

/* A row of a table, and its factor in a sum. */
typedef struct {
    int32_t slot;
    float value;
} Term;

enum { TERMS_AHEAD = 24 };

/* How to search. The tag `labels` stands before a sentence. A penalty is 0 or minus infinity. */
typedef struct {
    int32_t labels, beam;
    int32_t order;              /* how many earlier tags matter; at least 1 */
    int32_t ends[1 << MAX_LAG]; /* the features with the lags m lie from ends[m - 1] to ends[m] */
    const float *follows;       /* [labels + 1, width]; the penalty of a tag after another */
    const float *finishes;      /* [horizon, width]; that of a tag with so many tokens after it */
    int32_t horizon;            /* its last row holds for any more tokens */
    /* Scratch, for the n tokens of the longest sentence. */
    float *scores;     /* [2 n + labels + beam + 2, width] */
    Path *paths;       /* [n + 1, beam] */
    Term *terms;       /* [the most non-zeros in a sentence + TERMS_AHEAD] */
    int64_t *summed;   /* [n + 1] */
    Recall *recalls;   /* [the most non-zeros in a sentence] */
    int64_t *recalled; /* [n + 1] */
    int32_t *links;    /* [beam (width + 2) + labels + 1] */
    int32_t *guesses;  /* [n] */
} Decoder;

/* ---- Language models ---- */

typedef struct {
    float *table; /* [2 words + classes + hidden, width]: inputs, outputs, classes, recurrent */
    const int32_t *class_of, *class_starts;
    int32_t words, classes, hidden;
    int32_t width; /* a multiple of 16; the columns past `hidden` are zeros */
} Network;

typedef struct {
    float rate, limit; /* the limit is on the length of a row's gradient in one batch */
} Stride;

typedef struct {
    Stride inputs, words, classes, recurrent;
    int32_t reach;    /* how many steps an error goes back in time */
    uint8_t *changed; /* for each row of the table; it is set where one moves */
} Strides;

enum { CLASS_TOKENS = 48 }; /* the most of one class that move its words together */

/* Scratch, for the n tokens of a batch. Runner, in language/__init__.py, has the other sizes. */
typedef struct {
    int32_t runs;
    float *states, *befores, *slopes, *aged; /* [n, width] */
    float *logs, *scores, *gathered, *gradients;
    float *turned_classes, *turned_recurrent; /* transposes, which start as zeros */
    int64_t *places;
    int32_t *inputs, *targets, *by_class, *class_ends;
    int32_t *order, *starts; /* the runs, longest first; each step's first token */
    int32_t *first_of;       /* [words]; zeros between batches */
} Batch;

/* The weights that all workers agree on, and the table that one of them trains. */
typedef struct {
    float *table, *base, *velocity;
    int64_t rows;
} Master;

/* ---- The kernels that are compiled for each instruction set ---- */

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

    /* The loss[width] at margins[count, width], and its slopes and curvatures there. */
    void (*lasso_expand)(double *loss, float *slopes, float *curvatures, const float *margins,
                         int64_t count, const Examples *examples);
    /* Takes a coordinate step at each column if `descend` is set, which moves the slopes.
     * Otherwise tallies, and writes the diagonal of the columns that do not rest. */
    int64_t (*lasso_visit)(Tally *tally, float *slopes, int32_t *order, int64_t count,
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

    /* These two return how many of order[count] they learned from before the table was full. */
    int64_t (*learn_examples)(Table *table, Lesson *lesson, const int32_t *order, int64_t count);
    /* Sentence s is the rows from starts[s] to starts[s + 1]. The rule is BY_MISTAKE. */
    int64_t (*learn_sentences)(Table *table, Lesson *lesson, const Decoder *decoder,
                               const int64_t *starts, const int32_t *order, int64_t count);
    /* tags[rows] = the best tags found, or -1 in a sentence for which none are allowed. */
    void (*tag_sentences)(int32_t *tags, const Table *table, const Rows *rows,
                          const Decoder *decoder, const int64_t *starts, int64_t count);

    /* Predicts each token of some runs from those before it, and returns the sum of the natural
     * logs. A run's first input is the token before it. These may be NULL: `logs`, which gets an
     * entry at each token's place; `strides`, by which it learns after each batch; and
     * carried[batch's runs, width], the states from which a batch's runs start, and where they end. */
    double (*run_network)(float *logs, float *carried, const Network *network, const Batch *batch,
                          const Strides *strides, const int32_t *tokens, const int64_t *firsts,
                          const int32_t *lengths, int64_t runs);
    /* out = weight (table - base), in the rows that `out` names. */
    void (*weigh_changes)(Changes *out, const Master *master, float weight);
    /* velocity = momentum velocity + factor total; table = base = shrink (base + velocity) */
    void (*follow_changes)(const Master *master, const Changes *total, float factor, float momentum,
                           float shrink);

    DownpourKernels downpour;
    NetKernels nets;
    LeabraKernels leabra;
} Kernels;

/* ---- linear/, in plain C ---- */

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

/* ---- embedding/, in plain C ---- */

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

/* Copies the chosen keys end to end, to where offsets[count + 1] says. */
void take_keys(uint8_t *bytes, const int64_t *offsets, const Keys *keys, const int64_t *chosen,
               int64_t count);

/* hashes[keys] = a hash of each, which is the same on every machine. Models hold these. */
void hash_keys(uint64_t *hashes, const Keys *keys);

/* ---- sequence/ ---- */

/* The values of one feature for every token. Tokens with the same code have the same values. */
typedef struct {
    const int32_t *codes;   /* [tokens]; `kinds` stands before a sentence, and one more after it */
    const int64_t *offsets; /* [kinds + 3]; where each code's values start; or NULL, for one each */
    int32_t kinds;
    Keys values;            /* each with a last byte that is not part of it */
    const uint64_t *hashes; /* [values] */
    const float *amounts;   /* [values], or NULL when all are 1 */
} Atom;

typedef struct {
    int32_t atom, offset;
} Part;

enum { MAX_PARTS = 16 };

/* A feature for each way to pick one value from every part. */
typedef struct {
    uint64_t hash; /* of its name */
    int32_t lags, count;
    Part parts[MAX_PARTS];
} Template;

typedef struct {
    const Atom *atoms;
    const Template *templates;
    Keys names;            /* one a template */
    const int64_t *starts; /* [sentences + 1] */
    int64_t sentences;
} Templates;

/* offsets[tokens + 1] = where each token's features start; past 2^40, they stop being exact. */
void count_features(int64_t *offsets, const Templates *all);

/* For each token's features in turn: a hash whose top 4 bits are its lags and, unless that array
 * is NULL, its amount. ends[tokens] come as where each token's features start. */
void hash_features(uint64_t *hashes, float *amounts, int64_t *ends, const Templates *all);

/* A key for each of the features at rising places[count]: the hash with its highest byte first, the
 * template's name and, if it has parts, a zero byte and the values with 0x1f between. `bytes` has
 * one to spare at its end. Without it, this finds only the sizes. */
void name_features(uint8_t *bytes, int64_t *key_offsets, const Templates *all,
                   const int64_t *places, int64_t count, const uint64_t *hashes,
                   const int64_t *offsets);

/* Makes an atom's arrays, in place, of a text in which each of the kinds ends with a zero byte. A
 * kind is the byte 4 for no value, or values with the byte 1 between. A value is dropped if it is
 * among the `recent` before it in its kind. Returns the most values that a kind keeps. */
int64_t read_values(uint8_t *bytes, int64_t *key_offsets, uint64_t *hashes, int64_t *offsets,
                    int64_t kinds, int64_t recent);

/* Numbers the hashes as first met, and returns how many differ. For each, it gives the place where
 * it was met. slots[2^bits] are zeros, and more than `count`. */
int64_t number_hashes(int32_t *ids, int64_t *firsts, uint64_t *distinct, int32_t *slots,
                      int32_t bits, const uint64_t *hashes, int64_t count);

typedef struct {
    uint64_t hash;
    int32_t id; /* -1 in an empty one */
} Bucket;

/* buckets[2^bits], which are more than `count`. */
void fill_buckets(Bucket *buckets, int32_t bits, const uint64_t *hashes, const int32_t *ids,
                  int64_t count);

/* Rows of the ids of the hashes that the buckets have. `offsets` and `amounts` shrink in place. */
void find_hashes(int32_t *ids, int64_t *offsets, float *amounts, int64_t rows,
                 const uint64_t *hashes, const Bucket *buckets, int32_t bits);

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
    double value;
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

typedef struct {
    uint64_t head;
    const uint8_t *start;
    int64_t size;
    int32_t number, count;
} Word;

typedef struct {
    /* With room for n = size / 2 + 1 words. */
    int32_t *tokens;  /* [count <= 2 n]; places among the distinct words, and LINE_END */
    int64_t *offsets; /* [distinct + 1]; with `bytes`, the distinct words as sorted Keys */
    uint8_t *bytes;
    int64_t *counts;  /* [distinct] */
    Word *words;      /* scratch[n] */
    int32_t *slots;   /* scratch[8 n + 16] */
    int64_t count, distinct;
} Words;

/* Splits text[0..size), which is followed by 8 spaces. */
void split_words(Words *out, const uint8_t *text, int64_t size);

enum { NUMBER_BYTES = 16 };

/* Writes a line for each row of table[rows, columns], each number as "%.9g " would, which is enough
 * to read the same float back. `text` has NUMBER_BYTES a number and one a row. Returns its size. */
int64_t format_table(char *text, const float *table, int64_t rows, int32_t columns);

#endif
