/* A case's requests to the flows' own server, and its answers to their `http` steps. */
#include "app/test/trial.h"

#include <curl/curl.h>
#include <netinet/in.h>

#include "flow/http_client.h"
#include "inputs/http_internal.h"

/* The answers to one call are used in order, and the last one again and again. */
txf_status txf_answer_from_case(txf_host *host, const txf_record *call, txf_reply *answer, txf_error *error) {
    txf_stage *stage = txf_stage_of(host);
    txf_trial *trial = stage->trial;
    size_t uses = 0;
    txf_trial_add(trial, &trial->calls, "", call);
    for (const txf_happening *each = trial->calls.first; each; each = each->next)
        uses += txf_bytes_equal(each->record.topic, call->topic);
    const txf_case_answer *found = nullptr;
    for (size_t i = 0; i < trial->test->answer_count && uses; i++) {
        if (txf_bytes_is(call->topic, trial->test->answers[i].call)) {
            found = &trial->test->answers[i];
            uses--;
        }
    }
    if (!found) {
        txf_error_set(error, TXF_BLOCKED, "", "the case has no answer to %.*s", TXF_SHOW(call->topic));
        txf_error_hint(error, "A test makes no HTTP call. Add this one under answers.");
        stage->unanswered = *error;
        return TXF_BLOCKED;
    }
    *answer = (txf_reply){(int)found->status, found->body.data ? found->body : TXF_LITERAL(""), found->headers};
    return found->times_out ? txf_fail_coded(error, TXF_FAILED, "timeout", "the HTTP call failed: it timed out")
                            : TXF_OK;
}

struct txf_test_request {
    txf_arena *arena;
    CURL *client;
    struct curl_slist *headers;
    txf_buffer answer;
    pthread_t thread;
    CURLcode result;
    atomic_bool over;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the signature. */
static size_t on_data(char *data, size_t size, size_t count, void *answer) {
    txf_buffer_add(answer, (txf_bytes){data, size * count});
    return size * count;
}

static void *perform(void *request) {
    txf_test_request *self = request;
    self->result = curl_easy_perform(self->client);
    self->over = true;
    return nullptr;
}

static int port_of(const txf_http_server *server) {
    struct sockaddr_in address = {};
    int listener = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_LISTEN_FD)->listen_fd;
    int failed = getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    TXF_CHECK(!failed);
    return ntohs(address.sin_port);
}

/* NOLINTNEXTLINE(readability-function-size): libcurl's type check turns each option into hundreds of statements. */
txf_test_request *txf_test_request_start(txf_stage *stage, const txf_case_input *input) {
    const txf_http_server *server = stage->file.http_server.shared;
    if (!server->daemon)
        return nullptr;
    txf_arena *arena = &stage->file.arena;
    txf_test_request *self = txf_arena_zeroed(arena, sizeof *self);
    const char *path = strchr(input->request, '/');
    const char *method = txf_arena_text(arena, txf_bytes_between(input->request, path - 1));
    CURL *client = self->client = curl_easy_init();
    self->arena = arena;
    self->headers = txf_curl_list_headers(input->headers, arena);
    if (input->body.data)
        curl_easy_setopt(client, CURLOPT_POSTFIELDS, txf_arena_text(arena, input->body));
    curl_easy_setopt(client, CURLOPT_URL, txf_arena_printf(arena, "http://127.0.0.1:%d%s", port_of(server), path));
    curl_easy_setopt(client, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    curl_easy_setopt(client, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(client, CURLOPT_PROXY, "");
    curl_easy_setopt(client, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client, CURLOPT_HTTPHEADER, self->headers);
    curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(client, CURLOPT_WRITEDATA, &self->answer);
    self->thread = txf_start_thread("txf:client", perform, self);
    return self;
}

bool txf_test_request_is_over(const txf_test_request *request) {
    return request->over;
}

txf_status txf_test_request_finish(txf_test_request *request, txf_reply *out, txf_error *error) {
    pthread_join(request->thread, nullptr);
    *out = txf_curl_reply(request->client, txf_buffer_finish(&request->answer, request->arena), request->arena);
    curl_easy_cleanup(request->client);
    curl_slist_free_all(request->headers);
    return request->result ? txf_fail(error, TXF_FAILED, "the request failed: %s", curl_easy_strerror(request->result))
                           : TXF_OK;
}
