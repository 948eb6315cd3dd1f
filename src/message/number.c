#include "message/number.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

txf_number txf_number_parse(txf_bytes text, txf_arena *arena) {
    txf_number number = {0};
    number.is_integer = txf_parse_integer(text, &number.integer);
    number.real = number.is_integer ? (double)number.integer : strtod(txf_arena_text(arena, text), NULL);
    return number;
}

txf_bytes txf_number_format(double real, txf_arena *arena) {
    if (!isfinite(real))
        return TXF_NULL_BYTES;
    if (fabs(real) < 1e15 && real == (double)(int64_t)real) /* 10 / 2 is 5, which an integer column takes. */
        return txf_arena_integer(arena, (int64_t)real);
    char text[32];
    /* A program's own thread comes here, for a query's result. This locale costs no allocation. */
    locale_t callers = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    freelocale(uselocale(callers));
    return txf_arena_copy(arena, txf_bytes_of(text));
}

static int significant_digits(txf_bytes text) {
    int seen = 0;
    int significant = 0;
    for (size_t i = 0; i < text.size && (text.data[i] | 0x20) != 'e'; i++) {
        seen += txf_is_digit(text.data[i]) && (seen || text.data[i] != '0');
        if (text.data[i] >= '1' && text.data[i] <= '9')
            significant = seen;
    }
    return significant;
}

bool txf_number_is_inexact(txf_bytes text) {
    return significant_digits(text) > DBL_DIG;
}

bool txf_number_fits_double(txf_bytes text, double real) {
    int digits = significant_digits(text);
    if (digits == 0 || !isnormal(real) || digits <= DBL_DIG || digits > DBL_DECIMAL_DIG)
        return digits == 0 || (isnormal(real) && digits <= DBL_DIG);
    char printed[32];
    snprintf(printed, sizeof printed, "%.*e", digits - 1, fabs(real));
    const char *at = text.data + strspn(text.data, "-0.");
    for (const char *digit = printed; *digit != 'e'; digit++) {
        at += *at == '.';
        if (*digit != '.' && *digit != *at++)
            return false;
    }
    return true;
}

bool txf_number_is_native(txf_bytes text, txf_number number) {
    if (number.is_integer)
        return true;
    size_t digits = text.data[0] == '-';
    while (digits < text.size && txf_is_digit(text.data[digits]))
        digits++;
    return digits < text.size && txf_number_fits_double(text, number.real);
}
