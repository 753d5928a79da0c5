/* Computes the features of examples: tokens, n-grams, pairs, and the values of Python's features.
 *
 * A graph of nodes turns one example's fields into terms. A term is a byte string with an amount.
 * For training, the terms are numbered into a block. For prediction, they are scored at once.
 * Only these kernels allocate memory, since the size of their results cannot be known before. */

/* Neither byte occurs in UTF-8. */
enum { FIELD_END = 0xfe, VALUE_END = 0xff };

/* Holds the fields of some examples. The very last field needs no FIELD_END. */
typedef struct {
    int64_t examples, size;
    const uint8_t *bytes;  /* [size]; each example's fields in turn */
    const double *amounts; /* It has one for each value of a real field, in the same order. */
} Fields;

typedef enum {
    NODE_VALUES,      /* The field `left` lists values, each followed by VALUE_END. */
    NODE_TOKENS,      /* The field `left` is text, which is already folded unless it is ASCII. */
    NODE_CHAR_NGRAMS, /* So is this one's. */
    NODE_NGRAMS,      /* It gives the runs of `low` to `high` terms of the node `left`. */
    NODE_PAIRS        /* It gives each term of the node `left` with each of `right`. */
} NodeKind;

typedef struct {
    NodeKind kind;
    int32_t is_real, left, right, low, high;
} Node;

/* Says how the amounts of an example's equal terms become one value. */
typedef enum {
    TOTAL_PRESENCE,   /* It is 1. */
    TOTAL_SUM,        /* They add up, and a sum of 0 is left out. */
    TOTAL_LOG_SUM,    /* Likewise, but a sum above 1 becomes 1 + its logarithm. */
    TOTAL_MEASUREMENT /* They add up, and 0 is kept apart from a missing value. */
} Totalling;

/* One of a learner's features. Each of its keys is the prefix, followed by a term. */
typedef struct {
    int32_t node;
    Totalling total;
    int32_t has_unit_length, prefix_size;
    const uint8_t *prefix;
} GraphOutput;

typedef enum {
    CHAR_UNCLASSIFIED,
    CHAR_SPACE,
    CHAR_LETTER, /* A run of these is a token. */
    CHAR_SINGLE, /* Each of these is a token. */
    CHAR_MARK,   /* It belongs to the character before it. */
    CHAR_IGNORED,
    CHAR_APOSTROPHE /* It is a letter between two letters, and elsewhere a token. */
} CharClass;

typedef struct {
    int32_t fields, node_count, output_count;
    int32_t sorts_rows; /* If not, a block's rows have each output's ids in the order first seen. */
    const Node *nodes; /* Each reads only those before it. */
    const GraphOutput *outputs;
    /* This has each code point's CharClass. Those past ASCII are filled in on demand. */
    const uint8_t *classes;
    void (*classify)(int32_t code_point);
} TermGraph;

enum { MOST_TERMS = 134217728 }; /* This limits one example's terms, over all the nodes. */

typedef enum { FAULT_NONE, FAULT_MEMORY, FAULT_TOO_MANY_TERMS, FAULT_OVERFLOW } FaultKind;

typedef struct {
    FaultKind kind;
    int32_t node;
    int64_t example;
    double amount; /* After FAULT_OVERFLOW, this is the product that was too large. */
} Fault;

/* Holds a block's sorted keys, and its rows. The caller frees each array. */
typedef struct {
    int64_t keys;
    int64_t *key_offsets, *offsets;
    uint8_t *key_bytes;
    int32_t *ids;
    float *values; /* It is NULL if every output that had a term is TOTAL_PRESENCE. */
    Fault fault;
} BlockArrays;

void extract_block(BlockArrays *out, const TermGraph *graph, const Fields *fields);

/* Lists the terms of one example at the graph's last node, in order and with repeats, as keys. */
void terms_of_example(BlockArrays *out, const TermGraph *graph, const Fields *fields);

void free_array(void *array);

/* An entry of a hash table, which knows a key by its 64-bit hash alone. */
typedef struct {
    uint32_t low, high;
    int32_t number; /* It is the key's id plus 1, or 0 in an empty slot. */
} KeySlot;

typedef struct {
    KeySlot *slots; /* [count]; at least one is always empty */
    int64_t count;
} KeyTable;

/* Enters the keys from `first` up to `stop`. For a scorer, those are the keys of one output, whose
 * prefix is skipped. For `look_up_keys`, both of those numbers are 0. */
void index_keys(KeyTable *table, const Keys *keys, int64_t first, int64_t stop, int32_t skipped,
                int32_t output);

/* Sets ids[i] to the id of wanted key i, or to -1. */
void look_up_keys(int32_t *ids, const KeyTable *table, const Keys *wanted);

/* Finds a graph's terms among a model's keys, and gives them the values that they had in training. */
typedef struct {
    const TermGraph *graph;
    KeyTable table;
    const float *scales, *shifts; /* [keys], or NULL; as for `weigh_rows` */
    const float *unknown;         /* [outputs]; the scale at which other terms count in a length */
} TermLookup;

/* Writes the first `room` non-zeros of one example, with new_ids[id] for each key's id. Returns how
 * many the example has, or -1 after a fault. */
int64_t row_of_example(int32_t *ids, float *values, int64_t room, const TermLookup *lookup,
                       const int32_t *new_ids, const char *bytes, int64_t size,
                       const double *amounts);

typedef struct {
    TermLookup lookup;
    int32_t columns;
    const float *weights;    /* [keys, columns] */
    const float *intercepts; /* [columns] */
} LinearScorer;

/* Writes scores[examples, columns]. `fault` may be NULL. */
FaultKind score_examples(float *scores, Fault *fault, const LinearScorer *model, int64_t examples,
                         const char *bytes, int64_t size, const double *amounts);

/* A row's entries with these ids are scaled to length 1 together. */
typedef struct {
    int64_t start, stop;
    float unknown; /* An entry that has no new id counts in that length at this scale. */
} UnitRange;

typedef struct {
    const int32_t *new_ids;       /* Each is an index of the next two, or else negative. */
    const float *scales, *shifts; /* `shifts` may be NULL. */
    const UnitRange *ranges;      /* [count], ascending */
    int32_t count;
} Weighting;

/* Writes (value - shift) * scale for each entry, and then applies the ranges. Within a row, the ids
 * below a range must come before those in it, and the ids above it after them. */
void weigh_rows(float *values, const Rows *rows, const Weighting *weighting);

/* Adds 1 to counts[classes[row], new_ids[id]] for each entry, unless either index is negative. */
void count_by_class(int32_t *counts, int64_t keys, const Rows *rows, const int32_t *new_ids,
                    const int32_t *classes);

/* Copies the chosen rows with new_ids[id] for each id, and drops the entries where that is
 * negative. `values` and `new_ids` may be NULL. The outputs have room for all those entries and
 * one more. */
void renumber_rows(int64_t *offsets, int32_t *ids, float *values, const Rows *rows,
                   const int64_t *chosen, int64_t count, const int32_t *new_ids);
