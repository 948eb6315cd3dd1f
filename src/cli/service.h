/* `txflow run` as a service: its signals, its reloads, and its notices to systemd. */
#ifndef TXF_CLI_SERVICE_H
#define TXF_CLI_SERVICE_H

#include <txflow/app.h>

/* A reload frees *app, and puts the new one there. */
txf_status cli_serve(txf_app **app, const char *path, txf_run_options options, txf_error *error);

#endif
