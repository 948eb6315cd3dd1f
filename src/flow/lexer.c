#include "flow/lexer.h"

#include "base/text.h"

/* Gives the end of a [[...]] or [==[...]==] that starts here, or NULL. */
static const char *skip_long_bracket(const char *at) {
    size_t level = *at == '[' ? strspn(at + 1, "=") : 0;
    if (*at != '[' || at[1 + level] != '[')
        return NULL;
    for (at += level + 2; *at; at++)
        if (*at == ']' && strspn(at + 1, "=") == level && at[1 + level] == ']')
            return at + level + 2;
    return at;
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n\v\f");
        if (at[0] != '-' || at[1] != '-')
            return at;
        const char *end = skip_long_bracket(at + 2);
        at = end ? end : at + strcspn(at, "\r\n");
    }
}

static const char *skip_quoted(const char *at) {
    char quote = *at++;
    while (*at && *at != quote)
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return *at ? at + 1 : at;
}

static const char *skip_number(const char *at) {
    const char *exponent = at[0] == '0' && (at[1] | 0x20) == 'x' ? "pP" : "eE";
    while (txf_is_name_part(*at) || *at == '.')
        at += strchr(exponent, *at) && (at[1] == '+' || at[1] == '-') ? 2 : 1;
    return at;
}

txf_token txf_lex(const char **at) {
    const char *start = skip_blanks(*at);
    const char *end = skip_long_bracket(start);
    txf_token token = {.kind = TXF_TOKEN_STRING};
    if (!*start) {
        token.kind = TXF_TOKEN_END;
        end = start;
    } else if (txf_is_name_start(*start)) {
        token.kind = TXF_TOKEN_NAME;
        for (end = start; txf_is_name_part(*end);)
            end++;
    } else if (txf_is_digit(start[0]) || (start[0] == '.' && txf_is_digit(start[1]))) {
        token.kind = TXF_TOKEN_NUMBER;
        end = skip_number(start);
    } else if (*start == '"' || *start == '\'') {
        end = skip_quoted(start);
    } else if (!end) {
        token.kind = TXF_TOKEN_SYMBOL;
        end = start + 1 + (start[1] && txf_is_one_of((txf_bytes){start, 2}, "== ~= <= >= // .. :: << >> != && ||"));
    }
    token.text = txf_bytes_between(start, end);
    *at = end;
    return token;
}
