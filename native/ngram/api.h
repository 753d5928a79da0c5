/* Back-off n-gram models: their estimation, their tables and their use.
 *
 * Word 0 stands for both the start and the end of a sentence. An n-gram is its last word and its
 * context, which is the n-gram of the words before that. The n-grams of one order are numbered in
 * the order of their last words, and then of their contexts' numbers. A unigram's is its word.
 *
 * A window is a row of order + 1 numbers: a token's context, with the latest word first and zeros
 * past the start of its sentence; then the token; then a count. */

enum { NGRAM_MAX_ORDER = 16, NGRAM_CODES = 256 };

/* Appends the windows of the tokens after tokens[*at] that sort above low[order] and no higher than
 * high[order]. Returns their number when it has reached `stop`, or when the `room` is full. */
int64_t gather_windows(int32_t *windows, int64_t room, int64_t *at, const int32_t *tokens,
                       int64_t stop, int32_t order, const int32_t *low, const int32_t *high);

/* Sorts the windows and merges equal ones. Returns how many are left. `scratch` is as large. */
int64_t sort_windows(int32_t *windows, int32_t *scratch, int64_t count, int32_t order);

typedef struct {
    int32_t word, context;
    float log;
} NgramEntry;

/* What is known of a word that follows the context in hand. */
typedef struct {
    int64_t count;
    int32_t extensions, last_extension; /* These are the distinct words before that context. */
} Follower;

/* The sorted windows of all the contexts that end with some range of words. */
typedef struct {
    int32_t order;
    int64_t count;
    const int32_t *windows;
    Follower *followers; /* scratch[words], all zero between calls */
    int32_t *met;        /* scratch[words + 1] */
} Contexts;

/* Surveys the contexts that start in the windows from `first` up to `stop`. It adds each n-gram to
 * histogram[n][min(its adjusted count, 5)], and each bigram to extensions[its last word]. */
void survey_contexts(int64_t (*histogram)[6], int64_t *extensions, const Contexts *self,
                     int64_t first, int64_t stop);

/* Arrays of this size have an item for each order, from 1 up. */
typedef struct {
    double discounts[NGRAM_MAX_ORDER + 1][4];
    int64_t thresholds[NGRAM_MAX_ORDER + 1]; /* An n-gram that is seen no more often is pruned. */
    /* Each is [words]. The unigrams' are given, and the rest follow the contexts in hand. */
    float *probabilities[NGRAM_MAX_ORDER + 1];
    int32_t first_word;
    /* A call writes up to (its windows + words) entries and back-off weights of each order, but the
     * weight of a unigram always goes to backoffs[1][word - first_word]. */
    NgramEntry *entries[NGRAM_MAX_ORDER + 1];
    float *backoffs[NGRAM_MAX_ORDER + 1];
    int64_t entry_counts[NGRAM_MAX_ORDER + 1], backoff_counts[NGRAM_MAX_ORDER + 1];
    int64_t contexts[NGRAM_MAX_ORDER + 1]; /* This many have been numbered by earlier calls. */
} Smoothing;

/* Smooths the contexts that start in the windows from `first` up to `stop`. Calls come in order. */
void smooth_contexts(Smoothing *out, const Contexts *self, int64_t first, int64_t stop);

/* Sorts entries stably by the segment of their words. Sets starts[segments + 1]. */
void group_entries(NgramEntry *grouped, int64_t *starts, const NgramEntry *entries, int64_t count,
                   const uint8_t *segment_of, int32_t segments);

/* The n-grams of one order whose last words are in one range. Each has the key
 * (its word - first_word) x contexts + its context. The low `shift` bits of the sorted keys are
 * packed in `remainders`, and `buckets` says where the keys with each value of the rest start. */
typedef struct {
    int32_t first_word, words, shift;
    int64_t contexts;     /* The order below has this many n-grams. */
    int64_t first, count; /* These are the number of its first n-gram, and how many it has. */
    int32_t *buckets;     /* [(words x contexts >> shift) + 2] */
    uint8_t *remainders;  /* [8 (count x shift / 64 + 2)] */
    /* Each is [count] floats or, if it has a codebook[NGRAM_CODES], so many bytes. NaN marks an
     * n-gram that is only the context of a longer one. The highest order has no back-offs. */
    void *logs, *backoffs;
    const float *log_codebook, *backoff_codebook;
} NgramSegment;

/* Adds 1 to counts[word - first_word] for each entry. */
void count_entries(int64_t *counts, const NgramEntry *entries, int64_t count, int32_t first_word);

/* Puts each entry at next[word - first_word]++ in a segment that started as zeros, and counts it in
 * buckets[its bucket + 1]. The entries' contexts are numbered from `first_context`. */
void place_entries(const NgramSegment *out, int64_t *next, const NgramEntry *entries, int64_t count,
                   int64_t first_context);

/* Sets each code to the number of ascending edges[NGRAM_CODES - 1] that its value is above. NaN
 * gets the last code. */
void quantise_values(uint8_t *codes, const float *values, int64_t count, const float *edges);

typedef struct {
    uint64_t head;
    int32_t size, word; /* An empty slot has the size 0. */
} VocabularySlot;

typedef struct {
    int32_t order, segment_count;
    int32_t has_suffixes; /* If so, an n-gram is there only if its last n - 1 words are too. */
    Keys words;
    int32_t slot_bits;
    VocabularySlot *slots;        /* [1 << slot_bits], at least half of which stay empty */
    const float *logs, *backoffs; /* [words]; these are the unigrams' */
    const uint8_t *segment_of;    /* [words] */
    const NgramSegment *segments; /* [order - 1, segment_count], from the bigrams up */
} NgramTables;

/* Fills the slots, which start as zeros, with every word but the one that is `left_out`. */
void index_vocabulary(const NgramTables *self, int32_t left_out);

/* Sets each word's number, or -1. */
void find_words(int32_t *numbers, const NgramTables *self, const Keys *words);

/* Sets the log10 probability of each token. Text starts with the start of a sentence. */
void score_ngram_tokens(double *logs, const NgramTables *self, const int32_t *tokens,
                        int64_t count);

/* Returns the log10 probability of text[size] as one sentence. An unknown word gets the score
 * `unknown` or, if that is NaN, the probability of word 1. */
double score_ngram_sentence(const NgramTables *self, const char *text, int64_t size,
                            double unknown);

/* Scores each line of text[size], which ends with a line's end. Sets totals[line] to its log10
 * probability, tokens and unknown words, and returns the number of lines. */
int64_t score_ngram_lines(double (*totals)[3], const NgramTables *self, const char *text,
                          int64_t size);

/* A state has the number, or -1, of the n-gram of each order that the words so far end with.
 * Advances state[order] by a word. Returns its log10 probability, or NaN if the state is not one
 * of this model's. */
double advance_ngram_state(int64_t *state, const NgramTables *self, const char *word, int64_t size);

/* Sets logs[words] to the log10 probability of each word after a state. */
void score_next_words(double *logs, const NgramTables *self, const int64_t *state);

/* Sets words[count, n] to the words of the n-grams of order n that are numbered from `first`. */
void spell_ngrams(int32_t *words, const NgramTables *self, int32_t n, int64_t first, int64_t count);

enum { ARPA_LINE_BYTES = 128 };

/* Writes an ARPA line for each of words[count, n] whose log is not NaN, and returns the size.
 * `backoffs` may be NULL. `text` has room for the words, and ARPA_LINE_BYTES more for a line. */
int64_t format_arpa_lines(char *text, const Keys *vocabulary, const int32_t *words, int32_t n,
                          const float *logs, const float *backoffs, int64_t count);
