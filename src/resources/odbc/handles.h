/* The calls into the ODBC driver manager. Only a line's thread makes them. */
#ifndef TXF_RESOURCES_ODBC_HANDLES_H
#define TXF_RESOURCES_ODBC_HANDLES_H

#include "resources/odbc/line.h"

typedef struct txf_odbc_handles txf_odbc_handles;

void txf_odbc_perform(txf_odbc_handles **handles, txf_odbc_request *request);
void txf_odbc_disconnect(txf_odbc_handles *self); /* Rolls back. Takes NULL. */

#endif
