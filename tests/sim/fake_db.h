/* A database behind the store's interface. It knows each statement by its address. */
#ifndef SIM_FAKE_DB_H
#define SIM_FAKE_DB_H

#include "fake_tables.h"
#include "store/db.h"

extern const txf_resource_type fake_db_type;
extern const txf_dialect fake_dialect;

/* The user's table. Its text is real SQL, so that the contract can run it on a real server too. */
#define FAKE_USER_SCHEMA                                                                                               \
    "CREATE TABLE IF NOT EXISTS items "                                                                                \
    "(key text PRIMARY KEY, value text, parent text REFERENCES items DEFERRABLE INITIALLY DEFERRED)"
extern const txf_statement fake_insert_item; /* key, value, parent */

/* The outbox's. */
extern const txf_statement fake_read_bookmark;  /* flow -> text */
extern const txf_statement fake_write_bookmark; /* flow, text, lease, owner -> a row if the owner has the lease */

/* Runs any statement but BEGIN and COMMIT. `rows` lives in the arena. */
txf_status fake_execute(fake_backend *backend, const txf_call *call, txf_rows *rows, txf_arena *arena,
                        txf_error *error);

#endif
