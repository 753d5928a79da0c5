/* Parses the LIBSVM text format:  label[,label...] [qid:N] index:value ... [# comment]
 *
 * The text ends with a newline, which stops every scan, so no loop checks the size. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels.h"

static int is_digit(char c) { return c >= '0' && c <= '9'; }
static int is_blank(char c) { return c == ' ' || c == '\t'; }
static int ends_line(char c) { return c == '\n' || c == '\r' || c == '#'; }
static int ends_token(char c) { return is_blank(c) || ends_line(c); }

static const char *skip_blanks(const char *at) {
    while (is_blank(*at)) at++;
    return at;
}

/* Reads digits, saturating at 10^18. Returns their end, or NULL if there is no digit. */
static const char *read_whole(int64_t *out, const char *at) {
    const int64_t cap = 1000000000000000000;
    if (!is_digit(*at)) return NULL;
    int64_t number = 0;
    for (; is_digit(*at); at++) number = number < cap / 10 ? number * 10 + (*at - '0') : cap;
    *out = number;
    return at;
}

/* Reads a finite decimal number. Returns its end, or NULL.
 * strtod is several times slower, obeys the locale, and takes "nan" and hexadecimal. */
static const char *read_number(double *out, const char *at) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    int negative = *at == '-', seen_digit = 0, seen_point = 0;
    at += *at == '-' || *at == '+';
    uint64_t digits = 0;
    int64_t exponent = 0;
    for (;; at++) {
        if (is_digit(*at)) {
            int fits = digits < 1000000000000000000u;
            if (fits) digits = digits * 10 + (uint64_t)(*at - '0');
            exponent += !fits - seen_point;
            seen_digit = 1;
        } else if (*at == '.' && !seen_point) {
            seen_point = 1;
        } else {
            break;
        }
    }
    if (!seen_digit) return NULL;
    if (*at == 'e' || *at == 'E') {
        int down = at[1] == '-';
        int64_t written;
        at = read_whole(&written, at + 1 + (down || at[1] == '+'));
        if (!at) return NULL;
        exponent += down ? -written : written;
    }
    int64_t size = exponent < 0 ? -exponent : exponent;
    double scale = size <= 22 ? tens[size] : pow(10, (double)size);
    double number = !digits ? 0 : exponent < 0 ? (double)digits / scale : (double)digits * scale;
    *out = negative ? -number : number;
    return number <= FLT_MAX ? at : NULL;
}

/* Reads a row's labels, which are joined by commas. Returns their end, or NULL. */
static const char *read_labels(Libsvm *out, const char *at) {
    at = read_number(&out->labels[out->rows], at);
    while (at && *at == ',') {
        double *pair = out->further + 2 * out->further_count++;
        pair[0] = (double)out->rows;
        at = read_number(&pair[1], skip_blanks(at + 1));
    }
    return at && ends_token(*at) ? at : NULL;
}

static int by_index(const void *a, const void *b) {
    int32_t left = ((const Entry *)a)->id, right = ((const Entry *)b)->id;
    return (left > right) - (left < right);
}

/* Parses one row, from its first token. Leaves `cursor` at the line's end or the faulty token. */
static LibsvmFault parse_row(Libsvm *out, const char **cursor) {
    const char *at = *cursor, *end;
    int64_t row = out->rows, index;
    if ((end = read_labels(out, at))) at = end;
    else if ((end = read_whole(&index, at)) && *end == ':') out->labels[row] = NAN;
    else return LIBSVM_BAD_LABEL;

    out->groups[row] = -1;
    Entry *entries = out->entries + out->offsets[row];
    int64_t size = 0;
    int ascending = 1;
    while (*cursor = at = skip_blanks(at), !ends_line(*at)) {
        if (at[0] == 'q' && at[1] == 'i' && at[2] == 'd' && at[3] == ':') {
            at = read_whole(&out->groups[row], at + 4);
            if (!at || !ends_token(*at)) return LIBSVM_BAD_QID;
            continue;
        }
        double value;
        if (!(at = read_whole(&index, at)) || *at != ':') return LIBSVM_BAD_PAIR;
        if (index > INT32_MAX) return LIBSVM_BIG_INDEX;
        if (!(at = read_number(&value, at + 1)) || !ends_token(*at)) return LIBSVM_BAD_VALUE;
        ascending &= size == 0 || entries[size - 1].id < index;
        entries[size++] = (Entry){(int32_t)index, value};
    }
    if (!ascending) qsort(entries, (size_t)size, sizeof *entries, by_index);

    int64_t kept = 0;
    for (int64_t k = 0; k < size; k++) {
        if (k + 1 < size && entries[k].id == entries[k + 1].id) {
            out->repeated = entries[k].id;
            return LIBSVM_REPEATED_INDEX;
        }
        if (entries[k].value != 0) entries[kept++] = entries[k];
    }
    out->offsets[row + 1] = out->offsets[row] + kept;
    return LIBSVM_OK;
}

LibsvmFault parse_libsvm(Libsvm *out, const char *text, int64_t size) {
    const char *at = text, *end = text + size;
    out->rows = out->further_count = out->offsets[0] = 0;
    for (int64_t line = 0; at < end; line++) {
        at = skip_blanks(at);
        if (!ends_line(*at)) {
            LibsvmFault fault = parse_row(out, &at);
            if (fault) {
                out->fault_line = line;
                out->fault_at = at - text;
                return fault;
            }
            out->lines[out->rows++] = line;
        }
        while (*at != '\n' && *at != '\r') at++;
        at += 1 + (at[0] == '\r' && at[1] == '\n');
    }
    return LIBSVM_OK;
}
