/* What a program's threads share: the transactions, each with its connections and producers, that are kept for reuse.
 */
#ifndef TXF_API_POOL_H
#define TXF_API_POOL_H

#include "api/texts.h"
#include "app/app.h"
#include "flow/program.h"

/* A way to commit that the program has asked for. */
typedef struct txf_recipe {
    struct txf_recipe *next;
    txf_uses uses;
    bool ordered;
    txf_plan plan;
    struct txf_convoy *convoy;
} txf_recipe;

typedef struct txf_pooled {
    txf_txn txn; /* First, so that it leads back here. */
    const txf_recipe *recipe;
    struct txf_pooled *next;
} txf_pooled;

typedef struct txf_pool {
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    txf_arena arena;
    txf_recipe *recipes;
    txf_pooled *idle; /* The latest first. */
    int64_t count;    /* Idle or not. */
    txf_texts statements, odbc_statements, paths;
    /* Handles that have ended. They wait their turn, so that one that is used again is seen to have ended. */
    struct txf_begun *oldest_handle, *newest_handle;
    size_t handle_count, open_handles;
    bool abandoned; /* The last handle to end frees the app. */
} txf_pool;

txf_pool *txf_pool_new(void);
void txf_pool_free(txf_pool *pool);

/* True if handles are open. */
bool txf_pool_abandon(txf_pool *pool);

txf_status txf_fail_timeout(txf_error *error);

/* Gives a transaction that is open. A `timeout` that is not 0 may shorten the wait for one. */
txf_status txf_pool_take(txf_app *app, const txf_uses *uses, bool ordered, txf_time timeout, txf_pooled **out,
                         txf_error *error);
void txf_pool_return(txf_app *app, txf_pooled *pooled);

#endif
