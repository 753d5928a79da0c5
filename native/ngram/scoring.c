/* Scores text. It looks up a block of tokens at a time, one order after another, and prefetches for
 * the whole block before each step, so that the waits for memory overlap. */
#include <math.h>

#include "ngram/vocabulary.h"

enum { BLOCK = 256, SHORT = 8, END = 0, UNKNOWN = 1 };

/* nodes[n][t] is the number of the n-gram that ends with token t, or -1. Token 0 is the one before
 * the block, and nodes[1] has the words. */
typedef struct {
    int64_t nodes[NGRAM_MAX_ORDER + 1][BLOCK + 1];
    int32_t count;
    int32_t step; /* It is 1 if each token follows the last, and 0 if all follow token 0. */
} Block;

static inline void start_text(Block *block, const NgramTables *self) {
    for (int32_t n = 1; n <= self->order; n++) block->nodes[n][0] = n == 1 ? END : -1;
    block->step = 1;
}

static inline const void *value_address(const void *values, const float *codebook, int64_t place) {
    return (const uint8_t *)values + (codebook ? place : 4 * place);
}

static inline float value_at(const void *values, const float *codebook, int64_t place) {
    return codebook ? codebook[((const uint8_t *)values)[place]] : ((const float *)values)[place];
}

/* A binary search for the last remainder that is no more than its own. */
typedef struct {
    const NgramSegment *segment;
    const uint8_t *remainders;
    uint64_t key, mask;
    int64_t shift, start, size;
} Search;

static inline uint64_t remainder_in(const Search *search, int64_t place) {
    int64_t bit = place * search->shift;
    return load_bits(search->remainders + (bit >> 3)) >> (bit & 7) & search->mask;
}

static inline void halve(Search *search) {
    const int64_t half = search->size >> 1;
    const int64_t middle = search->start + half;
    search->start += half & -(int64_t)(remainder_in(search, middle) <= search->key);
    search->size -= half;
}

/* Fetches all that is left of a short search, or the next probe of a long one. */
static inline void prefetch(const Search *search) {
    const int64_t half = search->size > SHORT ? search->size >> 1 : 0;
    const uint8_t *remainders = search->remainders;
    __builtin_prefetch(remainders + ((search->start + half) * search->shift >> 3));
    __builtin_prefetch(remainders + ((search->start + search->size - half) * search->shift >> 3));
}

static inline void find_order(Block *block, const NgramTables *self, int32_t n) {
    const NgramSegment *segments = segments_of(self, n);
    const int64_t *words = block->nodes[1], *contexts = block->nodes[n - 1], step = block->step;
    int64_t *found = block->nodes[n], suffix_mask = self->has_suffixes ? -1 : 0;
    int32_t tokens[BLOCK + 1], count = 0, left = 0;
    Search searches[BLOCK], *long_ones[BLOCK + 1];
    for (int32_t t = 1, stop = block->count; t <= stop; t++) {
        tokens[count] = t, found[t] = -1;
        count += (contexts[(t - 1) * step] | (contexts[t] & suffix_mask)) >= 0;
    }
    for (int32_t k = 0; k < count; k++) {
        const int32_t t = tokens[k];
        const NgramSegment *segment = segments + self->segment_of[words[t]];
        uint64_t key = key_of(segment, (int32_t)words[t], contexts[(t - 1) * step]);
        uint64_t mask = low_bits(UINT64_MAX, segment->shift), bucket = key >> segment->shift;
        searches[k] =
            (Search){segment, segment->remainders, key & mask, mask, segment->shift, bucket};
        __builtin_prefetch(segment->buckets + bucket);
    }
    for (Search *search = searches; search < searches + count; search++) {
        const int32_t *bucket = search->segment->buckets + search->start;
        search->size = bucket[1] - bucket[0];
        search->start = search->size ? bucket[0] : 0; /* An empty bucket needs no fetch. */
        prefetch(search);
        long_ones[left] = search, left += search->size > SHORT;
    }
    /* Each long search takes one step in a round, until it is short. */
    for (int32_t kept = 0; left; left = kept, kept = 0) {
        for (int32_t k = 0; k < left; k++) {
            Search *search = long_ones[kept] = long_ones[k];
            halve(search), prefetch(search);
            kept += search->size > SHORT;
        }
    }
    for (int32_t k = 0; k < count; k++) {
        Search own = searches[k], *search = &own; /* It stays in registers. */
#pragma GCC unroll 4
        for (int32_t size = SHORT; size > 1; size /= 2) halve(search);
        const NgramSegment *segment = search->segment;
        int64_t is_found =
            (search->size > 0) & (remainder_in(search, search->start) == search->key);
        int64_t place = search->start & -is_found;
        found[tokens[k]] = (segment->first + place) | (is_found - 1);
        __builtin_prefetch(value_address(segment->logs, segment->log_codebook, place));
        __builtin_prefetch(value_address(segment->backoffs, segment->backoff_codebook, place));
    }
}

/* Takes the longest n-gram that has a probability, and the back-off weights of longer contexts. */
static inline double backed_off(const Block *block, const NgramTables *self, int32_t t) {
    const int32_t before = (t - 1) * block->step;
    const int64_t word = block->nodes[1][t], last = block->nodes[1][before];
    double total = 0;
    for (int32_t n = self->order; n > 1; n--) {
        const int64_t node = block->nodes[n][t], context = block->nodes[n - 1][before];
        if (context < 0) continue;
        if (node >= 0) {
            const NgramSegment *own = segments_of(self, n) + self->segment_of[word];
            float log = value_at(own->logs, own->log_codebook, node - own->first);
            if (!isnan(log)) return total + log;
        }
        if (n == 2) return total + self->backoffs[last] + self->logs[word];
        const NgramSegment *lower = segments_of(self, n - 1) + self->segment_of[last];
        total += value_at(lower->backoffs, lower->backoff_codebook, context - lower->first);
    }
    return total + self->logs[word];
}

/* Sets logs[block->count], and makes the last token the one before the next block. */
static void score_block(double *logs, Block *block, const NgramTables *self) {
    for (int32_t n = 2; n <= self->order; n++) find_order(block, self, n);
    for (int32_t t = 1; t <= block->count; t++) logs[t - 1] = backed_off(block, self, t);
    for (int32_t n = 1; n <= self->order; n++)
        block->nodes[n][0] = block->nodes[n][block->count * block->step];
}

void score_ngram_tokens(double *logs, const NgramTables *self, const int32_t *tokens,
                        int64_t count) {
    Block block;
    start_text(&block, self);
    for (int64_t start = 0; start < count; start += BLOCK) {
        block.count = count - start < BLOCK ? count - start : BLOCK;
        for (int32_t t = 0; t < block.count; t++) block.nodes[1][t + 1] = tokens[start + t];
        score_block(logs + start, &block, self);
    }
}

static inline int is_space(uint8_t c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Skips 8 bytes at a time while none of them is as low as a space. */
static inline const uint8_t *end_of_word(const uint8_t *at, const uint8_t *end) {
    const uint64_t ones = 0x0101010101010101u;
    while (end - at >= 8) {
        uint64_t bytes = load_bits(at), low = (bytes - 0x21 * ones) & ~bytes & 0x80 * ones;
        at += low ? __builtin_ctzll(low) / 8 : 8;
        if (low) break;
    }
    while (at < end && !is_space(*at)) at++;
    return at;
}

/* Fills a block from text, leaving out <s> and </s>, and returns where it stopped. It leaves room
 * for one more token. */
static const uint8_t *read_block(Block *block, uint8_t *is_unknown, const NgramTables *self,
                                 const uint8_t *at, const uint8_t *end, int has_lines) {
    const uint64_t start_mark = '<' | 's' << 8 | '>' << 16;
    HashedWord words[BLOCK];
    int32_t count = 0;
    while (at < end && count < BLOCK - 1) {
        if (is_space(*at)) {
            int ends_line = *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
            if (ends_line && has_lines) words[count++].size = 0;
            at++;
            continue;
        }
        const uint8_t *start = at;
        at = end_of_word(at, end);
        words[count] = hashed_word(self, start, at - start, end);
        __builtin_prefetch(self->slots + words[count++].home);
        at += at < end && *at == ' ';
    }
    block->count = 0;
    for (const HashedWord *word = words; word < words + count; word++) {
        int32_t number = word->size ? number_of(self, word) : END;
        if (word->size && (number == END || (word->head == start_mark && word->size == 3)))
            continue;
        is_unknown[block->count] = number < 0;
        block->nodes[1][++block->count] = number < 0 ? UNKNOWN : number;
    }
    return at;
}

double score_ngram_sentence(const NgramTables *self, const char *text, int64_t size,
                            double unknown) {
    const uint8_t *at = (const uint8_t *)text, *end = at + size;
    uint8_t is_unknown[BLOCK];
    double logs[BLOCK], total = 0;
    Block block;
    start_text(&block, self);
    do {
        if ((at = read_block(&block, is_unknown, self, at, end, 0)) == end)
            is_unknown[block.count] = 0, block.nodes[1][++block.count] = END;
        score_block(logs, &block, self);
        for (int32_t t = 0; t < block.count; t++)
            total += is_unknown[t] && !isnan(unknown) ? unknown : logs[t];
    } while (at < end);
    return total;
}

int64_t score_ngram_lines(double (*totals)[3], const NgramTables *self, const char *text,
                          int64_t size) {
    uint8_t is_unknown[BLOCK];
    double logs[BLOCK], total = 0;
    int64_t lines = 0, tokens = 0, unknown = 0;
    Block block;
    start_text(&block, self);
    for (const uint8_t *at = (const uint8_t *)text, *end = at + size; at < end;) {
        at = read_block(&block, is_unknown, self, at, end, 1);
        score_block(logs, &block, self);
        for (int32_t t = 0; t < block.count; t++) {
            total += logs[t], tokens++, unknown += is_unknown[t];
            if (block.nodes[1][t + 1] != END) continue;
            totals[lines][0] = total, totals[lines][1] = tokens, totals[lines++][2] = unknown;
            total = tokens = unknown = 0;
        }
    }
    return lines;
}

static int is_state(const NgramTables *self, const int64_t *state) {
    if (state[0] < 0 || state[0] >= self->words.count) return 0;
    for (int32_t n = 2; n <= self->order; n++) {
        const NgramSegment *own = segments_of(self, n) + self->segment_of[state[0]];
        const int64_t node = state[n - 1];
        if (node != -1 && (node < own->first || node >= own->first + own->count)) return 0;
    }
    return 1;
}

double advance_ngram_state(int64_t *state, const NgramTables *self, const char *word,
                           int64_t size) {
    if (!is_state(self, state)) return NAN;
    const uint8_t *start = (const uint8_t *)word;
    HashedWord hashed = hashed_word(self, start, size, start + size);
    int32_t number = number_of(self, &hashed);
    Block block;
    block.count = block.step = 1, block.nodes[1][1] = number < 0 ? UNKNOWN : number;
    for (int32_t n = 1; n <= self->order; n++) block.nodes[n][0] = state[n - 1];
    double log;
    score_block(&log, &block, self);
    /* What can affect no later word is left out, so that more states are equal. */
    for (int32_t n = 1; n <= self->order; n++)
        state[n - 1] = n == 1 || (n < self->order && number != END) ? block.nodes[n][0] : -1;
    return log;
}

void score_next_words(double *logs, const NgramTables *self, const int64_t *state) {
    Block block;
    block.step = 0;
    for (int32_t n = 1; n <= self->order; n++) block.nodes[n][0] = state[n - 1];
    for (int64_t start = 0; start < self->words.count; start += BLOCK) {
        block.count = self->words.count - start < BLOCK ? self->words.count - start : BLOCK;
        for (int32_t t = 0; t < block.count; t++) block.nodes[1][t + 1] = start + t;
        score_block(logs + start, &block, self);
    }
}

static inline HashedWord hashed_key(const NgramTables *self, const Keys *keys, int64_t k) {
    const int64_t *offsets = keys->offsets;
    const uint8_t *end = keys->bytes + offsets[keys->count];
    return hashed_word(self, keys->bytes + offsets[k], offsets[k + 1] - offsets[k], end);
}

void index_vocabulary(const NgramTables *self, int32_t left_out) {
    enum { AHEAD = 16 };
    for (int32_t k = 0; k < self->words.count; k++) {
        if (k + AHEAD < self->words.count)
            __builtin_prefetch(self->slots + hashed_key(self, &self->words, k + AHEAD).home);
        HashedWord word = hashed_key(self, &self->words, k);
        if (k != left_out && word.size && word.size <= INT32_MAX)
            *slot_of(self, &word) = (VocabularySlot){word.head, (int32_t)word.size, k};
    }
}

void find_words(int32_t *numbers, const NgramTables *self, const Keys *words) {
    for (int64_t k = 0; k < words->count; k++) {
        HashedWord word = hashed_key(self, words, k);
        numbers[k] = number_of(self, &word);
    }
}
