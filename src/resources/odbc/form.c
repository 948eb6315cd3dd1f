#include "resources/odbc/form.h"

#include "base/text.h"
#include "resources/odbc/text.h"

static char next_sign(const char *at) {
    txf_bytes token = txf_odbc_next_token(&at);
    return token.size == 1 ? token.data[0] : '\0';
}

static txf_odbc_piece read_piece(txf_odbc_form *form, const char **at) {
    txf_odbc_piece piece = {0};
    const char *from = *at;
    txf_bytes token = txf_odbc_next_token(at);
    bool inserts = txf_odbc_is_word(token, "insert replace");
    bool in_values = false;
    txf_bytes last[2] = {0};
    for (int depth = 0; token.size && (token.data[0] != ';' || form->statement->place);
         last[1] = last[0], last[0] = token, token = txf_odbc_next_token(at)) {
        depth += (token.data[0] == '(') - (token.data[0] == ')');
        form->has_stray_marker |= token.data[0] == '?';
        form->writes |= txf_odbc_is_word(token, "insert replace update delete call");
        if (depth == 0 && txf_is_name_start(token.data[0])) {
            in_values =
                inserts && !piece.takes_arrays && txf_odbc_is_word(token, "values value") && !piece.markers.count;
            piece.takes_arrays |= in_values;
        }
        inserts &= !txf_odbc_is_word(token, "select returning last_insert_id row_count @");
        int64_t number = 0;
        if (token.data[0] != '$' || !txf_parse_integer((txf_bytes){token.data + 1, token.size - 1}, &number))
            continue;
        if (number < 1 || (size_t)number > strlen(form->statement->parameters)) {
            form->has_stray_marker = true;
            continue;
        }
        bool alone = txf_odbc_is_word(last[0], "( ,") && (next_sign(*at) == ',' || next_sign(*at) == ')');
        *TXF_APPEND(piece.markers) = (txf_odbc_marker){
            .before = txf_bytes_between(from, token.data),
            .argument = (size_t)number - 1,
            .is_stored = in_values && depth == 1 && alone,
            .is_list = form->statement->parameters[number - 1] == 'l' && txf_odbc_is_word(last[1], "in"),
        };
        inserts &= in_values;
        from = *at;
    }
    piece.takes_arrays &= inserts && piece.markers.count;
    piece.rest = txf_bytes_between(from, token.data);
    return piece;
}

/* MariaDB's driver looks for markers by rules of its own, in which 5--3 has a comment. So it is shown none. */
static void add_without_line_comments(txf_buffer *out, const char *at) {
    for (const char *end; *at; at = end) {
        end = txf_odbc_skip_token(at);
        end = end ? end : at + strlen(at);
        if (!txf_odbc_starts_line_comment(at))
            txf_buffer_add(out, txf_bytes_between(at, end));
        if (at[0] == '-' && at[1] == '-')
            txf_buffer_add_char(out, ' ');
    }
}

/* The driver does not expect rows from these, and loses its place in the stream. From a block it does. */
static bool needs_block(const char *at) {
    txf_bytes verb = txf_odbc_next_token(&at);
    for (txf_bytes token; txf_odbc_is_word(verb, "delete") && (token = txf_odbc_next_token(&at)).size;)
        if (txf_odbc_is_word(token, "returning"))
            return true;
    return txf_odbc_is_word(verb, "values");
}

txf_odbc_form *txf_odbc_form_new(const txf_statement *statement, bool for_mariadb) {
    txf_odbc_form *form = txf_alloc(sizeof *form);
    form->statement = statement;
    bool in_block = for_mariadb && needs_block(statement->text);
    txf_buffer_add_text(&form->text, in_block ? "BEGIN NOT ATOMIC " : "");
    (for_mariadb ? add_without_line_comments : txf_buffer_add_text)(&form->text, statement->text);
    txf_buffer_add_text(&form->text, in_block ? "; END" : "");
    const char *at = txf_buffer_text(&form->text);
    do {
        txf_odbc_piece piece = read_piece(form, &at);
        *TXF_APPEND(form->pieces) = piece;
    } while (*at);
    return form;
}

void txf_odbc_form_free(txf_odbc_form *form) {
    for (size_t i = 0; i < form->pieces.count; i++)
        free(form->pieces.items[i].markers.items);
    free(form->pieces.items);
    txf_buffer_free(&form->text);
    free(form);
}

const char *txf_odbc_piece_text(const txf_odbc_piece *piece, txf_arena *arena) {
    txf_buffer text = {0};
    for (size_t i = 0; i < piece->markers.count; i++) {
        txf_buffer_add(&text, piece->markers.items[i].before);
        txf_buffer_add_char(&text, '?');
    }
    txf_buffer_add(&text, piece->rest);
    return txf_buffer_finish(&text, arena).data;
}

/* The names between the verb and the values or the condition. The written tables are among them. */
static const char *list_targets(const char *at, txf_arena *arena) {
    txf_buffer names = {0};
    bool writes = txf_odbc_is_word(txf_odbc_next_token(&at), "insert replace update delete");
    for (txf_bytes token; writes && (token = txf_odbc_next_token(&at)).size &&
                          !txf_odbc_is_word(token, "( set values value select where");) {
        bool quoted = token.data[0] == '`' && token.size > 2;
        txf_buffer_add_text(&names, names.size ? ", " : "");
        txf_odbc_add_literal(&names, quoted ? (txf_bytes){token.data + 1, token.size - 2} : token);
    }
    return txf_buffer_finish(&names, arena).data;
}

static txf_status check_engines(txf_odbc *db, const char *text, txf_arena *arena, txf_error *error) {
    const char *names = list_targets(text, arena);
    txf_rows rows = {0};
    if (names[0])
        TXF_RETURN_ON_ERROR(txf_odbc_exec(db, &rows, arena, error,
                                          "SELECT table_name, engine FROM information_schema.tables "
                                          "JOIN information_schema.engines USING (engine) WHERE transactions <> 'YES' "
                                          "AND table_schema IN (DATABASE(), %s) AND table_name IN (%s)",
                                          names, names));
    if (rows.count == 0)
        return TXF_OK;
    txf_error_set(error, TXF_BLOCKED, "", "table \"%s\" of database \"%s\" has the engine %s, which cannot roll back",
                  txf_cell(&rows, 0, 0).data, db->resource->name, txf_cell(&rows, 0, 1).data);
    return txf_error_hint(error, "Run: ALTER TABLE `%s` ENGINE = InnoDB;", txf_cell(&rows, 0, 0).data);
}

txf_status txf_odbc_vet(txf_odbc *db, const txf_odbc_form *form, txf_error *error) {
    if (form->has_stray_marker)
        return txf_fail(error, TXF_BLOCKED, "the SQL has a parameter that is not a path such as :body.id");
    txf_arena arena = {0};
    txf_status status = db->is_mariadb ? check_engines(db, form->statement->text, &arena, error) : TXF_OK;
    txf_arena_free(&arena);
    return status;
}
