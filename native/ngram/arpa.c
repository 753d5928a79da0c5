/* Recovers the words of numbered n-grams, and writes them as lines of an ARPA file. */
#include <math.h>
#include <stdio.h>

#include "ngram/segment.h"

/* Where the last search of an order ended. The next is mostly a little further on. */
typedef struct {
    const NgramSegment *segment;
    int64_t bucket;
} Cursor;

/* Returns an n-gram's context, and sets its last word. */
static inline int64_t take_apart(int32_t *word, Cursor *cursor, const NgramSegment *segments,
                                 int64_t node) {
    const NgramSegment *segment = cursor->segment;
    if (node < segment->first) segment = segments;
    while (node >= segment->first + segment->count) segment++;
    const int32_t *buckets = segment->buckets;
    const int64_t place = node - segment->first;
    const int64_t last = (segment->words * segment->contexts >> segment->shift) + 1;
    int64_t low = 0, size = last;
    if (segment == cursor->segment && buckets[cursor->bucket] <= place) {
        for (low = cursor->bucket, size = 1; low + size < last && buckets[low + size] <= place;)
            low += size, size *= 4;
        size = low + size < last ? size : last - low;
    }
    for (; size > 1; size -= size / 2)
        low += size / 2 & -(int64_t)(buckets[low + size / 2] <= place);
    *cursor = (Cursor){segment, low};
    uint64_t key = (uint64_t)low << segment->shift | remainder_at(segment, place);
    uint64_t offset = key / (uint64_t)segment->contexts;
    /* Only a damaged file has a key past its segment's words. */
    *word = segment->first_word + (offset < (uint64_t)segment->words ? (int32_t)offset : 0);
    return (int64_t)(key % (uint64_t)segment->contexts);
}

void spell_ngrams(int32_t *words, const NgramTables *self, int32_t n, int64_t first,
                  int64_t count) {
    enum { BLOCK = 1024 };
    Cursor cursors[NGRAM_MAX_ORDER + 1];
    for (int32_t m = 2; m <= n; m++) cursors[m] = (Cursor){segments_of(self, m), 0};
    for (int64_t start = 0; start < count; start += BLOCK, words += BLOCK * n) {
        int64_t nodes[BLOCK], size = count - start < BLOCK ? count - start : BLOCK;
        for (int64_t k = 0; k < size; k++) nodes[k] = first + start + k;
        for (int32_t m = n; m > 1; m--) {
            const NgramSegment *segments = segments_of(self, m);
            for (int64_t k = 0; k < size; k++)
                nodes[k] = take_apart(words + k * n + m - 1, cursors + m, segments, nodes[k]);
        }
        for (int64_t k = 0; k < size; k++) words[k * n] = (int32_t)nodes[k];
    }
}

/* Writes a number to 7 decimal places, without the zeros at its end. */
static inline char *write_log(char *text, float value) {
    if (!(fabsf(value) < 100)) return text + sprintf(text, "%.0f", value);
    uint32_t digits = (uint32_t)(fabs(value) * 1e7 + 0.5);
    if (value < 0 && digits) *text++ = '-';
    if (digits >= 100000000) *text++ = (char)('0' + digits / 100000000);
    *text++ = (char)('0' + digits / 10000000 % 10);
    *text = '.';
    for (int32_t place = 7; place > 0; place--, digits /= 10)
        text[place] = (char)('0' + digits % 10);
    for (text += 7; *text == '0';) text--;
    return text + (*text != '.');
}

int64_t format_arpa_lines(char *text, const Keys *vocabulary, const int32_t *words, int32_t n,
                          const float *logs, const float *backoffs, int64_t count) {
    const int64_t *offsets = vocabulary->offsets, all_bytes = offsets[vocabulary->count];
    char *at = text;
    for (int64_t k = 0; k < count; k++, words += n) {
        if (isnan(logs[k])) continue;
        at = write_log(at, logs[k]);
        for (int32_t m = 0; m < n; m++) {
            *at++ = m ? ' ' : '\t';
            const int64_t start = offsets[words[m]], size = offsets[words[m] + 1] - start;
            if (!words[m] && m < n - 1) {
                memcpy(at, "<s>", 3), at += 3;
            } else if (size <= 16 && start + 16 <= all_bytes) {
                memcpy(at, vocabulary->bytes + start, 16), at += size;
            } else {
                memcpy(at, vocabulary->bytes + start, (size_t)size), at += size;
            }
        }
        /* The back-off weight of word 0 is that of <s>, which has a line of its own. */
        if (backoffs && words[n - 1] && fabsf(backoffs[k]) >= 5e-8f)
            *at++ = '\t', at = write_log(at, backoffs[k]);
        *at++ = '\n';
    }
    return at - text;
}
