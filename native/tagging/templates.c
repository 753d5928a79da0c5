/* Computes windows and conjunctions over sentences, by arithmetic on the hashes of the values. */
#include <string.h>

#include "kernels.h"
#include "random.h"

typedef struct {
    int64_t first, stop;
} Range;

static inline int64_t code_at(const Atom *atom, int64_t at, Range sentence) {
    if (at < sentence.first) return atom->kinds;
    return at < sentence.stop ? atom->codes[at] : atom->kinds + 1;
}

static inline Range values_at(const Templates *all, Part part, int64_t token, Range sentence) {
    const Atom *atom = all->atoms + part.atom;
    int64_t code = code_at(atom, token + part.offset, sentence);
    return atom->offsets ? (Range){atom->offsets[code], atom->offsets[code + 1]}
                         : (Range){code, code + 1};
}

/* Writes the range of values of each of a template's parts, and counts their combinations. */
static inline int64_t count_choices(Range *ranges, const Templates *all,
                                         const Template *template, int64_t token, Range sentence) {
    double combinations = 1;
    for (int32_t p = 0; p < template->count; p++) {
        ranges[p] = values_at(all, template->parts[p], token, sentence);
        combinations *= (double)(ranges[p].stop - ranges[p].first);
    }
    return (int64_t)(combinations < 0x1p40 ? combinations : 0x1p40);
}

/* Takes the next part's value from a combination, which is a number with a digit for each part. */
static inline int64_t pick(int64_t *combination, Range range) {
    int64_t size = range.stop - range.first;
    if (*combination < size) {
        range.first += *combination, *combination = 0;
        return range.first;
    }
    int64_t digit = *combination % size;
    *combination /= size;
    return range.first + digit;
}

/* Returns the place of a value's key and hash. */
static inline int64_t key_of(const Atom *atom, int64_t value) {
    if (!atom->dimension) return value;
    int64_t edge = value - atom->offsets[atom->kinds];
    return edge < 0 ? value % atom->dimension : atom->dimension + edge;
}

static int is_single_valued(const Templates *all, const Template *template) {
    for (int32_t p = 0; p < template->count; p++)
        if (all->atoms[template->parts[p].atom].offsets) return 0;
    return 1;
}

void count_features(int64_t *offsets, const Templates *all) {
    int64_t tokens = all->starts[all->sentences], plain = 0;
    Range ranges[MAX_PARTS];
    memset(offsets, 0, (size_t)(tokens + 1) * sizeof(int64_t));
    for (const Template *each = all->templates; each < all->templates + all->names.count; each++) {
        if (is_single_valued(all, each)) {
            plain++;
            continue;
        }
        for (int64_t s = 0; s < all->sentences; s++) {
            Range sentence = {all->starts[s], all->starts[s + 1]};
            for (int64_t token = sentence.first; token < sentence.stop; token++)
                offsets[token + 1] += count_choices(ranges, all, each, token, sentence);
        }
    }
    for (int64_t token = 0; token < tokens; token++)
        offsets[token + 1] += plain + (offsets[token] >> 40 ? INT64_C(1) << 40 : offsets[token]);
}

static inline uint64_t with_lags(uint64_t hash, const Template *template) {
    return hash >> MAX_LAG | (uint64_t)template->lags << (64 - MAX_LAG);
}

/* Hashes a template whose `count` parts have exactly one value each. */
static inline void hash_single_valued(uint64_t *restrict hashes, int64_t *restrict ends,
                                      const Templates *all, const Template *template,
                                      Range sentence, int32_t count) {
    const Part *parts = template->parts;
    for (int64_t token = sentence.first; token < sentence.stop; token++) {
        uint64_t hash = template->hash;
        for (int32_t p = 0; p < count; p++) {
            const Atom *atom = all->atoms + parts[p].atom;
            int64_t code = code_at(atom, token + parts[p].offset, sentence);
            hash = hash_combine(hash, atom->hashes[code]);
        }
        hashes[ends[token]++] = with_lags(hash, template);
    }
}

static void hash_combinations(uint64_t *restrict hashes, float *restrict amounts,
                              int64_t *restrict ends, const Templates *all,
                              const Template *template, Range sentence) {
    Range ranges[MAX_PARTS];
    for (int64_t token = sentence.first; token < sentence.stop; token++) {
        int64_t combinations = count_choices(ranges, all, template, token, sentence);
        int64_t n = ends[token];
        ends[token] += combinations;
        if (template->count == 1 && !amounts) {
            const uint64_t *values = all->atoms[template->parts[0].atom].hashes + ranges[0].first;
            for (int64_t combination = 0; combination < combinations; combination++)
                hashes[n + combination] =
                    with_lags(hash_combine(template->hash, values[combination]), template);
            continue;
        }
        for (int64_t combination = 0; combination < combinations; combination++, n++) {
            uint64_t hash = template->hash;
            float amount = 1;
            for (int64_t p = 0, left = combination; p < template->count; p++) {
                const Atom *atom = all->atoms + template->parts[p].atom;
                int64_t value = pick(&left, ranges[p]);
                hash = hash_combine(hash, atom->hashes[key_of(atom, value)]);
                if (atom->amounts) amount *= atom->amounts[value];
            }
            hashes[n] = with_lags(hash, template);
            if (amounts) amounts[n] = amount;
        }
    }
}

void hash_features(uint64_t *hashes, float *amounts, int64_t *ends, const Templates *all) {
    for (int64_t s = 0; s < all->sentences; s++) {
        Range sentence = {all->starts[s], all->starts[s + 1]};
        for (int32_t number = 0; number < all->names.count; number++) {
            const Template *each = all->templates + number;
            if (amounts || !is_single_valued(all, each))
                hash_combinations(hashes, amounts, ends, all, each, sentence);
            else if (each->count == 1) /* This is the usual case, which is worth its own loop. */
                hash_single_valued(hashes, ends, all, each, sentence, 1);
            else hash_single_valued(hashes, ends, all, each, sentence, each->count);
        }
    }
}

static inline int64_t append(uint8_t *bytes, int64_t at, const Keys *keys, int64_t n) {
    int64_t size = keys->offsets[n + 1] - keys->offsets[n];
    if (bytes) memcpy(bytes + at, keys->bytes + keys->offsets[n], (size_t)size);
    return at + size;
}

void name_features(uint8_t *bytes, int64_t *key_offsets, const Templates *all,
                   const int64_t *places, int64_t count, const uint64_t *hashes,
                   const int64_t *offsets) {
    Range ranges[MAX_PARTS];
    /* The current template's combinations start at the feature `first`. */
    int64_t s = 0, token = 0, first = 0, combinations = 0;
    int32_t number = -1;
    key_offsets[0] = 0;
    for (int64_t n = 0; n < count; n++) {
        int64_t place = places[n], at = key_offsets[n];
        while (offsets[token + 1] <= place) first = offsets[++token], combinations = 0, number = -1;
        while (all->starts[s + 1] <= token) s++;
        Range sentence = {all->starts[s], all->starts[s + 1]};
        while (first + combinations <= place) {
            first += combinations, number++;
            combinations = count_choices(ranges, all, all->templates + number, token, sentence);
        }
        for (int k = 0; bytes && k < 8; k++)
            bytes[at + k] = (uint8_t)(hashes[place] >> (56 - 8 * k));
        at = append(bytes, at + 8, &all->names, number);
        const Template *template = all->templates + number;
        for (int64_t p = 0, combination = place - first; p < template->count; p++) {
            if (bytes) bytes[at] = p ? 0x1f : 0;
            const Atom *atom = all->atoms + template->parts[p].atom;
            int64_t key = key_of(atom, pick(&combination, ranges[p]));
            at = append(bytes, at + 1, &atom->values, key) - 1;
        }
        key_offsets[n + 1] = at;
    }
}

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
