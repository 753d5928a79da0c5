/* Scores each tag at each token of a sentence, by its features and by the tags before it. */
#include "online/table.h"

/* Returns which of a feature's rows goes with the earlier tags, of which the latest is first. */
INLINE int32_t state_of(int32_t lags, const int32_t *tags, int32_t labels) {
    int32_t state = 0;
    for (int k = 0; lags >> k; k++)
        if (lags >> k & 1) state = state * (labels + 1) + tags[k];
    return state;
}

/* Lists each token's terms and, separately, its features that read earlier tags. */
INLINE void list_terms(const Decoder *decoder, const WeightTable *table, Rows rows,
                       const Training *training, int64_t first, int64_t length) {
    const int32_t *slots = table->slots, plain = decoder->ends[0];
    Term *terms = decoder->terms;
    int64_t count = decoder->term_ends[0] = 0, histories = decoder->history_ends[0] = 0;
    for (int64_t at = rows.offsets[first]; at < rows.offsets[first + length]; at++)
        __builtin_prefetch(slots + rows.ids[at]);
    for (int64_t t = 0, at = rows.offsets[first]; t < length; t++) {
        for (int64_t stop = rows.offsets[first + t + 1]; at < stop; at++) {
            int32_t id = rows.ids[at], lags = 0;
            if (id < plain) {
                terms[count] = (Term){slots[id], value_at(&rows, at)};
                count += (slots[id] != 0) & !is_dropped(training, at);
                continue;
            }
            while (id >= decoder->ends[lags]) lags++;
            decoder->histories[histories++] = (History){id, lags, value_at(&rows, at)};
        }
        decoder->term_ends[t + 1] = count, decoder->history_ends[t + 1] = histories;
    }
    memset(terms + count, 0, TERMS_AHEAD * sizeof(Term));
}

/* Scores each token by the features that read no tags. */
INLINE void score_tokens(const Decoder *decoder, const WeightTable *table, const Rows *rows,
                         const Training *training, int64_t first, int64_t length) {
    if (rows->values || (training && training->dropout != 0))
        list_terms(decoder, table, *rows, training, first, length);
    else /* This is the usual case, whose loop has less to test. */
        list_terms(decoder, table, (Rows){.offsets = rows->offsets, .ids = rows->ids}, NULL, first,
                   length);
    for (int64_t t = 0; t < length; t++)
        add_terms(decoder->scores + t * table->width, row_in(table, table->features), table,
                  decoder->terms + decoder->term_ends[t],
                  decoder->terms + decoder->term_ends[t + 1]);
}

/* Writes to out[width] what the earlier tags add to each tag's score at a token. */
INLINE void score_history(float *out, const Decoder *decoder, const WeightTable *table, int64_t t,
                          const int32_t *tags) {
    int32_t width = table->width, wide = width % LANES == 0;
    const float *sum = decoder->transitions + (int64_t)tags[0] * width;
    if (decoder->history_ends[t] == decoder->history_ends[t + 1])
        memcpy(out, sum, (size_t)width * sizeof(float));
    for (int64_t n = decoder->history_ends[t]; n < decoder->history_ends[t + 1]; n++, sum = out) {
        History each = decoder->histories[n];
        const float *row = row_in(table, each.base + state_of(each.lags, tags, decoder->labels));
        for (int32_t k = 0; wide && k < width; k += LANES)
            *(Widest *)(out + k) = *(Widest *)(sum + k) + each.value * *(Widest *)(row + k);
        for (int32_t k = 0; !wide && k < width; k += 4)
            *(Floats4 *)(out + k) = *(Floats4 *)(sum + k) + each.value * *(Floats4 *)(row + k);
    }
}
