/* The privileges that flows need, and the SQL that grants them. Every result lives in the arena. */
#ifndef TXF_RESOURCES_POSTGRES_GRANTS_H
#define TXF_RESOURCES_POSTGRES_GRANTS_H

#include "resources/postgres/connection.h"
#include "txn/demand.h"

/* Adds what the inputs need, and txflow's own tables. */
void txf_pg_complete_demand(txf_demand *demand);

const char *txf_pg_privileges(unsigned privileges, txf_arena *arena);
const char *txf_pg_grant(const txf_access *access, const char *role, txf_arena *arena);

/* A name that SQL could not take as it is, is quoted. */
const char *txf_pg_table_name(const char *name, txf_arena *arena);

/* The rest of a query over the sequences that fill the defaults of columns: seq, adrelid and attname. */
#define TXF_PG_FROM_DEFAULT_SEQUENCES                                                                                  \
    "FROM (SELECT refobjid::regclass AS seq, adrelid, attname FROM pg_attrdef d\n"                                     \
    "    JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum\n"                                                 \
    "    JOIN pg_depend ON classid = d.tableoid AND objid = d.oid AND refclassid = 'pg_class'::regclass\n"             \
    "    JOIN pg_sequence ON seqrelid = refobjid OFFSET 0) defaults\n"

/* setup.c */
void txf_pg_write_setup(txf_demand *demand, txf_script *script);

/* inspect.c */
void txf_pg_inspect(txf_demand *demand, txf_findings *findings);
/* Each row of the query is a problem and its remedy. */
txf_status txf_pg_report(txf_pg *pg, const char *query, txf_findings *findings, txf_error *error);

#endif
