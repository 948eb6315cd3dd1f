/* Binds calls' arguments to a statement's form, and runs them. */
#ifndef TXF_RESOURCES_ODBC_CALLS_H
#define TXF_RESOURCES_ODBC_CALLS_H

#include "resources/odbc/form.h"

/* Runs calls of one statement, in order, up to the first that fails. That one's message is the error's culprit. */
txf_status txf_odbc_run_calls(txf_odbc *db, const txf_odbc_form *form, const txf_call *calls, size_t count,
                              txf_arena *arena, txf_error *error);

#endif
