/* Transactions: SQL and sends that commit together or not at all.
 *
 * Errors stick. After the first, every call on the transaction returns it and does nothing, and the transaction cannot
 * commit, so only the last result needs a check. A NULL transaction, as a failed txf_begin() leaves, is refused.
 *
 * A transaction is a handle, and belongs to no thread, but only one thread at a time may use it and those begun inside
 * it. Calls copy what they are given. What they give back lives until the scope ends; if that has joined or nested,
 * until its outer does; and in a handler, until that returns. `error` and `options` may be NULL. */
#ifndef TXFLOW_TRANSACTION_H
#define TXFLOW_TRANSACTION_H

#include <txflow/app.h>
#include <txflow/bytes.h>

TXF_BEGIN_DECLARATIONS

typedef struct txf_transaction txf_transaction;

/** What txf_begin() does, with and without an outer transaction. A scope without one counts as none. */
typedef enum txf_propagation {
    TXF_REQUIRED,      /**< Joins it, or begins one. */
    TXF_REQUIRES_NEW,  /**< Begins one that commits by itself, and survives the outer's rollback. */
    TXF_NESTED,        /**< Sets a savepoint, for sends too, or begins one. Its failure leaves the outer usable. */
    TXF_SUPPORTS,      /**< Joins it, or gives a scope without a transaction. */
    TXF_NOT_SUPPORTED, /**< Gives a scope without a transaction, in which each call commits at once. */
    TXF_MANDATORY,     /**< Joins it, or fails. */
    TXF_NEVER_INSIDE   /**< Fails, or gives a scope without a transaction. */
} txf_propagation;

/** Zero gives the defaults. A scope that joins or nests takes all but `propagation` from the outer. */
typedef struct txf_transaction_options {
    txf_propagation propagation;
    const char *uses;   /**< The names of its resources, separated by spaces. Defaults to all in the file. */
    int64_t timeout_ms; /**< After it, calls fail with the code "timeout", even one that is waiting. 0 is none.
                             PostgreSQL also frees an idle one's locks; SQLite's stays until it is ended. */
    int reruns;         /**< How often txf_transact() runs the work again after TXF_RERUN. */
    bool ordered;       /**< They commit one after another, in the order of `uses`, and not atomically. */
} txf_transaction_options;

/** `outer` may be NULL, and is not to be used until this one ends. Each *out needs a commit or a rollback. */
TXF_API txf_status txf_begin(txf_transaction **out, txf_app *app, txf_transaction *outer,
                             const txf_transaction_options *options, txf_error *error);

/** Both end the handle, whatever the result. Only TXF_UNKNOWN and TXF_PARTIAL leave anything committed by a failure;
 *  after TXF_UNKNOWN, an atomic transaction has still committed whole or not at all. The rollback of a scope that has
 *  joined makes the outer fail, with the code "rollback-only". */
TXF_API txf_status txf_commit(txf_transaction *transaction, txf_error *error);
TXF_API txf_status txf_rollback(txf_transaction *transaction);

/** Any result but TXF_OK rolls back. */
typedef txf_status txf_work(txf_transaction *transaction, void *argument);

/** Begins, runs the work, and commits. */
TXF_API txf_status txf_transact(txf_app *app, txf_transaction *outer, const txf_transaction_options *options,
                                txf_work *work, void *argument, txf_error *error);

/** Makes this scope's commit a rollback that gives TXF_OK. In a handler it fails the attempt. */
TXF_API txf_status txf_set_rollback_only(txf_transaction *transaction);

/** Fails the transaction, unless it has failed already, and returns its status. `code` may be NULL. */
TXF_API __attribute__((format(printf, 4, 5))) txf_status txf_raise(txf_transaction *transaction, txf_status status,
                                                                   const char *code, const char *format, ...);

/** The error that has stuck, or NULL. */
TXF_API const txf_error *txf_transaction_error(const txf_transaction *transaction);

/** False in a scope without a transaction. */
TXF_API bool txf_is_transactional(const txf_transaction *transaction);

/** For SQL's last two arguments, in C: txf_sql(t, NULL, "... $1, $2", TXF_VALUES(event->key, txf_bytes_of("x"))). */
#define TXF_VALUES(...)                                                                                                \
    sizeof((txf_bytes[]){__VA_ARGS__}) / sizeof(txf_bytes), (txf_bytes[]) {                                            \
        __VA_ARGS__                                                                                                    \
    }

/** Runs one statement, with `values` for $1, $2 and so on. They bind as text, or as they are to a bytea. `database` is
 *  NULL for the only one. The statement may wait for the commit, and so may its error. An app can run up to 4,096
 *  different texts. */
TXF_API txf_status txf_sql(txf_transaction *transaction, const char *database, const char *sql, size_t count,
                           const txf_bytes *values);

typedef struct txf_result {
    size_t rows, columns;
    const txf_bytes *names;
    const txf_bytes
        *cells; /**< Row by row, as text with a zero byte after it. A bytea or a blob is \x and hexadecimal digits. */
    int64_t affected; /**< The rows changed or, by a query, returned. */
} txf_result;

/** The same, but at once. On failure *out is empty. */
TXF_API txf_status txf_query(txf_transaction *transaction, txf_result *out, const char *database, const char *sql,
                             size_t count, const txf_bytes *values);

/** A record for a topic or a queue. Zero gives the defaults. */
typedef struct txf_output {
    const char *topic;
    txf_bytes key, value;
    const txf_header *headers;
    size_t header_count;
    const char *resource;     /**< Defaults to the only broker, or else the only database. */
    const int32_t *partition; /**< Defaults to where Java's producer puts the key. */
    int64_t timestamp;        /**< Milliseconds since 1970. Defaults to the time of sending. */
    int64_t delay_ms;         /**< For a queue table. */
    bool topic_is_computed;   /**< From the event. If it does not exist, that is then the event's fault. */
} txf_output;

/** It appears when the transaction commits. Without one it is refused, unless the file has `transactions: {bare_sends:
 *  true}`. */
TXF_API txf_status txf_send(txf_transaction *transaction, const txf_output *output);

/** Claims an id in this transaction, as the step `dedupe` does. False for a repeat, and after an error. */
TXF_API bool txf_is_first(txf_transaction *transaction, const char *database, txf_bytes id);

/** Runs `work` just before the commit or, in a handler, when that returns. Its failure rolls back. */
TXF_API txf_status txf_before_commit(txf_transaction *transaction, txf_work *work, void *argument);

/** `outcome` is TXF_OK after a commit. In a flow, TXF_RERUN means that the handler will run again at no cost. */
typedef void txf_completion(txf_status outcome, void *argument);

/** Calls `completion` once, when the work so far has committed or rolled back; at once if an error has stuck. */
TXF_API txf_status txf_after_completion(txf_transaction *transaction, txf_completion *completion, void *argument);

/** A handler that takes over two seconds calls this about twice a second, or other instances take it for frozen. */
TXF_API void txf_keep_alive(txf_transaction *transaction);

TXF_END_DECLARATIONS

#endif
