/* The router's Java regular expression and replacement, as a topic's template.
 *
 * A Lua pattern matches the same as long as only single characters repeat and there are no alternatives. */
#include "app/import/connector.h"

#include "base/text.h"

enum { MOST_GROUPS = 9 };

typedef struct translation {
    const char *at;
    txf_buffer pattern;
    txf_bytes names[MOST_GROUPS + 1];
    int groups;
} translation;

const char *txf_lua_string(const char *text, txf_arena *arena) {
    txf_buffer out = {0};
    txf_buffer_add_char(&out, '"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        txf_buffer_printf(&out, *at < ' ' || *at > '~' || strchr("\"\\#", *at) ? "\\%03u" : "%c", *at);
    txf_buffer_add_char(&out, '"');
    return txf_buffer_finish(&out, arena).data;
}

static bool add_literal(translation *self, char c) {
    txf_buffer_printf(&self->pattern, txf_is_name_part(c) ? "%c" : "%%%c", c);
    return c >= ' ' && c <= '~';
}

static bool add_escape(translation *self, bool in_set) {
    char c = *self->at;
    self->at += c != '\0';
    if (c && strchr("dDsS", c))
        txf_buffer_printf(&self->pattern, "%%%c", c);
    else if (c == 'w' || (c == 'W' && !in_set))
        txf_buffer_add_text(&self->pattern, in_set ? "%w_" : c == 'w' ? "[%w_]" : "[^%w_]");
    else
        return (c == '_' || !txf_is_name_part(c)) && add_literal(self, c);
    return true;
}

static bool add_set(translation *self) {
    txf_buffer_add_text(&self->pattern, *self->at == '^' ? "[^" : "[");
    self->at += *self->at == '^';
    do {
        const char *at = self->at;
        if (!*at || strchr("[]&", *at))
            return false;
        self->at++;
        if (*at != '\\' && at[1] == '-' && at[2] != ']') {
            if (!txf_is_name_part(at[0]) || !txf_is_name_part(at[2]))
                return false;
            txf_buffer_add(&self->pattern, (txf_bytes){at, 3});
            self->at += 2;
        } else if (!(*at == '\\' ? add_escape(self, true) : add_literal(self, *at))) {
            return false;
        }
    } while (*self->at != ']');
    txf_buffer_add_char(&self->pattern, *self->at++);
    return true;
}

static bool add_character(translation *self, char c) {
    size_t start = self->pattern.size;
    if (c == '.')
        txf_buffer_add_char(&self->pattern, c);
    else if (strchr("|*+?{^$", c) || !(c == '\\'  ? add_escape(self, false)
                                       : c == '[' ? add_set(self)
                                                  : add_literal(self, c)))
        return false;
    char repeat = *self->at;
    if (!repeat || !strchr("*+?", repeat))
        return true;
    bool lazy = *++self->at == '?' && repeat != '?';
    self->at += lazy;
    for (size_t end = self->pattern.size; lazy && repeat == '+' && start < end; start++)
        txf_buffer_add_char(&self->pattern, self->pattern.data[start]);
    txf_buffer_add_char(&self->pattern, (char)(lazy ? '-' : repeat));
    return true;
}

static bool open_group(translation *self) {
    if (++self->groups > MOST_GROUPS)
        return false;
    if (strncmp(self->at, "?<", 2) == 0 && txf_is_name_start(self->at[2])) {
        const char *end = strchrnul(self->at, '>');
        self->names[self->groups] = txf_bytes_between(self->at + 2, end);
        self->at = end + (*end != '\0');
    }
    txf_buffer_add_char(&self->pattern, '(');
    return *self->at != ')'; /* In Lua that captures a position. */
}

static bool translate(translation *self) {
    int depth = 0;
    self->at += *self->at == '^';
    while (*self->at && strcmp(self->at, "$") != 0) {
        char c = *self->at++;
        depth += (c == '(') - (c == ')');
        if (c == ')')
            txf_buffer_add_char(&self->pattern, c);
        if (depth < 0 || (c != ')' && !(c == '(' ? open_group(self) : add_character(self, c))))
            return false;
    }
    return depth == 0;
}

/* Reads what follows a dollar sign. Gives the number of the group, or -1. */
static int read_group(const translation *self, const char **at) {
    if (txf_is_digit(**at))
        return **at - '0' <= self->groups ? *(*at)++ - '0' : -1;
    const char *end = **at == '{' ? strchr(*at, '}') : NULL;
    for (int group = 1; end && end > *at + 1 && group <= self->groups; group++) {
        if (txf_bytes_equal(self->names[group], txf_bytes_between(*at + 1, end))) {
            *at = end + 1;
            return group;
        }
    }
    return -1;
}

/* With `whole`, every group is that text. Otherwise it writes a replacement for gsub. */
static bool add_replacement(const translation *self, const char *at, const char *whole, txf_buffer *out) {
    while (*at) {
        char c = *at++;
        if (c == '\\' && *at) {
            c = *at++;
        } else if (c == '$') {
            int group = read_group(self, &at);
            if (group < 0)
                return false;
            txf_buffer_add(out, whole ? txf_bytes_of(whole) : (txf_bytes){(const char[]){'%', (char)('0' + group)}, 2});
            continue;
        }
        if (!txf_is_name_part(c) && c != '.' && c != '-') /* No topic has it. */
            return false;
        txf_buffer_add_char(out, c);
    }
    return true;
}

const char *txf_import_route(const char *column, const char *regex, const char *replacement, txf_arena *arena) {
    translation self = {.at = regex};
    bool possible = translate(&self);
    const char *pattern = txf_buffer_finish(&self.pattern, arena).data;
    bool takes_all = txf_is_one_of(txf_bytes_of(pattern), "(.*) .* (.+) .+");
    txf_buffer text = {0};
    possible = possible && add_replacement(&self, replacement,
                                           takes_all ? txf_arena_printf(arena, "{{ %s }}", column) : NULL, &text);
    const char *topic = txf_buffer_finish(&text, arena).data;
    if (!possible || takes_all)
        return possible ? topic : NULL;
    /* Java checks that all of the value matches, and then replaces the first match, which can be shorter. */
    return txf_arena_printf(arena, "{{ string.find(%s, %s) and string.gsub(%s, %s, \"%s\", 1) or %s }}", column,
                            txf_lua_string(txf_arena_printf(arena, "^%s$", pattern), arena), column,
                            txf_lua_string(txf_arena_printf(arena, "^%s%s", pattern, self.at), arena), topic, column);
}
