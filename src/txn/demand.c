#include "txn/demand.h"

#include "base/text.h"

void txf_demand_free(txf_demand *demand) {
    free(demand->inputs.items);
    free(demand->statements.items);
    free(demand->accesses.items);
    free(demand->outputs.items);
    txf_arena_free(&demand->arena);
}

const char *txf_script_variable(txf_script *script, txf_demand *demand, const char *suffix, const char *meaning) {
    const char *resource = demand->resource->name;
    char *name = txf_arena_printf(&demand->arena, "%s%s_%s", txf_is_digit(resource[0]) ? "_" : "", resource, suffix);
    for (char *at = name; *at; at++)
        *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : txf_is_name_part(*at) ? *at : '_');
    const char *line = txf_arena_printf(&demand->arena, ": \"${%s:?%s}\"\n", name, meaning);
    if (!strstr(txf_buffer_text(&script->variables), line))
        txf_buffer_add_text(&script->variables, line);
    return name;
}

const char *txf_shell_word(const char *text, txf_arena *arena) {
    bool plain = text[0];
    txf_buffer word = {0};
    txf_buffer_add_char(&word, '\'');
    for (const char *at = text; *at; at++) {
        plain &= txf_is_name_part(*at) || strchr(".-:=/@", *at);
        txf_buffer_add(&word, *at == '\'' ? TXF_LITERAL("'\\''") : (txf_bytes){at, 1});
    }
    txf_buffer_add_char(&word, '\'');
    const char *quoted = txf_buffer_finish(&word, arena).data;
    return plain ? text : quoted;
}
