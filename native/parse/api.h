/* Parsers and writers of text. */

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
    /* The arrays have room for a row for each line, an entry for each colon, and a further label
     * for each comma. */
    double *labels;   /* [rows]; the first label, or NaN where a line starts with its first pair */
    int64_t *groups;  /* [rows]; the qid, or -1 */
    int64_t *lines;   /* [rows]; counted from 0 */
    int64_t *offsets; /* [rows + 1] */
    Entry *entries;   /* They are sorted by index within a row, and zeros are left out. */
    double *further;  /* [further_count, 2]; a row's number, and a label that follows a comma */
    int64_t rows, further_count;
    /* These give the first error's line and its token's first byte. */
    int64_t fault_line, fault_at;
    int32_t repeated;             /* After LIBSVM_REPEATED_INDEX, this is the index. */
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
    /* The arrays have room for n = size / 2 + 1 words. */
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

/* Writes a line for each row of table[rows, columns], and returns the text's size. Each number is
 * written as "%.9g " would, which is enough to read the same float back. `text` has room for
 * NUMBER_BYTES for each number, and one more byte for each row. */
int64_t format_table(char *text, const float *table, int64_t rows, int32_t columns);
