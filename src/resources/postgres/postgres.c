#include "resources/postgres/postgres.h"

#include <pthread.h>

#include "resources/postgres/driver.h"
#include "resources/postgres/outbox.h"
#include "store/ledger.h"

typedef struct shared_state {
    pthread_mutex_t mutex;
    bool schema_done;
} shared_state;

static const txf_option options[] = {
    {.key = "url",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_pg_config, url),
     .doc = "A libpq URL or connection string."},
    {.key = "lock_timeout",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(txf_pg_config, lock_timeout),
     .fallback = "10s",
     .doc = "How long a statement waits for a lock."},
    {.key = "schema",
     .type = TXF_OPTION_SCRIPT,
     .offset = offsetof(txf_pg_config, schema),
     .doc = "SQL that is run at every start, in one transaction."},
    {0},
};

static txf_status init(txf_resource *resource, txf_error *error) {
    const char *url = ((const txf_pg_config *)resource->config)->url;
    PQconninfoOption *settings = PQconninfoParse(url, NULL); /* Its message would quote the password. */
    if (!settings) {
        txf_error_set(error, TXF_INVALID, "", "the url of database \"%s\" is malformed", resource->name);
        return txf_error_hint(error,
                              "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or host=HOST dbname=DATABASE.");
    }
    /* An unescaped @ or / in a password makes libpq take the rest for the host or port, and name it in its errors. */
    const char *at_sign = strstr(url, "://") ? strchr(url, '@') : NULL;
    const char *authority = at_sign ? strstr(url, "://") + 3 : NULL;
    if (at_sign && at_sign < url + strcspn(url, "?") &&
        (at_sign > authority + strcspn(authority, "/") || at_sign[1 + strcspn(at_sign + 1, "@/?")] == '@')) {
        PQconninfoFree(settings);
        txf_error_set(error, TXF_INVALID, "", "the url of database \"%s\" is ambiguous", resource->name);
        return txf_error_hint(error, "In a user name or password, write @ as %%40 and / as %%2F.");
    }
    PQconninfoFree(settings);
    shared_state *shared = resource->shared = txf_alloc(sizeof *shared);
    pthread_mutex_init(&shared->mutex, NULL);
    return TXF_OK;
}

static void free_resource(txf_resource *resource) {
    pthread_mutex_destroy(&((shared_state *)resource->shared)->mutex);
    free(resource->shared);
}

static txf_status run_schema_once(txf_db *db, txf_resource *resource, txf_error *error) {
    const char *schema = ((const txf_pg_config *)resource->config)->schema;
    shared_state *shared = resource->shared;
    pthread_mutex_lock(&shared->mutex);
    txf_status status = schema && !shared->schema_done ? db->ops->script(db, schema, error) : TXF_OK;
    shared->schema_done = status == TXF_OK;
    pthread_mutex_unlock(&shared->mutex);
    if (status == TXF_OK)
        return TXF_OK;
    txf_error_prefix(error, "the schema of database \"%s\" failed", resource->name);
    if (strcmp(error->code, "42P07") == 0)
        txf_error_hint(error, "It runs at every start, so write IF NOT EXISTS.");
    bool may_pass = status == TXF_OUTAGE || status == TXF_RERUN || strcmp(error->code, "55P03") == 0;
    return txf_error_reclass(error, may_pass ? TXF_OUTAGE : TXF_STOP);
}

static txf_status connect(txf_db **out, txf_resource *resource, txf_error *error) {
    txf_pg_db *db;
    TXF_RETURN_ON_ERROR(txf_pg_db_open(&db, resource, error));
    *out = &db->base;
    txf_status status = run_schema_once(*out, resource, error);
    if (status != TXF_OK)
        txf_db_close(out);
    return status;
}

const txf_resource_type txf_postgres_type = {
    .name = "postgres",
    .role = TXF_DATABASE,
    .options = options,
    .config_size = sizeof(txf_pg_config),
    .input = &txf_pg_outbox_type,
    .init = init,
    .free = free_resource,
    .open_session = txf_ledger_open,
    .dialect = &txf_pg_dialect,
    .connect = connect,
    .inspect_statements = txf_pg_inspect,
};
