/* The SQL with which an administrator prepares a database, for psql. */
#include "resources/postgres/grants.h"

#include "resources/postgres/driver.h"
#include "resources/postgres/outbox.h"

typedef struct writer {
    txf_demand *demand;
    txf_arena *arena;
    txf_buffer sql;
    const char *role, *database;
    const char *role_name, *role_text; /* As an identifier, and as a literal. */
} writer;

static const char *find_setting(PQconninfoOption *settings, const char *key, txf_arena *arena) {
    const char *found = NULL;
    for (const PQconninfoOption *setting = settings; setting && setting->keyword; setting++)
        if (setting->val && strcmp(setting->keyword, key) == 0)
            found = txf_arena_text(arena, txf_bytes_of(setting->val));
    PQconninfoFree(settings);
    return found;
}

static const char *setting_of(const char *url, const char *key, const char *fallback, txf_arena *arena) {
    const char *found = find_setting(PQconninfoParse(url, NULL), key, arena);
    found = found ? found : find_setting(PQconndefaults(), key, arena);
    return found ? found : fallback;
}

static void write_role(writer *self) {
    txf_buffer_printf(&self->sql,
                      "-- A new role still needs its password.\n"
                      "SELECT format('CREATE ROLE %%I LOGIN', %s)\n"
                      "  WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = %s) \\gexec\n"
                      "SELECT format('GRANT CONNECT ON DATABASE %%I TO %%I', current_database(), %s) \\gexec\n",
                      self->role_text, self->role_text, self->role_text);
}

static void write_schema(writer *self, const char *schema) {
    txf_buffer_printf(&self->sql,
                      "\n-- The resource's schema runs at every start, so the role must own what it creates.\n"
                      "SELECT format('GRANT USAGE, CREATE ON SCHEMA %%I TO %%I', current_schema(), %s) \\gexec\n"
                      "SET ROLE %s;\n%s\n;\nRESET ROLE;\n",
                      self->role_text, self->role_name, schema);
}

static void merge_accesses(txf_accesses *accesses) {
    for (txf_access *access = accesses->items; access < accesses->items + accesses->count; access++) {
        for (txf_access *earlier = accesses->items; earlier < access && access->privileges; earlier++) {
            if (strcmp(earlier->table, access->table) == 0) {
                earlier->privileges |= access->privileges;
                access->privileges = 0;
            }
        }
    }
}

static void write_grants(writer *self) {
    txf_accesses *accesses = &self->demand->accesses;
    merge_accesses(accesses);
    txf_buffer tables = {0};
    txf_buffer filled = {0};
    txf_buffer_add_char(&self->sql, '\n');
    for (const txf_access *access = accesses->items; access < accesses->items + accesses->count; access++) {
        if (!access->privileges)
            continue;
        txf_buffer_printf(&self->sql, "%s\n", txf_pg_grant(access, self->role, self->arena));
        const char *name = txf_pg_literal(txf_pg_table_name(access->table, self->arena), self->arena);
        if (strncmp(access->table, "txflow_", strlen("txflow_")) != 0)
            txf_buffer_printf(&tables, ", %s", name);
        if (access->statement && access->privileges & TXF_INSERT)
            txf_buffer_printf(&filled, "%s%s", filled.size ? ", " : "", name);
    }
    txf_buffer_printf(&self->sql,
                      "SELECT DISTINCT format('GRANT USAGE ON SCHEMA %%s TO %%I', relnamespace::regnamespace, %s)\n"
                      "  FROM pg_class WHERE oid = ANY (ARRAY['txflow_schema'%s]::regclass[]) \\gexec\n",
                      self->role_text, txf_buffer_text(&tables));
    if (filled.size)
        txf_buffer_printf(
            &self->sql,
            "SELECT format('GRANT USAGE ON SEQUENCE %%s TO %%I', seq, %s)\n  " TXF_PG_FROM_DEFAULT_SEQUENCES
            "  WHERE adrelid = ANY (ARRAY[%s]::regclass[]) \\gexec\n",
            self->role_text, txf_buffer_text(&filled));
    txf_buffer_free(&tables);
    txf_buffer_free(&filled);
}

/* No line of the text may end the here-document. */
static void write_psql(writer *self, txf_script *script) {
    const char *sql = txf_buffer_finish(&self->sql, self->arena).data;
    const char *end = "END_OF_SQL";
    while (strstr(sql, end))
        end = txf_arena_printf(self->arena, "%s_", end);
    const char *url =
        txf_script_variable(script, self->demand, "ADMIN_URL", "a URL of the database, as an administrator");
    txf_buffer_printf(&script->commands, "\n# Database %s\npsql -X -q -v ON_ERROR_STOP=1 -d \"$%s\" <<'%s'\n%s%s\n",
                      self->demand->resource->name, url, end, sql, end);
}

void txf_pg_write_setup(txf_demand *demand, txf_script *script) {
    const txf_pg_config *config = demand->resource->config;
    writer self = {.demand = demand, .arena = &demand->arena};
    /* A pooler may want more than the role in its user name. */
    self.role = setting_of(config->direct_url ? config->direct_url : config->url, "user", "txflow", self.arena);
    self.database = setting_of(config->url, "dbname", self.role, self.arena);
    self.role_name = txf_pg_identifier(self.role, self.arena);
    self.role_text = txf_pg_literal(self.role, self.arena);
    txf_pg_complete_demand(demand);

    txf_buffer_add_text(&self.sql,
                        "SET standard_conforming_strings = on;\nSET client_min_messages = warning;\nBEGIN;\n");
    write_role(&self);
    txf_buffer_printf(&self.sql, "\n%s", txf_pg_dialect.create_tables);
    if (config->schema)
        write_schema(&self, config->schema);
    write_grants(&self);
    txf_buffer_add_text(&self.sql, "COMMIT;\n");
    for (size_t i = 0; i < demand->inputs.count; i++)
        if (demand->inputs.items[i]->type == &txf_pg_outbox_type)
            txf_pg_outbox_write_setup(demand->inputs.items[i], self.database, self.role, &self.sql, self.arena);
    write_psql(&self, script);
}
