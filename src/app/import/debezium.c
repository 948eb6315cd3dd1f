#include <txflow/import.h>

#include "app/import/connector.h"
#include "base/text.h"

enum { LARGEST_FILE = 1 << 20 };

const char *txf_import_server_name(txf_connector *connector) {
    return txf_connector_take(connector, "", "topic.prefix",
                              txf_connector_take(connector, "", "database.server.name", NULL));
}

static txf_status find_router(txf_connector *connector, txf_error *error) {
    if (!strstr(txf_connector_take(connector, "", "connector.class", ""), "Postgres"))
        return txf_fail(error, TXF_INVALID, "its connector.class is not Debezium's PostgresConnector");
    const char *list = txf_connector_take(connector, "", "transforms", "");
    for (const char *name; (name = txf_connector_next(connector, &list, ','));) {
        const char *prefix = txf_arena_printf(&connector->arena, "transforms.%s.", name);
        const char *type = txf_connector_take(connector, prefix, "type", "");
        if (!connector->router &&
            txf_is_one_of(txf_bytes_of(type), "io.debezium.transforms.outbox.EventRouter EventRouter")) {
            connector->router = prefix;
            txf_connector_take(connector, prefix, "predicate", NULL); /* Only the outbox is read anyway. */
        } else if (*name) {
            txf_connector_take_all(connector, prefix);
            txf_connector_refuse(connector, "transforms.", name, "not honoured; write this transformation as steps");
        }
    }
    if (connector->router)
        return TXF_OK;
    txf_error_set(error, TXF_INVALID, "", "none of its transforms is io.debezium.transforms.outbox.EventRouter");
    return txf_error_hint(error, "txflow takes over outboxes, and not the capture of other tables.");
}

/* The SQL name of the one table that a regular expression matches, or NULL. */
static const char *table_named(txf_connector *connector, const char *regex) {
    char *plain = txf_arena_text(&connector->arena, txf_bytes_of(regex));
    size_t size = 0;
    bool has_capitals = false;
    for (const char *at = regex + (*regex == '^'); *at && strcmp(at, "$") != 0; at++) {
        at += at[0] == '\\' && at[1] == '.';
        if (!txf_is_name_part(*at) && *at != '.' && *at != '-')
            return NULL;
        has_capitals |= (*at >= 'A' && *at <= 'Z') || *at == '-';
        plain[size++] = *at;
    }
    plain[size] = '\0';
    const char *point = strchr(plain, '.');
    if (!point || !has_capitals)
        return size ? plain : NULL;
    return txf_arena_printf(&connector->arena, "\"%.*s\".\"%s\"", (int)(point - plain), plain, point + 1);
}

static const char *find_table(txf_connector *connector) {
    const char *list = txf_connector_take(connector, "", "table.include.list",
                                          txf_connector_take(connector, "", "table.whitelist", ""));
    bool several = strchr(list, ',');
    const char *table = NULL;
    int candidates = 0;
    for (const char *regex; (regex = txf_connector_next(connector, &list, ','));) {
        if (!several || strcasestr(regex, "outbox")) {
            table = table_named(connector, regex);
            candidates++;
        }
    }
    if (candidates != 1 || !table) {
        txf_connector_warn(connector, "", "table.include.list",
                           "it does not name one outbox table. Set OUTBOX_TABLE; no other table is read");
        return "${OUTBOX_TABLE}";
    }
    if (several)
        txf_connector_warn(connector, "", "table.include.list",
                           "only the outbox is read, and none of the other tables");
    return table;
}

static void add_source(txf_connector *connector, txf_buffer *input) {
    txf_add_yaml(input, 6, "outbox", find_table(connector));
    txf_add_yaml(input, 6, "slot", txf_connector_take(connector, "", "slot.name", "debezium"));
    txf_add_yaml(input, 6, "publication", txf_connector_take(connector, "", "publication.name", "dbz_publication"));
    if (!txf_connector_take_is(connector, "", "plugin.name", "decoderbufs", "pgoutput"))
        txf_connector_warn(
            connector, "", "plugin.name",
            "it is not pgoutput, so its slot cannot be taken over. See \"Another plugin\" in docs/debezium.md");
    if (txf_connector_take_is(connector, "", "snapshot.mode", "initial", "never no_data"))
        txf_add_yaml(input, 6, "snapshot", "never");
    else if (!txf_connector_take_is(connector, "", "snapshot.mode", "initial", "initial exported"))
        txf_connector_warn(connector, "", "snapshot.mode",
                           "not honoured; the table is read once, if txflow makes the slot");
}

static const char *flow_name(txf_connector *connector) {
    char *name =
        txf_arena_printf(&connector->arena, "%.60s", connector->name && *connector->name ? connector->name : "outbox");
    for (char *at = name; *at; at++)
        *at = (char)(txf_is_name_part(*at) ? *at : at == name ? '_' : '-');
    return name;
}

static void add_warnings(txf_connector *connector, const char *before, txf_buffer *out) {
    const char *lines = txf_buffer_text(&connector->warnings);
    for (const char *line; (line = txf_connector_next(connector, &lines, '\n'));)
        txf_buffer_printf(out, "%s%s\n", before, line);
}

txf_status txf_import_flow(txf_connector *connector, txf_bytes offset, const char *brokers, txf_buffer *out,
                           txf_error *error) {
    txf_buffer body = {0};
    txf_buffer steps = {0};
    txf_import_resources(connector, brokers, &body);
    txf_buffer_add_text(&body, "\nflows:\n");
    txf_add_yaml(&body, 2, flow_name(connector), NULL);
    txf_add_yaml(&body, 4, "input", NULL);
    add_source(connector, &body);
    txf_status status = offset.data ? txf_import_offset(connector, offset, &body, error) : TXF_OK;
    txf_import_records(connector, &body, &steps);
    txf_import_leftovers(connector);

    txf_buffer_add_text(out, "# Imported from Debezium. Stop the connector before you run this.\n");
    if (!offset.data)
        txf_buffer_add_text(out, "# Without --offset, the connector's last events may be published again.\n");
    add_warnings(connector, "# Warning: ", out);
    txf_buffer_printf(out, "\n%s    steps:\n%s", txf_buffer_text(&body), txf_buffer_text(&steps));
    txf_buffer_free(&body);
    txf_buffer_free(&steps);
    return status;
}

txf_status txf_connector_load(txf_connector *connector, txf_bytes text, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_connector_parse(connector, text, error));
    return find_router(connector, error);
}

static txf_status read_whole(const char *path, txf_arena *arena, txf_bytes *out, txf_error *error) {
    txf_buffer contents = {0};
    txf_status status = txf_read_file(&contents, path, LARGEST_FILE, error);
    *out = txf_buffer_finish(&contents, arena);
    if (status == TXF_OK && out->size > LARGEST_FILE)
        return txf_fail(error, TXF_INVALID, "\"%s\" is larger than 1 MB", path);
    return status;
}

static txf_status import_files(txf_connector *connector, const txf_debezium_import *import, txf_buffer *flow,
                               txf_error *error) {
    txf_bytes config;
    txf_bytes offset = TXF_NULL_BYTES;
    TXF_RETURN_ON_ERROR(read_whole(import->config_path, &connector->arena, &config, error));
    if (import->offset_path)
        TXF_RETURN_ON_ERROR(read_whole(import->offset_path, &connector->arena, &offset, error));
    if (txf_connector_load(connector, config, error))
        return txf_error_prefix(error, "cannot import \"%s\"", import->config_path);
    if (txf_import_flow(connector, offset, import->brokers, flow, error))
        return txf_error_prefix(error, "cannot use the offset in \"%s\"", import->offset_path);
    return TXF_OK;
}

txf_status txf_import_debezium(const txf_debezium_import *import, FILE *out, FILE *warnings, txf_error *error) {
    txf_connector connector = {0};
    txf_buffer flow = {0};
    txf_buffer lines = {0};
    txf_status status = import_files(&connector, import, &flow, error) ? txf_error_reclass(error, TXF_INVALID) : TXF_OK;
    add_warnings(&connector, "txflow: warning: ", &lines);
    if (status == TXF_OK &&
        (fputs(txf_buffer_text(&lines), warnings) < 0 || fputs(txf_buffer_text(&flow), out) < 0 || fflush(out)))
        status = txf_fail(error, TXF_FAILED, "could not write the flow file: %m");
    txf_buffer_free(&flow);
    txf_buffer_free(&lines);
    txf_connector_free(&connector);
    return status;
}
