/* The recurrent language model, and the master that its workers share. */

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

typedef struct {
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
} LanguageKernels;
