/* The keys of the `outbox` input, and what `check` says of it. */
#include "resources/postgres/outbox.h"

#include "resources/postgres/slot.h"

#define OFFSET_PART(name, text)                                                                                        \
    { .key = #name, .type = TXF_OPTION_INTEGER, .offset = offsetof(txf_wal_config, take_over.name), .doc = (text) }

static const txf_option take_over_options[] = {
    OFFSET_PART(commit_lsn, "The transactions up to this LSN, in decimal, have been published."),
    OFFSET_PART(xid, "The transaction after them, if a part of it has been published."),
    OFFSET_PART(lsn, "The LSN of that part's last row."),
    OFFSET_PART(rows, "How many rows with that LSN are in the part. Defaults to 1."),
    {0},
};

static const txf_option options[] = {
    TXF_OUTBOX_OPTIONS("poll wal", "wal"),
    {.key = "snapshot",
     .type = TXF_OPTION_CHOICE,
     .offset = offsetof(txf_outbox_config, snapshot),
     .choices = "initial never",
     .fallback = "initial",
     .doc = "Whether rows from before the first start are read."},
    {.key = "slot",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, slot),
     .doc = "The replication slot. Defaults to a name made from the flow's and the database's."},
    {.key = "publication",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, publication),
     .doc = "The publication, with the same default."},
    {.key = "messages",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_wal_config, messages),
     .doc = "Also read what `pg_logical_emit_message` writes with this prefix: JSON with a member for each column."},
    {.key = "take_over",
     .type = TXF_OPTION_SWITCH,
     .offset = offsetof(txf_wal_config, take_over.wanted),
     .members = take_over_options,
     .doc = "The slot is another program's, and must exist at the first start. `txflow import` fills this in."},
    {.key = "debezium",
     .type = TXF_OPTION_SWITCH,
     .offset = offsetof(txf_wal_config, debezium.wanted),
     .members = txf_debezium_options,
     .doc = "Give each row the key, body and headers that Debezium would. See [moving from Debezium](debezium.md)."},
    {0},
};

static bool polls(const txf_input_spec *spec) {
    return ((const txf_outbox_config *)spec->config)->mode == TXF_OUTBOX_POLL;
}

static txf_status validate(const txf_input_spec *spec, txf_error *error) {
    const txf_wal_config *wal = spec->config;
    const char *wal_key = wal->messages           ? "messages"
                          : wal->take_over.wanted ? "take_over"
                          : wal->debezium.wanted  ? "debezium"
                                                  : NULL;
    if (polls(spec) && wal_key)
        return txf_fail(error, TXF_INVALID, "%s needs mode: wal", wal_key);
    if (wal->messages && wal->debezium.wanted)
        return txf_fail(error, TXF_INVALID, "debezium is for rows, and cannot be combined with messages");
    if (wal->debezium.envelope.count && wal->debezium.value == TXF_CONVERT_BYTES)
        return txf_fail(error, TXF_INVALID, "the converter bytes cannot write an envelope");
    if (polls(spec))
        return txf_poll_validate(spec, error);
    const txf_outbox_config *config = spec->config;
    const char *slot = config->slot;
    if (slot && (slot[strspn(slot, "abcdefghijklmnopqrstuvwxyz0123456789_")] || strlen(slot) >= TXF_PG_NAME_SIZE)) {
        txf_error_set(error, TXF_INVALID, "", "\"%s\" cannot be the name of a replication slot", slot);
        return txf_error_hint(error, "Use up to 63 small letters, digits and underscores.");
    }
    if (config->publication && strlen(config->publication) >= TXF_PG_NAME_SIZE)
        return txf_fail(error, TXF_INVALID, "the name of a publication can have at most 63 bytes");
    return TXF_OK;
}

static const char *reader_name(const txf_input_spec *spec) {
    return polls(spec) ? txf_poll_reader_name(spec) : ((const txf_outbox_config *)spec->config)->slot;
}

static txf_input *open_input(const txf_input_spec *spec) {
    return polls(spec) ? txf_poll_open(spec) : txf_pg_outbox_open(spec);
}

static void check_grants(txf_pg *pg, const txf_input_spec *spec, const txf_outbox_table *table,
                         txf_findings *findings) {
    const txf_outbox_config *config = spec->config;
    PGresult *result = NULL;
    txf_error error;
    if (txf_pg_exec(pg, &result, &error,
                    "SELECT has_table_privilege(oid, 'SELECT'), "
                    "  (pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')) "
                    "  OR EXISTS (SELECT FROM pg_publication_tables WHERE tablename = relname), relpersistence = 'p', "
                    "  (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::integer "
                    "  OR EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database()) "
                    "FROM pg_class WHERE oid = %u",
                    (unsigned)table->id)) {
        *TXF_APPEND(findings->problems) = error;
        return;
    }
    const char *problems[] = {
        config->snapshot == TXF_SNAPSHOT_INITIAL ? "the role lacks SELECT on it, which the snapshot needs" : NULL,
        "creating its publication needs the table's owner, with CREATE on the database",
        "it is unlogged, so its rows are not in the WAL",
        "every one of the server's max_replication_slots is in use",
    };
    for (int i = 0; i < (int)TXF_COUNT(problems); i++)
        if (problems[i] && PQntuples(result) && PQgetvalue(result, 0, i)[0] != 't')
            txf_error_set(TXF_APPEND(findings->problems), TXF_BLOCKED, "", "cannot read table \"%s\": %s", spec->name,
                          problems[i]);
    PQclear(result);
}

/* Leaves *table alone if it cannot be found. */
static void ask_server(const txf_input_spec *spec, txf_outbox_table *table, txf_findings *findings) {
    txf_pg pg;
    txf_error error;
    if (txf_pg_open(&pg, spec->resource, TXF_PG_SQL, &error)) {
        *TXF_APPEND(findings->problems) = error;
        return;
    }
    if (txf_outbox_check_server(&pg, &error))
        *TXF_APPEND(findings->problems) = error;
    if (txf_pg_try_schema(&pg, &error) == TXF_OK) {
        if (txf_outbox_find_table(&pg, spec, true, table, &error))
            *TXF_APPEND(findings->problems) = error;
        else
            check_grants(&pg, spec, table, findings);
    }
    txf_pg_close(&pg);
    if (txf_pg_open(&pg, spec->resource, TXF_PG_REPLICATION, &error)) {
        txf_error_hint(&error, "Reading the WAL needs a role with the REPLICATION attribute.");
        *TXF_APPEND(findings->problems) = error;
    }
    txf_pg_close(&pg);
}

static void inspect(const txf_input_spec *spec, bool connect, txf_findings *findings) {
    if (polls(spec)) {
        txf_poll_inspect(spec, connect, findings);
        return;
    }
    const txf_outbox_config *config = spec->config;
    txf_outbox_table table = {.order = config->order};
    if (connect)
        ask_server(spec, &table, findings);
    if (config->snapshot == TXF_SNAPSHOT_INITIAL && !table.order) {
        txf_error *note = TXF_APPEND(findings->notes);
        txf_error_set(note, TXF_OK, "",
                      "rows from before the first start have no order column%s, so their order is not promised",
                      table.id ? "" : " unless the id is an integer");
        txf_error_hint(note, "Name one with columns: {order: NAME}.");
    }
}

const txf_input_type txf_pg_outbox_type = {
    .key = "outbox",
    .doc = "A table. Each row inserted into it is a message, read from the write-ahead log or by polling.",
    .options = options,
    .config_size = sizeof(txf_wal_config),
    .one_lane = true,
    .one_to_a_flow = true,
    .pauses_on_failure = true,
    .validate = validate,
    .reader_name = reader_name,
    .open = open_input,
    .inspect = inspect,
};
