/* The hash of a byte string. Models store it, so it is the same on every machine and never changes.
 */
#ifndef CHARES_LEXICON_HASH_H
#define CHARES_LEXICON_HASH_H
#include "random.h"

static inline uint64_t hash_bytes(const uint8_t *at, int64_t size) {
    uint64_t hash = hash_combine(0, (uint64_t)size);
    for (const uint8_t *end = at + size; at < end;) {
        uint64_t word = 0;
        for (int k = 0; k < 8 && at < end; k++) word = word << 8 | *at++;
        hash = hash_combine(hash, word);
    }
    return hash;
}

#endif
