#include "inputs/socket.h"

#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

typedef struct endpoint {
    char host[256];
    const char *port;
} endpoint;

static bool parse_address(const char *address, endpoint *out) {
    const char *colon = strrchr(address, ':');
    txf_bytes host = colon && colon > address ? txf_bytes_between(address, colon) : TXF_LITERAL("127.0.0.1");
    size_t brackets = host.size > 2 && host.data[0] == '[';
    snprintf(out->host, sizeof out->host, "%.*s", (int)(host.size - 2 * brackets), host.data + brackets);
    out->port = colon ? colon + 1 : address;
    int64_t port = -1;
    return txf_parse_integer(txf_bytes_of(out->port), &port) && port >= 0 && port <= UINT16_MAX &&
           !strchr(out->host, '/');
}

txf_status txf_socket_check_address(const char *address, txf_error *error) {
    if (parse_address(address, &(endpoint){}))
        return TXF_OK;
    txf_error_set(error, TXF_INVALID, "", "cannot listen on \"%s\"", address);
    return txf_error_hint(error, "Write HOST:PORT, as in 127.0.0.1:8080.");
}

static void describe(txf_socket *self, const char *host) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char number[NI_MAXHOST] = "";
    char port[16] = "";
    getsockname(self->descriptor, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, number, sizeof number, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    self->on_loopback = strncmp(number, "127.", 4) == 0 || strcmp(number, "::1") == 0;
    snprintf(self->name, sizeof self->name, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

txf_status txf_socket_listen(txf_socket *out, const char *address, const char *key, txf_error *error) {
    endpoint wanted;
    parse_address(address, &wanted);
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(wanted.host, wanted.port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return txf_fail(error, TXF_FAILED, "could not listen on %s: %s", address, gai_strerror(failure));
    int made = out->descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool failed = made < 0 || setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
                  bind(made, found->ai_addr, found->ai_addrlen) || listen(made, SOMAXCONN);
    if (failed) {
        txf_error_set(error, TXF_FAILED, "", "could not listen on %s: %m", address);
        txf_error_hint(error, "Choose another address with the key %s.", key);
        close(made);
    } else {
        describe(out, wanted.host);
    }
    freeaddrinfo(found);
    return failed ? TXF_FAILED : TXF_OK;
}
