/* The HTTP server. One thread reads requests, and leaves each in its route's queue until a worker has answered it. */
#ifndef TXF_INPUTS_HTTP_SERVER_H
#define TXF_INPUTS_HTTP_SERVER_H

#include <pthread.h>

#include "txn/resource.h"

enum { TXF_MAX_SEGMENTS = 16 };

typedef struct txf_listen_config {
    const char *address, *token, *certificate, *key;
    int64_t max_body, max_connections;
    txf_time timeout;
} txf_listen_config;

typedef struct txf_request {
    struct txf_request *next;
    struct txf_http_server *server;
    struct MHD_Connection *connection;
    struct txf_route *route;
    txf_buffer body;
    char *path; /* As it was sent, and after it the decoded segments. */
    txf_bytes segments[TXF_MAX_SEGMENTS];
    uint64_t number, discarded;
    txf_time queued_at;
    bool begun; /* Steps have run for it. */
    struct MHD_Response *response;
    unsigned status;
} txf_request;

typedef struct txf_route {
    struct txf_route *next;
    const char *text;
    txf_bytes method;
    txf_bytes segments[TXF_MAX_SEGMENTS]; /* One in braces is a parameter. */
    size_t segment_count;
    atomic_int workers;

    pthread_mutex_t mutex;
    pthread_cond_t arrived;
    txf_request *first, *last;
    bool has_news; /* The server's own: it wakes a worker once for all that one pass has read. */
} txf_route;

/* The server is a resource, so that a flow that writes nothing has a decider. Its config is a txf_listen_config. */
extern const txf_resource_type txf_http_server_type;

/* Reads "METHOD /path/{name}". The text must outlive the server. */
txf_status txf_http_add_route(txf_resource *server, const char *text, txf_error *error);
txf_route *txf_http_route(const txf_resource *server, const char *text);

/* Listens, if any route has a worker. To be stopped after the workers have closed. */
txf_status txf_http_start(txf_resource *server, txf_error *error);
void txf_http_stop(txf_resource *server);
const char *txf_http_instance(const txf_resource *server); /* Unique to this run. */

/* Takes the oldest request, or gives NULL if none comes within `wait` or it came after `before`. */
txf_request *txf_route_take(txf_route *route, txf_time wait, txf_time before);

void txf_route_put_back(txf_route *route, txf_request *request);

/* Each request that was taken gets one of these, and must not be used afterwards. Safe on any thread. */
void txf_request_reply(txf_request *request, const txf_reply *reply);
void txf_request_refuse(txf_request *request, int status, const char *code, const char *text);

txf_bytes txf_request_header(const txf_request *request, txf_bytes name);
txf_status txf_request_query(const txf_request *request, txf_buffer *object, txf_error *error); /* As JSON. */

#endif
