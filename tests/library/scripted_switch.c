/* An XA resource manager that logs each call, aborts on one that the specification forbids, and gives the results that
 * $XA_SCRIPT asks for: "commit=4 commit=-7" are those of the first two commits. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "resources/xa/switch.h"

enum { MOST_BRANCHES = 64 };
typedef enum { FREE, ACTIVE, SUSPENDED, IDLE, PREPARED, HEURISTIC } state;

typedef struct branch {
    txf_xa_id id;
    state state;
    pthread_t thread;
    int work, heuristic;
} branch;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static branch branches[MOST_BRANCHES];
static char script[256];
static int committed_work, opened_threads, manager_number;
static thread_local bool is_open;
static thread_local branch *current;

#define REQUIRE(claim) ((claim) ? (void)0 : (fprintf(stderr, "XA protocol broken: %s\n", #claim), abort()))

[[gnu::constructor]] static void read_script(void) {
    snprintf(script, sizeof script, " %s", getenv("XA_SCRIPT") ? getenv("XA_SCRIPT") : "");
}

[[gnu::destructor]] static void check_all_closed(void) {
    REQUIRE(opened_threads == 0);
    for (int i = 0; i < MOST_BRANCHES; i++)
        REQUIRE(branches[i].state == FREE);
    fprintf(stderr, "> committed %d\n", committed_work);
}

/* Locks, and gives the scripted result. */
static int enter(const char *call, long flags) {
    char key[32];
    snprintf(key, sizeof key, " %s=", call);
    pthread_mutex_lock(&mutex);
    REQUIRE(is_open != (strcmp(call, "open") == 0));
    char *found = strstr(script, key);
    int result = found ? (int)strtol(found + strlen(key), NULL, 10) : XA_OK;
    if (found)
        found[1] = '-';
    if (found || strcmp(call, "recover") != 0)
        fprintf(stderr, "> xa %s %lx %d\n", call, flags, result);
    return result;
}

static int leave(int result) {
    pthread_mutex_unlock(&mutex);
    return result;
}

static branch *find(const txf_xa_id *id) {
    for (branch *each = branches; each < branches + MOST_BRANCHES; each++)
        if (id ? each->state != FREE && memcmp(&each->id, id, sizeof *id) == 0 : each->state == FREE)
            return each;
    return NULL;
}

static bool rolled_back(int result) {
    return result >= XA_RBROLLBACK && result <= XA_RBTRANSIENT;
}

static void associate(const txf_xa_id *id, bool resumes) {
    REQUIRE(!current && id->global_size <= 64 && id->branch_size > 0 && (find(id) != NULL) == resumes);
    current = find(resumes ? id : NULL);
    REQUIRE(current && (!resumes || (current->state == SUSPENDED && pthread_equal(current->thread, pthread_self()))));
    *current = (branch){*id, ACTIVE, pthread_self(), resumes ? current->work : 0};
}

static int open_manager(char *, int manager, long flags) {
    int result = enter("open", flags);
    manager_number = manager;
    is_open = result == XA_OK;
    opened_threads += is_open;
    return leave(result);
}

static int close_manager(char *, int, long flags) {
    int result = enter("close", flags);
    REQUIRE(!current);
    is_open = false;
    opened_threads--;
    return leave(result);
}

static int start(txf_xa_id *id, int, long flags) {
    int result = enter("start", flags);
    if (result == XA_OK)
        associate(id, flags == TMRESUME);
    return leave(result);
}

static int end(txf_xa_id *id, int, long flags) {
    int result = enter("end", flags);
    branch *ended = find(id);
    REQUIRE(ended && (ended == current || ended->state == SUSPENDED) && pthread_equal(ended->thread, pthread_self()));
    ended->state = flags == TMSUSPEND ? SUSPENDED : IDLE;
    current = ended == current ? NULL : current;
    return leave(result);
}

static int prepare(txf_xa_id *id, int, long flags) {
    int result = enter("prepare", flags);
    branch *found = find(id);
    REQUIRE(found && found->state == IDLE);
    result = result == XA_OK && !found->work ? XA_RDONLY : result;
    found->state = result == XA_RDONLY || rolled_back(result) ? FREE
                   : result == XA_OK || result == XAER_RMFAIL ? PREPARED
                                                              : IDLE;
    return leave(result);
}

static int complete(const txf_xa_id *id, bool commits, long flags) {
    int result = enter(commits ? "commit" : "rollback", flags);
    branch *found = find(id);
    if (!found || found->state == HEURISTIC)
        return leave(found ? found->heuristic : XAER_NOTA);
    REQUIRE(commits ? found->state == (flags == TMONEPHASE ? IDLE : PREPARED) : found->state >= IDLE);
    committed_work += (commits && result == XA_OK) || result == XA_HEURCOM ? found->work : 0;
    found->heuristic = result;
    if (result >= XA_HEURMIX && result <= XA_HEURHAZ)
        found->state = HEURISTIC;
    else if (result == XA_OK || result == XAER_RMERR || result == XAER_NOTA || rolled_back(result) ||
             (result == XAER_RMFAIL && found->state == IDLE))
        found->state = FREE;
    return leave(result);
}

static int commit(txf_xa_id *id, int, long flags) {
    return complete(id, true, flags);
}

static int rollback(txf_xa_id *id, int, long flags) {
    return complete(id, false, flags);
}

static int recover(txf_xa_id *ids, long count, int, long flags) {
    int result = enter("recover", flags);
    for (int i = 0; i < MOST_BRANCHES && result >= 0 && result < count && flags == TMSTARTRSCAN; i++)
        if (branches[i].state >= PREPARED)
            ids[result++] = branches[i].id;
    return leave(result);
}

static int forget(txf_xa_id *id, int, long flags) {
    int result = enter("forget", flags);
    branch *found = find(id);
    REQUIRE(found && found->state == HEURISTIC);
    found->state = result == XA_OK ? FREE : HEURISTIC;
    return leave(result);
}

#define ENTRIES open_manager, close_manager, start, end, rollback, prepare, commit, recover, forget
/* NOLINTBEGIN(misc-use-internal-linkage): the rest is found by name. */
TXF_API const txf_xa_switch scripted = {"scripted", TMNOFLAGS, 0, ENTRIES};
TXF_API const txf_xa_switch scripted_dynamic = {"scripted", TMREGISTER, 0, ENTRIES};

/* The manager's own interface. It does `amount` of work, and says whether that is in a transaction. */
TXF_API bool scripted_work(int amount, bool dynamic) {
    txf_xa_id id = {.format = -1};
    int registered = dynamic && !current ? ax_reg(manager_number, &id, TMNOFLAGS) : TM_OK;
    REQUIRE(registered >= 0);
    if (dynamic && !current && id.format == -1)
        REQUIRE(ax_unreg(manager_number, TMNOFLAGS) == TM_OK);
    pthread_mutex_lock(&mutex);
    if (id.format != -1)
        associate(&id, registered == TM_RESUME);
    if (current)
        current->work += amount;
    leave(0);
    return current;
}

TXF_API int scripted_unfinished(void) {
    int count = 0;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < MOST_BRANCHES; i++)
        count += branches[i].state != FREE;
    return leave(count);
}
/* NOLINTEND(misc-use-internal-linkage) */
