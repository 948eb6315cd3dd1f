#include "cluster.h"

#include "audit.h"
#include "fake_poll.h"
#include "listener/publisher.h"
#include "random.h"
#include "store/journal.h"
#include "store/recovery.h"

#define ROUND_TAKES (100 * TXF_MILLISECOND)
#define FREEZE_TAKES (10 * TXF_SECOND) /* Longer than a lease, and than a group member's session. */
enum { MOST_INSTANCES = 16, MOST_ROUNDS = 5000, FEW_ROUNDS = 3, MANY_ROUNDS = 20, ROUNDS_FOR_LATE_COMMITS = 7 };

typedef struct thread {
    txf_listener *listener; /* NULL in a publisher that the plan does not need. */
    txf_listener_status *status;
    txf_time wake_at;
    bool in_turn; /* It is further up the stack, held up in a call. */
} thread;

typedef struct instance {
    sim_process process;
    sim_handler_context context;
    txf_plan plan, publisher_plan;
    pthread_rwlock_t gate;
    thread worker, publisher, recoverer;
    txf_parties parties; /* The recoverer's, which has no listener. */
    bool frozen;
} instance;

typedef struct cluster {
    sim_world world;
    const sim_scenario *scenario;
    txf_policy policy;
    instance *instances[MOST_INSTANCES]; /* NULL in a free place. */
    unsigned started, rounds;
    txf_buffer *violations;
} cluster;

static void start_thread(thread *started, const txf_listener_setup *setup) {
    started->listener = txf_listener_new(setup);
    started->status = txf_listener_status_of(started->listener);
}

static txf_input *plan_flow(instance *self, const sim_shape *shape) {
    sim_process *process = &self->process;
    txf_resource *source = shape->from_topic ? &process->broker : &process->database;
    txf_write writes[3] = {{shape->to_database ? &process->database : &process->broker}, {&process->broker}};
    txf_needs needs = {"flow", source, writes, shape->to_topic ? 2 : 1, true, .arena = &process->world->arena};
    if (shape->to_branch) {
        writes[needs.write_count++].resource = &process->branch;
        txf_parties_add(&self->parties, &process->database);
        txf_parties_add(&self->parties, &process->branch);
    }
    txf_error error;
    txf_status status = txf_plan_make(&self->plan, &needs, &error);
    TXF_CHECK(status == TXF_OK);
    txf_input_spec spec = {.resource = source, .flow = needs.flow, .decides = self->plan.decider == source};
    return shape->polled ? fake_poll_open(spec) : source->type->inputs[0]->open(&spec);
}

static void start_instance(cluster *self) {
    size_t place = 0;
    while (place < MOST_INSTANCES && self->instances[place])
        place++;
    TXF_CHECK(place < MOST_INSTANCES);
    instance *started = self->instances[place] = txf_alloc(sizeof *started);
    sim_process_init(&started->process, &self->world, ++self->started);
    started->context = (sim_handler_context){self->scenario->shape, &started->process};
    pthread_rwlock_init(&started->gate, NULL);
    txf_input *input = plan_flow(started, self->scenario->shape);
    if (txf_plan_is_journaled(&started->plan) && started->plan.sink_count) {
        started->plan.sinks[0].journal = txf_journal_new();
        txf_listener_setup setup = txf_publisher_setup(&started->publisher_plan, &started->plan, started->plan.sinks);
        setup.name = "publisher";
        start_thread(&started->publisher, &setup);
    }
    start_thread(&started->worker, &(txf_listener_setup){.name = "worker",
                                                         .plan = &started->plan,
                                                         .policy = &self->policy,
                                                         .input = input,
                                                         .dead_letter_topic = "in" TXF_DEAD_LETTER_SUFFIX,
                                                         .handle = sim_handle,
                                                         .recover = self->scenario->failure_steps ? sim_recover : NULL,
                                                         .context = &started->context,
                                                         .gate = &started->gate});
    started->worker.status->goal = 1;
}

static void take_turn(cluster *self, instance *owner, thread *runner) {
    txf_time nap;
    txf_error error;
    runner->in_turn = true;
    txf_status status = txf_listener_turn(runner->listener, &nap, &error);
    runner->in_turn = false;
    runner->wake_at = self->world.now + nap;
    /* No fault here loses stored data, so there is never a reason to stop. */
    if (status != TXF_OK && !owner->process.dead) {
        txf_buffer_printf(self->violations, "process %u stopped: %s\n", owner->process.number, error.message);
        owner->process.dead = true;
    }
}

static void recover(cluster *self, instance *owner) {
    txf_error ignored; /* The next turn tries again. */
    owner->recoverer.in_turn = true;
    txf_recover(&owner->parties, &ignored);
    owner->recoverer.in_turn = false;
    owner->recoverer.wake_at = self->world.now + FEW_ROUNDS * ROUND_TAKES;
}

static bool has_reached_goal(const thread *runner) {
    return !runner->listener || (runner->status->goal && runner->status->reached == runner->status->goal);
}

/* In the order of app/run.c. For a dead process this only frees the memory. */
static void end_instance(cluster *self, size_t place) {
    instance *ended = self->instances[place];
    self->instances[place] = NULL;
    while (!ended->process.dead && txf_listener_is_busy(ended->worker.listener))
        take_turn(self, ended, &ended->worker);
    txf_listener_settle(ended->worker.listener);
    if (ended->publisher.listener) {
        ended->publisher.status->goal++;
        for (int i = 0; i < MANY_ROUNDS && !ended->process.dead && !has_reached_goal(&ended->publisher); i++) {
            self->world.now += ROUND_TAKES;
            take_turn(self, ended, &ended->publisher);
        }
        txf_listener_settle(ended->publisher.listener);
    }
    if (has_reached_goal(&ended->publisher))
        txf_listener_mark_clean(ended->worker.listener);
    txf_listener_free(ended->worker.listener);
    if (ended->publisher.listener) {
        txf_listener_free(ended->publisher.listener);
        txf_journal_free(ended->plan.sinks[0].journal);
    }
    txf_parties_free(&ended->parties);
    pthread_rwlock_destroy(&ended->gate);
    free(ended);
}

static void offer_turn(cluster *self, size_t place, bool to_publisher) {
    instance *owner = self->instances[place];
    if (!owner || owner->frozen)
        return;
    thread *runner = to_publisher ? &owner->publisher : &owner->worker;
    bool skips = self->scenario->seed && random_below(&self->world.random, 3) == 0;
    if (runner->listener && !runner->in_turn && !owner->process.dead && runner->wake_at <= self->world.now && !skips)
        take_turn(self, owner, runner);
    if (!to_publisher && owner->parties.all.count && !owner->recoverer.in_turn && !owner->process.dead &&
        owner->recoverer.wake_at <= self->world.now)
        recover(self, owner);
    if ((owner->process.dead || owner->process.host.stopping) && !owner->recoverer.in_turn && !owner->worker.in_turn &&
        !owner->publisher.in_turn) {
        end_instance(self, place);
        start_instance(self);
    }
}

static void run_rounds(cluster *self, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        self->world.now += ROUND_TAKES;
        if (++self->rounds % ROUNDS_FOR_LATE_COMMITS == 0)
            fake_tables_deliver_commits(&self->world.tables);
        for (size_t place = 0; place < MOST_INSTANCES; place++) {
            offer_turn(self, place, false);
            offer_turn(self, place, true);
        }
    }
}

static void hold_up(sim_process *process, sim_fault fault) {
    cluster *self = (cluster *)process->world;
    instance *held = (instance *)process;
    bool has_rival = false;
    for (size_t i = 0; i < MOST_INSTANCES; i++) {
        const instance *other = self->instances[i];
        has_rival |= other && other != held && !other->frozen;
    }
    if (!has_rival)
        start_instance(self);
    held->frozen = fault != FAULT_STALL;
    self->world.now += held->frozen ? FREEZE_TAKES : 0;
    run_rounds(self, fault == FAULT_LONG_FREEZE ? MANY_ROUNDS : FEW_ROUNDS);
    held->frozen = false;
}

/* As `run --drain` does, it believes the listeners: first the workers, and then the publishers. */
static bool has_drained(cluster *self) {
    bool drained = true;
    for (size_t i = 0; i < MOST_INSTANCES; i++) {
        instance *each = self->instances[i];
        if (each && each->publisher.listener && !each->publisher.status->goal && has_reached_goal(&each->worker))
            each->publisher.status->goal = 1;
        drained &= !each || (has_reached_goal(&each->worker) && has_reached_goal(&each->publisher));
    }
    return drained;
}

static void drain(cluster *self) {
    while (!has_drained(self) && self->rounds < MOST_ROUNDS && !self->violations->size)
        run_rounds(self, 1);
    if (self->rounds >= MOST_ROUNDS)
        txf_buffer_add_text(self->violations, "the flow did not drain\n");
}

/* A fault in one's stop can start another. */
static void end_all(cluster *self) {
    for (size_t place = 0; place < MOST_INSTANCES;) {
        if (self->instances[place]) {
            end_instance(self, place);
            place = 0;
        } else {
            place++;
        }
    }
}

static void crash_while_idle(cluster *self) {
    start_instance(self);
    run_rounds(self, 1);
    self->instances[0]->process.dead = true;
    end_all(self);
    self->world.now += FREEZE_TAKES;
}

size_t sim_run(const sim_scenario *scenario, bool traced, txf_buffer *violations) {
    fake_input input = {0};
    cluster self = {
        .world = {.now = TXF_SECOND,
                  .random = scenario->seed,
                  .input = &input,
                  .missing_fence = scenario->missing_fence,
                  .traced = traced,
                  .hold_up = hold_up},
        .scenario = scenario,
        .policy = {SIM_ATTEMPTS, ROUND_TAKES, TXF_SECOND, NULL, scenario->batch_size, FAKE_LARGEST_RECORD},
        .violations = violations,
    };
    sim_world *world = &self.world;
    for (unsigned i = 0; i < scenario->earlier_crashes; i++)
        crash_while_idle(&self);

    sim_make_input(&input, scenario, &world->arena);
    world->calls = 0;
    memcpy(world->strikes, scenario->strikes, sizeof world->strikes);
    for (unsigned i = 0; i < scenario->instances; i++)
        start_instance(&self);
    drain(&self);
    end_all(&self);
    size_t calls = world->calls;

    world->strikes[0].call = 0;
    world->now += FREEZE_TAKES;
    start_instance(&self);
    run_rounds(&self, FEW_ROUNDS);
    drain(&self);
    end_all(&self);
    sim_audit(world, scenario, violations);
    sim_world_free(world);
    return calls;
}
