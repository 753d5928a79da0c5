/* The recurrent language model, and the global weights that its workers share. */

typedef struct {
    float *table; /* [2 words + classes + hidden, width]: inputs, outputs, classes, recurrent */
    const int32_t *class_of, *class_starts;
    int32_t words, classes, hidden;
    int32_t width; /* It is a multiple of 16, and the columns past `hidden` are zeros. */
} Rnn;

typedef struct {
    float rate, limit; /* The norm of a row's gradient in one batch is clipped to the limit. */
} LayerRate;

typedef struct {
    LayerRate inputs, words, classes, recurrent;
    int32_t reach;    /* An error is propagated back through this many steps. */
    uint8_t *changed; /* The kernel sets a row's entry when it moves that row. */
} LearningRates;

enum { CLASS_TOKENS = 48 }; /* At most this many tokens of a class update its words together. */

/* Holds scratch for the n tokens of a batch. language/__init__.py has the other sizes. */
typedef struct {
    int32_t runs;
    float *states, *previous, *deltas, *older_deltas; /* [n, width] */
    float *log_probs, *scores, *gathered, *gradients;
    float *classes_transposed, *recurrent_transposed; /* These start as zeros. */
    int64_t *places;
    int32_t *inputs, *targets, *by_class, *class_ends;
    int32_t *order, *starts; /* They list the runs, longest first, and each step's first token. */
    int32_t *first_of;       /* [words]; zeros between batches */
} Batch;

/* Holds the weights that all workers agree on, and the table that one of them trains. */
typedef struct {
    float *table, *base, *velocity;
    int64_t rows;
} GlobalWeights;

typedef struct {
    /* Predicts each token of some runs from those before it, and returns the sum of the natural
     * logs of their probabilities. A run's first input is the token before it.
     *
     * Three arguments may be NULL. `log_probs` gets an entry at each token's place. With `rates`,
     * the network learns after each batch. carried[batch's runs, width] holds the hidden states
     * from which a batch's runs start, and gets those in which they end. */
    double (*run_network)(float *log_probs, float *carried, const Rnn *network,
                          const Batch *batch, const LearningRates *rates, const int32_t *tokens,
                          const int64_t *firsts, const int32_t *lengths, int64_t runs);
    /* Computes out = weight x (table - base), in the rows that `out` names. */
    void (*scaled_changes)(Changes *out, const GlobalWeights *global, float weight);
    /* Sets velocity = momentum x velocity + factor x total, and then sets both the table and the
     * base to shrink x (base + velocity). */
    void (*apply_momentum)(const GlobalWeights *global, const Changes *total, float factor,
                           float momentum, float shrink);
} LanguageKernels;
