#ifndef TXF_INPUTS_HTTP_INTERNAL_H
#define TXF_INPUTS_HTTP_INTERNAL_H

#include <microhttpd.h>

#include "inputs/http_server.h"

/* One connection. */
typedef struct txf_client {
    struct txf_client *next, **link;
    int socket;
    bool is_sending;   /* A body that has been refused. */
    bool lingers;      /* Its connection is closed, and `socket` is a copy that takes in the rest of that body. */
    txf_time deadline; /* For the request that it is sending, or for its next one. */
} txf_client;

typedef struct txf_http_server {
    txf_resource *resource;
    txf_route *routes;
    struct MHD_Daemon *daemon;
    pthread_t thread;
    atomic_bool closing;
    int bell; /* An eventfd. libmicrohttpd wakes only threads of its own. */
    atomic_bool rung;
    char instance[TXF_UUID_SIZE];
    txf_buffer certificate, key;

    /* The server thread's own. */
    txf_client *clients;
    int64_t client_count;
    size_t open_requests, body_bytes;
    uint64_t request_count;
} txf_http_server;

/* http_routes.c. More segments than fit give TXF_MAX_SEGMENTS + 1. A slash at the end is ignored. */
size_t txf_split_path(const char *path, txf_bytes segments[TXF_MAX_SEGMENTS]);
txf_route *txf_find_route(const txf_http_server *server, const char *method, const txf_bytes *segments, size_t count,
                          txf_buffer *other_methods);
void txf_route_add(txf_route *route, txf_request *request);

/* http_request.c: libmicrohttpd's callbacks. */
enum MHD_Result txf_on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
                               const char *version, const char *upload, size_t *upload_size, void **state);
void txf_on_request_end(void *server, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode reason);

#endif
