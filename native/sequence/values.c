/* Reads the values that Python's features gave, which come as one text. */
#include "kernels.h"

enum { NEXT = 1, NOTHING = 4 };

int64_t read_values(uint8_t *bytes, int64_t *key_offsets, uint64_t *hashes, int64_t *offsets,
                    int64_t kinds, int64_t recent) {
    int64_t from = 0, to = 0, count = 0, most = 0;
    key_offsets[0] = offsets[0] = 0;
    for (int64_t kind = 0; kind < kinds; kind++) {
        int has_more = bytes[from] != NOTHING || bytes[from + 1];
        if (!has_more) from += 2;
        while (has_more) {
            while (bytes[from] > NEXT) bytes[to++] = bytes[from++];
            has_more = bytes[from++] == NEXT;
            bytes[to++] = 0, key_offsets[count + 1] = to;
            hash_keys(hashes + count, &(Keys){1, key_offsets + count, bytes});
            int is_new = 1;
            for (int64_t n = count - 1; n >= offsets[kind] && n >= count - recent; n--)
                is_new &= hashes[n] != hashes[count];
            if (is_new) count++;
            else to = key_offsets[count];
        }
        offsets[kind + 1] = count;
        if (count - offsets[kind] > most) most = count - offsets[kind];
    }
    return most;
}
