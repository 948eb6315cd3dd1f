#include "resources/odbc/text.h"

#include "base/text.h"

#define SPACE " \t\r\n"

static bool is_word_part(char c) {
    return txf_is_name_part(c) || c == '$' || (unsigned char)c >= 0x80;
}

/* 5--3 is a subtraction. */
bool txf_odbc_starts_line_comment(const char *at) {
    return at[0] == '#' || (at[0] == '-' && at[1] == '-' && (unsigned char)at[2] <= ' ');
}

static const char *skip_quoted(const char *at) {
    for (char quote = *at++; *at; at++) {
        if ((quote != '`' && at[0] == '\\' && at[1]) || (at[0] == quote && at[1] == quote))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return NULL;
}

const char *txf_odbc_skip_token(const char *at) {
    if (*at == '\'' || *at == '"' || *at == '`')
        return skip_quoted(at);
    if (txf_odbc_starts_line_comment(at))
        return at + strcspn(at, "\n");
    if (at[0] == '/' && at[1] == '*') {
        const char *close = strstr(at + 2, "*/");
        return close ? close + 2 : NULL;
    }
    if (at[0] == ':' && at[1] == ':') /* Another database's cast. */
        return at + 2;
    if (!is_word_part(*at))
        return at + (*at != '\0');
    while (is_word_part(*at))
        at++;
    return at;
}

txf_bytes txf_odbc_next_token(const char **at) {
    for (;;) {
        const char *start = *at + strspn(*at, SPACE);
        const char *end = txf_odbc_skip_token(start);
        *at = end ? end : start + strlen(start);
        if (!txf_odbc_starts_line_comment(start) && !(start[0] == '/' && start[1] == '*'))
            return txf_bytes_between(start, *at);
    }
}

txf_bytes txf_odbc_next_statement(const char **at) {
    txf_bytes token = txf_odbc_next_token(at);
    const char *start = token.data;
    while (token.size && token.data[0] != ';')
        token = txf_odbc_next_token(at);
    return txf_bytes_between(start, token.data);
}

bool txf_odbc_is_word(txf_bytes token, const char *words) {
    char lower[24];
    if (token.size == 0 || token.size > sizeof lower)
        return false;
    for (size_t i = 0; i < token.size; i++)
        lower[i] = (char)(token.data[i] >= 'A' && token.data[i] <= 'Z' ? token.data[i] | 0x20 : token.data[i]);
    return txf_is_one_of((txf_bytes){lower, token.size}, words);
}

void txf_odbc_add_literal(txf_buffer *out, txf_bytes value) {
    txf_buffer_add_text(out, txf_utf8_valid(value) ? "_utf8mb4 X'" : "X'");
    txf_add_hex(out, value);
    txf_buffer_add_char(out, '\'');
}

const char *txf_odbc_literal(txf_bytes value, txf_arena *arena) {
    txf_buffer out = {0};
    txf_odbc_add_literal(&out, value);
    return txf_buffer_finish(&out, arena).data;
}

bool txf_odbc_next_setting(const char **at, txf_bytes *key, txf_bytes *value) {
    const char *equals = *at + strcspn(*at, "=;");
    *key = txf_trim(txf_bytes_between(*at, equals));
    if (*equals != '=' || key->size == 0)
        return false;
    const char *start = equals + 1 + strspn(equals + 1, " ");
    const char *end = start + strcspn(start, ";");
    *value = txf_trim(txf_bytes_between(start, end));
    if (*start == '{') {
        for (end = start + 1; *end && (end[0] != '}' || end[1] == '}');)
            end += *end == '}' ? 2 : 1;
        if (!*end)
            return false;
        *value = txf_bytes_between(start + 1, end);
        end += 1 + strspn(end + 1, SPACE);
    }
    *at = end + strspn(end, ";" SPACE);
    return *end == ';' || !*end;
}
