#include "flow/sql_access.h"

#include "base/text.h"
#include "flow/sql_text.h"

typedef enum { IN_EXPRESSION, IN_WITH, IN_QUERY, IN_FROM } clause;

/* What is known inside one pair of brackets. */
typedef struct level {
    clause clause;
    size_t first_access;
    size_t target; /* The access of the table that is written, from 1. */
} level;

typedef struct scanner {
    const txf_statement *statement;
    const char *at;
    txf_bytes word, previous; /* In small letters. */
    TXF_LIST(level) levels;
    TXF_LIST(txf_bytes) aliases; /* That WITH has defined. */
    txf_accesses *out;
    txf_arena *arena;
} scanner;

static txf_bytes take(scanner *s) {
    txf_bytes word = txf_sql_next_word(&s->at);
    char *small = txf_arena_text(s->arena, word);
    for (char *at = small; *at && small[0] != '"' && small[0] != '\''; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at | 0x20 : *at);
    return (txf_bytes){small, word.size};
}

static bool is_next(scanner *s, const char *words) {
    const char *at = s->at;
    bool found = txf_is_one_of(take(s), words);
    s->at = at;
    return found;
}

static bool is_name(txf_bytes word) {
    char first = word.data[0];
    return txf_is_name_start(first) || (unsigned char)first >= 0x80 || first == '"';
}

static level *top(const scanner *s) {
    return &s->levels.items[s->levels.count - 1];
}

static void open_level(scanner *s, clause inside) {
    *TXF_APPEND(s->levels) = (level){inside, s->out->count};
}

/* Gives the access's place from 1, or 0 if no table comes next. */
static size_t read_table(scanner *s, unsigned privileges) {
    while (is_next(s, "only lateral table") || (privileges == TXF_SELECT && is_next(s, "(")))
        if (txf_bytes_is(take(s), "("))
            open_level(s, IN_FROM);
    const char *start = s->at;
    txf_bytes name = take(s);
    if (!is_name(name) || txf_is_one_of(name, "select values with rows")) {
        s->at = start;
        return 0;
    }
    for (txf_bytes part; is_next(s, ".") && take(s).size && is_name(part = take(s));)
        name = txf_bytes_of(txf_arena_printf(s->arena, "%s.%s", name.data, part.data));
    bool is_table = !(privileges == TXF_SELECT && is_next(s, "(")) && !txf_bytes_start_with(name, TXF_LITERAL("pg_")) &&
                    !txf_bytes_start_with(name, TXF_LITERAL("information_schema."));
    for (size_t i = 0; i < s->aliases.count && privileges == TXF_SELECT; i++)
        is_table &= !txf_bytes_equal(s->aliases.items[i], name);
    if (!is_table)
        return 0;
    *TXF_APPEND(*s->out) = (txf_access){name.data, privileges, s->statement};
    return s->out->count;
}

static void add_to_target(const scanner *s, unsigned privileges) {
    if (top(s)->target)
        s->out->items[top(s)->target - 1].privileges |= privileges;
}

static void read_target(scanner *s, unsigned privileges) {
    if (is_next(s, "into from"))
        take(s);
    size_t target = read_table(s, privileges);
    *top(s) = (level){IN_QUERY, s->out->count, target};
}

static void read_sequence(scanner *s) {
    take(s);
    const char *start = s->at;
    txf_bytes name = take(s);
    if (name.size > 2 && name.data[0] == '\'')
        *TXF_APPEND(*s->out) =
            (txf_access){txf_arena_text(s->arena, (txf_bytes){name.data + 1, name.size - 2}), TXF_USAGE, s->statement};
    else
        s->at = start;
}

/* Locking a row takes the privilege to update it. */
static void lock_rows(const scanner *s) {
    for (size_t i = top(s)->first_access; i < s->out->count; i++)
        if (s->out->items[i].privileges == TXF_SELECT)
            s->out->items[i].privileges |= TXF_UPDATE;
}

static bool read_verb(scanner *s) {
    static const struct {
        const char *word;
        unsigned privileges;
    } verbs[] = {{"insert", TXF_INSERT},
                 {"update", TXF_UPDATE | TXF_SELECT},
                 {"delete", TXF_DELETE},
                 {"merge", TXF_SELECT},
                 {"truncate", TXF_TRUNCATE}};
    for (size_t i = 0; i < TXF_COUNT(verbs); i++) {
        if (!txf_bytes_is(s->word, verbs[i].word))
            continue;
        if (txf_is_one_of(s->previous, "do then"))
            add_to_target(s, verbs[i].privileges);
        else if (s->previous.size == 0 || txf_bytes_is(s->previous, ")") ||
                 (txf_bytes_is(s->previous, "(") && !is_next(s, ", )")))
            read_target(s, verbs[i].privileges);
        return true;
    }
    return false;
}

static bool starts_table(const scanner *s) {
    if (txf_bytes_is(s->word, "from"))
        return top(s)->clause >= IN_QUERY && !txf_bytes_is(s->previous, "distinct");
    if (txf_bytes_is(s->word, "using"))
        return top(s)->target && top(s)->clause == IN_QUERY;
    return top(s)->clause == IN_FROM && txf_is_one_of(s->word, "join ,");
}

static void read_word(scanner *s) {
    txf_bytes word = s->word;
    if (txf_is_one_of(word, "where returning") || (txf_bytes_is(word, "conflict") && is_next(s, "( on")))
        add_to_target(s, TXF_SELECT);
    if (txf_bytes_is(word, "for") && is_next(s, "update share no key"))
        lock_rows(s);

    if (txf_is_one_of(word, "( [")) {
        open_level(s, IN_EXPRESSION);
    } else if (txf_is_one_of(word, ") ]")) {
        s->levels.count -= s->levels.count > 1;
    } else if (txf_bytes_is(word, "with") ? !is_next(s, "ordinality time ties")
                                          : top(s)->clause == IN_WITH && txf_bytes_is(word, ",")) {
        top(s)->clause = IN_WITH;
        if (is_next(s, "recursive"))
            take(s);
        *TXF_APPEND(s->aliases) = take(s);
    } else if (starts_table(s)) {
        top(s)->clause = IN_FROM;
        read_table(s, TXF_SELECT);
    } else if (txf_is_one_of(word, "nextval currval") && is_next(s, "(")) {
        open_level(s, IN_EXPRESSION);
        read_sequence(s);
    } else if (!read_verb(s) && (txf_is_one_of(word, "select") ||
                                 (top(s)->clause != IN_EXPRESSION &&
                                  txf_is_one_of(word, "values where group having window order limit offset for "
                                                      "returning conflict set")))) {
        top(s)->clause = IN_QUERY;
    }
}

void txf_sql_find_accesses(txf_accesses *out, const txf_statement *statement, txf_arena *arena) {
    scanner s = {
        .statement = statement, .at = statement->text, .previous = TXF_LITERAL(""), .out = out, .arena = arena};
    open_level(&s, IN_EXPRESSION);
    for (; (s.word = take(&s)).size; s.previous = s.word)
        if (!txf_bytes_is(s.previous, "."))
            read_word(&s);
    free(s.levels.items);
    free(s.aliases.items);
}
