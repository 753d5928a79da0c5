/* The structured perceptron (Collins, 2002): tag a sentence, and move the weights from the guess's
 * features to the truth's. In training, a right tag must win by `margin`.
 *
 * A narrow beam can lose a truth that scores best, and learning from that would do harm. So each
 * run of errors is learned from only as far as the guess outscores the truth (Huang et al.,
 * 2012). */
#include "online/search.h"

KERNEL void tag_sentences(int32_t *tags, const Table *table, const Rows *rows,
                          const Decoder *decoder, const int64_t *starts, int64_t count) {
    for (int64_t s = 0; s < count; s++) {
        int64_t length = starts[s + 1] - starts[s];
        if (!length) continue;
        score_tokens(decoder, table, rows, NULL, starts[s], length);
        if (!search_tags(tags + starts[s], decoder, table, length))
            memset(tags + starts[s], -1, (size_t)length * sizeof(int32_t));
    }
}

INLINE int32_t recalled_id(Recall each, const Decoder *decoder, const int32_t *tags, int64_t t) {
    int32_t earlier[MAX_LAG];
    for (int k = 0; k < MAX_LAG; k++) earlier[k] = t > k ? tags[t - 1 - k] : decoder->labels;
    return each.base + state_of(each.lags, earlier, decoder->labels);
}

INLINE float score_of(const Decoder *decoder, const Table *table, const int32_t *tags, int64_t t) {
    float score = decoder->scores[t * table->width + tags[t]];
    for (const Recall *each = decoder->recalls + decoder->recalled[t];
         each < decoder->recalls + decoder->recalled[t + 1]; each++)
        score += each->value * row_in(table, recalled_id(*each, decoder, tags, t))[tags[t]];
    return score;
}

/* `truth` and the decoder's guesses are those of the sentence that starts at the row `first`. */
INLINE void correct_token(Table *table, const Lesson *lesson, const Decoder *decoder, int64_t first,
                          int64_t t) {
    const Rows *rows = &lesson->rows;
    const int32_t *truth = lesson->labels + first, *guess = decoder->guesses;
    for (int64_t n = decoder->recalled[t]; n < decoder->recalled[t + 1]; n++) {
        Recall each = decoder->recalls[n];
        int32_t right = recalled_id(each, decoder, truth, t);
        int32_t wrong = recalled_id(each, decoder, guess, t);
        if (right == wrong && truth[t] == guess[t]) continue;
        change(table, claim_row(table, right) + truth[t], lesson->rate * each.value);
        change(table, claim_row(table, wrong) + guess[t], -lesson->rate * each.value);
    }
    if (truth[t] == guess[t]) return;
    int64_t stop = rows->offsets[first + t + 1];
    for (int64_t at = rows->offsets[first + t]; at <= stop; at++) {
        if (at < stop && (rows->ids[at] >= decoder->ends[0] || is_dropped(lesson, at))) continue;
        int64_t row = claim_row(table, at < stop ? rows->ids[at] : table->features);
        float by = lesson->rate * (at < stop ? value_at(rows, at) : 1);
        change(table, row + truth[t], by), change(table, row + guess[t], -by);
    }
}

INLINE void correct_sentence(Table *table, Lesson *lesson, const Decoder *decoder, int64_t first,
                             int64_t length) {
    const int32_t *truth = lesson->labels + first, *guess = decoder->guesses;
    float *leads = decoder->scores + length * table->width;
    int is_exact = pow(decoder->labels, decoder->order) <= decoder->beam;
    for (int64_t t = 0; t < length && !is_exact; t++)
        leads[t] = score_of(decoder, table, guess, t) - score_of(decoder, table, truth, t);
    for (int64_t t = 0; t < length;) {
        int64_t start = t, stop = t, reach = t + (truth[t] != guess[t]);
        float lead = 0;
        for (; t < length && t < reach; t++) {
            if (truth[t] != guess[t]) reach = t + 1 + decoder->order, lesson->loss++;
            if (is_exact || (lead += leads[t]) >= 0) stop = t + 1;
        }
        for (int64_t at = start; at < stop; at++) correct_token(table, lesson, decoder, first, at);
        t += t == start;
    }
}

INLINE void fetch_ids(const Rows *rows, const int64_t *sentence) {
    for (int64_t at = rows->offsets[sentence[0]]; at < rows->offsets[sentence[1]]; at += 16)
        __builtin_prefetch(rows->ids + at);
}

KERNEL int64_t learn_sentences(Table *table, Lesson *lesson, const Decoder *decoder,
                               const int64_t *starts, const int32_t *order, int64_t count) {
    const int64_t *offsets = lesson->rows.offsets;
    for (int64_t n = 0; n < count; n++, table->clock++) {
        int64_t first = starts[order[n]], length = starts[order[n] + 1] - first;
        if (table->used + 2 * (offsets[first + length] - offsets[first]) >= table->room) return n;
        if (n + 2 < count) __builtin_prefetch(offsets + starts[order[n + 2]]);
        if (n + 1 < count) fetch_ids(&lesson->rows, starts + order[n + 1]);
        if (!length) continue;
        score_tokens(decoder, table, &lesson->rows, lesson, first, length);
        for (int64_t t = 0; t < length; t++)
            decoder->scores[t * table->width + lesson->labels[first + t]] -= lesson->margin;
        if (search_tags(decoder->guesses, decoder, table, length))
            correct_sentence(table, lesson, decoder, first, length);
    }
    return count;
}
