/* Sorted sets of byte strings. */

/* Holds byte strings, concatenated. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1] */
    const uint8_t *bytes;
} Keys;

/* Merges two sorted sets of keys, adding the counts of equal ones. Returns the union's size.
 * The outputs have room for both inputs. */
int64_t merge_keys(int64_t *offsets, uint8_t *bytes, int64_t *counts, const Keys *a,
                   const int64_t *a_counts, const Keys *b, const int64_t *b_counts);

/* Sets places[i] to the position of wanted key i in `sorted`, or to -1 - (where it would go). */
void find_keys(int64_t *places, const Keys *sorted, const Keys *wanted);

/* Sets ids[i] to the position of wanted key i in `sorted`, or to -1. Both sets are sorted. */
void match_keys(int32_t *ids, const Keys *sorted, const Keys *wanted);

/* Copies the chosen keys to the positions that offsets[count + 1] gives. */
void take_keys(uint8_t *bytes, const int64_t *offsets, const Keys *keys, const int64_t *chosen,
               int64_t count);

/* Writes hashes[keys]. Models store these, so they are the same on every machine and never
 * change. */
void hash_keys(uint64_t *hashes, const Keys *keys);
