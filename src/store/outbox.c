#include "store/outbox.h"

const txf_option txf_outbox_column_options[] = {
    {.key = "id",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, id),
     .fallback = "id",
     .doc = "Becomes headers.id."},
    {.key = "key",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, key),
     .fallback = "aggregateid",
     .doc = "Becomes the key."},
    {.key = "payload",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, payload),
     .fallback = "payload",
     .doc = "Becomes the body."},
    {.key = "order",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_outbox_config, order),
     .doc = "Orders the rows that are read from the table, by a poll or a snapshot. Defaults to an integer id."},
    {0},
};

const txf_option txf_outbox_mark_options[] = {
    {.key = "mark",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_outbox_config, mark),
     .doc = "A boolean column that is set to true, or a timestamp column that is set to the time."},
    {0},
};

txf_status txf_poll_validate(const txf_input_spec *spec, txf_error *error) {
    return txf_fail(error, TXF_INVALID, "cannot poll table \"%s\" in this build", spec->name);
}

const char *txf_poll_reader_name(const txf_input_spec *spec) {
    return spec->name;
}

txf_input *txf_poll_open(const txf_input_spec *spec) {
    txf_abort(__FILE__, __LINE__, spec->name);
}

void txf_poll_inspect(const txf_input_spec *spec, bool connect, txf_findings *findings) {
    (void)spec, (void)connect, (void)findings;
}
