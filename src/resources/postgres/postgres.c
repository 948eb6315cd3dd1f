#include "resources/postgres/postgres.h"

#include "resources/postgres/driver.h"
#include "resources/postgres/grants.h"
#include "resources/postgres/outbox.h"
#include "store/ledger.h"
#include "store/queue.h"

static const txf_option options[] = {
    {.key = "url",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_pg_config, url),
     .doc = "A libpq URL or connection string. It may name a pooler."},
    {.key = "direct_url",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_pg_config, direct_url),
     .doc = "The same database and role without the pooler, for reading the WAL."},
    {.key = "password",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_pg_config, password),
     .doc = "In place of one in the URL. It needs no escapes."},
    TXF_DATABASE_OPTIONS(txf_pg_config),
    {0},
};

static txf_status check_url(const txf_resource *resource, const char *key, const char *url, txf_error *error) {
    PQconninfoOption *settings = PQconninfoParse(url, NULL); /* Its message would quote the password. */
    if (!settings) {
        txf_error_set(error, TXF_INVALID, "", "the %s of database \"%s\" is malformed", key, resource->name);
        return txf_error_hint(error,
                              "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or host=HOST dbname=DATABASE.");
    }
    bool replicates = false;
    for (const PQconninfoOption *setting = settings; setting->keyword; setting++)
        replicates |= setting->val && strcmp(setting->keyword, "replication") == 0;
    PQconninfoFree(settings);
    if (replicates) {
        txf_error_set(error, TXF_INVALID, "", "the %s of database \"%s\" sets replication", key, resource->name);
        return txf_error_hint(error, "Remove that. txflow sets it on the one connection that needs it.");
    }
    /* An unescaped @ or / in a password makes libpq take the rest for the host or port, and name it in its errors. */
    const char *at_sign = strstr(url, "://") ? strchr(url, '@') : NULL;
    const char *authority = at_sign ? strstr(url, "://") + 3 : NULL;
    if (at_sign && at_sign < url + strcspn(url, "?") &&
        (at_sign > authority + strcspn(authority, "/") || at_sign[1 + strcspn(at_sign + 1, "@/?")] == '@')) {
        txf_error_set(error, TXF_INVALID, "", "the %s of database \"%s\" is ambiguous", key, resource->name);
        return txf_error_hint(error, "In a user name or password, write @ as %%40 and / as %%2F.");
    }
    return TXF_OK;
}

static txf_status init(txf_resource *resource, txf_error *error) {
    const txf_pg_config *config = resource->config;
    TXF_RETURN_ON_ERROR(check_url(resource, "url", config->url, error));
    if (config->direct_url)
        TXF_RETURN_ON_ERROR(check_url(resource, "direct_url", config->direct_url, error));
    return txf_db_init_resource(resource, error);
}

static txf_status connect(txf_db **out, txf_resource *resource, txf_error *error) {
    txf_pg_db *db;
    TXF_RETURN_ON_ERROR(txf_pg_db_open(&db, resource, error));
    *out = &db->base;
    return txf_db_run_schema(*out, resource, ((const txf_pg_config *)resource->config)->schema, error);
}

const txf_resource_type txf_postgres_type = {
    .name = "postgres",
    .role = TXF_DATABASE,
    .options = options,
    .config_size = sizeof(txf_pg_config),
    .inputs = {&txf_queue_type, &txf_pg_outbox_type},
    .prepares = true,
    .init = init,
    .free = txf_db_free_resource,
    .open_session = txf_ledger_open,
    .dialect = &txf_pg_dialect,
    .connect = connect,
    .inspect = txf_pg_inspect,
    .write_setup = txf_pg_write_setup,
    .browse = txf_queue_browse,
};
