#include "resources/amqp/connection.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <proton/sasl.h>
#include <proton/session.h>
#include <proton/ssl.h>
#include <proton/transport.h>

#define LONGEST_FAREWELL (2 * TXF_SECOND)
#define GLANCE (100 * TXF_MILLISECOND)
enum { SILENCE_MS = 30000, LARGEST_FRAME = 32 << 10, MOST_UNREAD = 64 << 20 };

static txf_time now(const txf_amqp_connection *self) {
    return txf_now(self->resource->host);
}

void txf_amqp_describe(pn_condition_t *condition, txf_error *error) {
    if (!pn_condition_is_set(condition))
        return;
    const char *name = pn_condition_get_name(condition);
    const char *description = pn_condition_get_description(condition);
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %s (%s)", description ? description : "", name);
    if (strcmp(name, "amqp:not-found") == 0)
        snprintf(error->code, sizeof error->code, TXF_AMQP_NO_QUEUE);
    else if (strcmp(name, "amqp:invalid-field") == 0)
        snprintf(error->code, sizeof error->code, TXF_AMQP_TAKEN);
}

static void lose(txf_amqp_connection *self, pn_condition_t *condition, const char *why) {
    if (self->lost)
        return;
    bool was_open = !(pn_connection_state(self->driver.connection) & PN_REMOTE_UNINIT);
    txf_error_set(&self->loss, TXF_OUTAGE, "", "%s AMQP broker \"%s\"%s%s",
                  was_open ? "lost the connection to" : "could not connect to", self->resource->name, why ? ": " : "",
                  why ? why : "");
    if (condition)
        txf_amqp_describe(condition, &self->loss);
    self->lost = true;
}

static void notice_events(txf_amqp_connection *self) {
    for (pn_event_t *event; (event = pn_connection_driver_next_event(&self->driver));) {
        pn_event_type_t type = pn_event_type(event);
        if (type == PN_CONNECTION_REMOTE_CLOSE)
            lose(self, pn_connection_remote_condition(self->driver.connection), NULL);
        else if (type == PN_SESSION_REMOTE_CLOSE)
            lose(self, pn_session_remote_condition(self->session), NULL);
        else if (type == PN_TRANSPORT_ERROR || type == PN_TRANSPORT_CLOSED)
            lose(self, pn_transport_condition(self->driver.transport), NULL);
    }
}

static void lose_socket(txf_amqp_connection *self) {
    char text[128];
    lose(self, NULL, strerror_r(errno, text, sizeof text));
}

/* Whether some is left. */
static bool write_some(txf_amqp_connection *self) {
    for (notice_events(self); !self->lost; notice_events(self)) {
        pn_bytes_t output = pn_connection_driver_write_buffer(&self->driver);
        if (output.size == 0)
            break;
        ssize_t sent = send(self->socket, output.start, output.size, MSG_NOSIGNAL);
        if (sent >= 0)
            pn_connection_driver_write_done(&self->driver, (size_t)sent);
        else if (errno == EAGAIN || errno == EINTR)
            return true;
        else
            lose_socket(self);
    }
    notice_events(self);
    return false;
}

static void read_some(txf_amqp_connection *self) {
    pn_rwbytes_t room = pn_connection_driver_read_buffer(&self->driver);
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the socket never blocks
    ssize_t size = room.size ? recv(self->socket, room.start, room.size, 0) : 0;
    if (size > 0)
        pn_connection_driver_read_done(&self->driver, (size_t)size);
    else if (size == 0)
        pn_connection_driver_close(&self->driver);
    else if (errno != EAGAIN && errno != EINTR)
        lose_socket(self);
}

static void *attend(void *argument) {
    txf_amqp_connection *self = argument;
    pthread_mutex_lock(&self->mutex);
    while (!self->closing && !self->lost) {
        int64_t now_ms = now(self) / TXF_MILLISECOND;
        int64_t due_ms = pn_transport_tick(self->driver.transport, now_ms);
        struct pollfd watched[] = {{self->socket, write_some(self) ? POLLIN | POLLOUT : POLLIN}, {self->bell, POLLIN}};
        pthread_cond_broadcast(&self->news);
        pthread_mutex_unlock(&self->mutex);
        poll(watched, TXF_COUNT(watched), self->lost ? 0 : due_ms ? (int)TXF_MAX(due_ms - now_ms, 1) : SILENCE_MS);
        if (watched[1].revents)
            eventfd_read(self->bell, &(eventfd_t){0});
        pthread_mutex_lock(&self->mutex);
        if (watched[0].revents & ~POLLOUT)
            read_some(self);
    }
    pthread_cond_broadcast(&self->news);
    pthread_mutex_unlock(&self->mutex);
    return NULL;
}

static void flush(txf_amqp_connection *self) {
    if (write_some(self))
        eventfd_write(self->bell, 1);
}

void txf_amqp_enter(txf_amqp_connection *connection) {
    TXF_CHECK(connection->is_open);
    pthread_mutex_lock(&connection->mutex);
}

txf_status txf_amqp_leave(txf_amqp_connection *connection, txf_status status) {
    flush(connection);
    pthread_mutex_unlock(&connection->mutex);
    return status;
}

txf_status txf_amqp_pause(txf_amqp_connection *connection, txf_time until, txf_error *error) {
    flush(connection);
    if (connection->lost) {
        *error = connection->loss;
        return TXF_OUTAGE;
    }
    struct timespec deadline = txf_deadline_after(TXF_MAX(until - now(connection), 0));
    pthread_cond_timedwait(&connection->news, &connection->mutex, &deadline);
    return TXF_OK;
}

static bool is_overdue(const txf_amqp_connection *self, txf_time since) {
    return now(self) - since > (self->resource->host->stopping ? 2 * LONGEST_FAREWELL : TXF_AMQP_TIMEOUT);
}

txf_status txf_amqp_await(txf_amqp_connection *connection, txf_time since, txf_error *error) {
    if (is_overdue(connection, since))
        lose(connection, NULL, "it does not answer");
    return txf_amqp_pause(connection, now(connection) + GLANCE, error);
}

/* Gives the socket, or -1 and errno. */
static int dial_address(const txf_amqp_connection *self, const struct addrinfo *address, txf_time since) {
    int line = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (line < 0)
        return -1;
    int failure = connect(line, address->ai_addr, address->ai_addrlen) ? errno : 0;
    while (failure == EINPROGRESS) {
        if (poll(&(struct pollfd){line, POLLOUT}, 1, GLANCE / TXF_MILLISECOND) > 0)
            getsockopt(line, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
        else if (is_overdue(self, since))
            failure = ETIMEDOUT;
    }
    setsockopt(line, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (failure)
        close(line);
    errno = failure;
    return failure ? -1 : line;
}

static txf_status dial(txf_amqp_connection *self, txf_time since, txf_error *error) {
    const txf_amqp_shared *shared = self->resource->shared;
    struct addrinfo *found;
    int failure = getaddrinfo(shared->host, shared->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return txf_fail(error, TXF_OUTAGE, "could not find AMQP broker \"%s\": %s", self->resource->name,
                        gai_strerror(failure));
    self->socket = -1;
    for (const struct addrinfo *address = found; address && self->socket < 0; address = address->ai_next)
        self->socket = dial_address(self, address, since);
    self->bell = self->socket < 0 ? -1 : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (self->bell < 0)
        txf_error_set(error, TXF_OUTAGE, "", "could not connect to AMQP broker \"%s\": %m", self->resource->name);
    if (self->bell < 0 && self->socket >= 0)
        close(self->socket);
    freeaddrinfo(found);
    return self->bell < 0 ? TXF_OUTAGE : TXF_OK;
}

static void require_tls(txf_amqp_connection *self) {
    const txf_amqp_shared *shared = self->resource->shared;
    pn_ssl_domain_t *domain = pn_ssl_domain(PN_SSL_MODE_CLIENT);
    pn_ssl_t *tls = pn_ssl(self->driver.transport);
    if (domain && shared->ca_file && pn_ssl_domain_set_trusted_ca_db(domain, shared->ca_file))
        lose(self, NULL, "its ca_file cannot be read as PEM certificates");
    if (domain && shared->certificate_file &&
        pn_ssl_domain_set_credentials(domain, shared->certificate_file, shared->key_file, NULL))
        lose(self, NULL, "its certificate_file and key_file cannot be read as a matching pair in PEM");
    if (!domain || pn_ssl_domain_set_peer_authentication(domain, PN_SSL_VERIFY_PEER_NAME, NULL) ||
        pn_ssl_domain_set_protocols(domain, "TLSv1.2 TLSv1.3") || pn_ssl_init(tls, domain, NULL) ||
        pn_ssl_set_peer_hostname(tls, shared->host))
        lose(self, NULL, "Proton could not set up TLS");
    if (domain)
        pn_ssl_domain_free(domain);
}

static void introduce(txf_amqp_connection *self, const char *sole_name) {
    const txf_amqp_shared *shared = self->resource->shared;
    pn_connection_t *connection = self->driver.connection;
    char unique[TXF_UUID_SIZE];
    txf_uuid(self->resource->host, unique);
    for (char *hyphen; (hyphen = strchr(unique, '-'));) /* IBM MQ allows none. */
        *hyphen = '_';
    /* IBM MQ would throw out the name's earlier holder. */
    bool sole = sole_name && shared->broker != TXF_AMQP_IBM_MQ;
    pn_connection_set_container(connection, sole ? sole_name : unique);
    if (sole) {
        pn_data_t *wishes = pn_connection_desired_capabilities(connection);
        pn_data_fill(wishes, "@T[s]", PN_SYMBOL, "sole-connection-for-container");
    }
    pn_connection_set_hostname(connection, shared->virtual_host ? shared->virtual_host : shared->host);
    if (shared->user) {
        pn_connection_set_user(connection, shared->user);
        pn_connection_set_password(connection, shared->password ? shared->password : "");
    }
    pn_connection_driver_bind(&self->driver);
    pn_sasl_t *sasl = pn_sasl(self->driver.transport);
    pn_sasl_set_allow_insecure_mechs(sasl, true);
    pn_sasl_allowed_mechs(sasl, shared->user ? "PLAIN" : shared->certificate_file ? "EXTERNAL ANONYMOUS" : "ANONYMOUS");
    pn_transport_set_idle_timeout(self->driver.transport, SILENCE_MS);
    pn_transport_set_max_frame(self->driver.transport, LARGEST_FRAME);
    pn_connection_open(connection);
    self->session = pn_session(connection);
    pn_session_set_incoming_capacity(self->session, MOST_UNREAD);
    pn_session_open(self->session);
}

static txf_status recognise(txf_amqp_connection *self, txf_error *error) {
    char said[1024] = "";
    pn_data_format(pn_connection_remote_properties(self->driver.connection), said, &(size_t){sizeof said - 1});
    txf_amqp_broker met = strcasestr(said, "artemis")    ? TXF_AMQP_ARTEMIS
                          : strcasestr(said, "rabbitmq") ? TXF_AMQP_RABBITMQ
                                                         : TXF_AMQP_OTHER;
    txf_amqp_broker named = (txf_amqp_broker)((const txf_amqp_config *)self->resource->config)->broker;
    self->broker = named ? named : met;
    ((txf_amqp_shared *)self->resource->shared)->broker = (int)self->broker;
    if (named != TXF_AMQP_ARTEMIS || met == named)
        return TXF_OK;
    txf_error_set(error, TXF_OUTAGE, "", "AMQP broker \"%s\" is not Artemis, on which the guarantee rests",
                  self->resource->name);
    return txf_error_hint(error, "Correct its url, or remove broker: artemis.");
}

txf_status txf_amqp_connect(txf_amqp_connection *connection, const char *sole_name, txf_time timeout,
                            txf_error *error) {
    txf_amqp_disconnect(connection);
    txf_time since = now(connection) - TXF_AMQP_TIMEOUT + timeout;
    TXF_RETURN_ON_ERROR(dial(connection, since, error));
    int failed = pn_connection_driver_init(&connection->driver, NULL, NULL);
    TXF_CHECK(!failed);
    connection->is_open = true;
    connection->lost = connection->closing = false;
    connection->epoch++;
    if (((const txf_amqp_shared *)connection->resource->shared)->tls)
        require_tls(connection);
    introduce(connection, sole_name);
    pthread_mutex_init(&connection->mutex, NULL);
    txf_condition_init(&connection->news);
    txf_amqp_enter(connection);
    connection->thread = txf_start_thread("amqp", attend, connection);
    txf_status status = TXF_OK;
    while (status == TXF_OK && (connection->lost || pn_session_state(connection->session) & PN_REMOTE_UNINIT))
        status = txf_amqp_await(connection, since, error);
    if (txf_amqp_leave(connection, status ? status : recognise(connection, error)) == TXF_OK)
        return TXF_OK;
    txf_amqp_disconnect(connection);
    return error->status;
}

void txf_amqp_disconnect(txf_amqp_connection *connection) {
    if (!connection->is_open)
        return;
    txf_amqp_enter(connection);
    pn_connection_close(connection->driver.connection);
    txf_error ended; /* The broker's own close, which shows that it has read all before ours. */
    txf_time until = now(connection) + LONGEST_FAREWELL;
    while (now(connection) < until && txf_amqp_pause(connection, until, &ended) == TXF_OK)
        continue;
    connection->closing = true;
    eventfd_write(connection->bell, 1);
    pthread_mutex_unlock(&connection->mutex);
    pthread_join(connection->thread, NULL);
    pn_connection_driver_destroy(&connection->driver);
    close(connection->socket);
    close(connection->bell);
    pthread_mutex_destroy(&connection->mutex);
    pthread_cond_destroy(&connection->news);
    connection->is_open = false;
    connection->epoch++;
}
