/* Turns sentences of words into a model's rows, where all its features are built in. */
#include <math.h>
#include <stdlib.h>

#include "lexicon/hash.h"
#include "tagging/spelling.h"

int64_t spell_words(uint8_t *out, const Alphabet *alphabet, Spelling spelling, const char *text,
                    int64_t size) {
    const uint8_t *start = out;
    for (const uint8_t *at = (const uint8_t *)text, *stop = at + size; at <= stop;) {
        const uint8_t *end = at + strlen((const char *)at);
        out = put_value(out, alphabet, spelling, at, end);
        *out++ = 0, at = end + 1;
    }
    return out - start - 1;
}

int find_word_edges(int64_t *edges, int64_t count, const char *text, int64_t size) {
    int64_t found = 0;
    int is_marked = 0;
    edges[0] = 0;
    for (int64_t at = 0; at <= size; at++) {
        if (found == count) return 0;
        edges[found + 1] = at + 1;
        found += !text[at];
        is_marked |= (text[at] == 1) | (text[at] == 4);
    }
    return found == count && !is_marked;
}

/* Holds one sentence's words, and the memory for its atoms. */
typedef struct {
    const WordModel *model;
    const char *text;
    int64_t length;
    uint8_t *value; /* This has room for any word's value, and for its roles in phrases. */
    int32_t *codes;
    uint64_t *hashes;
    int64_t *offsets;
    float *amounts;
} Sentence;

static int64_t most_values(const WordAtom *atom) {
    return atom->phrases ? 4 * atom->phrases->lists : atom->vectors ? atom->vectors->dimension : 1;
}

/* Hashes a word's value. An atom's value has a zero byte after it, and a vector's word has none. */
static inline uint64_t hash_of(const Sentence *self, const WordAtom *atom, const int64_t *edges) {
    const uint8_t *text = (const uint8_t *)self->text;
    const WordKind kind = atom->spelling.kind;
    const int64_t size = atom->spelling.size;
    /* Most values are short affixes in ASCII, which need not be written out. */
    if (size && size < 8 && size < edges[1] - edges[0] && !atom->vectors) {
        const uint8_t *start = text + (kind == WORD_PREFIX ? edges[0] : edges[1] - 1 - size);
        uint64_t word = 0, bits = 0;
        for (const uint8_t *at = start; at < start + size; bits |= *at++)
            word = (word | (uint8_t)self->model->alphabet->facts[*at]) << 8;
        if (bits < 0x80) return hash_combine(hash_combine(0, (uint64_t)size + 1), word);
    }
    uint8_t *end = put_value(self->value, self->model->alphabet, atom->spelling, text + edges[0],
                             text + edges[1] - 1);
    *end = 0;
    return hash_bytes(self->value, end - self->value + !atom->vectors);
}

static int64_t add_phrases(const Sentence *self, const WordAtom *atom, const int64_t *edges) {
    const int32_t lists = atom->phrases->lists;
    int64_t count = 0;
    mark_phrases(self->value, atom->phrases, self->text, edges, (int64_t[]){0, self->length}, 1);
    for (int64_t t = 0; t < self->length; self->offsets[++t] = count)
        for (int32_t list = 0; list < lists; list++)
            for (unsigned roles = self->value[t * lists + list]; roles; roles &= roles - 1)
                self->hashes[count++] = atom->names[4 * list + __builtin_ctz(roles)];
    return count;
}

static int64_t add_vectors(const Sentence *self, const WordAtom *atom, const int64_t *edges) {
    const WordVectors *vectors = atom->vectors;
    int64_t count = 0;
    for (int64_t t = 0; t < self->length; self->offsets[++t] = count) {
        uint64_t hash = hash_of(self, atom, edges + t);
        int64_t found[2] = {0, 1};
        int32_t row;
        find_hashes(&row, found, NULL, 1, &hash, vectors->buckets, vectors->bits);
        if (!found[1]) continue;
        const float *vector = vectors->table + (int64_t)row * vectors->dimension;
        double squares = 0;
        for (int32_t k = 0; k < vectors->dimension; k++) squares += (double)vector[k] * vector[k];
        const double scale = squares > 0 ? 1 / sqrt(squares) : 0;
        for (int32_t k = 0; k < vectors->dimension; k++, count++)
            self->hashes[count] = atom->names[k], self->amounts[count] = (float)(scale * vector[k]);
    }
    return count;
}

/* Computes an atom's values for each token, in memory that it takes from the sentence. */
static Atom make_atom(Sentence *self, const WordAtom *atom, const int64_t *edges) {
    Atom made = {.codes = self->codes, .kinds = (int32_t)self->length, .hashes = self->hashes};
    int64_t count = self->length;
    if (atom->phrases || atom->vectors) {
        self->offsets[0] = 0;
        count = (atom->phrases ? add_phrases : add_vectors)(self, atom, edges);
        self->offsets[self->length + 1] = count + 1, self->offsets[self->length + 2] = count + 2;
        made.offsets = self->offsets, self->offsets += self->length + 3;
    } else
        for (int64_t t = 0; t < count; t++) self->hashes[t] = hash_of(self, atom, edges + t);
    if (atom->vectors) {
        self->amounts[count] = self->amounts[count + 1] = 1;
        made.amounts = self->amounts, self->amounts += count + 2;
    }
    memcpy(self->hashes + count, self->model->edges, sizeof self->model->edges);
    self->hashes += count + 2;
    return made;
}

/* Appends one sentence's rows. `offsets` starts at its first token, and `edges` at its first word.
 */
static int64_t add_sentence(int64_t *offsets, int32_t *ids, float *values, int64_t room,
                            const WordModel *model, const char *text, const int64_t *edges,
                            int64_t tokens, int64_t length) {
    int64_t cells = 0, bytes = 0, count = model->atom_count, first = offsets[0];
    for (const WordAtom *atom = model->atoms; atom < model->atoms + count; atom++) {
        const int64_t *own = edges + atom->column * tokens;
        int64_t needed = 2 * (own[length] - own[0]) + length * most_values(atom) + 8;
        cells += length * most_values(atom) + 2, bytes = needed > bytes ? needed : bytes;
    }
    Atom *atoms = malloc((size_t)(count * (int64_t)sizeof(Atom) + 12 * cells +
                                  8 * (count + 2) * (length + 3) + bytes));
    if (!atoms) return WORDS_NO_MEMORY;
    Sentence self = {model, text, length, .hashes = (uint64_t *)(atoms + count)};
    int64_t *ends = (int64_t *)self.hashes + cells;
    self.offsets = ends + length + 3, self.amounts = (float *)(self.offsets + count * (length + 3));
    self.codes = (int32_t *)self.amounts + cells, self.value = (uint8_t *)(self.codes + length);
    for (int32_t t = 0; t < length; t++) self.codes[t] = t;
    for (int32_t n = 0; n < count; n++)
        atoms[n] = make_atom(&self, model->atoms + n, edges + model->atoms[n].column * tokens);

    const Templates all = {atoms, model->templates, model->names, (int64_t[]){0, length}, 1};
    count_features(offsets, &all);
    uint64_t *hashes =
        offsets[length] < room - first ? malloc((size_t)(8 * offsets[length] + 8)) : NULL;
    int64_t outcome = hashes ? 0 : offsets[length] < room - first ? WORDS_NO_MEMORY : WORDS_NO_ROOM;
    if (hashes) {
        values = values ? values + first : NULL;
        hash_features(hashes, values, memcpy(ends, offsets, (size_t)length * sizeof(int64_t)),
                      &all);
        find_hashes(ids + first, offsets, values, length, hashes, model->buckets, model->bits);
        for (int64_t t = 0; t <= length; t++) offsets[t] += first;
    }
    free(hashes), free(atoms);
    return outcome;
}

int64_t rows_of_words(int64_t *offsets, int32_t *ids, float *values, int64_t room,
                      const WordModel *model, const char *text, int64_t size, const int64_t *starts,
                      int64_t sentences) {
    const int64_t tokens = starts[sentences];
    int64_t *edges = malloc((size_t)(model->columns * tokens + 1) * sizeof(int64_t)), outcome = 0;
    if (!edges) return WORDS_NO_MEMORY;
    if (tokens && !find_word_edges(edges, model->columns * tokens, text, size))
        outcome = WORDS_NOT_PLAIN;
    offsets[0] = 0;
    for (int64_t s = 0; s < sentences && !outcome; s++)
        if (starts[s + 1] > starts[s])
            outcome = add_sentence(offsets + starts[s], ids, values, room, model, text,
                                   edges + starts[s], tokens, starts[s + 1] - starts[s]);
    free(edges);
    return outcome;
}
