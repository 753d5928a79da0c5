/* The C parsers under libFuzzer, for `make fuzz-guided`. Each buffer has just the room that
 * their api.h asks for. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

static void *held[32];
static int held_count;

static void *room(size_t count, size_t size) { return held[held_count++] = malloc(count * size); }

static void *padded(const uint8_t *data, size_t size, char with, size_t times) {
    char *text = room(size + times, 1);
    memcpy(text, data, size);
    memset(text + size, with, times);
    return text;
}

static void try_libsvm(const uint8_t *data, size_t size) {
    size_t lines = 1, colons = 0, commas = 0;
    for (size_t at = 0; at < size; at++)
        lines += data[at] == '\n' || data[at] == '\r', colons += data[at] == ':',
            commas += data[at] == ',';
    Libsvm out = {room(lines, 8), room(lines, 8), room(lines, 8), room(lines + 1, 8),
                  room(colons, sizeof(Entry)), room(commas, 16)};
    LibsvmFault fault = parse_libsvm(&out, padded(data, size, '\n', 1), (int64_t)size + 1);
    if (fault && (out.fault_at < 0 || out.fault_at > (int64_t)size)) abort();
}

/* The distinct words are sorted keys, so each is found in its own place, and merges with itself. */
static void try_words(const uint8_t *data, size_t size) {
    size_t most = size / 2 + 1;
    Words out = {room(2 * most, 4), room(most + 1, 8), room(size, 1), room(most, 8),
                 room(most, sizeof(Word)), room(8 * most + 16, 4)};
    split_words(&out, padded(data, size, ' ', 8), (int64_t)size);

    size_t count = (size_t)out.distinct, bytes = (size_t)out.offsets[count];
    Keys keys = {out.distinct, out.offsets, padded(out.bytes, bytes, 0, 0)};
    int64_t *places = room(count, 8);
    find_keys(places, &keys, &keys);
    for (int64_t at = 0; at < out.distinct; at++)
        if (places[at] != at) abort();
    take_keys(room(bytes, 1), out.offsets, &keys, places, out.distinct);
    hash_keys(room(count, 8), &keys);
    if (out.distinct != merge_keys(room(count + 1, 8), room(bytes, 1), room(count, 8), &keys,
                                   out.counts, &keys, out.counts))
        abort();
}

static void try_format(const uint8_t *data, size_t size) {
    float number;
    if (size < sizeof number) return;
    memcpy(&number, data, sizeof number);
    if (!isfinite(number)) return;
    char *text = room(NUMBER_BYTES + 1, 1);
    format_table(text, &number, 1, 1);
    if (strtof(text, NULL) != number) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_libsvm(data, size);
    try_words(data, size);
    try_format(data, size);
    while (held_count) free(held[--held_count]);
    return 0;
}
