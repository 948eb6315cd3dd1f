/* The fake servers' state, the clock, and the faults that strike calls into them. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "fake_broker.h"
#include "fake_outbox.h"
#include "fake_tables.h"

typedef enum sim_fault {
    FAULT_FAIL,         /* The call has no effect, and its connection is lost. */
    FAULT_DEADLOCK,     /* The same, but a database reports a deadlock and keeps the connection. */
    FAULT_OUTAGE,       /* Every call of this kind fails, for several seconds. */
    FAULT_LOST_REPLY,   /* The call takes effect, and its connection is lost. */
    FAULT_LATE,         /* The same, but a COMMIT takes effect only after the caller has moved on. */
    FAULT_CRASH_BEFORE, /* The process dies before the call takes effect. */
    FAULT_CRASH_AFTER,  /* The process dies after it. */
    FAULT_STALL,        /* The calling thread waits, while its process and a rival take a few turns. */
    FAULT_FREEZE,       /* The process stands still until a rival has just taken over. */
    FAULT_LONG_FREEZE,  /* The process stands still while a rival does much of the work. */
    FAULT_STOP,         /* The process is asked to stop cleanly. */
    FAULT_COUNT
} sim_fault;

/* What a fake must do with a call. */
typedef enum sim_fate { FATE_ANSWERED, FATE_FAILED, FATE_DEADLOCKED, FATE_UNANSWERED, FATE_LATE } sim_fate;

enum { SIM_MOST_STRIKES = 8 };

typedef struct sim_strike {
    size_t call; /* From 1. Zero ends a list. */
    sim_fault fault;
} sim_strike;

/* Switching one off shows whether the audit would notice a real server that lacked it. */
typedef enum sim_fence {
    FENCE_NONE,
    FENCE_POSITION,
    FENCE_PRODUCER,
    FENCE_GENERATION,
    FENCE_POLL,
    FENCE_DECISION
} sim_fence;

typedef struct sim_process sim_process;

typedef struct sim_world {
    txf_time now;
    uint64_t random;
    txf_arena arena; /* Holds what the servers store. */
    fake_tables tables, branch_tables;
    fake_broker broker;
    fake_slot slot;
    size_t events_written; /* To the polled table. */
    const fake_input *input;
    sim_fence missing_fence;

    size_t calls;
    sim_strike strikes[SIM_MOST_STRIKES];
    const char *failing_call;
    txf_time failing_until;
    unsigned apparent_deaths; /* Faults that a rival cannot tell from a message killing its process. */
    bool traced;              /* Print each call, and txflow's log. */
    void (*hold_up)(sim_process *process, sim_fault fault); /* Lets the others run in the middle of a call. */
} sim_world;

/* One process's view of the world. Once it is dead none of its calls arrives, so it can be unwound and freed. */
struct sim_process {
    txf_host host;
    sim_world *world;
    unsigned number;
    txf_resource database, branch, broker;
    bool dead;
};

void sim_world_free(sim_world *world);
void sim_process_init(sim_process *process, sim_world *world, unsigned number);

static inline sim_process *sim_process_of(const txf_resource *resource) {
    return (sim_process *)resource->host;
}

/* Every call into a fake starts here. */
sim_fate sim_call(const txf_resource *resource, const char *name);

static inline bool sim_takes_effect(sim_fate fate) {
    return fate != FATE_FAILED && fate != FATE_DEADLOCKED;
}

/* For a call that changes nothing. */
txf_status sim_ask(const txf_resource *resource, const char *name, txf_error *error);

const char *sim_fault_name(sim_fault fault);

#endif
