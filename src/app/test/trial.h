/* One run of one case.
 *
 * The flows run in a child process, so that a crash is a real one. What has to outlive it is in the databases, or in
 * memory that is shared with the parent and so with the next child. A child has one thread for all its listeners, so
 * the commit steps come in the same order each time. */
#ifndef TXF_APP_TEST_TRIAL_H
#define TXF_APP_TEST_TRIAL_H

#include "app/test/cases.h"
#include "resources/postgres/scratch.h"
#include "store/db.h"

/* A message on the stand-in broker, a line of a file, a reply or a call. */
typedef struct txf_happening {
    struct txf_happening *next;
    const char *resource;
    txf_record record;
    const txf_case_input *given; /* NULL if a flow made it. */
    int status;                  /* A reply's. 0 if a crash took the first one. */
} txf_happening;

typedef struct txf_happenings {
    txf_happening *first, *last;
    size_t count;
} txf_happenings;

/* In shared memory, with all that it points to. */
typedef struct txf_trial {
    const txf_case *test;
    const txf_node *root; /* The flow file, with its servers replaced. */
    txf_arena arena;

    txf_happenings messages, replies, calls;
    struct txf_saved_checkpoint *checkpoints;
    size_t inputs_given;
    bool request_open;

    unsigned steps, crash_at; /* The second is 0 if there is to be no crash. */
    char crash[256];          /* Where it happened. */
    bool finished;
    txf_error error;
    txf_bytes differences;
} txf_trial;

/* A child's own. */
typedef struct txf_stage {
    txf_file file;
    txf_trial *trial;
    _Atomic txf_time skipped;
    txf_error unanswered; /* An `http` step's call that the case does not know. */
    TXF_LIST(const char *) paused;
} txf_stage;

static inline txf_stage *txf_stage_of(txf_host *host) {
    return (txf_stage *)((char *)host - offsetof(txf_stage, file.host));
}

/* isolate.c. Free the result with txf_sandbox_remove(), whatever the status. */
typedef struct txf_sandbox {
    txf_cases *cases;
    txf_arena arena;
    const char *folder;
    TXF_LIST(txf_pg_scratch) databases;
} txf_sandbox;

txf_status txf_sandbox_make(txf_sandbox *sandbox, const txf_node *file, txf_trial *trial, txf_error *error);
txf_status txf_sandbox_remove(txf_sandbox *sandbox, txf_error *error);

/* broker.c */
txf_happening *txf_trial_add(txf_trial *trial, txf_happenings *events, const char *resource, const txf_record *record);
txf_session *txf_stand_in_session(txf_resource *resource, const txf_plan *plan);
txf_status txf_stand_in_deliver(txf_resource *resource, txf_db *db, const char *flow, txf_position row,
                                const txf_records *records, txf_error *error);
txf_input *txf_stand_in_input(const txf_flow *flow, const txf_input_spec *spec);

/* crashes.c. Gives brokers and files their stand-ins, and every commit its steps. */
void txf_stage_rig(txf_stage *stage);

/* web.c */
typedef struct txf_test_request txf_test_request;
txf_status txf_answer_from_case(txf_host *host, const txf_record *call, txf_reply *answer, txf_error *error);
txf_test_request *txf_test_request_start(txf_stage *stage, const txf_case_input *input);
bool txf_test_request_is_over(const txf_test_request *request);
txf_status txf_test_request_finish(txf_test_request *request, txf_reply *out, txf_error *error);

/* queues.c. A flow deletes what it takes from a queue, so a trigger keeps a copy. */
txf_status txf_watch_queues(txf_resource *database, txf_error *error);
txf_status txf_age_queues(txf_resource *database, txf_time passed, txf_error *error);
txf_status txf_give_to_queue(txf_db *db, const txf_record *record, txf_arena *arena, txf_error *error);
txf_status txf_collect_from_tables(txf_trial *trial, txf_resource *database, txf_error *error);

/* play.c. Runs the flows until the case is over, and judges it. The process must exit afterwards. */
txf_status txf_stage_play(txf_stage *stage, const char *path, txf_error *error);
txf_status txf_stage_connect(txf_stage *stage, const txf_node *owner, txf_db **out, txf_error *error);

/* judge.c. The second sets the trial's `differences`. */
bool txf_is_dead_letter(const txf_record *record);
txf_status txf_stage_judge(txf_stage *stage, txf_error *error);

#endif
