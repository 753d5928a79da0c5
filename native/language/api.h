/* The recurrent language model, and the global weights that its workers share. */

typedef struct {
    float *table; /* [2 words + classes + hidden, width]: inputs, outputs, classes, recurrent */
    const int32_t *class_of, *class_starts;
    int32_t words, classes, hidden;
    int32_t width; /* It is a multiple of 16, and the columns past `hidden` are zeros. */
    int32_t outputs; /* The words' output vectors start at this row, and the classes' follow. */
} Rnn;

/* A gated network's vectors have a constant 1 after their units, whose weight is the bias, and
 * `rnn.hidden` counts it. The table holds the input vectors of the words and of the classes, unless
 * they are tied, and then their output vectors. Each layer then has two matrices of [gates x width,
 * width], for its input and for its state. */
typedef struct {
    Rnn rnn;
    const int32_t *rows; /* It has the row of each word, since each class is a run of rows. */
    int32_t layers;
    int32_t gates; /* An LSTM has 4, and a GRU has 3. */
} GatedRnn;

typedef struct {
    float rate, limit; /* The norm of a row's gradient in one batch is clipped to the limit. */
    const float *scales; /* Unless it is NULL, each row's rate is multiplied by its entry. */
} LayerRate;

typedef struct {
    LayerRate inputs, words, classes, recurrent;
    int32_t reach;    /* An error is propagated back through this many steps. */
    uint8_t *changed; /* The kernel sets a row's entry when it moves that row. */
} LearningRates;

typedef struct {
    LearningRates vectors; /* Its `recurrent` and `reach` are not used. */
    LayerRate input_classes;
    float from_input, from_state; /* These are the root mean squares of the matrices' steps. */
    float dropout;
    uint64_t key; /* It names the batch's dropout masks. */
} GatedRates;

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

/* Holds what a gated network needs beside a Batch. language/gated.py has the sizes. */
typedef struct {
    int64_t tokens, stride;            /* Each layer has room for `tokens` rows. */
    float *inputs, *previous, *memory; /* [layers, tokens, width]; the last two are a step old */
    float *gates;                      /* [layers, tokens, stride] */
    float *carried_deltas;             /* [runs, width] */
    float *transposed, *gradients;     /* Each is as large as the matrices of all the layers. */
    float *panels, *norms;
} GatedBatch;

/* Holds the state of the exchange algorithm, which clusters the words of a text into classes. */
typedef struct {
    int32_t classes;
    const int32_t *tokens;     /* The text is a ring, so each end repeats the token at the other. */
    const int32_t *places;     /* It has each position but the two ends, sorted by word. */
    const int64_t *offsets;    /* [words + 1], into the places */
    int32_t *class_of;         /* [words] */
    int32_t *pairs, *reversed; /* [classes, classes]: the counts of bigrams, and their transpose */
    int32_t *totals, *sizes;   /* [classes]: the tokens and the words of each */
    int32_t *neighbours;       /* [2, classes]; scratch */
    double *gains;             /* [classes]; scratch */
    const double *entropies;   /* [tabulated]: n log n */
    int32_t tabulated;
    double size_penalty; /* A token loses this many nats for each word of its class. */
} WordClasses;

/* Moves each word from `first` to before `stop` into its best class. Returns how many moved. */
int32_t exchange_words(const WordClasses *state, int32_t first, int32_t stop);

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
    /* Does the same for one batch of a gated network. carried[runs, layers, 2, width] has each
     * layer's state and memory. Unless it `packs` them anew, the matrices are the last call's. */
    double (*run_gated)(float *log_probs, float *carried, const GatedRnn *network,
                        const Batch *batch, const GatedBatch *cells, const GatedRates *rates,
                        const int32_t *tokens, const int64_t *firsts, const int32_t *lengths,
                        int32_t runs, int packs);
    /* Computes out = weight x (table - base), in the rows that `out` names. */
    void (*scaled_changes)(Changes *out, const GlobalWeights *global, float weight);
    /* Sets velocity = momentum x velocity + factor x total, and then sets both the table and the
     * base to shrink x (base + velocity). */
    void (*apply_momentum)(const GlobalWeights *global, const Changes *total, float factor,
                           float momentum, float shrink);
} LanguageKernels;
