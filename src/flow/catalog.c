#include "flow/catalog.h"

#include "inputs/feed.h"
#include "inputs/inputs.h"
#include "resources/amqp/amqp.h"
#include "resources/kafka/kafka.h"
#include "resources/odbc/odbc.h"
#include "resources/postgres/postgres.h"
#include "resources/sqlite/sqlite.h"
#include "resources/xa/xa.h"

const txf_resource_type *const txf_resource_types[] = {
    &txf_postgres_type, &txf_sqlite_type, &txf_odbc_type, &txf_kafka_type, &txf_amqp_type, &txf_xa_type, NULL};

const txf_input_type *const txf_local_input_types[] = {&txf_http_input_type, &txf_files_type, &txf_timer_type,
                                                       &txf_feed_type, NULL};

const txf_step_type *const txf_step_types[] = {
    &txf_sql_step,  &txf_send_step, &txf_outbox_step, &txf_dedupe_step, &txf_aggregate_step,
    &txf_set_step,  &txf_lua_step,  &txf_if_step,     &txf_switch_step, &txf_each_step,
    &txf_do_step,   &txf_stop_step, &txf_try_step,    &txf_throw_step,  &txf_rethrow_step,
    &txf_http_step, &txf_file_step, &txf_reply_step,  &txf_log_step,    &txf_call_step_type,
    NULL,
};

static size_t add_types(const txf_input_type *const *types, const txf_input_type **out, size_t count) {
    for (; *types; types++) {
        size_t at = 0;
        while (at < count && out[at] != *types)
            at++;
        TXF_CHECK(at < TXF_MAX_INPUT_TYPES);
        out[at] = *types;
        count += at == count;
    }
    return count;
}

size_t txf_all_input_types(const txf_input_type *out[TXF_MAX_INPUT_TYPES]) {
    size_t count = 0;
    for (const txf_resource_type *const *server = txf_resource_types; *server; server++)
        count = add_types((*server)->inputs, out, count);
    return add_types(txf_local_input_types, out, count);
}
