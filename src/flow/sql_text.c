#include "flow/sql_text.h"

#include "base/text.h"

typedef struct splitter {
    const char *at;
    txf_buffer text;
    TXF_LIST(txf_parameter) parameters;
    int brackets, parentheses;
    txf_arena *arena;
    txf_sql_lexer *lexer; /* May be NULL. */
    bool numbered;        /* Its parameters are $1, $2 and so on. */
} splitter;

static bool is_word_part(char c) {
    return txf_is_name_part(c) || c == '$' || (unsigned char)c >= 0x80;
}

/* Each skip_ function gives the end of what starts at `at`, or NULL if it has none. */
static const char *skip_quoted(const char *at, bool backslashes) {
    for (char quote = *at++; *at; at++) {
        if ((backslashes && at[0] == '\\' && at[1]) || (at[0] == quote && at[1] == quote))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return NULL;
}

static const char *skip_block_comment(const char *at) {
    for (int depth = 0; *at;) {
        int change = (at[0] == '/' && at[1] == '*') - (at[0] == '*' && at[1] == '/');
        at += change ? 2 : 1;
        depth += change;
        if (depth == 0)
            return at;
    }
    return NULL;
}

static const char *skip_dollar_quoted(const char *at) {
    size_t tag = 1;
    while (at[tag] != '$' && is_word_part(at[tag]))
        tag++;
    if (at[tag++] != '$')
        return at + 1;
    for (const char *close = at + tag; (close = strchr(close, '$')); close++)
        if (strncmp(close, at, tag) == 0)
            return close + tag;
    return NULL;
}

static const char *skip_token(const char *at) {
    if (*at == '\'' || *at == '"')
        return skip_quoted(at, false);
    if ((at[0] | 0x20) == 'e' && at[1] == '\'')
        return skip_quoted(at + 1, true);
    if (*at == '$')
        return skip_dollar_quoted(at);
    if (!is_word_part(*at))
        return at + (at[0] == ':' && at[1] == ':' ? 2 : 1);
    while (is_word_part(*at))
        at++;
    return at;
}

static txf_status read_parameter(splitter *s, txf_error *error) {
    txf_parameter parameter;
    const char *end = s->at + 1;
    if (!txf_path_parse(&parameter.path, &end, s->arena)) {
        end = skip_token(end);
        txf_error_set(error, TXF_INVALID, "", "unknown parameter %.*s",
                      TXF_SHOW(txf_bytes_between(s->at, end ? end : s->at + 1)));
        return txf_error_hint(error, "A parameter starts with :body, :raw, :key, :headers, :meta, :vars or :error.");
    }
    if (parameter.path.root == TXF_ROOT_HEADERS && end[0] == '-' && txf_is_name_start(end[1])) {
        txf_error_set(error, TXF_INVALID, "", "the hyphen after :%s is a minus", parameter.path.text);
        return txf_error_hint(error, "Write :headers[\"x-id\"], or put spaces around the minus.");
    }
    if (s->parameters.count == TXF_MAX_PARAMETERS)
        return txf_fail(error, TXF_INVALID, "a statement can have at most %d parameters", TXF_MAX_PARAMETERS);
    parameter.optional = *end == '?';
    *TXF_APPEND(s->parameters) = parameter;
    s->at = end + parameter.optional;
    bool glued = s->text.size && is_word_part(s->text.data[s->text.size - 1]);
    txf_buffer_printf(&s->text, "%s$%zu%s", glued ? " " : "", s->parameters.count, is_word_part(*s->at) ? " " : "");
    return TXF_OK;
}

static txf_status read_number(splitter *s, txf_error *error) {
    char *end;
    unsigned long number = strtoul(s->at + 1, &end, 10);
    if (number == 0 || number > TXF_MAX_PARAMETERS)
        return txf_fail(error, TXF_INVALID, "parameters are numbered from 1 to at most %d", TXF_MAX_PARAMETERS);
    while (s->parameters.count < number)
        *TXF_APPEND(s->parameters) = (txf_parameter){.path.root = TXF_ROOT_RAW};
    txf_buffer_add(&s->text, txf_bytes_between(s->at, end));
    s->at = end;
    return TXF_OK;
}

/* What is no comment to every database that the lexer may serve stays in the text, unless it would hide the verb. */
static const char *skip_with_lexer(const splitter *s, bool *comment) {
    const char *end = s->lexer(s->at);
    bool is_run = s->at[0] == '/' && s->at[1] == '*' && (s->at[2] == '!' || s->at[2] == 'M');
    *comment =
        s->at[0] == '#' ? txf_trim(txf_buffer_bytes(&s->text)).size == 0 : *comment && !is_run && end != s->at + 1;
    return end;
}

static txf_status read_token(splitter *s, txf_error *error) {
    const char *at = s->at;
    if (s->numbered && at[0] == '$' && txf_is_digit(at[1]))
        return read_number(s, error);
    if (!s->numbered && at[0] == ':' && txf_is_name_start(at[1])) {
        const char *word_end = skip_token(at + 1);
        bool is_slice =
            s->brackets > 0 && word_end && txf_root_named(txf_bytes_between(at + 1, word_end)) == TXF_ROOT_NONE;
        if (!is_slice)
            return read_parameter(s, error);
    }
    if (at[0] == '$' && (txf_is_digit(at[1]) || at[1] == '{')) {
        txf_error_set(error, TXF_INVALID, "", "SQL cannot have %s",
                      at[1] == '{' ? "${...} in it" : "numbered parameters");
        return txf_error_hint(error, "Bind values by name, as in :body.id or :vars.x.");
    }
    bool line_comment = at[0] == '-' && at[1] == '-';
    bool comment = line_comment || (at[0] == '/' && at[1] == '*');
    const char *end = s->lexer       ? skip_with_lexer(s, &comment)
                      : line_comment ? at + strcspn(at, "\r\n")
                      : comment      ? skip_block_comment(at)
                                     : skip_token(at);
    if (!end) {
        txf_error_set(error, TXF_INVALID, "", "the SQL has a %s that is not closed", comment ? "comment" : "quote");
        return txf_error_hint(error, "It starts at: %.40s", at);
    }
    s->brackets += (*at == '[') - (*at == ']');
    s->parentheses += (*at == '(') - (*at == ')');
    txf_buffer_add(&s->text, comment ? TXF_LITERAL(" ") : txf_bytes_between(at, end));
    s->at = end;
    return TXF_OK;
}

txf_bytes txf_sql_next_word(const char **at) {
    *at += strspn(*at, " \t\r\n");
    const char *start = *at;
    const char *end = *start ? skip_token(start) : start;
    *at = end ? end : start + strlen(start);
    return txf_bytes_between(start, *at);
}

static bool is_word(txf_bytes word, const char *wanted) {
    return txf_equal_ignoring_case(word, txf_bytes_of(wanted));
}

static txf_bytes table_name(const char **at) {
    txf_bytes name = txf_sql_next_word(at);
    *at += **at == '.';
    return (*at)[-1] == '.' ? txf_sql_next_word(at) : name;
}

/* A guess, for warnings only: the first table that the statement writes or locks. */
static void find_target(txf_parsed_sql *sql) {
    txf_bytes last = TXF_NULL_BYTES;
    txf_bytes read = TXF_NULL_BYTES;
    const char *at = sql->statement.text;
    for (txf_bytes word; !sql->target.data && (word = txf_sql_next_word(&at)).size; last = word) {
        if (is_word(word, "update") && is_word(last, "for"))
            sql->target = read;
        else if (is_word(word, "update") || is_word(word, "into") || (is_word(word, "from") && is_word(last, "delete")))
            sql->target = table_name(&at);
        else if (is_word(word, "from"))
            read = table_name(&at);
    }
    sql->only_inserts =
        strncasecmp(sql->statement.text, "insert", 6) == 0 && !strcasestr(sql->statement.text, "conflict");
}

static txf_status finish_statement(splitter *s, txf_parsed_sql **out, const char *place, txf_error *error) {
    txf_bytes text = txf_trim(txf_buffer_bytes(&s->text));
    if (text.size == 0)
        return TXF_OK;
    char *kinds = txf_arena_zeroed(s->arena, s->parameters.count + 1);
    for (size_t i = 0; i < s->parameters.count; i++) {
        const txf_path *path = &s->parameters.items[i].path;
        bool is_header = path->root == TXF_ROOT_HEADERS && path->depth;
        kinds[i] =
            path->root == TXF_ROOT_RAW || path->root == TXF_ROOT_KEY || is_header || path->depth == 0 ? 'b' : 't';
    }
    *out = txf_arena_take(s->arena, sizeof **out);
    **out = (txf_parsed_sql){
        .statement = {.text = txf_arena_text(s->arena, text), .parameters = kinds, .place = place},
        .parameters = txf_arena_clone(s->arena, s->parameters.items, s->parameters.count * sizeof(txf_parameter)),
        .parameter_count = s->parameters.count,
    };
    s->text.size = s->parameters.count = 0;
    find_target(*out);

    char verb[16] = "";
    for (size_t i = 0; i < TXF_MIN(text.size, sizeof verb - 1) && txf_is_name_start(text.data[i]); i++)
        verb[i] = (char)(text.data[i] | 0x20);
    if (!txf_is_one_of(txf_bytes_of(verb), "begin start commit end rollback abort savepoint release prepare deallocate "
                                           "discard copy xa"))
        return TXF_OK;
    txf_error_set(error, TXF_INVALID, "", "the SQL cannot use %.*s: txflow runs the transaction and the connection",
                  (int)strlen(verb), text.data);
    return txf_error_hint(error, "Remove it.");
}

static txf_status split(splitter s, txf_parsed_sql **out, const char *place, txf_error *error) {
    txf_status status = TXF_OK;
    *out = NULL;
    while (status == TXF_OK) {
        if (*s.at && (*s.at != ';' || s.parentheses > 0)) {
            status = read_token(&s, error);
            continue;
        }
        status = finish_statement(&s, out, place, error);
        out = *out ? &(*out)->next : out;
        if (!*s.at++)
            break;
    }
    txf_buffer_free(&s.text);
    free(s.parameters.items);
    return status ? txf_error_place(error, place) : TXF_OK;
}

txf_status txf_sql_parse(txf_parsed_sql **out, const char *text, const char *place, txf_arena *arena,
                         txf_error *error) {
    return split((splitter){.at = text, .arena = arena}, out, place, error);
}

txf_status txf_sql_parse_numbered(txf_parsed_sql **out, const char *text, txf_sql_lexer *lexer, const char *place,
                                  txf_arena *arena, txf_error *error) {
    return split((splitter){.at = text, .arena = arena, .lexer = lexer, .numbered = true}, out, place, error);
}

txf_status txf_load_sql(txf_loader *loader, const txf_node *node, txf_resource *database, txf_parsed_sql **out,
                        txf_error *error) {
    const char *text;
    TXF_RETURN_ON_ERROR(txf_node_code(node, "the SQL", true, &text, error));
    splitter reader = {.at = text, .arena = loader->arena, .lexer = database->type->skip_sql_token};
    TXF_RETURN_ON_ERROR(split(reader, out, node->place, error));
    if (!*out)
        return txf_refuse(error, node, "Give it a statement, or remove it.", "the SQL is empty");
    for (const txf_parsed_sql *sql = *out; sql; sql = sql->next) {
        *TXF_APPEND(loader->flow->uses) = (txf_use){database, &sql->statement};
        txf_note_lock(loader, node, database, sql);
        for (size_t i = 0; i < sql->parameter_count; i++) {
            const txf_path *path = &sql->parameters[i].path;
            if (path->root == TXF_ROOT_ERROR && !loader->has_error)
                return txf_refuse(error, node, "Use it in a catch or in failure steps.", "there is no error here");
            if (path->root == TXF_ROOT_META && path->depth == 0)
                return txf_refuse(error, node, "Name one, as in :meta.id.", "meta can only be read by its fields");
        }
    }
    return TXF_OK;
}

/* It goes to the database as it is: a function's body can have statements of its own. */
txf_status txf_load_script(txf_loader *loader, const txf_node *node, const char *what, const char **out,
                           txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_code(node, what, true, out, error));
    txf_parsed_sql *sql = NULL;
    txf_error ignored; /* The database judges the syntax. */
    txf_sql_parse(&sql, *out, node->place, loader->arena, &ignored);
    for (; sql; sql = sql->next)
        if (strncasecmp(sql->statement.text, "begin", 5) == 0 || strncasecmp(sql->statement.text, "commit", 6) == 0)
            return txf_refuse(error, node, "Remove BEGIN and COMMIT.", "txflow runs the %s in a transaction of its own",
                              what);
    return TXF_OK;
}
