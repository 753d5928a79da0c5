/* Writes floats as text. With printf, writing a model takes longer than training it. */
#include <math.h>
#include <string.h>

#include "kernels.h"

enum { DIGITS = 9, MOST_POWER = 54 };

/* Writes a finite value. `tens[k]` is 10^k, for k from -MOST_POWER to MOST_POWER. */
static char *format_number(char *out, float value, const double *tens) {
    if (value == 0) {
        *out = '0';
        return out + 1;
    }
    if (value < 0) *out++ = '-';
    double size = fabs(value);
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    /* This multiplies the binary exponent by log10(2), which is right or one too small. */
    int power = ((int)(bits >> 52) - 1023) * 78913 >> 18;
    power += size * tens[DIGITS - 1 - power] >= 999999999.5;
    uint32_t whole = (uint32_t)(size * tens[DIGITS - 1 - power] + 0.5);

    char digits[DIGITS];
    int count = DIGITS;
    for (int k = DIGITS - 1; k >= 0; k--, whole /= 10) digits[k] = (char)('0' + whole % 10);
    while (digits[count - 1] == '0') count--;

    int plain = power >= -4 && power < DIGITS, point = plain ? power + 1 : 1;
    if (point <= 0) {
        *out++ = '0', *out++ = '.';
        for (int k = point; k < 0; k++) *out++ = '0';
    }
    for (int k = 0; k < count || k < point; k++) {
        if (k == point && k > 0) *out++ = '.';
        *out++ = digits[k];
    }
    if (!plain) {
        *out++ = 'e', *out++ = power < 0 ? '-' : '+';
        if (power < 0) power = -power;
        *out++ = (char)('0' + power / 10), *out++ = (char)('0' + power % 10);
    }
    return out;
}

int64_t format_table(char *text, const float *table, int64_t rows, int32_t columns) {
    double tens[2 * MOST_POWER + 1];
    for (int k = -MOST_POWER; k <= MOST_POWER; k++) tens[MOST_POWER + k] = pow(10, k);
    char *out = text;
    for (int64_t row = 0; row < rows; row++) {
        for (int32_t k = 0; k < columns; k++) {
            out = format_number(out, *table++, tens + MOST_POWER);
            *out++ = ' ';
        }
        *out++ = '\n';
    }
    return out - text;
}
