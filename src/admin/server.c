#include "admin/server.h"

#include <microhttpd.h>

#include "base/text.h"
#include "inputs/socket.h"

#define PLAIN "text/plain; charset=utf-8"
enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 10 };

struct txf_admin {
    txf_file *file;
    txf_admin_source source;
    struct MHD_Daemon *daemon;
    bool on_loopback;
};

static const unsigned char page[] = {
#embed "page.html"
};
static const unsigned char script[] = {
#embed "page.js"
};
static const unsigned char style[] = {
#embed "page.css"
};

static const struct {
    const char *path, *type;
    const unsigned char *data;
    size_t size;
} assets[] = {
    {"/", "text/html; charset=utf-8", page, sizeof page},
    {"/page.js", "text/javascript; charset=utf-8", script, sizeof script},
    {"/page.css", "text/css; charset=utf-8", style, sizeof style},
};

static enum MHD_Result answer(struct MHD_Connection *connection, unsigned status, const char *type, txf_bytes body) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy",
                            "default-src 'self'; img-src data:; frame-ancestors 'none'");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result answer_with_report(const txf_admin *self, struct MHD_Connection *connection, const char *type,
                                          void (*write)(txf_buffer *, const txf_report *)) {
    txf_report report = {self->file, txf_alloc(self->file->flows.count * sizeof *report.flows), .is_live = true};
    self->source.report(self->source.context, &report);
    txf_buffer body = {};
    write(&body, &report);
    enum MHD_Result result = answer(connection, MHD_HTTP_OK, type, txf_buffer_bytes(&body));
    txf_buffer_free(&body);
    free(report.flows);
    return result;
}

/* Another site's page could point its own name at loopback, and read the errors, which quote messages. */
static bool names_loopback(const char *host) {
    txf_bytes name = {host, host ? strcspn(host, ":") : 0};
    return !host || host[0] == '[' || strspn(host, "0123456789.") == name.size ||
           txf_equal_ignoring_case(name, TXF_LITERAL("localhost"));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libmicrohttpd sets the signature. */
static enum MHD_Result on_request(void *admin, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *, const char *, size_t *, void **) {
    const txf_admin *self = admin;
    if (!txf_is_one_of(txf_bytes_of(method), "GET HEAD"))
        return answer(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN, TXF_LITERAL("this listener only reads\n"));
    if (strcmp(path, "/healthz") == 0)
        return answer(connection, MHD_HTTP_OK, PLAIN, TXF_LITERAL("ok\n"));
    if (strcmp(path, "/readyz") == 0)
        return self->source.is_ready(self->source.context)
                   ? answer(connection, MHD_HTTP_OK, PLAIN, TXF_LITERAL("ready\n"))
                   : answer(connection, MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN, TXF_LITERAL("not ready\n"));
    if (strcmp(path, "/metrics") == 0)
        return answer_with_report(self, connection, "text/plain; version=0.0.4; charset=utf-8", txf_report_as_metrics);
    if (self->on_loopback && !names_loopback(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
        return answer(connection, MHD_HTTP_FORBIDDEN, PLAIN, TXF_LITERAL("ask for this page at localhost\n"));
    if (strcmp(path, "/status.json") == 0)
        return answer_with_report(self, connection, "application/json", txf_report_as_json);
    for (size_t i = 0; i < TXF_COUNT(assets); i++)
        if (strcmp(path, assets[i].path) == 0)
            return answer(connection, MHD_HTTP_OK, assets[i].type,
                          (txf_bytes){(const char *)assets[i].data, assets[i].size});
    return answer(connection, MHD_HTTP_NOT_FOUND, PLAIN, TXF_LITERAL("there are /, /healthz, /readyz and /metrics\n"));
}

txf_status txf_admin_start(txf_admin **out, txf_file *file, txf_admin_source source, txf_error *error) {
    txf_socket socket;
    TXF_RETURN_ON_ERROR(txf_socket_listen(&socket, file->admin_address, "admin.listen", error));
    txf_admin *self = txf_alloc(sizeof *self);
    *self = (txf_admin){file, source, .on_loopback = socket.on_loopback};
    self->daemon = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, self,
                                    MHD_OPTION_LISTEN_SOCKET, socket.descriptor, MHD_OPTION_CONNECTION_LIMIT,
                                    (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
                                    MHD_OPTION_END);
    if (!self->daemon) {
        free(self);
        return txf_fail(error, TXF_FAILED, "could not start the admin listener");
    }
    txf_log_write(&file->host.log, TXF_LOG_INFO, NULL, "the status page is at http://%s", socket.name);
    *out = self;
    return TXF_OK;
}

void txf_admin_stop(txf_admin *admin) {
    if (admin)
        MHD_stop_daemon(admin->daemon);
    free(admin);
}
