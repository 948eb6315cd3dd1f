/* A file of test cases. */
#ifndef TXF_APP_TEST_CASES_H
#define TXF_APP_TEST_CASES_H

#include "flow/loader.h"

/* One of `send`, `request`, `sql`, `flow` and `wait` is set. */
typedef struct txf_case_input {
    const txf_node *node;
    const char *send, *request, *sql, *flow, *key;
    txf_time wait;
    txf_headers headers;
    txf_bytes body;
    txf_bytes meta; /* A JSON object, or null. */
} txf_case_input;

typedef struct txf_case_answer {
    const char *call; /* METHOD URL */
    int64_t status;
    bool times_out;
    txf_headers headers;
    txf_bytes body;
} txf_case_answer;

typedef struct txf_case {
    const char *name, *place;
    const txf_node *flows; /* May be NULL. */
    txf_case_input *inputs;
    txf_case_answer *answers;
    size_t input_count, answer_count;
    const txf_node *expect;
} txf_case;

typedef struct txf_cases {
    txf_file holder; /* It has the arena, the host and the secrets. */
    const char *postgres;
    txf_pairs env;
    const txf_node *databases; /* May be NULL. */
    txf_case *items;
    size_t count;
} txf_cases;

/* Free `holder` whatever the result. */
txf_status txf_cases_load(txf_cases *cases, const char *path, txf_error *error);

txf_status txf_read_yaml(const txf_node **out, const char *path, txf_arena *arena, txf_error *error);

/* Numbers keep their digits, and what is in quotes stays text. */
txf_status txf_node_as_json(const txf_node *node, txf_arena *arena, txf_bytes *out, txf_error *error);

#endif
