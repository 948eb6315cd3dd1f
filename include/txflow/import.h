/* Flow files made from other programs' settings. */
#ifndef TXFLOW_IMPORT_H
#define TXFLOW_IMPORT_H

#include <stdio.h>

#include <txflow/error.h>

TXF_BEGIN_DECLARATIONS

typedef struct txf_debezium_import {
    const char *config_path; /**< The connector's JSON, as Kafka Connect takes or gives it. */
    const char *offset_path; /**< Connect's stored offset, as JSON. May be NULL. */
    const char *brokers;     /**< May be NULL, which leaves them to the environment variable KAFKA. */
} txf_debezium_import;

/** Writes to `out` a flow file that does the work of a connector with Debezium's outbox event router, and to
 *  `warnings` a line for each option that it does not honour. After an error it has written nothing. */
TXF_API txf_status txf_import_debezium(const txf_debezium_import *import, FILE *out, FILE *warnings, txf_error *error);

TXF_END_DECLARATIONS

#endif
