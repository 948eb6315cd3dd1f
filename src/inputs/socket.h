/* A listening socket. An address is HOST:PORT, or a port alone on loopback. */
#ifndef TXF_INPUTS_SOCKET_H
#define TXF_INPUTS_SOCKET_H

#include "base/error.h"

typedef struct txf_socket {
    int descriptor;
    bool on_loopback;
    char name[300]; /* As in a URL, with the port that it got. */
} txf_socket;

txf_status txf_socket_check_address(const char *address, txf_error *error);

/* `key` is the flow file's, for the hint. */
txf_status txf_socket_listen(txf_socket *out, const char *address, const char *key, txf_error *error);

#endif
