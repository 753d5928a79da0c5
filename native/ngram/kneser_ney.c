/* Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), over sorted windows.
 *
 * The windows of a context are adjacent, and within them so are those of each longer context. So
 * one pass meets every context just after the shorter one that it is interpolated with. */
#include <math.h>
#include <string.h>

#include "kernels.h"

static inline const int32_t *window_at(const Contexts *self, int64_t at) {
    return self->windows + at * (self->order + 1);
}

/* Returns how many words of context a window shares with the one before it. */
static inline int32_t shared_words(const Contexts *self, int64_t at) {
    if (at == 0 || at == self->count) return 0;
    const int32_t *before = window_at(self, at - 1), *window = window_at(self, at);
    uint32_t differences = 1u << (self->order - 1);
    for (int32_t k = 0; k < self->order - 1; k++) differences |= (before[k] != window[k]) << k;
    return __builtin_ctz(differences);
}

/* Returns the length of a window's longest context, which stops at the start of its sentence. */
static inline int32_t longest_context(const Contexts *self, const int32_t *window) {
    int32_t length = 1;
    while (length < self->order - 1 && window[length - 1]) length++;
    return length;
}

/* Tallies the followers of the context that starts at a window, and returns how many it met. */
static inline int32_t tally(const Contexts *self, int64_t at, int32_t length) {
    const int32_t order = self->order, *first = window_at(self, at);
    int32_t met = 0;
    for (const int32_t *window = first; at < self->count; at++, window += order + 1) {
        int32_t differences = 0;
        for (int32_t k = 0; k < length; k++) differences |= window[k] ^ first[k];
        if (differences) break;
        Follower *follower = self->followers + window[order - 1];
        int32_t is_new = !follower->count;
        self->met[met] = window[order - 1], met += is_new;
        follower->extensions += is_new | (follower->last_extension != window[length]);
        follower->last_extension = window[length], follower->count += window[order];
    }
    return met;
}

/* An n-gram that cannot be extended keeps its count. Any other counts the words before it. */
static inline int64_t adjusted(const Follower *follower, int is_longest) {
    return is_longest ? follower->count : follower->extensions;
}

static inline int64_t at_most(int64_t value, int64_t most) { return value < most ? value : most; }

void survey_contexts(int64_t (*histogram)[6], int64_t *extensions, const Contexts *self,
                     int64_t first, int64_t stop) {
    int32_t shared = shared_words(self, first);
    for (int64_t at = first; at < stop; at++) {
        const int32_t *window = window_at(self, at), order = self->order;
        const int32_t longest = longest_context(self, window);
        const int32_t with_next = shared_words(self, at + 1);
        for (int32_t length = shared + 1; length <= longest; length++) {
            if (length > with_next) { /* Most contexts have a single window. */
                histogram[length + 1][length == longest ? at_most(window[order], 5) : 1]++;
                if (length == 1) extensions[window[order - 1]]++;
                continue;
            }
            for (int32_t k = 0, met = tally(self, at, length); k < met; k++) {
                Follower *follower = self->followers + self->met[k];
                histogram[length + 1][at_most(adjusted(follower, length == longest), 5)]++;
                if (length == 1) extensions[self->met[k]]++;
                *follower = (Follower){0};
            }
        }
        shared = with_next;
    }
}

static inline float log10_of(double value) { return log2f((float)value) * 0.30102999566f; }

/* Records a context's back-off weight, and returns the context's number. */
static inline int32_t add_context(Smoothing *out, const int32_t *window, int32_t length,
                                  float log_weight) {
    int64_t place = length == 1 ? window[0] - out->first_word : out->backoff_counts[length]++;
    out->backoffs[length][place] = log_weight;
    return (int32_t)(out->contexts[length] + place);
}

static inline void add_entry(Smoothing *out, int32_t n, int32_t word, int32_t context,
                             float probability) {
    float log = log10_of(probability);
    out->entries[n][out->entry_counts[n]++] = (NgramEntry){word, context, log < 0 ? log : 0};
}

/* The whole count of a pruned n-gram goes to its context's back-off weight, as in lmplz. */
static void smooth_context(Smoothing *out, const Contexts *self, int64_t at, int32_t length,
                           int is_longest) {
    const int32_t met = tally(self, at, length), n = length + 1;
    const double *discounts = out->discounts[n];
    int64_t seen = 0, total = 0;
    double spare = 0;
    for (int32_t k = 0; k < met; k++) {
        const Follower *follower = self->followers + self->met[k];
        int64_t count = adjusted(follower, is_longest);
        seen += follower->count, total += count;
        spare += follower->count > out->thresholds[n] ? discounts[at_most(count, 3)] : count;
    }
    const double share = 1.0 / total, weight = spare * share;
    int32_t context = 0;
    if (length == 1 || seen > out->thresholds[length])
        context = add_context(out, window_at(self, at), length, log10_of(spare / total));
    for (int32_t k = 0; k < met; k++) {
        const int32_t word = self->met[k];
        Follower *follower = self->followers + word;
        if (follower->count > out->thresholds[n]) {
            int64_t count = adjusted(follower, is_longest);
            double own = (count - discounts[at_most(count, 3)]) * share;
            float probability = (float)(own + weight * out->probabilities[n - 1][word]);
            if (!is_longest) out->probabilities[n][word] = probability;
            add_entry(out, n, word, context, probability);
        }
        *follower = (Follower){0};
    }
}

void smooth_contexts(Smoothing *out, const Contexts *self, int64_t first, int64_t stop) {
    const int32_t order = self->order;
    float weights_of_one[NGRAM_MAX_ORDER + 1];
    for (int32_t n = 2; n <= order; n++) {
        out->contexts[n] += out->backoff_counts[n];
        out->entry_counts[n] = out->backoff_counts[n] = 0;
        weights_of_one[n] = log10_of(out->discounts[n][1]);
    }
    int32_t shared = shared_words(self, first);
    for (int64_t at = first; at < stop; at++) {
        const int32_t *window = window_at(self, at), word = window[order - 1], seen = window[order];
        const int32_t longest = longest_context(self, window);
        const int32_t with_next = shared_words(self, at + 1);
        int32_t length = shared + 1;
        for (; length <= longest && length <= with_next; length++)
            smooth_context(out, self, at, length, length == longest);
        /* The longer contexts have this window alone, as most do. */
        float probability = length <= longest ? out->probabilities[length][word] : 0;
        for (; length <= longest && (length == 1 || seen > out->thresholds[length]); length++) {
            const int32_t n = length + 1, count = length == longest ? seen : 1;
            if (seen <= out->thresholds[n]) {
                add_context(out, window, length, 0);
                break;
            }
            double weight = out->discounts[n][1];
            if (count > 1) weight = out->discounts[n][at_most(count, 3)] / count;
            float log_weight = count > 1 ? log10_of(weight) : weights_of_one[n];
            probability = (float)(1 - weight + weight * probability);
            add_entry(out, n, word, add_context(out, window, length, log_weight), probability);
        }
        shared = with_next;
    }
}
