/* Gives a case's inputs to the flows, and turns their listeners until nothing is left to do. */
#include "app/test/trial.h"

#include <sqlite3.h>

#include "app/crew.h"
#include "base/text.h"
#include "flow/program.h"
#include "inputs/http_server.h"
#include "listener/publisher.h"
#include "store/journal.h"
#include "store/outbox.h"
#include "store/recovery.h"

#define LONGEST_OUTAGE (10 * TXF_SECOND)
#define SKIP_EACH_ROUND (20 * TXF_MILLISECOND) /* What a listener leaves between two looks at its goal. */

typedef struct actor {
    const txf_flow *flow;
    txf_listener *listener;
    txf_listener_status *status;
    txf_time well_at;
} actor;

typedef struct cast {
    txf_stage *stage;
    TXF_LIST(actor) actors;
    txf_parties parties;
} cast;

static txf_time hurried_now(txf_host *host) {
    return txf_steady_now() + txf_stage_of(host)->skipped;
}

/* Recovery pauses for a rival's sake, and there is none. */
static void skip_sleep(txf_time) {
}

static void add_actor(cast *self, const txf_flow *flow, const txf_listener_setup *setup) {
    txf_listener *listener = txf_listener_new(setup);
    *TXF_APPEND(self->actors) = (actor){flow, listener, txf_listener_status_of(listener), TXF_NEVER};
}

static void add_publishers(cast *self, txf_flow *flow) {
    for (size_t i = 0; i < flow->plans.count; i++) {
        const txf_plan *plan = flow->plans.items[i];
        for (const txf_sink *sink = plan->sinks; sink < plan->sinks + plan->sink_count; sink++) {
            if (sink->journal || !txf_plan_is_journaled(plan))
                continue;
            txf_attach_journal(flow, plan->decider, sink->broker, txf_journal_new());
            txf_listener_setup setup =
                txf_publisher_setup(txf_arena_take(&self->stage->file.arena, sizeof *plan), plan, sink);
            add_actor(self, flow, &setup);
        }
        for (size_t j = 0; j < plan->branch_count; j++) {
            txf_parties_add(&self->parties, plan->decider);
            txf_parties_add(&self->parties, plan->parts[j].decider);
        }
    }
}

/* Only a database's own inputs and the HTTP server stay inside the sandbox. */
static bool is_real(const txf_source *source) {
    const txf_input_spec *spec = &source->input;
    for (const txf_input_type *const *type = spec->resource->type->inputs; *type; type++)
        if (*type == spec->type)
            return true;
    return spec->type->answers || source->timeout_steps;
}

static txf_status add_flow(cast *self, txf_flow *flow, txf_error *error) {
    if (flow->calls.count)
        return txf_refuse(error, flow->calls.items[0], "List the other flows under flows in the case.",
                          "a test cannot run a C program's step");
    flow->policy.backoff = flow->policy.max_backoff = 0;
    add_publishers(self, flow);
    for (size_t i = 0; i < flow->sources.count; i++) {
        txf_source *source = flow->sources.items[i];
        txf_input_spec *spec = &source->input;
        if (strcmp(spec->type->key, "outbox") == 0) /* A slot's name is the server's, and may be in use there. */
            ((txf_outbox_config *)spec->config)->slot = nullptr;
        if (spec->format == TXF_FORMAT_CSV) /* A case gives a record as the object that it is read as. */
            spec->format = TXF_FORMAT_JSON;
        txf_input *input = is_real(source) ? spec->type->open(spec) : txf_stand_in_input(flow, spec);
        txf_listener_setup setup = txf_worker_setup(txf_worker_new(flow, source), flow, source, input);
        add_actor(self, flow, &setup);
    }
    return TXF_OK;
}

static txf_status turn_each(cast *self, txf_error *error) {
    txf_host *host = &self->stage->file.host;
    for (actor *each = self->actors.items; each < self->actors.items + self->actors.count; each++) {
        txf_time nap;
        if (txf_listener_turn(each->listener, &nap, error))
            return txf_error_prefix(error, "flow \"%s\" has stopped", each->flow->name);
        if (self->stage->unanswered.status) {
            *error = self->stage->unanswered;
            return error->status;
        }
        each->well_at = each->status->waiting ? TXF_MIN(each->well_at, txf_now(host)) : TXF_NEVER;
        if (each->status->blocked || txf_now(host) - LONGEST_OUTAGE > each->well_at)
            return txf_fail(error, TXF_FAILED, "flow \"%s\" waits for something that will not come", each->flow->name);
        txf_sleep(nap);
    }
    return TXF_OK;
}

static txf_status reach_goals(cast *self, uint64_t *handled, txf_error *error) {
    self->stage->skipped += SKIP_EACH_ROUND;
    for (size_t i = 0; i < self->actors.count; i++)
        self->actors.items[i].status->goal++;
    for (bool reached = false; !reached; txf_sleep(reached ? 0 : TXF_MILLISECOND)) {
        txf_error ignored; /* It is tried again, and a branch that stays shows in the outcome. */
        if (self->parties.all.count)
            txf_recover(&self->parties, &ignored);
        TXF_RETURN_ON_ERROR(turn_each(self, error));
        reached = true;
        *handled = 0;
        for (size_t i = 0; i < self->parties.all.count; i++)
            reached &= self->parties.all.items[i].prepared.count == 0;
        for (const actor *each = self->actors.items; each < self->actors.items + self->actors.count; each++) {
            reached &= each->status->ready && (each->status->held || each->status->reached == each->status->goal);
            *handled += each->status->handled;
        }
    }
    return TXF_OK;
}

/* One flow's output can be another's input, so the rounds go on until one finds nothing to do. */
static txf_status settle(cast *self, txf_error *error) {
    uint64_t handled = UINT64_MAX;
    for (uint64_t before = 0; before != handled;) {
        before = handled;
        TXF_RETURN_ON_ERROR(reach_goals(self, &handled, error));
    }
    return TXF_OK;
}

static txf_status find_resource(txf_stage *stage, const txf_node *owner, txf_need need, txf_resource **out,
                                txf_error *error) {
    return txf_load_resource(&(txf_loader){.file = &stage->file, .arena = &stage->file.arena}, owner, need, out, error);
}

txf_status txf_stage_connect(txf_stage *stage, const txf_node *owner, txf_db **out, txf_error *error) {
    txf_resource *database;
    *out = nullptr;
    TXF_RETURN_ON_ERROR(find_resource(stage, owner, TXF_NEED_DATABASE, &database, error));
    return txf_db_ensure(out, database, error);
}

/* A client that got no answer sends its request again. What it is told then depends on when the crash came. */
static txf_status give_request(cast *self, const txf_case_input *input, txf_error *error) {
    txf_trial *trial = self->stage->trial;
    bool is_repeat = trial->request_open;
    trial->request_open = true;
    txf_test_request *request = txf_test_request_start(self->stage, input);
    if (!request)
        return txf_refuse(error, input->node, "Use send, sql or flow.", "no flow has an http input");
    for (; !txf_test_request_is_over(request); txf_sleep(TXF_MILLISECOND))
        TXF_RETURN_ON_ERROR(turn_each(self, error));
    txf_reply reply;
    TXF_RETURN_ON_ERROR(txf_test_request_finish(request, &reply, error));
    txf_record record = {.value = reply.body, .headers = reply.headers};
    txf_trial_add(trial, &trial->replies, "", &record)->status = is_repeat ? 0 : reply.status;
    trial->request_open = false;
    return TXF_OK;
}

/* An input that no flow reads would let a case pass that shows nothing. */
static txf_status check_read(txf_file *file, const txf_case_input *input, const txf_resource *resource,
                             txf_error *error) {
    const char *names = "";
    size_t readers = 0;
    for (size_t i = 0; i < file->flows.count; i++) {
        const txf_flow *flow = file->flows.items[i];
        for (size_t j = 0; j < flow->sources.count; j++) {
            const txf_input_spec *spec = &flow->sources.items[j]->input;
            bool receives = strcmp(spec->type->key, "receive") == 0 && !flow->sources.items[j]->timeout_steps;
            if (input->flow ? receives || is_real(flow->sources.items[j]) : !receives || spec->resource != resource)
                continue;
            const char *name = input->flow ? flow->name : spec->name;
            readers += strcmp(name, input->flow ? input->flow : input->send) == 0;
            names = txf_arena_printf(&file->arena, "%s%s ", names, name);
        }
    }
    if (readers > 1 && input->flow)
        return txf_refuse(error, input->node, "Give each a flow of its own.", "the flow has several such inputs");
    if (readers)
        return TXF_OK;
    txf_refuse_name(input->node, txf_bytes_of(input->flow ? input->flow : input->send), "input", names, error);
    return txf_error_prefix(error, input->flow ? "no flow of that name has files, a timer or a feed"
                                               : "no flow receives that");
}

static txf_status give(txf_stage *stage, const txf_case_input *input, txf_error *error) {
    txf_trial *trial = stage->trial;
    for (size_t i = 0; input->wait && i < stage->file.resources.count; i++)
        if (stage->file.resources.items[i]->type->role == TXF_DATABASE)
            TXF_RETURN_ON_ERROR(txf_age_queues(stage->file.resources.items[i], input->wait, error));
    if (input->wait)
        return TXF_OK;
    txf_resource *resource = nullptr;
    txf_record record = {txf_bytes_of(input->send), txf_bytes_of(input->key), input->body, input->headers};
    if (!input->flow)
        TXF_RETURN_ON_ERROR(
            find_resource(stage, input->node, input->sql ? TXF_NEED_DATABASE : TXF_NEED_QUEUES, &resource, error));
    if (!input->sql)
        TXF_RETURN_ON_ERROR(check_read(&stage->file, input, resource, error));
    if (!resource || resource->type->role != TXF_DATABASE) {
        txf_trial_add(trial, &trial->messages, resource ? resource->name : "", &record)->given = input;
        return TXF_OK;
    }
    if (input->meta.data)
        return txf_refuse(error, input->node, "Remove it.", "a queue in a database makes its own meta");
    txf_db *db = nullptr;
    TXF_RETURN_ON_ERROR(txf_db_ensure(&db, resource, error));
    txf_status status =
        input->sql ? db->ops->script(db, input->sql, error) : txf_give_to_queue(db, &record, &stage->file.arena, error);
    txf_db_close(&db);
    return status ? txf_error_reclass(error, TXF_FAILED) : TXF_OK;
}

/* Messages in a row for one input arrive together, as a batch. Anything else waits until the flows are idle. */
static bool joins(const txf_case_input *input, const txf_case_input *last) {
    return (input->send && last->send && strcmp(input->send, last->send) == 0) ||
           (input->flow && last->flow && strcmp(input->flow, last->flow) == 0);
}

static txf_status perform(cast *self, txf_error *error) {
    txf_trial *trial = self->stage->trial;
    TXF_RETURN_ON_ERROR(settle(self, error));
    for (const txf_case *test = trial->test; trial->inputs_given < test->input_count;) {
        const txf_case_input *input = &test->inputs[trial->inputs_given];
        if (input->request ? give_request(self, input, error) : give(self->stage, input, error))
            return txf_error_place(error, input->node->place);
        if (++trial->inputs_given == test->input_count || !joins(input + 1, input))
            TXF_RETURN_ON_ERROR(settle(self, error));
    }
    const txf_flow *listed = nullptr;
    for (const actor *each = self->actors.items; each < self->actors.items + self->actors.count; each++) {
        if (each->status->held && each->flow != listed) {
            listed = each->flow;
            *TXF_APPEND(self->stage->paused) = listed->name;
        }
    }
    return TXF_OK;
}

static int forbid_attach(sqlite3 *connection, char **, const sqlite3_api_routines *) {
    sqlite3_limit(connection, SQLITE_LIMIT_ATTACHED, 0);
    return SQLITE_OK;
}

txf_status txf_stage_play(txf_stage *stage, const char *path, txf_error *error) {
    txf_file *file = &stage->file;
    TXF_RETURN_ON_ERROR(txf_file_load_tree(file, path, stage->trial->root, error));
    file->host.now = hurried_now;
    file->host.sleep = skip_sleep;
    file->host.answer_http = txf_answer_from_case;
    sqlite3_auto_extension((void (*)())forbid_attach);
    txf_stage_rig(stage);
    for (size_t i = 0; i < file->resources.count && !stage->trial->crash[0]; i++)
        if (file->resources.items[i]->type->role == TXF_DATABASE)
            TXF_RETURN_ON_ERROR(txf_watch_queues(file->resources.items[i], error));
    cast *self = txf_arena_zeroed(&file->arena, sizeof *self);
    self->stage = stage;
    for (size_t i = 0; i < file->flows.count; i++)
        TXF_RETURN_ON_ERROR(add_flow(self, file->flows.items[i], error));
    TXF_RETURN_ON_ERROR(txf_http_start(&file->http_server, error));
    TXF_RETURN_ON_ERROR(perform(self, error));
    return txf_stage_judge(stage, error);
}
