/* Sorts byte strings. */
#include <string.h>

/* Packs up to 8 bytes, the first highest, so that these heads sort as the strings do. It reads all
 * 8, whatever the size. */
static inline uint64_t head_of(const uint8_t *start, int64_t size) {
    uint64_t bytes;
    memcpy(&bytes, start, 8);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    bytes = __builtin_bswap64(bytes);
#endif
    return size >= 8 ? bytes : bytes & ~(UINT64_MAX >> 8 * size);
}

/* Sorts words[count], each of which is followed by 8 readable bytes, using scratch[count]. */
void sort_words(Word *words, Word *scratch, int64_t count);
