/* The forward-backward algorithm, on probabilities that are scaled at each token (Rabiner, 1989).
 *
 * It works in double precision, and takes a factor below e^-240 of the largest to be that much.
 * So no product underflows, whatever the constraints forbid. */
#include "online/scoring.h"

enum { HALF = LANES / 2 };
typedef double Doubles __attribute__((vector_size(8 * HALF), aligned(8), may_alias));
#define DOUBLES(address) (*(Doubles *)(address))

typedef struct {
    const Decoder *decoder;
    const WeightTable *table;
    int32_t labels, span; /* A row has `span` doubles, which is `labels` rounded up to 8. */
    double *steps;      /* [labels + 1, span]; the factor of each tag after another, or the start */
    double *steps_back; /* [labels, span]; its transpose */
    double *counts;     /* [labels + 1, span]; the expected transitions, over `steps` */
    double *beta, *ahead; /* [span]; `ahead` is beta times the token's own factors */
    float *logs;          /* [labels rounded up to 16] */
    double *tokens;       /* [n, 2, span]; each token's scaled factors, and its alpha */
    History known;        /* `steps` is for a token with only this history, or with none if -1. */
    int is_known;
} Lattice;

INLINE Lattice lattice_in(double *scratch, const Decoder *decoder, const WeightTable *table) {
    int32_t labels = decoder->labels, span = (labels + 7) & -8;
    int64_t square = (int64_t)(labels + 1) * span;
    double *rows = scratch + 3 * square;
    memset(scratch, 0, (size_t)(3 * square) * sizeof(double));
    return (Lattice){decoder,
                     table,
                     labels,
                     span,
                     scratch,
                     scratch + square,
                     scratch + 2 * square,
                     rows,
                     rows + span,
                     (float *)(rows + 2 * span),
                     rows + 3 * span,
                     {0},
                     0};
}

INLINE double *factors_at(const Lattice *self, int64_t t) {
    return self->tokens + 2 * t * self->span;
}
INLINE double *alpha_at(const Lattice *self, int64_t t) { return factors_at(self, t) + self->span; }

INLINE float largest_of(const float *scores, int32_t width) {
    Floats4 most = *(const Floats4 *)scores;
    for (int32_t k = 4; k < width; k += 4) most = larger4(most, *(const Floats4 *)(scores + k));
    float left = most[0] > most[1] ? most[0] : most[1],
          right = most[2] > most[3] ? most[2] : most[3];
    return left > right ? left : right;
}

/* Sets out[span] to e^(score - shift), which is 0 for a score of minus infinity. */
INLINE void exponentiate(double *restrict out, const Lattice *self, const float *scores,
                         float shift) {
    float *restrict roots = self->logs;
    if (self->table->width < LANES || self->table->width < self->span) {
        for (int32_t k = 0; k < 16; k++) roots[k] = k < self->table->width ? scores[k] : -INFINITY;
        scores = roots;
    }
    for (int32_t k = 0; k < self->span; k += LANES) {
        Widest x = *(const Widest *)(scores + k);
        *(Widest *)(roots + k) = choose(x > -INFINITY, exp_negative((x - shift) / 4), (Widest){0});
    }
    for (int32_t block = 0; block < self->span; block += 8)
        for (int32_t k = block; k < block + 8; k++) {
            double square = (double)roots[k] * roots[k];
            out[k] = square * square;
        }
}

/* Sets out[span] to vector[labels] times the matrix. */
INLINE void multiply(double *out, const Lattice *self, const double *vector, const double *matrix) {
    int64_t span = self->span;
    for (int32_t k = 0; k < span; k += 8) {
        Doubles even[8 / HALF] = {0}, odd[8 / HALF] = {0};
        const double *row = matrix + k;
        /* Both arguments have a zero past their last, for an odd count of labels. */
        for (int32_t tag = 0; tag < self->labels; tag += 2, row += 2 * span)
            for (int j = 0; j < 8 / HALF; j++) {
                even[j] += vector[tag] * DOUBLES(row + j * HALF);
                odd[j] += vector[tag + 1] * DOUBLES(row + span + j * HALF);
            }
        for (int j = 0; j < 8 / HALF; j++) DOUBLES(out + k + j * HALF) = even[j] + odd[j];
    }
}

INLINE int64_t histories_at(const Decoder *decoder, int64_t t) {
    return decoder->history_ends[t + 1] - decoder->history_ends[t];
}

INLINE History only_history(const Decoder *decoder, int64_t t) {
    return histories_at(decoder, t) ? decoder->histories[decoder->history_ends[t]] : (History){-1};
}

/* Most models have one table of transitions for every token, which is then computed only once. */
INLINE int has_steps_for(const Lattice *self, int64_t t) {
    History own = only_history(self->decoder, t);
    return self->is_known && histories_at(self->decoder, t) <= 1 && own.base == self->known.base &&
           own.value == self->known.value;
}

KERNEL void find_steps(Lattice *self, int64_t t, int64_t length) {
    int32_t labels = self->labels, span = self->span, width = self->table->width;
    float *scores = self->decoder->scores + length * width;
    for (int32_t tag = 0; tag <= labels; tag++)
        score_history(scores + tag * width, self->decoder, self->table, t, &tag);
    float shift = largest_of(scores, (labels + 1) * width);
    for (int32_t tag = 0; tag <= labels; tag++)
        exponentiate(self->steps + tag * span, self, scores + tag * width, shift);
    for (int32_t tag = 0; tag < labels; tag++)
        for (int32_t before = 0; before < labels; before++)
            self->steps_back[tag * span + before] = self->steps[before * span + tag];
    self->known = only_history(self->decoder, t);
    self->is_known = histories_at(self->decoder, t) <= 1;
}

/* Takes the forward step into a token that has been scored. A sequence's probability is then the
 * product of its steps and its tokens' factors. Returns 0 if no tag is allowed here. */
INLINE int step_forward(Lattice *self, int64_t t, int64_t length) {
    const Decoder *decoder = self->decoder;
    int32_t span = self->span, width = self->table->width;
    int64_t left = length - 1 - t < decoder->horizon ? length - 1 - t : decoder->horizon - 1;
    float *scores = decoder->scores + t * width;
    double *factors = factors_at(self, t), *alpha = alpha_at(self, t), total = 0;
    for (int32_t k = 0; k < width; k += 4)
        *(Floats4 *)(scores + k) += *(const Floats4 *)(decoder->finishes + left * width + k);
    exponentiate(factors, self, scores, largest_of(scores, width));
    if (t) multiply(alpha, self, alpha_at(self, t - 1), self->steps);
    else memcpy(alpha, self->steps + self->labels * span, (size_t)span * sizeof(double));
    Doubles sums = {0};
    for (int32_t k = 0; k < span; k += HALF) sums += DOUBLES(alpha + k) *= DOUBLES(factors + k);
    for (int k = 0; k < HALF; k++) total += sums[k];
    if (!(total > 0)) return 0;
    const double scale = 1 / total;
    for (int32_t k = 0; k < span; k += HALF)
        DOUBLES(alpha + k) *= scale, DOUBLES(factors + k) *= scale;
    return 1;
}

INLINE void start_backward(Lattice *self) {
    for (int32_t k = 0; k < self->span; k++) self->beta[k] = 1;
}

/* Sets `ahead` for a token, and replaces its beta with that of the token before. */
INLINE void step_backward(Lattice *self, int64_t t) {
    typedef int64_t Longs __attribute__((vector_size(8 * HALF)));
    const Doubles limit = (Doubles){0} + 1e90; /* Such a beta goes with an alpha that underflows. */
    const double *factors = factors_at(self, t);
    for (int32_t k = 0; k < self->span; k += HALF) {
        Doubles beta = DOUBLES(self->beta + k);
        Longs is_over = beta > limit;
        beta = (Doubles)((is_over & (Longs)limit) | (~is_over & (Longs)beta));
        DOUBLES(self->ahead + k) = beta * DOUBLES(factors + k);
    }
    if (t) multiply(self->beta, self, self->ahead, self->steps_back);
}
