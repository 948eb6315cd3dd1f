#include "inputs/http_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "inputs/socket.h"

#define SWEEP_EVERY (100 * TXF_MILLISECOND)
#define LONGEST_LINGERING (2 * TXF_SECOND)
#define LONGEST_QUEUEING (10 * TXF_SECOND)
enum { LARGEST_PEM = 1 << 20, HEADER_MEMORY = 32 * 1024 };

static const txf_option tls_options[] = {
    {.key = "certificate",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_listen_config, certificate),
     .doc = "The path of the certificate and its chain, in PEM."},
    {.key = "key",
     .type = TXF_OPTION_TEXT,
     .required = true,
     .offset = offsetof(txf_listen_config, key),
     .doc = "The path of its private key, in PEM."},
    {0},
};

static const txf_option options[] = {
    {.key = "address",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_listen_config, address),
     .fallback = "127.0.0.1:8080",
     .doc = "HOST:PORT. A port alone is on loopback. `listen: ADDRESS` is short for this."},
    {.key = "token",
     .type = TXF_OPTION_TEXT,
     .offset = offsetof(txf_listen_config, token),
     .doc = "A bearer token that every request must carry."},
    {.key = "tls", .type = TXF_OPTION_GROUP, .members = tls_options, .doc = "Serve HTTPS."},
    {.key = "max_body",
     .type = TXF_OPTION_SIZE,
     .offset = offsetof(txf_listen_config, max_body),
     .fallback = "1MB",
     .least = 1,
     .most = 64 << 20,
     .doc = "A larger body gets 413."},
    {.key = "max_connections",
     .type = TXF_OPTION_INTEGER,
     .offset = offsetof(txf_listen_config, max_connections),
     .fallback = "512",
     .least = 1,
     .most = 100000,
     .doc = "Further ones are closed at once."},
    {.key = "timeout",
     .type = TXF_OPTION_DURATION,
     .offset = offsetof(txf_listen_config, timeout),
     .fallback = "15s",
     .least = 100 * TXF_MILLISECOND,
     .most = 3600 * TXF_SECOND,
     .doc = "How long a client may take to send a whole request, idle time included, or to read an answer."},
    {0},
};

static void forget(txf_http_server *server, txf_client *client) {
    *client->link = client->next;
    if (client->next)
        client->next->link = client->link;
    if (client->lingers)
        close(client->socket);
    free(client);
    server->client_count--;
}

/* Closing a socket with unread bytes resets the connection, and the client may then never see its answer. */
static void linger(txf_http_server *server, txf_client *client) {
    client->socket = fcntl(client->socket, F_DUPFD_CLOEXEC, 0);
    client->lingers = true;
    client->deadline = txf_now(server->resource->host) + LONGEST_LINGERING;
    shutdown(client->socket, SHUT_WR);
}

static bool has_finished_sending(const txf_client *client) {
    ssize_t size = recv(client->socket, NULL, INT32_MAX, MSG_DONTWAIT | MSG_TRUNC);
    return size == 0 || (size < 0 && errno != EAGAIN);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    txf_http_server *server = context;
    txf_client *client = *state;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        (client->is_sending && !server->closing ? linger : forget)(server, client);
        return;
    }
    client = *state = txf_alloc(sizeof *client);
    *client = (txf_client){
        .next = server->clients,
        .link = &server->clients,
        .socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .deadline = txf_now(server->resource->host) + ((const txf_listen_config *)server->resource->config)->timeout,
    };
    if (client->next)
        client->next->link = &client->next;
    server->clients = client;
    server->client_count++;
}

/* At its own limit libmicrohttpd stops accepting, and clients would hang in the backlog. */
static enum MHD_Result has_room(void *context, const struct sockaddr *, socklen_t) {
    const txf_http_server *server = context;
    return server->client_count < ((const txf_listen_config *)server->resource->config)->max_connections ? MHD_YES
                                                                                                         : MHD_NO;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libmicrohttpd sets the signature. */
static size_t leave_escaped(void *, struct MHD_Connection *, char *text) {
    return strlen(text);
}

/* libmicrohttpd's own timeout is for silence, which a client that trickles never shows. */
static void sweep(txf_http_server *server, txf_time now) {
    for (txf_client *client = server->clients, *next; client; client = next) {
        next = client->next;
        if (client->lingers && (now > client->deadline || server->closing || has_finished_sending(client)))
            forget(server, client);
        else if (now > client->deadline)
            shutdown(client->socket, SHUT_RDWR);
    }
    txf_time before = server->closing ? TXF_NEVER : now - LONGEST_QUEUEING;
    for (txf_route *route = server->routes; route; route = route->next)
        for (txf_request *request; (request = txf_route_take(route, 0, before));)
            txf_request_refuse(request, 503, "unavailable", "the request could not be taken up; nothing was done");
}

static void wait_for_work(txf_http_server *server) {
    struct pollfd sources[] = {{server->bell, POLLIN},
                               {MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN}};
    MHD_UNSIGNED_LONG_LONG wait_ms = SWEEP_EVERY / TXF_MILLISECOND;
    MHD_get_timeout(server->daemon, &wait_ms);
    if (wait_ms && poll(sources, TXF_COUNT(sources), server->closing ? 5 : (int)wait_ms) > 0 && sources[0].revents) {
        eventfd_read(server->bell, &(eventfd_t){0});
        server->rung = false;
    }
}

static void *serve(void *context) {
    txf_http_server *server = context;
    txf_host *host = server->resource->host;
    txf_time sweep_at = 0;
    for (txf_time leave_at = TXF_NEVER; txf_now(host) < leave_at;) {
        wait_for_work(server);
        MHD_run(server->daemon);
        for (txf_route *route = server->routes; route; route = route->next) {
            if (route->has_news)
                pthread_cond_signal(&route->arrived);
            route->has_news = false;
        }
        txf_time now = txf_now(host);
        bool closing = server->closing;
        if (now >= sweep_at || closing) {
            sweep(server, now);
            sweep_at = now + SWEEP_EVERY;
        }
        if (closing)
            leave_at = server->open_requests ? TXF_MIN(leave_at, now + TXF_SECOND) : 0;
    }
    MHD_run(server->daemon); /* It must have noticed every resumed connection before it is stopped. */
    return NULL;
}

static txf_status read_pem(txf_host *host, const char *path, txf_buffer *out, txf_error *error) {
    txf_arena arena = {0};
    txf_status status = txf_read_file(out, txf_resolve_path(host, path, &arena), LARGEST_PEM, error);
    txf_arena_free(&arena);
    return status;
}

txf_status txf_http_start(txf_resource *server, txf_error *error) {
    txf_http_server *self = server->shared;
    const txf_listen_config *config = server->config;
    const txf_route *used = self->routes;
    while (used && !used->workers)
        used = used->next;
    if (!used)
        return TXF_OK;
    if (config->key) {
        TXF_RETURN_ON_ERROR(read_pem(server->host, config->certificate, &self->certificate, error));
        TXF_RETURN_ON_ERROR(read_pem(server->host, config->key, &self->key, error));
    }
    txf_socket listener;
    TXF_RETURN_ON_ERROR(txf_socket_listen(&listener, config->address, "listen", error));
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)txf_buffer_text(&self->certificate)},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)txf_buffer_text(&self->key)},
                                   {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
                                   {MHD_OPTION_END, 0, NULL}};
    self->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TURBO | (config->key ? MHD_USE_TLS : 0), 0, has_room, self,
        txf_on_request, self, MHD_OPTION_LISTEN_SOCKET, listener.descriptor, MHD_OPTION_NOTIFY_COMPLETED,
        txf_on_request_end, self, MHD_OPTION_NOTIFY_CONNECTION, on_connection, self, MHD_OPTION_UNESCAPE_CALLBACK,
        leave_escaped, NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)config->max_connections + 64,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_MEMORY, MHD_OPTION_ARRAY,
        config->key ? tls : &tls[TXF_COUNT(tls) - 1], MHD_OPTION_END);
    if (!self->daemon)
        return txf_fail(error, TXF_FAILED, "could not start the HTTP server%s",
                        config->key ? ": its certificate and key must be a matching pair, in PEM" : "");
    txf_log_write(&server->host->log, TXF_LOG_INFO, NULL, "listening on http%s://%s", config->key ? "s" : "",
                  listener.name);
    self->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    TXF_CHECK(self->bell >= 0);
    self->thread = txf_start_thread("txf:http", serve, self);
    return TXF_OK;
}

void txf_http_stop(txf_resource *server) {
    txf_http_server *self = server->shared;
    if (!self->daemon)
        return;
    self->closing = true;
    pthread_join(self->thread, NULL);
    MHD_stop_daemon(self->daemon);
    close(self->bell);
    self->daemon = NULL;
}

const char *txf_http_instance(const txf_resource *server) {
    return ((const txf_http_server *)server->shared)->instance;
}

static txf_status init(txf_resource *resource, txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_socket_check_address(((const txf_listen_config *)resource->config)->address, error));
    txf_http_server *self = resource->shared = txf_alloc(sizeof *self);
    self->resource = resource;
    txf_uuid(resource->host, self->instance);
    return TXF_OK;
}

static void free_resource(txf_resource *resource) {
    txf_http_server *self = resource->shared;
    for (txf_route *route = self->routes, *next; route; route = next) {
        next = route->next;
        pthread_mutex_destroy(&route->mutex);
        pthread_cond_destroy(&route->arrived);
        free(route);
    }
    txf_buffer_free(&self->certificate);
    txf_buffer_free(&self->key);
    free(self);
}

static txf_status commit_nothing(txf_session *session, struct txf_txn *, txf_error *error) {
    return txf_session_agree(session, error);
}

static void close_session(txf_session *session) {
    free(session);
}

static txf_session *open_session(txf_resource *, const struct txf_plan *) {
    static const txf_session_ops ops = {
        .prepare = txf_session_agree,
        .shrink = txf_session_do_nothing,
        .close = close_session,
        .claim = txf_session_claim_nothing,
        .commit = commit_nothing,
        .rollback = txf_session_do_nothing,
    };
    txf_session *session = txf_alloc(sizeof *session);
    session->ops = &ops;
    return session;
}

const txf_resource_type txf_http_server_type = {
    .name = "listen",
    .role = TXF_LOCAL,
    .options = options,
    .config_size = sizeof(txf_listen_config),
    .init = init,
    .free = free_resource,
    .open_session = open_session,
};
