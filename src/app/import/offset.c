/* Connect's stored offset, as the key `take_over`. */
#include "app/import/connector.h"

#include <inttypes.h>

#include "base/text.h"

static txf_value member(txf_value object, const char *name, txf_arena *arena) {
    if (object.kind != TXF_OBJECT)
        return TXF_MISSING_VALUE;
    txf_json json = txf_json_open(object, arena);
    return txf_json_get(&json, &(txf_selector){txf_bytes_of(name)}, 1, arena);
}

static int64_t number(txf_value offset, const char *name, txf_arena *arena) {
    int64_t value = 0;
    return txf_parse_integer(member(offset, name, arena).text, &value) && value > 0 ? value : 0;
}

/* Takes the answer to GET /connectors/NAME/offsets, or the offset alone. */
static txf_status find_offset(txf_connector *connector, txf_bytes text, txf_value *out, txf_error *error) {
    txf_arena *arena = &connector->arena;
    TXF_RETURN_ON_ERROR(txf_json_as_value(text, arena, out, error));
    txf_value offsets = member(*out, "offsets", arena);
    if (offsets.kind != TXF_ARRAY)
        return TXF_OK;
    const char *server = txf_import_server_name(connector);
    txf_json list = txf_json_open(offsets, arena);
    for (size_t i = 0; server && i < list.count; i++) {
        txf_value entry = txf_json_value(&list, &list.members[i], arena);
        *out = member(entry, "offset", arena);
        if (txf_bytes_is(member(member(entry, "partition", arena), "server", arena).text, server))
            return TXF_OK;
    }
    txf_error_set(error, TXF_INVALID, "", "it has none for the connector's topic.prefix");
    return txf_error_hint(error, "If the connector has never sent anything, leave out --offset.");
}

txf_status txf_import_offset(txf_connector *connector, txf_bytes text, txf_buffer *input, txf_error *error) {
    txf_arena *arena = &connector->arena;
    txf_value offset;
    TXF_RETURN_ON_ERROR(find_offset(connector, text, &offset, error));
    int64_t lsn = number(offset, "lsn", arena);
    if (!lsn) {
        txf_error_set(error, TXF_INVALID, "", "it has no lsn");
        return txf_error_hint(error, "Give it the answer to GET /connectors/NAME/offsets.");
    }
    bool in_snapshot = txf_value_is_true(member(offset, "snapshot", arena));
    if (in_snapshot && !txf_value_is_true(member(offset, "snapshot_completed", arena)) &&
        !txf_value_is_true(member(offset, "last_snapshot_record", arena))) {
        txf_error_set(error, TXF_INVALID, "", "the connector had not finished its snapshot");
        return txf_error_hint(error, "Let it finish, or the rest of the rows would never be published.");
    }
    int64_t commit_lsn = in_snapshot ? 0 : number(offset, "lsn_commit", arena);
    /* A transaction's beginning has the LSN of its first row, which has not been published then. */
    bool at_row = !in_snapshot && !txf_is_one_of(member(offset, "messageType", arena).text, "BEGIN COMMIT") &&
                  number(offset, "lsn_proc", arena) == lsn && number(offset, "txId", arena);
    bool at_message = txf_bytes_is(member(offset, "messageType", arena).text, "MESSAGE");
    int64_t rows = at_message ? 0 : TXF_MAX(number(offset, "lsn_events_processed", arena), 1);
    txf_buffer_printf(input, "      take_over: {commit_lsn: %" PRId64, commit_lsn);
    if (at_row)
        txf_buffer_printf(input, ", xid: %" PRId64 ", lsn: %" PRId64 ", rows: %" PRId64, number(offset, "txId", arena),
                          lsn, rows);
    txf_buffer_add_text(input, "}\n");
    return TXF_OK;
}
