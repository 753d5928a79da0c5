/* Computes a tagger's features by applying templates to its tokens. */

/* Holds the values of one feature for every token. Tokens with one code have the same values. */
typedef struct {
    const int32_t *codes;   /* [tokens]; `kinds` stands before a sentence, and one more after it */
    const int64_t *offsets; /* [kinds + 3]; where each code's values start; or NULL, for one each */
    int32_t kinds;
    Keys values;            /* Each ends with a byte that is not part of it. */
    const uint64_t *hashes; /* [values] */
    const float *amounts;   /* [values], or NULL when all are 1 */
    /* If this is not 0, each kind is a vector of so many values, whose keys and hashes it shares
     * with the other kinds. */
    int32_t dimension;
} Atom;

typedef struct {
    int32_t atom, offset;
} Part;

enum { MAX_PARTS = 16 };

/* A template gives one feature for each combination of one value from every part. */
typedef struct {
    uint64_t hash; /* This is the hash of its name. */
    int32_t lags, count;
    Part parts[MAX_PARTS];
} Template;

typedef struct {
    const Atom *atoms;
    const Template *templates;
    Keys names;            /* There is one for each template. */
    const int64_t *starts; /* [sentences + 1] */
    int64_t sentences;
} Templates;

/* Writes to offsets[tokens + 1] where each token's features start. They are exact up to 2^40. */
void count_features(int64_t *offsets, const Templates *all);

/* Writes each feature's hash, whose top 4 bits are its lags, and its amount unless `amounts` is
 * NULL. On entry, ends[tokens] say where each token's features start. */
void hash_features(uint64_t *hashes, float *amounts, int64_t *ends, const Templates *all);

/* Writes a key for each of the features at the ascending places[count]. A key is the hash with its
 * highest byte first, the template's name and, if it has parts, a zero byte and the values with
 * 0x1f between them. `bytes` has one byte to spare at its end. If it is NULL, only the offsets are
 * written. */
void name_features(uint8_t *bytes, int64_t *key_offsets, const Templates *all,
                   const int64_t *places, int64_t count, const uint64_t *hashes,
                   const int64_t *offsets);

/* Builds an atom's arrays, in place, from a text in which each kind ends with a zero byte. A kind
 * is the byte 4 for no value, or values with the byte 1 between them. A value is dropped if it is
 * among the `recent` before it in its kind. Returns the most values that any kind keeps. */
int64_t read_values(uint8_t *bytes, int64_t *key_offsets, uint64_t *hashes, int64_t *offsets,
                    int64_t kinds, int64_t recent);

/* Numbers the hashes in order of appearance, and returns how many are distinct. `firsts` gets the
 * place where each first occurs. slots[2^bits] must be zeros, and more than `count`. */
int64_t number_hashes(int32_t *ids, int64_t *firsts, uint64_t *distinct, int32_t *slots,
                      int32_t bits, const uint64_t *hashes, int64_t count);

typedef struct {
    uint64_t hash;
    int32_t id; /* It is -1 in an empty bucket. */
} Bucket;

/* Builds a hash table in buckets[2^bits], which must be more than `count`. */
void fill_buckets(Bucket *buckets, int32_t bits, const uint64_t *hashes, const int32_t *ids,
                  int64_t count);

/* Writes the ids of the hashes that are in the table. `offsets` and `amounts` shrink in place. */
void find_hashes(int32_t *ids, int64_t *offsets, float *amounts, int64_t rows,
                 const uint64_t *hashes, const Bucket *buckets, int32_t bits);

/* ---- Built-in features. Their `text` is UTF-8 words, each followed by a zero byte. ---- */

/* A character's facts are its lower case, in the low 21 bits, and these. */
enum {
    LETTER_KNOWN = 0x1000000,
    LETTER_UPPER = 0x2000000,
    LETTER_LOWER = 0x4000000,
    LETTER_CASELESS = 0x8000000,
    LETTER_DIGIT = 0x10000000,
    /* These two are for Unicode's rule on the final sigma. */
    LETTER_CASED = 0x20000000,
    LETTER_IGNORABLE = 0x40000000
};

typedef struct {
    const uint32_t *facts; /* It has each code point's. Those past ASCII are filled in on demand. */
    void (*describe)(int32_t code_point);
} Alphabet;

typedef enum { WORD_ITSELF, WORD_LOWER, WORD_PREFIX, WORD_SUFFIX, WORD_SHAPE, WORD_CASE } WordKind;

typedef struct {
    WordKind kind;
    int32_t size; /* A prefix or a suffix has this many characters. */
} Spelling;

/* Writes each word's value and a zero byte, and returns their size without the last of those. */
int64_t spell_words(uint8_t *out, const Alphabet *alphabet, Spelling spelling, const char *text,
                    int64_t size);

/* Writes where the words start to edges[count + 1]. Returns 0 if there are not `count` of them, or
 * if any has a byte that `read_values` gives a meaning to. */
int find_word_edges(int64_t *edges, int64_t count, const char *text, int64_t size);

typedef struct {
    Bucket *buckets; /* [2^bits], which is more than the words of all the phrases */
    int32_t bits, lists;
} PhraseTable;

/* Enters each phrase, whose words have spaces between them, as a member of lists[phrase]. */
void index_phrases(const PhraseTable *table, const Keys *phrases, const int32_t *lists);

/* Writes roles[tokens, lists], whose bits say that a token is a whole phrase of the list, or is the
 * first, a middle or the last token of one. */
void mark_phrases(uint8_t *roles, const PhraseTable *table, const char *text, const int64_t *edges,
                  const int64_t *starts, int64_t sentences);

typedef struct {
    const Bucket *buckets; /* They give each word's row. */
    int32_t bits, dimension;
    const float *table; /* [words, dimension] */
} WordVectors;

/* Gives a column's spelling, or else that spelling's vector, or else the column's phrases. */
typedef struct {
    int32_t column;
    Spelling spelling;
    const WordVectors *vectors;
    const PhraseTable *phrases;
    const uint64_t *names; /* They hash a vector's axes, or each list's four roles. */
} WordAtom;

typedef struct {
    const Alphabet *alphabet;
    const WordAtom *atoms;
    int32_t atom_count, columns;
    uint64_t edges[2]; /* They hash the values before a sentence and after it. */
    const Template *templates;
    Keys names;
    const Bucket *buckets; /* They give each feature's id. */
    int32_t bits;
} WordModel;

enum { WORDS_NO_ROOM = 1, WORDS_NO_MEMORY, WORDS_NOT_PLAIN };

/* Writes offsets[tokens + 1], ids[room] and, unless it is NULL, values[room]. The text has all the
 * tokens' words in one column, and then in the next. Returns 0, or one of those reasons. */
int64_t rows_of_words(int64_t *offsets, int32_t *ids, float *values, int64_t room,
                      const WordModel *model, const char *text, int64_t size, const int64_t *starts,
                      int64_t sentences);
