/* Computes a tagger's features by applying templates to its tokens. */

/* Holds the values of one feature for every token. Tokens with one code have the same values. */
typedef struct {
    const int32_t *codes;   /* [tokens]; `kinds` stands before a sentence, and one more after it */
    const int64_t *offsets; /* [kinds + 3]; where each code's values start; or NULL, for one each */
    int32_t kinds;
    Keys values;            /* Each ends with a byte that is not part of it. */
    const uint64_t *hashes; /* [values] */
    const float *amounts;   /* [values], or NULL when all are 1 */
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
