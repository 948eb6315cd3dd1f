#include "api/pool.h"

#include <inttypes.h>

#include "api/convoy.h"
#include "app/crew.h"

enum { KEEP_MEMORY_UP_TO = 1 << 20 };

txf_pool *txf_pool_new(void) {
    txf_pool *pool = txf_alloc(sizeof *pool);
    pthread_mutex_init(&pool->mutex, NULL);
    txf_condition_init(&pool->returned);
    txf_texts_init(&pool->statements);
    txf_texts_init(&pool->odbc_statements);
    txf_texts_init(&pool->paths);
    return pool;
}

static void discard(txf_pooled *pooled) {
    txf_txn_free(&pooled->txn);
    free(pooled);
}

void txf_pool_free(txf_pool *pool) {
    for (txf_pooled *pooled; (pooled = pool->idle); discard(pooled))
        pool->idle = pooled->next;
    for (const txf_recipe *recipe = pool->recipes; recipe; recipe = recipe->next)
        if (recipe->convoy)
            txf_convoy_free(recipe->convoy);
    txf_texts_free(&pool->statements);
    txf_texts_free(&pool->odbc_statements);
    txf_texts_free(&pool->paths);
    txf_arena_free(&pool->arena);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

bool txf_pool_abandon(txf_pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    bool in_use = pool->abandoned = pool->open_handles > 0;
    pthread_mutex_unlock(&pool->mutex);
    return in_use;
}

txf_status txf_fail_timeout(txf_error *error) {
    return txf_fail_coded(error, TXF_FAILED, "timeout", "the transaction has run past its timeout");
}

/* All of a database's plans share its journals, and so must know every one. */
static txf_status join_journals(const txf_flow *program, txf_plan *plan, txf_error *error) {
    for (size_t i = 0; i < program->plans.count; i++) {
        const txf_plan *journals = program->plans.items[i];
        for (size_t j = 0; j < journals->sink_count && journals->decider == plan->decider; j++) {
            TXF_RETURN_ON_ERROR(txf_plan_add_sink(plan, journals->sinks[j].broker, error));
            for (size_t sink = 0; sink < plan->sink_count; sink++)
                if (plan->sinks[sink].broker == journals->sinks[j].broker)
                    plan->sinks[sink] = journals->sinks[j];
        }
    }
    return TXF_OK;
}

static txf_status make_plan(txf_app *app, txf_recipe *recipe, txf_error *error) {
    const txf_uses *uses = &recipe->uses;
    const txf_flow *program = &app->file.program.flow;
    txf_plan *plan = &recipe->plan;
    if (uses->count == 0)
        return txf_fail(error, TXF_INVALID, "a transaction needs a resource");
    txf_write writes[TXF_MAX_USES];
    for (size_t i = 0; i < uses->count; i++)
        writes[i] = (txf_write){uses->items[i]};
    txf_needs needs = {.flow = program->id,
                       .writes = writes,
                       .write_count = uses->count,
                       .spare = txf_file_spare_decider(&app->file),
                       .arena = &app->pool->arena};
    TXF_RETURN_ON_ERROR(recipe->ordered ? txf_plan_make_ordered(plan, &needs, uses->items, uses->count, error)
                                        : txf_plan_make(plan, &needs, error));
    plan->of_program = plan->irreversible = plan->cannot_wait = true;
    for (size_t i = 0; i < plan->part_count; i++)
        plan->parts[i].of_program = true;
    plan->is_part |= recipe->ordered;
    return plan->is_part ? TXF_OK : join_journals(program, plan, error);
}

static txf_status find_recipe(txf_app *app, const txf_uses *uses, bool ordered, const txf_recipe **out,
                              txf_error *error) {
    txf_pool *pool = app->pool;
    for (*out = pool->recipes; *out; *out = (*out)->next)
        if ((*out)->ordered == ordered && (*out)->uses.count == uses->count &&
            memcmp((*out)->uses.items, uses->items, uses->count * sizeof(txf_resource *)) == 0)
            return TXF_OK;
    txf_crew_publish_for_program(app->crew);
    txf_recipe recipe = {pool->recipes, *uses, ordered};
    if (make_plan(app, &recipe, error)) {
        snprintf(error->code, sizeof error->code, TXF_MISUSE);
        return TXF_INVALID;
    }
    *out = pool->recipes = txf_arena_clone(&pool->arena, &recipe, sizeof recipe);
    if (!recipe.plan.is_part && txf_plan_is_journaled(&recipe.plan))
        pool->recipes->convoy = txf_convoy_new(&pool->recipes->plan);
    return TXF_OK;
}

/* Leaves *out NULL if there is room for a new one. At the limit it gives one of another recipe, to make room. */
static txf_status reserve(txf_app *app, const txf_recipe *recipe, txf_time timeout, txf_pooled **out,
                          txf_error *error) {
    txf_pool *pool = app->pool;
    const txf_program_rules *rules = &app->file.program;
    bool times_out = timeout && timeout < rules->max_wait;
    struct timespec deadline = txf_deadline_after(times_out ? timeout : rules->max_wait);
    while (!pool->idle && pool->count == rules->max_open) {
        if (pthread_cond_timedwait(&pool->returned, &pool->mutex, &deadline) && !pool->idle) {
            if (times_out)
                return txf_fail_timeout(error);
            txf_error_set(error, TXF_BLOCKED, "busy", "all %" PRId64 " transactions are in use", rules->max_open);
            txf_error_hint(error, "Raise transactions.max_open to cover every thread and its inner transactions.");
            return TXF_BLOCKED;
        }
    }
    txf_pooled **link = &pool->idle;
    while (*link && (*link)->recipe != recipe && ((*link)->next || pool->count < rules->max_open))
        link = &(*link)->next;
    *out = *link;
    if (*out)
        *link = (*out)->next;
    pool->count += !*out;
    return TXF_OK;
}

txf_status txf_pool_take(txf_app *app, const txf_uses *uses, bool ordered, txf_time timeout, txf_pooled **out,
                         txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_crew_check_program(app->crew, error));
    const txf_recipe *recipe;
    txf_pooled *pooled = NULL;
    pthread_mutex_lock(&app->pool->mutex);
    txf_status status = find_recipe(app, uses, ordered, &recipe, error);
    if (status == TXF_OK)
        status = reserve(app, recipe, timeout, &pooled, error);
    pthread_mutex_unlock(&app->pool->mutex);
    TXF_RETURN_ON_ERROR(status);
    if (!pooled || pooled->recipe != recipe) {
        if (pooled)
            discard(pooled);
        pooled = txf_alloc(sizeof *pooled);
        pooled->recipe = recipe;
        txf_txn_init(&pooled->txn, &recipe->plan);
    }
    *out = pooled;
    status = txf_txn_begin_alone(&pooled->txn, false, error);
    if (status != TXF_OK)
        txf_pool_return(app, pooled);
    return status;
}

void txf_pool_return(txf_app *app, txf_pooled *pooled) {
    txf_pool *pool = app->pool;
    if (pooled->txn.arena.size > KEEP_MEMORY_UP_TO)
        txf_txn_shrink(&pooled->txn);
    pthread_mutex_lock(&pool->mutex);
    pooled->next = pool->idle;
    pool->idle = pooled;
    pthread_cond_signal(&pool->returned);
    pthread_mutex_unlock(&pool->mutex);
}
