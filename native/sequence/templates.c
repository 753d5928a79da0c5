/* Windows and conjunctions over sentences, as arithmetic on the hashes of the tokens' values. */
#include <string.h>

#include "kernels.h"
#include "random.h"

typedef struct {
    int64_t first, stop;
} Range;

static inline Range values_at(const Templates *all, Part part, int64_t token, Range sentence) {
    const Atom *atom = all->atoms + part.atom;
    int64_t at = token + part.offset;
    int64_t code = at < sentence.first ? atom->kinds
                   : at >= sentence.stop ? atom->kinds + 1
                                         : atom->codes[at];
    return atom->offsets ? (Range){atom->offsets[code], atom->offsets[code + 1]}
                         : (Range){code, code + 1};
}

/* The ranges of a template's parts, and the number of ways to pick from them. */
static inline int64_t ways_of(Range *ranges, const Templates *all, const Template *template,
                              int64_t token, Range sentence) {
    double ways = 1;
    for (int32_t p = 0; p < template->count; p++) {
        ranges[p] = values_at(all, template->parts[p], token, sentence);
        ways *= (double)(ranges[p].stop - ranges[p].first);
    }
    return (int64_t)(ways < 0x1p40 ? ways : 0x1p40);
}

/* The next part's value in a way, which is a number with a digit for each part. */
static inline int64_t pick(int64_t *way, Range range) {
    int64_t size = range.stop - range.first;
    if (*way < size) {
        range.first += *way, *way = 0;
        return range.first;
    }
    int64_t digit = *way % size;
    *way /= size;
    return range.first + digit;
}

static int is_plain(const Templates *all, const Template *template) {
    for (int32_t p = 0; p < template->count; p++)
        if (all->atoms[template->parts[p].atom].offsets) return 0;
    return 1;
}

void count_features(int64_t *offsets, const Templates *all) {
    int64_t tokens = all->starts[all->sentences], plain = 0;
    Range ranges[MAX_PARTS];
    memset(offsets, 0, (size_t)(tokens + 1) * sizeof(int64_t));
    for (const Template *each = all->templates; each < all->templates + all->names.count; each++) {
        if (is_plain(all, each)) {
            plain++;
            continue;
        }
        for (int64_t s = 0; s < all->sentences; s++) {
            Range sentence = {all->starts[s], all->starts[s + 1]};
            for (int64_t token = sentence.first; token < sentence.stop; token++)
                offsets[token + 1] += ways_of(ranges, all, each, token, sentence);
        }
    }
    for (int64_t token = 0; token < tokens; token++)
        offsets[token + 1] += plain + (offsets[token] >> 40 ? INT64_C(1) << 40 : offsets[token]);
}

void hash_features(uint64_t *restrict hashes, float *restrict amounts, int32_t *restrict origins,
                   const Templates *all) {
    Range ranges[MAX_PARTS];
    for (int64_t s = 0, n = 0; s < all->sentences; s++) {
        Range sentence = {all->starts[s], all->starts[s + 1]};
        for (int64_t token = sentence.first; token < sentence.stop; token++)
            for (int32_t number = 0; number < all->names.count; number++) {
                const Template *template = all->templates + number;
                int64_t ways = ways_of(ranges, all, template, token, sentence);
                for (int64_t way = 0; way < ways; way++, n++) {
                    uint64_t hash = template->hash;
                    float amount = 1;
                    for (int64_t p = 0, left = way; p < template->count; p++) {
                        const Atom *atom = all->atoms + template->parts[p].atom;
                        int64_t value = pick(&left, ranges[p]);
                        hash = mixed(hash, atom->hashes[value]);
                        if (atom->amounts) amount *= atom->amounts[value];
                    }
                    hashes[n] = hash >> MAX_LAG | (uint64_t)template->lags << (64 - MAX_LAG);
                    if (amounts) amounts[n] = amount;
                    if (origins) origins[n] = number;
                }
            }
    }
}

static inline int64_t append(uint8_t *bytes, int64_t at, const Keys *keys, int64_t n) {
    int64_t size = keys->offsets[n + 1] - keys->offsets[n];
    if (bytes) memcpy(bytes + at, keys->bytes + keys->offsets[n], (size_t)size);
    return at + size;
}

void name_features(uint8_t *bytes, int64_t *key_offsets, const Templates *all,
                   const int64_t *places, const int32_t *tokens, const int32_t *sentences,
                   int64_t count, const uint64_t *hashes, const int32_t *origins,
                   const int64_t *offsets) {
    Range ranges[MAX_PARTS];
    key_offsets[0] = 0;
    for (int64_t n = 0, first = 0; n < count; n++) {
        int64_t place = places[n], at = key_offsets[n];
        int32_t number = origins[place];
        const Template *template = all->templates + number;
        Range sentence = {all->starts[sentences[n]], all->starts[sentences[n] + 1]};
        int64_t ways = ways_of(ranges, all, template, tokens[n], sentence);
        /* Where the template's features start at this token. There may be millions of them. */
        if (!n || tokens[n - 1] != tokens[n] || origins[places[n - 1]] != number)
            for (first = place; ways > 1 && first > offsets[tokens[n]]; first--)
                if (origins[first - 1] != number) break;
        int64_t way = place - first;
        for (int k = 0; bytes && k < 8; k++)
            bytes[at + k] = (uint8_t)(hashes[place] >> (56 - 8 * k));
        at = append(bytes, at + 8, &all->names, number);
        for (int32_t p = 0; p < template->count; p++) {
            if (bytes) bytes[at] = p ? 0x1f : 0;
            const Keys *values = &all->atoms[template->parts[p].atom].values;
            at = append(bytes, at + 1, values, pick(&way, ranges[p])) - 1;
        }
        key_offsets[n + 1] = at;
    }
}
