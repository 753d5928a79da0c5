/* Gathers the windows of a text, and sorts them by a radix sort from their first word on. */
#include <string.h>

#include "kernels.h"

enum { BLOCK = 2048, FEWEST = 24, MANTISSA_BITS = 5, DIGITS = 32 << MANTISSA_BITS };

static inline int compare(const int32_t *a, const int32_t *b, int32_t order) {
    for (int32_t k = 0; k < order; k++)
        if (a[k] != b[k]) return a[k] < b[k] ? -1 : 1;
    return 0;
}

/* Two moves that may overlap are quicker than a call of memcpy for so few bytes. */
static inline void copy_window(int32_t *to, const int32_t *from, int32_t width) {
    if (width < 4 || width > 8) return (void)memcpy(to, from, 4 * (size_t)width);
    memcpy(to, from, 16);
    memcpy(to + width - 4, from + width - 4, 16);
}

int64_t gather_windows(int32_t *windows, int64_t room, int64_t *at, const int32_t *tokens,
                       int64_t stop, int32_t order, const int32_t *low, const int32_t *high) {
    const uint32_t lowest = (uint32_t)low[0], span = (uint32_t)(high[0] - low[0]);
    int64_t count = 0;
    for (int64_t start = *at; start < stop; start += BLOCK) {
        int32_t found[BLOCK], matches = 0, size = stop - start < BLOCK ? stop - start : BLOCK;
        for (int32_t k = 0; k < size; k++) {
            found[matches] = k;
            matches += (uint32_t)tokens[start + k] - lowest <= span;
        }
        for (int32_t k = 0; k < matches; k++) {
            if (count == room) return *at = start + found[k], count;
            int32_t *window = windows + count * (order + 1);
            const int32_t *token = tokens + start + found[k];
            window[order - 1] = token[1], window[order] = 1;
            /* The text starts with a 0, so this stops before it leaves the text. */
            for (int32_t back = 0; back < order - 1; back++) token -= (window[back] = *token) != 0;
            count += compare(low, window, order) < 0 && compare(window, high, order) <= 0;
        }
    }
    return *at = stop, count;
}

static void sort_from(int32_t *windows, int32_t *scratch, int64_t count, int32_t order,
                      int32_t column);

/* Counts the windows that come before each by two columns, which takes no branches. */
static void sort_few(int32_t *windows, int32_t *scratch, int32_t count, int32_t order,
                     int32_t column) {
    const int32_t width = order + 1;
    int64_t heads[FEWEST], sorted[FEWEST];
    for (int32_t n = 0; n < count; n++) {
        const int32_t *words = windows + n * width + column;
        heads[n] = (int64_t)words[0] << 32 | (column + 1 < order ? words[1] : 0);
        copy_window(scratch + n * width, windows + n * width, width);
    }
    for (int32_t n = 0; n < count; n++) {
        int32_t place = 0;
        for (int32_t other = 0; other < count; other++)
            place += heads[other] < heads[n] + (other < n);
        sorted[place] = heads[n];
        copy_window(windows + place * width, scratch + n * width, width);
    }
    for (int32_t start = 0, stop = 1; start < count; start = stop++) {
        while (stop < count && sorted[stop] == sorted[start]) stop++;
        if (stop - start > 1)
            sort_from(windows + start * width, scratch, stop - start, order, column + 2);
    }
}

/* Words are numbered from the commonest down, so a digit on a scale of logarithms, with so many
 * `bits` after the leading one, spreads them evenly. */
static inline int32_t digit_of(uint32_t value, int32_t bits) {
    int32_t dropped = 31 - __builtin_clz(value | 1u << bits) - bits;
    return (dropped << bits) + (int32_t)(value >> dropped);
}

/* The windows agree before `column`. */
static void sort_from(int32_t *windows, int32_t *scratch, int64_t count, int32_t order,
                      int32_t column) {
    if (column >= order) return;
    if (count <= FEWEST) return sort_few(windows, scratch, (int32_t)count, order, column);
    const int32_t width = order + 1, *words = windows + column;
    int32_t least = words[0], most = words[0];
    for (int64_t n = 1; n < count; n++) {
        least = words[n * width] < least ? words[n * width] : least;
        most = words[n * width] > most ? words[n * width] : most;
    }
    if (least == most) return sort_from(windows, scratch, count, order, column + 1);

    /* Words whose numbers are within a factor of 4 are about equally common. */
    const int32_t bits = count < 128 ? 1 : count < 1024 ? 3 : MANTISSA_BITS;
    const int32_t spare = 32 - __builtin_clz((uint32_t)(most - least)) - (bits + 5);
    const int32_t is_even = most / 4 < least, shift = spare > 0 ? spare : 0;
#define DIGIT(word) \
    (is_even ? ((word) - least) >> shift : digit_of((uint32_t)((word) - least), bits))
    const int32_t digits = DIGIT(most) + 1;
    int32_t ends[DIGITS + 1];
    memset(ends, 0, (size_t)(digits + 1) * sizeof *ends);
    for (int64_t n = 0; n < count; n++) ends[DIGIT(words[n * width]) + 1]++;
    for (int32_t digit = 0; digit < digits; digit++) ends[digit + 1] += ends[digit];
    for (int64_t n = 0; n < count; n++) {
        int64_t place = ends[DIGIT(words[n * width])]++;
        copy_window(scratch + place * width, windows + n * width, width);
    }
    memcpy(windows, scratch, 4 * (size_t)(count * width));
    for (int64_t digit = 0, start = 0; digit < digits; start = ends[digit++])
        if (ends[digit] - start > 1)
            sort_from(windows + start * width, scratch, ends[digit] - start, order, column);
}

int64_t sort_windows(int32_t *windows, int32_t *scratch, int64_t count, int32_t order) {
    if (!count) return 0;
    sort_from(windows, scratch, count, order, 0);
    const int32_t width = order + 1;
    int32_t *last = windows;
    for (int32_t *next = windows + width; next < windows + count * width; next += width) {
        int32_t differences = 0;
        for (int32_t k = 0; k < order; k++) differences |= last[k] ^ next[k];
        if (!differences) {
            /* A count stops at the largest that its cell can hold. */
            if (__builtin_add_overflow(last[order], next[order], last + order))
                last[order] = INT32_MAX;
        } else if ((last += width) != next) {
            copy_window(last, next, width);
        }
    }
    return (last - windows) / width + 1;
}
