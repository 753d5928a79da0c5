/* The learners that take one example or sentence at a time, and the search for the best tags. */

/* Holds weights that have a row only for the features that training has changed. */
typedef struct {
    int32_t *slots; /* [features + 1]; each one's row, or 0 for a row of zeros; the bias is last */
    float *weights; /* [room, width] */
    float *sums;    /* [room, width]; each change times the clock, summed; or NULL */
    int64_t used, room;
    int32_t features;
    int32_t width; /* It is 4, 8 or a multiple of 16. */
    double clock;  /* It counts the examples or sentences seen. */
} WeightTable;

typedef enum {
    BY_MISTAKE,  /* This is the perceptron. */
    BY_FACTOR,   /* This is Winnow. */
    BY_DISTANCE, /* This is passive-aggressive learning. */
    BY_LOGISTIC,
    BY_HINGE,
    BY_SQUARE,
    BY_COUNT
} Rule;

/* Holds the examples to learn from, and the settings of the update rule. */
typedef struct {
    Rows rows;
    const int32_t *labels; /* [rows] */
    const float *targets;  /* [rows], in place of the labels; or NULL */
    const float *costs;    /* [rows]; each multiplies an example's steps and its loss; or NULL */
    const Rows *sets;      /* For multi-label data, it lists each label's classes; or NULL. */
    int32_t classes;
    Rule rule;
    float rate, margin;
    float dropout; /* Each non-zero is skipped with this probability, by a draw that `key` seeds. */
    uint64_t key;
    float *scratch; /* [2, width] */
    int32_t *moved; /* scratch[width] */
    double loss;    /* The kernels add to it. */
} Training;

enum { MAX_LAG = 4 };

/* Describes a feature that reads earlier tags. From `base` on, it has a row for each of their
 * values. */
typedef struct {
    int32_t base;
    int32_t lags; /* Bit k is set if it reads the tag k + 1 tokens back. */
    float value;
} History;

/* A path is one hypothesis in the beam, which is a prefix of a tag sequence. */
typedef struct {
    float score;
    int32_t back;          /* It is the index of its parent among the last token's paths. */
    int32_t tags[MAX_LAG]; /* The latest tag is first. */
} Path;

/* A term is a row of a table, with its factor in a sum. */
typedef struct {
    int32_t slot;
    float value;
} Term;

enum { TERMS_AHEAD = 24 };

/* Says how to search. The tag `labels` stands before a sentence. A penalty is 0 or minus
 * infinity. */
typedef struct {
    int32_t labels, beam;
    int32_t order;              /* This many earlier tags matter, and at least 1. */
    int32_t ends[1 << MAX_LAG]; /* The features with the lags m lie from ends[m - 1] to ends[m]. */
    const float *transitions;       /* [labels + 1, width]; the penalty of a tag after another */
    const float *finishes;      /* [horizon, width]; that of a tag with so many tokens after it */
    int32_t horizon;            /* The last row of `finishes` holds for any more tokens. */
    /* The rest is scratch, for the n tokens of the longest sentence. */
    float *scores;     /* [2 n + labels + beam + 2, width] */
    Path *paths;       /* [n + 1, beam] */
    Term *terms;       /* [the most non-zeros in a sentence + TERMS_AHEAD] */
    int64_t *term_ends;   /* [n + 1] */
    History *histories;   /* [the most non-zeros in a sentence] */
    int64_t *history_ends; /* [n + 1] */
    int32_t *links;    /* [beam (width + 2) + labels + 1] */
    int32_t *guesses;  /* [n] */
} Decoder;

typedef struct {
    /* These two return how many of order[count] they learned from before the table was full. */
    int64_t (*learn_examples)(WeightTable *table, Training *training, const int32_t *order,
                              int64_t count);
    /* Sentence s is the rows from starts[s] to starts[s + 1]. The rule is BY_MISTAKE. */
    int64_t (*learn_sentences)(WeightTable *table, Training *training, const Decoder *decoder,
                               const int64_t *starts, const int32_t *order, int64_t count);
    /* Writes the best tags found to tags[rows], or -1 in a sentence for which none are allowed. */
    void (*tag_sentences)(int32_t *tags, const WeightTable *table, const Rows *rows,
                          const Decoder *decoder, const int64_t *starts, int64_t count);
} OnlineKernels;
