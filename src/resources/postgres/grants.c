#include "resources/postgres/grants.h"

#include "base/text.h"
#include "resources/postgres/driver.h"
#include "resources/postgres/outbox.h"
#include "store/outbox.h"

static void add_outbox(txf_demand *demand, const txf_input_spec *spec) {
    const txf_outbox_config *config = spec->config;
    txf_cleanup cleanup = txf_outbox_cleanup(config);
    unsigned privileges = cleanup == TXF_CLEANUP_DELETE ? TXF_DELETE : cleanup == TXF_CLEANUP_MARK ? TXF_UPDATE : 0;
    if (privileges || config->mode == TXF_OUTBOX_POLL || config->snapshot == TXF_SNAPSHOT_INITIAL)
        *TXF_APPEND(demand->accesses) = (txf_access){spec->name, privileges | TXF_SELECT};
}

void txf_pg_complete_demand(txf_demand *demand) {
    static const char opening[] = "CREATE TABLE IF NOT EXISTS ";
    for (const char *at = txf_pg_dialect.create_tables; (at = strstr(at, opening));) {
        at += strlen(opening);
        const char *table = txf_arena_text(&demand->arena, (txf_bytes){at, strcspn(at, " ")});
        unsigned writes = strcmp(table, "txflow_schema") == 0 ? 0 : TXF_INSERT | TXF_UPDATE | TXF_DELETE;
        *TXF_APPEND(demand->accesses) = (txf_access){table, TXF_SELECT | writes};
    }
    for (size_t i = 0; i < demand->inputs.count; i++)
        if (demand->inputs.items[i]->type == &txf_pg_outbox_type)
            add_outbox(demand, demand->inputs.items[i]);
}

const char *txf_pg_privileges(unsigned privileges, txf_arena *arena) {
    static const char *const names[] = {"SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "USAGE"};
    txf_buffer text = {0};
    for (size_t i = 0; i < TXF_COUNT(names); i++)
        if (privileges & 1U << i)
            txf_buffer_printf(&text, "%s%s", text.size ? ", " : "", names[i]);
    return txf_buffer_finish(&text, arena).data;
}

const char *txf_pg_table_name(const char *name, txf_arena *arena) {
    bool quoted = false;
    bool plain = true;
    for (const char *at = name; *at; at++) {
        quoted ^= *at == '"';
        plain &= quoted || txf_is_name_part(*at) || *at == '"' || *at == '.' || (unsigned char)*at >= 0x80 ||
                 (*at == '$' && at > name && txf_is_name_part(at[-1]));
    }
    return plain && !quoted ? name : txf_pg_identifier(name, arena);
}

const char *txf_pg_grant(const txf_access *access, const char *role, txf_arena *arena) {
    return txf_arena_printf(arena, "GRANT %s ON %s%s TO %s;", txf_pg_privileges(access->privileges, arena),
                            access->privileges == TXF_USAGE ? "SEQUENCE " : "", txf_pg_table_name(access->table, arena),
                            txf_pg_identifier(role, arena));
}
