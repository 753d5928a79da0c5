/* The built-in features of a word. Stored models depend on their values, so those never change. */
#ifndef CHARES_TAGGING_SPELLING_H
#define CHARES_TAGGING_SPELLING_H
#include <string.h>

#include "kernels.h"

enum {
    CODE_POINT = 0x1fffff,
    SIGMA = 0x3a3,
    FINAL_SIGMA = 0x3c2,
    DOTTED_I = 0x130,
    DOT_ABOVE = 0x307
};

static inline int size_of_letter(uint8_t first) {
    return 1 + (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0);
}

static inline const uint8_t *letter_before(const uint8_t *at) {
    while ((*--at & 0xc0) == 0x80) continue;
    return at;
}

/* The text is UTF-8 that Python has encoded, so it is well formed. */
static inline uint32_t code_point_at(const uint8_t *at) {
    int size = size_of_letter(*at);
    uint32_t code = size == 1 ? *at : *at & 0x7fu >> size;
    for (int k = 1; k < size; k++) code = code << 6 | (at[k] & 0x3f);
    return code;
}

static inline uint32_t facts_at(const Alphabet *alphabet, const uint8_t *at) {
    if (*at < 0x80) return alphabet->facts[*at];
    uint32_t code = code_point_at(at);
    if (!alphabet->facts[code]) alphabet->describe((int32_t)code);
    return alphabet->facts[code];
}

static inline uint8_t *put_code_point(uint8_t *out, uint32_t code) {
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (uint8_t)(more ? 0xff80 >> more | code >> 6 * more : code);
    while (more--) *out++ = (uint8_t)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* A sigma is final if a cased letter comes before it and none after, as Unicode has it. */
static inline int is_final(const Alphabet *alphabet, const uint8_t *start, const uint8_t *at,
                           const uint8_t *end) {
    uint32_t before = LETTER_IGNORABLE, after = LETTER_IGNORABLE;
    for (const uint8_t *left = at; left > start && before & LETTER_IGNORABLE;)
        before = facts_at(alphabet, left = letter_before(left));
    for (at += 2; at < end && after & LETTER_IGNORABLE; at += size_of_letter(*at))
        after = facts_at(alphabet, at);
    return before & LETTER_CASED && !(after & LETTER_CASED);
}

/* Does what Python's `str.lower` does. */
static inline uint8_t *put_lower(uint8_t *out, const Alphabet *alphabet, const uint8_t *start,
                                 const uint8_t *end) {
    for (const uint8_t *at = start; at < end;) {
        if (*at < 0x80) {
            *out++ = (uint8_t)alphabet->facts[*at++];
            continue;
        }
        uint32_t code = code_point_at(at), lower = facts_at(alphabet, at) & CODE_POINT;
        out = put_code_point(
            out, code == SIGMA && is_final(alphabet, start, at, end) ? FINAL_SIGMA : lower);
        if (code == DOTTED_I) out = put_code_point(out, DOT_ABOVE);
        at += size_of_letter(*at);
    }
    return out;
}

static inline uint8_t *put_shape(uint8_t *out, const Alphabet *alphabet, const uint8_t *at,
                                 const uint8_t *end) {
    for (uint32_t last = UINT32_MAX; at < end; at += size_of_letter(*at)) {
        uint32_t facts = facts_at(alphabet, at);
        uint32_t kind = facts & LETTER_LOWER      ? 'x'
                        : facts & LETTER_UPPER    ? 'X'
                        : facts & LETTER_CASELESS ? 'c'
                        : facts & LETTER_DIGIT    ? '0'
                                                  : code_point_at(at);
        if (kind != last) out = put_code_point(out, last = kind);
    }
    return out;
}

static inline uint8_t *put_case(uint8_t *out, const Alphabet *alphabet, const uint8_t *at,
                                const uint8_t *end) {
    uint32_t first = 0, later = 0, all = 0;
    for (; at < end; at += size_of_letter(*at)) {
        uint32_t facts = facts_at(alphabet, at);
        *(first ? &later : &first) |= facts & (LETTER_UPPER | LETTER_LOWER);
        all |= facts;
    }
    const char *name = !first                    ? all & LETTER_DIGIT ? "digit" : "other"
                       : !(all & LETTER_UPPER)   ? "lower"
                       : !(all & LETTER_LOWER)   ? "upper"
                       : !(later & LETTER_UPPER) ? "title"
                                                 : "mixed";
    return (uint8_t *)memcpy(out, name, 5) + 5;
}

/* Writes a feature's value, which is at most twice as long as the word, or 5 bytes. Returns its
 * end. */
static inline uint8_t *put_value(uint8_t *out, const Alphabet *alphabet, Spelling spelling,
                                 const uint8_t *start, const uint8_t *end) {
    const uint8_t *cut = spelling.kind == WORD_PREFIX ? start : end;
    switch (spelling.kind) {
    case WORD_LOWER:
        return put_lower(out, alphabet, start, end);
    case WORD_PREFIX:
        for (int32_t n = 0; n < spelling.size && cut < end; n++) cut += size_of_letter(*cut);
        return put_lower(out, alphabet, start, cut);
    case WORD_SUFFIX:
        for (int32_t n = 0; n < spelling.size && cut > start; n++) cut = letter_before(cut);
        return put_lower(out, alphabet, cut, end);
    case WORD_SHAPE:
        return put_shape(out, alphabet, start, end);
    case WORD_CASE:
        return put_case(out, alphabet, start, end);
    default:
        return (uint8_t *)memcpy(out, start, (size_t)(end - start)) + (end - start);
    }
}

#endif
