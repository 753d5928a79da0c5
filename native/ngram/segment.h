/* Reads the packed keys and the values of a segment. */
#include <string.h>

#include "kernels.h"

static inline uint64_t little_endian(uint64_t bytes) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(bytes);
#endif
    return bytes;
}

static inline uint64_t load_bits(const uint8_t *start) {
    uint64_t bytes;
    memcpy(&bytes, start, 8);
    return little_endian(bytes);
}

static inline uint64_t low_bits(uint64_t key, int32_t bits) {
    return key & ((UINT64_C(1) << bits) - 1);
}

static inline uint64_t key_of(const NgramSegment *self, int32_t word, int64_t context) {
    return (uint64_t)((word - self->first_word) * self->contexts + context);
}

static inline uint64_t remainder_at(const NgramSegment *self, int64_t place) {
    int64_t bit = place * self->shift;
    return low_bits(load_bits(self->remainders + (bit >> 3)) >> (bit & 7), self->shift);
}

/* Returns the segments of an order from 2 up. */
static inline const NgramSegment *segments_of(const NgramTables *self, int32_t n) {
    return self->segments + (n - 2) * self->segment_count;
}
