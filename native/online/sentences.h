/* The structured perceptron (Collins, 2002): tag a sentence, and move the weights from the guess's
 * features to the truth's. In training, a right tag must win by `margin`.
 *
 * A narrow beam can lose a truth that scores best, and learning from that would do harm. So each
 * run of errors is learned from only as far as the guess outscores the truth (Huang et al.,
 * 2012). */
#include "online/search.h"

KERNEL void tag_sentences(int32_t *tags, const WeightTable *table, const Rows *rows,
                          const Decoder *decoder, const int64_t *starts, int64_t count) {
    for (int64_t s = 0; s < count; s++) {
        int64_t length = starts[s + 1] - starts[s];
        if (!length) continue;
        score_tokens(decoder, table, rows, NULL, starts[s], length);
        if (!search_tags(tags + starts[s], decoder, table, length))
            memset(tags + starts[s], -1, (size_t)length * sizeof(int32_t));
    }
}

INLINE int32_t history_row(History each, const Decoder *decoder, const int32_t *tags, int64_t t) {
    int32_t earlier[MAX_LAG];
    for (int k = 0; k < MAX_LAG; k++) earlier[k] = t > k ? tags[t - 1 - k] : decoder->labels;
    return each.base + state_of(each.lags, earlier, decoder->labels);
}

INLINE float score_of(const Decoder *decoder, const WeightTable *table, const int32_t *tags, int64_t t) {
    float score = decoder->scores[t * table->width + tags[t]];
    for (const History *each = decoder->histories + decoder->history_ends[t];
         each < decoder->histories + decoder->history_ends[t + 1]; each++)
        score += each->value * row_in(table, history_row(*each, decoder, tags, t))[tags[t]];
    return score;
}

/* Updates the weights at one token of the sentence that starts at the row `first`. */
INLINE void correct_token(WeightTable *table, const Training *training, const Decoder *decoder,
                          int64_t first, int64_t t) {
    const Rows *rows = &training->rows;
    const int32_t *truth = training->labels + first, *guess = decoder->guesses;
    for (int64_t n = decoder->history_ends[t]; n < decoder->history_ends[t + 1]; n++) {
        History each = decoder->histories[n];
        int32_t right = history_row(each, decoder, truth, t);
        int32_t wrong = history_row(each, decoder, guess, t);
        if (right == wrong && truth[t] == guess[t]) continue;
        change(table, claim_row(table, right) + truth[t], training->rate * each.value);
        change(table, claim_row(table, wrong) + guess[t], -training->rate * each.value);
    }
    if (truth[t] == guess[t]) return;
    int64_t stop = rows->offsets[first + t + 1];
    for (int64_t at = rows->offsets[first + t]; at <= stop; at++) {
        if (at < stop && (rows->ids[at] >= decoder->ends[0] || is_dropped(training, at))) continue;
        int64_t row = claim_row(table, at < stop ? rows->ids[at] : table->features);
        float by = training->rate * (at < stop ? value_at(rows, at) : 1);
        change(table, row + truth[t], by), change(table, row + guess[t], -by);
    }
}

INLINE void correct_sentence(WeightTable *table, Training *training, const Decoder *decoder,
                             int64_t first, int64_t length) {
    const int32_t *truth = training->labels + first, *guess = decoder->guesses;
    float *leads = decoder->scores + length * table->width;
    int is_exact = pow(decoder->labels, decoder->order) <= decoder->beam;
    for (int64_t t = 0; t < length && !is_exact; t++)
        leads[t] = score_of(decoder, table, guess, t) - score_of(decoder, table, truth, t);
    for (int64_t t = 0; t < length;) {
        int64_t start = t, stop = t, reach = t + (truth[t] != guess[t]);
        float lead = 0;
        for (; t < length && t < reach; t++) {
            if (truth[t] != guess[t]) reach = t + 1 + decoder->order, training->loss++;
            if (is_exact || (lead += leads[t]) >= 0) stop = t + 1;
        }
        for (int64_t at = start; at < stop; at++)
            correct_token(table, training, decoder, first, at);
        if (t == start) t++;
    }
}

INLINE void fetch_ids(const Rows *rows, const int64_t *sentence) {
    for (int64_t at = rows->offsets[sentence[0]]; at < rows->offsets[sentence[1]]; at += 16)
        __builtin_prefetch(rows->ids + at);
}

KERNEL int64_t learn_sentences(WeightTable *table, Training *training, const Decoder *decoder,
                               const int64_t *starts, const int32_t *order, int64_t count) {
    const int64_t *offsets = training->rows.offsets;
    for (int64_t n = 0; n < count; n++, table->clock++) {
        int64_t first = starts[order[n]], length = starts[order[n] + 1] - first;
        if (table->used + 2 * (offsets[first + length] - offsets[first]) >= table->room) return n;
        if (n + 2 < count) __builtin_prefetch(offsets + starts[order[n + 2]]);
        if (n + 1 < count) fetch_ids(&training->rows, starts + order[n + 1]);
        if (!length) continue;
        score_tokens(decoder, table, &training->rows, training, first, length);
        for (int64_t t = 0; t < length; t++)
            decoder->scores[t * table->width + training->labels[first + t]] -= training->margin;
        if (search_tags(decoder->guesses, decoder, table, length))
            correct_sentence(table, training, decoder, first, length);
    }
    return count;
}
