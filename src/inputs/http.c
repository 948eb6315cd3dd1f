/* The `http` input: one worker's share of a route's requests. A request has no position, and is answered after the
 * commit. */
#include "inputs/inputs.h"

#include <inttypes.h>

#include "base/text.h"
#include "inputs/http_server.h"
#include "message/trace.h"
#include "store/db.h"
#include "txn/txn.h"

#define OUTAGE_PATIENCE TXF_SECOND
#define NOT_COMMITTED "the service is unavailable; the request was not committed"

typedef struct http_input {
    txf_input base;
    txf_lane lane;
    txf_resource *server;
    txf_route *route;
    txf_format format;
} http_input;

static txf_status take(txf_input *input, txf_batch *batch, txf_time wait, txf_error *) {
    http_input *self = (http_input *)input;
    txf_request *request;
    txf_time too_old = txf_now(self->server->host) - OUTAGE_PATIENCE;
    while (!self->lane.running && (request = txf_route_take(self->route, 0, too_old)))
        txf_request_refuse(request, 503, "unavailable", NOT_COMMITTED);
    if (!self->lane.running)
        txf_sleep(wait);
    for (; self->lane.running && !txf_batch_is_full(batch) && (request = txf_route_take(self->route, wait, TXF_NEVER));
         wait = 0) {
        txf_bytes body = request->body.size ? txf_buffer_bytes(&request->body) : TXF_NULL_BYTES;
        *TXF_APPEND(batch->messages) = (txf_message){.raw = body, .lane = &self->lane, .native = request};
        batch->bytes += body.size;
    }
    return TXF_OK;
}

/* A connection that was dropped while idle shows only when a request needs it, and a new one may do. */
static void release(txf_input *input, txf_batch *batch) {
    http_input *self = (http_input *)input;
    for (size_t i = batch->messages.count; i-- > 0;) {
        txf_request *request = batch->messages.items[i].native;
        if (request && !request->begun && request->queued_at > txf_now(self->server->host) - OUTAGE_PATIENCE)
            txf_route_put_back(self->route, request);
        else if (request)
            txf_request_refuse(request, 503, "unavailable", NOT_COMMITTED);
    }
}

/* Only txflow's own words about the request, and a flow's `throw`, are passed on. The log has the rest. */
static void refuse(txf_request *request, const txf_error *failure) {
    txf_bytes code = txf_bytes_of(failure->code);
    if (txf_bytes_is(code, TXF_PARTIAL_COMMIT))
        txf_request_refuse(request, 500, failure->code, "only a part of the request was committed");
    else if (failure->status == TXF_UNKNOWN)
        txf_request_refuse(request, 504, "unknown", "it is not known whether the request was committed");
    else if (failure->status == TXF_BLOCKED)
        txf_request_refuse(request, 503, "unavailable", NOT_COMMITTED);
    else if (txf_bytes_is(code, "thrown"))
        txf_request_refuse(request, failure->http_status ? failure->http_status : 500, failure->code, failure->message);
    else if (txf_is_one_of(code, "malformed missing-field"))
        txf_request_refuse(request, 400, failure->code, failure->message);
    else if (failure->status == TXF_INVALID || txf_bytes_start_with(code, TXF_LITERAL("22")))
        txf_request_refuse(request, 400, "invalid", "a value in the request is missing, too large or not valid");
    else if (txf_bytes_is(code, TXF_SQLSTATE_DUPLICATE))
        txf_request_refuse(request, 409, "conflict", "the request conflicts with what is there, and was rolled back");
    else
        txf_request_refuse(request, 500, "failed", "the request failed, and was rolled back");
}

static void answer(txf_input *, txf_message *message, const txf_reply *reply, const txf_error *failure) {
    if (message->native && failure)
        refuse(message->native, failure);
    else if (message->native)
        txf_request_reply(message->native, reply ? reply : &(txf_reply){.status = 200});
    message->native = NULL;
}

static txf_status add_parameters(const txf_request *request, txf_buffer *object, txf_error *error) {
    const txf_route *route = request->route;
    txf_buffer_add_char(object, '{');
    for (size_t i = 0; i < route->segment_count; i++) {
        txf_bytes segment = route->segments[i];
        if (segment.data[0] == '{')
            TXF_RETURN_ON_ERROR(txf_json_add_member(object, (txf_bytes){segment.data + 1, segment.size - 2},
                                                    txf_string_value(request->segments[i]), error));
    }
    txf_buffer_add_char(object, '}');
    return TXF_OK;
}

/* A body that the flow only passes on is checked too: its sender can still be told. */
static txf_status decode(const txf_input *input, const txf_message *message, txf_json *body, txf_arena *arena,
                         txf_error *error) {
    ((txf_request *)message->native)->begun = true;
    txf_buffer address = {0};
    txf_status status = add_parameters(message->native, &address, error)
                            ? TXF_INVALID
                            : txf_request_query(message->native, &address, error);
    txf_buffer_free(&address);
    if (status != TXF_OK)
        return txf_fail_coded(error, TXF_INVALID, "malformed", "the path or the query is not UTF-8");
    bool is_json = ((const http_input *)input)->format == TXF_FORMAT_JSON;
    return is_json && message->raw.data ? txf_json_parse(body, message->raw, arena, error) : TXF_OK;
}

static txf_value meta(const txf_input *input, const txf_message *message, txf_bytes name, txf_arena *arena) {
    const http_input *self = (const http_input *)input;
    const txf_request *request = message->native;
    if (txf_bytes_is(name, "id"))
        return txf_string_value(txf_bytes_of(
            txf_arena_printf(arena, "%s/%" PRIu64, txf_http_instance(self->server), request ? request->number : 0)));
    if (txf_bytes_is(name, "method"))
        return txf_string_value(self->route->method);
    if (txf_bytes_is(name, "path"))
        return txf_string_value(txf_bytes_of(request->path));
    if (!txf_is_one_of(name, "params query"))
        return TXF_MISSING_VALUE;
    txf_buffer object = {0};
    txf_error error; /* Only failure steps can get here with what is not UTF-8. */
    txf_status status = (txf_bytes_is(name, "query") ? txf_request_query : add_parameters)(request, &object, &error);
    txf_bytes text = txf_buffer_finish(&object, arena);
    return status ? TXF_MISSING_VALUE : (txf_value){TXF_OBJECT, text};
}

/* No other header of a request is sent on. */
static txf_headers headers(const txf_input *, const txf_message *message, txf_arena *arena) {
    return txf_trace_add((txf_headers){}, txf_request_header(message->native, TXF_TRACEPARENT),
                         txf_request_header(message->native, TXF_TRACESTATE), arena);
}

static txf_value request_header(const txf_input *input, const txf_message *message, txf_bytes name) {
    const txf_listen_config *config = ((const http_input *)input)->server->config;
    bool is_token = config->token && txf_equal_ignoring_case(name, TXF_LITERAL("Authorization"));
    txf_bytes value = is_token ? TXF_NULL_BYTES : txf_request_header(message->native, name);
    return value.data ? txf_string_value(value) : TXF_MISSING_VALUE;
}

static void close_input(txf_input *input) {
    free(input);
}

static txf_input *open_input(const txf_input_spec *spec) {
    static const txf_input_ops ops = {
        .take = take,
        .release = release,
        .steer = txf_input_steer_nothing,
        .set_goal = txf_input_agree,
        .reached_goal = txf_input_always_reached,
        .headers = headers,
        .meta = meta,
        .close = close_input,
        .decode = decode,
        .answer = answer,
        .request_header = request_header,
    };
    http_input *self = txf_alloc(sizeof *self);
    *self = (http_input){
        .base = {.ops = &ops, .lanes = &self->lane, .lane_count = 1, .open = true, .starts_empty = true},
        .lane.source = spec->name,
        .server = spec->resource,
        .route = txf_http_route(spec->resource, spec->name),
        .format = spec->format,
    };
    self->route->workers++;
    return &self->base;
}

static txf_status validate(const txf_input_spec *spec, txf_error *error) {
    return txf_http_add_route(spec->resource, spec->name, error);
}

static const txf_option options[] = {{0}};

const txf_input_type txf_http_input_type = {
    .key = "http",
    .doc = "METHOD /path/{name}, on the address of `listen`. The reply is held until the commit.",
    .options = options,
    .answers = true,
    .validate = validate,
    .open = open_input,
};
