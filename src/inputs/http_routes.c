/* The routes of the HTTP server, and their queues. */
#include "inputs/http_internal.h"

#include "base/text.h"

size_t txf_split_path(const char *path, txf_bytes segments[TXF_MAX_SEGMENTS]) {
    size_t count = 0;
    for (; path[0] == '/' && path[1]; path += 1 + segments[count++].size) {
        if (count == TXF_MAX_SEGMENTS)
            return count + 1;
        segments[count] = (txf_bytes){path + 1, strcspn(path + 1, "/")};
    }
    return count;
}

static bool is_parameter(txf_bytes segment) {
    return segment.size > 2 && segment.data[0] == '{' && segment.data[segment.size - 1] == '}';
}

static bool is_same_shape(const txf_route *a, const txf_route *b) {
    bool same = txf_bytes_equal(a->method, b->method) && a->segment_count == b->segment_count;
    for (size_t i = 0; i < a->segment_count && same; i++)
        same = (is_parameter(a->segments[i]) && is_parameter(b->segments[i])) ||
               txf_bytes_equal(a->segments[i], b->segments[i]);
    return same;
}

static bool parse_route(txf_route *route) {
    route->method = (txf_bytes){route->text, strcspn(route->text, " ")};
    const char *path = route->text + route->method.size + strspn(route->text + route->method.size, " ");
    route->segment_count = txf_split_path(path, route->segments);
    bool valid = txf_is_one_of(route->method, "GET HEAD POST PUT PATCH DELETE OPTIONS") && path[0] == '/' &&
                 !strpbrk(path, " ?#") && route->segment_count <= TXF_MAX_SEGMENTS;
    for (size_t i = 0; i < route->segment_count && valid; i++) {
        txf_bytes segment = route->segments[i];
        size_t edge = is_parameter(segment);
        valid = segment.size && strcspn(segment.data + edge, "{}") >= segment.size - 2 * edge;
    }
    return valid;
}

txf_status txf_http_add_route(txf_resource *server, const char *text, txf_error *error) {
    txf_route route = {.text = text};
    if (!parse_route(&route)) {
        txf_error_set(error, TXF_INVALID, "", "\"%s\" is not a route", text);
        return txf_error_hint(error, "Write a method in capitals and a path, as in POST /orders or GET /orders/{id}.");
    }
    txf_route **link = &((txf_http_server *)server->shared)->routes;
    for (; *link; link = &(*link)->next)
        if (is_same_shape(*link, &route))
            return txf_fail(error, TXF_INVALID, "the route \"%s\" is taken by another input", text);
    *link = memcpy(txf_alloc(sizeof route), &route, sizeof route);
    pthread_mutex_init(&(*link)->mutex, NULL);
    txf_condition_init(&(*link)->arrived);
    return TXF_OK;
}

txf_route *txf_http_route(const txf_resource *server, const char *text) {
    txf_route *route = ((txf_http_server *)server->shared)->routes;
    while (strcmp(route->text, text) != 0)
        route = route->next;
    return route;
}

/* 0 if it does not match. Otherwise a literal segment outranks a parameter, and an earlier one a later. */
static uint32_t rank(const txf_route *route, const txf_bytes *segments, size_t count) {
    uint32_t score = route->workers && route->segment_count == count;
    for (size_t i = 0; i < count && score; i++)
        score = is_parameter(route->segments[i])                   ? (segments[i].size ? score * 2 : 0)
                : txf_bytes_equal(route->segments[i], segments[i]) ? score * 2 + 1
                                                                   : 0;
    return score;
}

txf_route *txf_find_route(const txf_http_server *server, const char *method, const txf_bytes *segments, size_t count,
                          txf_buffer *other_methods) {
    txf_route *best = NULL;
    for (txf_route *route = server->routes; route; route = route->next) {
        uint32_t score = rank(route, segments, count);
        bool fits = txf_bytes_is(route->method, method);
        if (score && fits && (!best || score > rank(best, segments, count)))
            best = route;
        if (score && !fits &&
            !memmem(txf_buffer_bytes(other_methods).data, other_methods->size, route->method.data, route->method.size))
            txf_buffer_printf(other_methods, "%s%.*s", other_methods->size ? ", " : "", TXF_SHOW(route->method));
    }
    return best;
}

void txf_route_add(txf_route *route, txf_request *request) {
    pthread_mutex_lock(&route->mutex);
    *(route->first ? &route->last->next : &route->first) = request;
    route->last = request;
    route->has_news = true;
    pthread_mutex_unlock(&route->mutex);
}

void txf_route_put_back(txf_route *route, txf_request *request) {
    pthread_mutex_lock(&route->mutex);
    request->next = route->first;
    route->first = request;
    route->last = request->next ? route->last : request;
    pthread_mutex_unlock(&route->mutex);
}

txf_request *txf_route_take(txf_route *route, txf_time wait, txf_time before) {
    pthread_mutex_lock(&route->mutex);
    if (!route->first && wait > 0) {
        struct timespec deadline = txf_deadline_after(wait);
        pthread_cond_timedwait(&route->arrived, &route->mutex, &deadline);
    }
    txf_request *request = route->first && route->first->queued_at < before ? route->first : NULL;
    if (request)
        route->first = request->next;
    pthread_mutex_unlock(&route->mutex);
    return request;
}
