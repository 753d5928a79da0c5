/* Cuts UTF-8 text into tokens, or into n-grams of characters. */
#include "features/terms.h"

typedef struct {
    CharClass kind;
    int size;
} Character;

static inline uint8_t lower(uint8_t c) { return c + ((uint8_t)(c - 'A') < 26) * 32; }

static Character character_at(const TermGraph *graph, const uint8_t *at, const uint8_t *end) {
    if (at >= end) return (Character){CHAR_SPACE, 0};
    int size = 1 + (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
    if (size > end - at) return (Character){CHAR_IGNORED, 1};
    int32_t code = size == 1 ? *at : *at & 0x7f >> size;
    for (int k = 1; k < size; k++) code = code << 6 | (at[k] & 0x3f);
    if (code > 0x10ffff) return (Character){CHAR_IGNORED, size};
    if (graph->classes[code] == CHAR_UNCLASSIFIED) graph->classify(code);
    return (Character){graph->classes[code], size};
}

/* Copies 8 bytes in lower case, and returns how many of the first are ASCII letters or digits. */
static inline uint32_t copy_word(uint8_t *out, const uint8_t *at) {
    const uint64_t ones = 0x0101010101010101u, tops = ones << 7;
    uint64_t bytes;
    memcpy(&bytes, at, 8);
    /* Adding 128 - c to a byte of 7 bits sets its top bit if it is at least c. */
    uint64_t low = bytes & ~tops, folded = low | 32 * ones;
    uint64_t letters = (folded + (128 - 'a') * ones) & ~(folded + (127 - 'z') * ones);
    uint64_t digits = (low + (128 - '0') * ones) & ~(low + (127 - '9') * ones);
    uint64_t others = (~(letters | digits) | bytes) & tops;
    bytes |= 32 * ones; /* Digits have this bit already. */
    memcpy(out, &bytes, 8);
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    others = __builtin_bswap64(others);
#endif
    return others ? (uint32_t)__builtin_ctzll(others) / 8 : 8;
}

/* Each token is written with a JOINER after it, so that a run of tokens is one slice too. */
bool add_tokens(Evaluator *self, const uint8_t *text, int64_t size) {
    if (!reserve_terms(self, size + 1, 2 * size + 1)) return false;
    const uint8_t *restrict classes = self->graph->classes, *end = text + size;
    uint8_t *restrict out = self->text.at;
    Slice *restrict terms = self->terms.at + self->terms.size;
    uint32_t place = (uint32_t)self->text.size, start = place, count = 0;
    unsigned before = CHAR_SPACE;
    for (const uint8_t *at = text; at < end;) {
        if (before != CHAR_SINGLE && end - at > 8) { /* Most text is plain words and spaces. */
            uint32_t letters = copy_word(out + place, at);
            at += letters, place += letters;
            if (letters) before = CHAR_LETTER;
            if (letters && *at == ' ') {
                terms[count++].size = place, out[place++] = JOINER;
                before = CHAR_SPACE, at++;
                continue;
            }
        }
        unsigned kind = classes[*at & 0x7f];
        const uint8_t *bytes = at;
        int width = 1, written = 1;
        if (__builtin_expect(*at >= 0x80 || kind > CHAR_SINGLE, 0)) {
            Character found = character_at(self->graph, at, end);
            kind = found.kind, width = written = found.size;
            if (kind == CHAR_APOSTROPHE) {
                bool is_inside = before == CHAR_LETTER &&
                                 character_at(self->graph, at + width, end).kind == CHAR_LETTER;
                kind = is_inside ? CHAR_LETTER : CHAR_SINGLE;
                bytes = (const uint8_t *)"'", written = 1;
            } else if (kind == CHAR_IGNORED || kind == CHAR_MARK) {
                if (kind == CHAR_MARK && before != CHAR_SPACE)
                    memcpy(out + place, at, (size_t)width), place += (uint32_t)width;
                at += width;
                continue;
            }
        }
        /* Where a token ends cannot be predicted, so this has no branches. */
        unsigned ends = (before != CHAR_SPACE) & ((kind != CHAR_LETTER) | (before != CHAR_LETTER));
        terms[count].size = place, out[place] = JOINER;
        count += ends, place += ends;
        out[place] = lower(*bytes);
        if (__builtin_expect(written > 1, 0)) memcpy(out + place, bytes, (size_t)written);
        place += (uint32_t)written & -(uint32_t)(kind != CHAR_SPACE);
        before = kind, at += width;
    }
    if (before != CHAR_SPACE) terms[count++].size = place, out[place++] = JOINER;
    for (uint32_t n = 0; n < count; n++) { /* So far, each size is where the token stops. */
        uint32_t stop = terms[n].size;
        terms[n] = (Slice){start, stop - start, 1};
        start = stop + 1;
    }
    self->text.size = place, self->terms.size += count;
    return true;
}

/* The text gets one space at each end, and one for each run of white space. */
bool add_char_ngrams(Evaluator *self, const uint8_t *text, int64_t size, int32_t low,
                     int32_t high) {
    self->places.size = 0;
    if (!reserve_terms(self, 0, size + 2)) return false;
    if (!RESERVE(self->places, size + 3)) return fail(self, FAULT_MEMORY);
    uint8_t *out = self->text.at;
    uint32_t *starts = self->places.at, place = (uint32_t)self->text.size;
    int64_t count = 0;
    starts[count++] = place, out[place++] = ' ';
    for (const uint8_t *at = text, *end = text + size;;) {
        Character found = character_at(self->graph, at, end);
        if (found.kind == CHAR_SPACE) {
            if (out[place - 1] != ' ') starts[count++] = place, out[place++] = ' ';
        } else if (found.kind != CHAR_IGNORED) {
            starts[count++] = place;
            for (int k = 0; k < found.size; k++) out[place++] = lower(at[k]);
        }
        if (at == end) break;
        at += found.size;
    }
    starts[count] = place, self->text.size = place;
    for (int64_t n = low; count > 1 && n <= high && n <= count; n++) {
        if (!reserve_terms(self, count - n + 1, 0)) return false;
        Slice *terms = self->terms.at + self->terms.size;
        for (int64_t at = 0; at + n <= count; at++)
            terms[at] = (Slice){starts[at], starts[at + n] - starts[at], 1};
        self->terms.size += count - n + 1;
    }
    return true;
}
