/* Learners that take an example or a sentence at a time, and the search for tags. */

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

typedef struct {
    /* These two return how many of order[count] they learned from before the table was full. */
    int64_t (*learn_examples)(Table *table, Lesson *lesson, const int32_t *order, int64_t count);
    /* Sentence s is the rows from starts[s] to starts[s + 1]. The rule is BY_MISTAKE. */
    int64_t (*learn_sentences)(Table *table, Lesson *lesson, const Decoder *decoder,
                               const int64_t *starts, const int32_t *order, int64_t count);
    /* tags[rows] = the best tags found, or -1 in a sentence for which none are allowed. */
    void (*tag_sentences)(int32_t *tags, const Table *table, const Rows *rows,
                          const Decoder *decoder, const int64_t *starts, int64_t count);
} OnlineKernels;
