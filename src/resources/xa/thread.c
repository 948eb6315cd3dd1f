#include "resources/xa/thread.h"

#include <dlfcn.h>

enum { SCAN_SIZE = 1024 };

struct txf_xa_association {
    struct txf_xa_association *earlier;
    txf_xa_id id;
    enum { EXPECTED, ACTIVE, SUSPENDED } state;
    int failure;        /* Of a suspension or a resumption. */
    atomic_int holders; /* Its thread and its session. */
};

/* The interface is global: ax_reg() is told only a number. Berkeley DB, for one, cannot open or scan on two threads
 * at once. */
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t threads_key;
static atomic_int managers;

int txf_xa_call(txf_xa_thread *thread, txf_xa_entry *entry, const txf_xa_id *id, long flags) {
    txf_xa_id copy = *id;
    int result = entry(&copy, thread->manager, flags);
    thread->failed |= result == XAER_RMFAIL;
    return result;
}

static bool is_dynamic(const txf_xa_thread *thread) {
    return thread->entries->flags & TMREGISTER;
}

void txf_xa_abandon(txf_xa_association *association) {
    if (--association->holders == 0)
        free(association);
}

/* A dynamic manager resumes by registering again. */
void txf_xa_resume(txf_xa_thread *thread) {
    txf_xa_association *latest = thread->latest;
    if (!latest || latest->state != SUSPENDED || latest->failure || is_dynamic(thread))
        return;
    latest->failure = txf_xa_call(thread, thread->entries->start, &latest->id, TMRESUME);
    latest->state = latest->failure ? SUSPENDED : ACTIVE;
}

static int unlink_and_end(txf_xa_association *association, txf_xa_thread *thread, long flags) {
    txf_xa_association **link = &thread->latest;
    while (*link != association)
        link = &(*link)->earlier;
    *link = association->earlier;
    int result =
        association->state == EXPECTED ? XA_OK : txf_xa_call(thread, thread->entries->end, &association->id, flags);
    return association->failure ? association->failure : result;
}

int txf_xa_dissociate(txf_xa_association *association, txf_xa_thread *thread, long flags) {
    int result = unlink_and_end(association, thread, flags);
    free(association);
    return result;
}

static void roll_back_strays(txf_xa_thread *thread, bool all) {
    for (txf_xa_association *each = thread->latest, *earlier; each; each = earlier) {
        earlier = each->earlier;
        if (!all && each->holders > 1)
            continue;
        unlink_and_end(each, thread, TMFAIL);
        if (each->state != EXPECTED)
            txf_xa_call(thread, thread->entries->rollback, &each->id, TMNOFLAGS);
        txf_xa_abandon(each);
    }
}

int txf_xa_associate(txf_xa_association **out, txf_xa_thread *thread, const txf_xa_id *id) {
    *out = NULL;
    roll_back_strays(thread, false);
    if (thread->outside)
        return XAER_OUTSIDE;
    txf_xa_association *outer = thread->latest;
    if (outer && outer->state == ACTIVE) { /* X2 */
        outer->failure = txf_xa_call(thread, thread->entries->end, &outer->id, TMSUSPEND);
        outer->state = SUSPENDED;
    }
    int result = is_dynamic(thread) ? XA_OK : txf_xa_call(thread, thread->entries->start, id, TMNOFLAGS);
    if (txf_xa_rolled_back(result))
        txf_xa_call(thread, thread->entries->rollback, id, TMNOFLAGS);
    if (result != XA_OK) {
        txf_xa_resume(thread);
        return result;
    }
    *out = thread->latest = txf_alloc(sizeof **out);
    **out = (txf_xa_association){outer, *id, is_dynamic(thread) ? EXPECTED : ACTIVE, .holders = 2};
    return XA_OK;
}

bool txf_xa_has_begun(const txf_xa_association *association) {
    return association->state != EXPECTED;
}

bool txf_xa_is_here(const txf_xa_association *association, const txf_xa_thread *thread) {
    const txf_xa_association *each = thread ? thread->latest : NULL;
    while (each && each != association)
        each = each->earlier;
    return each;
}

static void close_manager(txf_xa_thread *thread) {
    roll_back_strays(thread, true);
    pthread_mutex_lock(&one_at_a_time);
    if (thread->open)
        thread->entries->close(thread->close, thread->manager, TMNOFLAGS);
    pthread_mutex_unlock(&one_at_a_time);
    thread->open = thread->failed = thread->outside = false;
}

static void close_all(void *first) {
    for (txf_xa_thread *thread = first, *next; thread; thread = next) {
        next = thread->next;
        close_manager(thread);
        free(thread);
    }
}

static void make_key(void) {
    int failed = pthread_key_create(&threads_key, close_all); /* X1 */
    TXF_CHECK(!failed);
}

static txf_xa_thread *find(int manager) {
    pthread_once(&once, make_key);
    txf_xa_thread *thread = pthread_getspecific(threads_key);
    while (thread && thread->manager != manager)
        thread = thread->next;
    return thread;
}

int txf_xa_next_number(void) {
    return ++managers;
}

txf_xa_thread *txf_xa_find_thread(const txf_resource *resource) {
    return find(((txf_xa_manager *)resource->shared)->number);
}

void txf_xa_close_here(const txf_resource *resource) {
    txf_xa_thread *thread = txf_xa_find_thread(resource);
    if (thread)
        close_manager(thread);
}

/* It is never unloaded, since a thread may close it later. */
static txf_status load_switch(const txf_xa_switch **out, const txf_resource *resource, txf_error *error) {
    const txf_xa_config *config = resource->config;
    txf_arena arena = {};
    const char *path =
        strchr(config->library, '/') ? txf_resolve_path(resource->host, config->library, &arena) : config->library;
    void *library = dlopen(path, RTLD_NOW);
    txf_arena_free(&arena);
    *out = library ? dlsym(library, config->symbol) : NULL;
    if (*out)
        return TXF_OK;
    txf_error_set(error, TXF_STOP, "", "could not load the switch of \"%s\": %s", resource->name, dlerror());
    if (strstr(error->message, "undefined symbol: ax_"))
        txf_error_hint(error, "Link the program with -Wl,--export-dynamic-symbol=ax_*.");
    return TXF_STOP;
}

txf_status txf_xa_thread_of(txf_xa_thread **out, txf_resource *resource, txf_error *error) {
    const txf_xa_config *config = resource->config;
    txf_xa_thread *thread = *out = txf_xa_find_thread(resource);
    if (!thread) {
        const txf_xa_switch *entries;
        TXF_RETURN_ON_ERROR(load_switch(&entries, resource, error));
        thread = *out = txf_alloc(sizeof *thread);
        *thread =
            (txf_xa_thread){pthread_getspecific(threads_key), entries, ((txf_xa_manager *)resource->shared)->number};
        snprintf(thread->close, sizeof thread->close, "%s", config->close ? config->close : "");
        pthread_setspecific(threads_key, thread);
    }
    if (thread->failed && !thread->latest)
        close_manager(thread);
    if (thread->open)
        return TXF_OK;
    char information[TXF_XA_LONGEST_INFORMATION + 1];
    snprintf(information, sizeof information, "%s", config->open ? config->open : "");
    pthread_mutex_lock(&one_at_a_time);
    int result = thread->entries->open(information, thread->manager, TMNOFLAGS);
    pthread_mutex_unlock(&one_at_a_time);
    thread->open = result == XA_OK;
    if (thread->open)
        return TXF_OK;
    txf_xa_fail(resource, "xa_open", result, error);
    return txf_error_reclass(error, result == XAER_INVAL ? TXF_STOP : TXF_OUTAGE);
}

int txf_xa_scan(txf_xa_thread *thread, txf_xids *prepared) {
    txf_xa_id *ids = txf_alloc(SCAN_SIZE * sizeof *ids);
    int count = SCAN_SIZE;
    pthread_mutex_lock(&one_at_a_time);
    for (long flags = TMSTARTRSCAN; count == SCAN_SIZE; flags = TMNOFLAGS) {
        count = thread->entries->recover(ids, SCAN_SIZE, thread->manager, flags);
        for (int i = 0; i < TXF_MIN(count, SCAN_SIZE); i++)
            txf_xa_add_id(prepared, &ids[i]);
    }
    if (count >= 0)
        thread->entries->recover(ids, 0, thread->manager, TMENDRSCAN);
    pthread_mutex_unlock(&one_at_a_time);
    free(ids);
    thread->failed |= count == XAER_RMFAIL;
    return TXF_MIN(count, XA_OK);
}

int ax_reg(int manager, txf_xa_id *id, long flags) {
    txf_xa_thread *thread = find(manager);
    if (!thread || !id || flags != TMNOFLAGS || !is_dynamic(thread))
        return TMER_INVAL;
    txf_xa_association *latest = thread->latest;
    if (thread->outside || (latest && latest->state == ACTIVE))
        return TMER_PROTO;
    thread->outside = !latest;
    *id = latest ? latest->id : (txf_xa_id){.format = -1};
    if (!latest)
        return TM_OK;
    bool resumes = latest->state == SUSPENDED;
    latest->state = ACTIVE;
    return resumes ? TM_RESUME : TM_OK;
}

int ax_unreg(int manager, long flags) {
    txf_xa_thread *thread = find(manager);
    if (!thread || flags != TMNOFLAGS)
        return TMER_INVAL;
    bool was_outside = thread->outside;
    thread->outside = false;
    return was_outside ? TM_OK : TMER_PROTO;
}
