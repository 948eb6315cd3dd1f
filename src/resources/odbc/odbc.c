#include "resources/odbc/odbc.h"

#include "base/text.h"
#include "resources/odbc/driver.h"
#include "resources/odbc/text.h"
#include "store/ledger.h"
#include "store/queue.h"

static const txf_option options[] = {
    {.key = "connection",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_odbc_config, connection),
     .doc = "An ODBC connection string, with `DSN=` or `DRIVER=`."},
    TXF_DATABASE_OPTIONS(txf_odbc_config),
    {0},
};

/* A driver would take part of a password with a stray sign for something else, and name it in its errors. */
static bool is_well_formed(const char *at) {
    bool names_driver = false;
    for (txf_bytes key, value; *at; names_driver |= txf_odbc_is_word(key, "dsn filedsn driver"))
        if (!txf_odbc_next_setting(&at, &key, &value))
            return false;
    return names_driver;
}

static txf_status init(txf_resource *resource, txf_error *error) {
#ifndef TXFLOW_HAS_ODBC
    txf_error_set(error, TXF_INVALID, "", "this txflow was built without unixODBC, which database \"%s\" needs",
                  resource->name);
    return txf_error_hint(error, "Install unixodbc-dev, and build it again.");
#endif
    if (is_well_formed(((const txf_odbc_config *)resource->config)->connection))
        return txf_db_init_resource(resource, error);
    txf_error_set(error, TXF_INVALID, "", "the connection of database \"%s\" is malformed", resource->name);
    return txf_error_hint(error, "Write DSN=NAME, or DRIVER={NAME};SERVER=HOST;DATABASE=NAME;UID=USER;PWD={PASSWORD}. "
                                 "Inside braces, write } as }}.");
}

static txf_status connect(txf_db **out, txf_resource *resource, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_odbc_open(out, resource, error));
    return txf_db_run_schema(*out, resource, ((const txf_odbc_config *)resource->config)->schema, error);
}

const txf_resource_type txf_odbc_type = {
    .name = "odbc",
    .role = TXF_DATABASE,
    .options = options,
    .config_size = sizeof(txf_odbc_config),
    .inputs = {&txf_queue_type, &txf_odbc_outbox_type},
    .prepares = true,
    .init = init,
    .free = txf_db_free_resource,
    .open_session = txf_ledger_open,
    .dialect = &txf_mariadb_dialect,
    .connect = connect,
    .skip_sql_token = txf_odbc_skip_token,
    .inspect = txf_odbc_inspect,
    .browse = txf_queue_browse,
};
