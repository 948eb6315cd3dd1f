/* What flows ask of one resource. `check --connect` compares it with the server, and `setup` writes it as a script. */
#ifndef TXF_TXN_DEMAND_H
#define TXF_TXN_DEMAND_H

#include "txn/resource.h"

typedef enum txf_privilege {
    TXF_SELECT = 1,
    TXF_INSERT = 2,
    TXF_UPDATE = 4,
    TXF_DELETE = 8,
    TXF_TRUNCATE = 16,
    TXF_USAGE = 32, /* Of a sequence. */
} txf_privilege;

typedef struct txf_access {
    const char *table; /* As SQL names it. */
    unsigned privileges;
    const txf_statement *statement; /* That needs them. May be NULL. */
} txf_access;

typedef TXF_LIST(txf_access) txf_accesses;

typedef struct txf_topic_need {
    const char *topic;
    bool is_prefix; /* The rest is computed. */
    bool dead_letters;
} txf_topic_need;

typedef struct txf_demand {
    txf_resource *resource;
    txf_arena arena;
    bool used;
    bool is_sent_to, keeps_markers, is_branch;
    bool keeps_state; /* A journal, decisions or the ids of `dedupe`. */
    TXF_LIST(const txf_input_spec *) inputs;
    TXF_LIST(const txf_statement *) statements;
    txf_accesses accesses;
    TXF_LIST(txf_topic_need) outputs;
} txf_demand;

void txf_demand_free(txf_demand *demand);

/* A shell script. Its administrator's credentials and the servers' addresses come from variables. */
typedef struct txf_script {
    txf_buffer variables, commands;
} txf_script;

/* Gives RESOURCE_SUFFIX, and makes the script stop at once unless that variable is set. */
const char *txf_script_variable(txf_script *script, txf_demand *demand, const char *suffix, const char *meaning);

const char *txf_shell_word(const char *text, txf_arena *arena);

#endif
