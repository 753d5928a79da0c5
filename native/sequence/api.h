/* A tagger's features, from templates over its tokens. */

/* The values of one feature for every token. Tokens with the same code have the same values. */
typedef struct {
    const int32_t *codes;   /* [tokens]; `kinds` stands before a sentence, and one more after it */
    const int64_t *offsets; /* [kinds + 3]; where each code's values start; or NULL, for one each */
    int32_t kinds;
    Keys values;            /* each with a last byte that is not part of it */
    const uint64_t *hashes; /* [values] */
    const float *amounts;   /* [values], or NULL when all are 1 */
} Atom;

typedef struct {
    int32_t atom, offset;
} Part;

enum { MAX_PARTS = 16 };

/* A feature for each way to pick one value from every part. */
typedef struct {
    uint64_t hash; /* of its name */
    int32_t lags, count;
    Part parts[MAX_PARTS];
} Template;

typedef struct {
    const Atom *atoms;
    const Template *templates;
    Keys names;            /* one a template */
    const int64_t *starts; /* [sentences + 1] */
    int64_t sentences;
} Templates;

/* offsets[tokens + 1] = where each token's features start; past 2^40, they stop being exact. */
void count_features(int64_t *offsets, const Templates *all);

/* For each token's features in turn: a hash whose top 4 bits are its lags and, unless that array
 * is NULL, its amount. ends[tokens] come as where each token's features start. */
void hash_features(uint64_t *hashes, float *amounts, int64_t *ends, const Templates *all);

/* A key for each of the features at rising places[count]: the hash with its highest byte first, the
 * template's name and, if it has parts, a zero byte and the values with 0x1f between. `bytes` has
 * one to spare at its end. Without it, this finds only the sizes. */
void name_features(uint8_t *bytes, int64_t *key_offsets, const Templates *all,
                   const int64_t *places, int64_t count, const uint64_t *hashes,
                   const int64_t *offsets);

/* Makes an atom's arrays, in place, of a text in which each of the kinds ends with a zero byte. A
 * kind is the byte 4 for no value, or values with the byte 1 between. A value is dropped if it is
 * among the `recent` before it in its kind. Returns the most values that a kind keeps. */
int64_t read_values(uint8_t *bytes, int64_t *key_offsets, uint64_t *hashes, int64_t *offsets,
                    int64_t kinds, int64_t recent);

/* Numbers the hashes as first met, and returns how many differ. For each, it gives the place where
 * it was met. slots[2^bits] are zeros, and more than `count`. */
int64_t number_hashes(int32_t *ids, int64_t *firsts, uint64_t *distinct, int32_t *slots,
                      int32_t bits, const uint64_t *hashes, int64_t count);

typedef struct {
    uint64_t hash;
    int32_t id; /* -1 in an empty one */
} Bucket;

/* buckets[2^bits], which are more than `count`. */
void fill_buckets(Bucket *buckets, int32_t bits, const uint64_t *hashes, const int32_t *ids,
                  int64_t count);

/* Rows of the ids of the hashes that the buckets have. `offsets` and `amounts` shrink in place. */
void find_hashes(int32_t *ids, int64_t *offsets, float *amounts, int64_t rows,
                 const uint64_t *hashes, const Bucket *buckets, int32_t bits);
