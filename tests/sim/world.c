#include "world.h"

#include "fake_db.h"
#include "random.h"

#define OUTAGE_LASTS (5 * TXF_SECOND)

static txf_time world_now(txf_host *host) {
    return ((sim_process *)host)->world->now;
}

static uint64_t world_random(txf_host *host) {
    return random_next(&((sim_process *)host)->world->random);
}

static void do_not_sleep(txf_time) {
}

void sim_process_init(sim_process *process, sim_world *world, unsigned number) {
    *process = (sim_process){
        .host = {.now = world_now,
                 .random = world_random,
                 .sleep = do_not_sleep,
                 .log.level = world->traced ? TXF_LOG_DEBUG : TXF_LOG_OFF},
        .world = world,
        .number = number,
        .database = {.name = "db", .type = &fake_db_type, .host = &process->host, .coordinated = true},
        .branch = {.name = "branch", .type = &fake_db_type, .host = &process->host, .coordinated = true},
        .broker = {.name = "bus", .type = &fake_broker_type, .host = &process->host, .coordinated = true},
    };
}

void sim_world_free(sim_world *world) {
    fake_tables_free(&world->tables);
    fake_tables_free(&world->branch_tables);
    fake_broker_free(&world->broker);
    txf_arena_free(&world->arena);
}

const char *sim_fault_name(sim_fault fault) {
    static const char *const names[FAULT_COUNT] = {"fail",   "deadlock",     "outage",      "lost-reply",
                                                   "late",   "crash-before", "crash-after", "stall",
                                                   "freeze", "long-freeze",  "stop"};
    return names[fault];
}

static sim_fate strike(sim_process *process, const char *name, sim_fault fault) {
    sim_world *world = process->world;
    if (world->traced)
        fprintf(stderr, "*** %s\n", sim_fault_name(fault));
    switch (fault) {
    case FAULT_OUTAGE:
        world->failing_call = txf_arena_text(&world->arena, txf_bytes_of(name));
        world->failing_until = world->now + OUTAGE_LASTS;
        return FATE_FAILED;
    case FAULT_FAIL:
        return FATE_FAILED;
    case FAULT_DEADLOCK:
        return FATE_DEADLOCKED;
    case FAULT_LOST_REPLY:
        return FATE_UNANSWERED;
    case FAULT_LATE:
        return FATE_LATE;
    case FAULT_CRASH_BEFORE:
    case FAULT_CRASH_AFTER:
        world->apparent_deaths++;
        process->dead = true;
        return fault == FAULT_CRASH_AFTER ? FATE_UNANSWERED : FATE_FAILED;
    case FAULT_STOP:
        process->host.stopping = true;
        return FATE_ANSWERED;
    default:
        world->apparent_deaths++;
        world->hold_up(process, fault);
        if (world->traced)
            fprintf(stderr, "*** process %u goes on with: %s\n", process->number, name);
        return process->dead ? FATE_FAILED : FATE_ANSWERED;
    }
}

sim_fate sim_call(const txf_resource *resource, const char *name) {
    sim_process *process = sim_process_of(resource);
    sim_world *world = process->world;
    if (process->dead)
        return FATE_FAILED;
    world->calls++;
    if (world->traced)
        fprintf(stderr, "call %zu at %.1f s, process %u: %s\n", world->calls, (double)world->now / TXF_SECOND,
                process->number, name);
    for (size_t i = 0; i < SIM_MOST_STRIKES && world->strikes[i].call; i++)
        if (world->strikes[i].call == world->calls)
            return strike(process, name, world->strikes[i].fault);
    return world->now < world->failing_until && strcmp(name, world->failing_call) == 0 ? FATE_FAILED : FATE_ANSWERED;
}

txf_status sim_ask(const txf_resource *resource, const char *name, txf_error *error) {
    return sim_call(resource, name) == FATE_ANSWERED ? TXF_OK : txf_fail(error, TXF_OUTAGE, "could not %s", name);
}
