/* The life of an app. */
#include "api/pool.h"

#include "app/crew.h"

static txf_status load(txf_app **out, const char *path, const char *yaml, txf_error *error) {
    error = error ? error : &(txf_error){0};
    if (out)
        *out = NULL;
    if (!out || (!path && !yaml))
        return txf_fail_coded(error, TXF_INVALID, TXF_MISUSE, "opening an app needs `out` and a file");
    txf_app *app = txf_alloc(sizeof *app);
    locale_t callers = txf_use_plain_numbers();
    txf_status status =
        path ? txf_file_load(&app->file, path, error) : txf_file_parse(&app->file, "(text)", txf_bytes_of(yaml), error);
    txf_restore_locale(callers);
    app->crew = txf_crew_new(&app->file);
    app->pool = txf_pool_new();
    if (status == TXF_OK) {
        *out = app;
        return TXF_OK;
    }
    txf_log_redact_error(&app->file.host.log, error);
    txf_app_free(app);
    return status;
}

txf_status txf_app_load(txf_app **out, const char *path, txf_error *error) {
    return load(out, path, NULL, error);
}

static txf_status open_app(txf_app **out, const char *path, const char *yaml, txf_error *error) {
    TXF_RETURN_ON_ERROR(load(out, path, yaml, error));
    txf_crew_publish_for_program((*out)->crew);
    return TXF_OK;
}

txf_status txf_app_open(txf_app **out, const char *path, txf_error *error) {
    return open_app(out, path, NULL, error);
}

txf_status txf_app_open_text(txf_app **out, const char *yaml, txf_error *error) {
    return open_app(out, NULL, yaml, error);
}

void txf_app_free(txf_app *app) {
    if (!app || txf_pool_abandon(app->pool))
        return;
    if (!txf_crew_dismiss(app->crew)) /* Threads that have not stopped still use it. */
        return;
    txf_pool_free(app->pool);
    txf_file_free(&app->file);
    free(app);
}
