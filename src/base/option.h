/* Each resource, input and step declares its keys in one table, which drives parsing and its errors. */
#ifndef TXF_BASE_OPTION_H
#define TXF_BASE_OPTION_H

#include <stddef.h>
#include <stdint.h>

/* The comment gives the type of the field that the option fills. */
typedef enum txf_option_type {
    TXF_OPTION_TEXT,     /* const char * */
    TXF_OPTION_CHOICE,   /* int: the index among `choices` */
    TXF_OPTION_INTEGER,  /* int64_t */
    TXF_OPTION_SIZE,     /* int64_t: bytes */
    TXF_OPTION_DURATION, /* txf_time */
    TXF_OPTION_WORDS,    /* const char *: a list, joined by spaces */
    TXF_OPTION_PAIRS,    /* txf_pairs */
    TXF_OPTION_SCRIPT,   /* const char *: SQL without parameters */
    TXF_OPTION_GROUP,    /* None: a map of `members`, whose offsets are in the same struct. */
    TXF_OPTION_SWITCH,   /* bool: true, false, or a map of `members`, which means true */
    /* Only the flow layer declares these. */
    TXF_OPTION_EXPRESSION,  /* txf_expression * */
    TXF_OPTION_EXPRESSIONS, /* txf_expressions: a map of them */
    TXF_OPTION_TARGET,      /* txf_path *: a place in the message that can be set */
    TXF_OPTION_TEMPLATE,    /* txf_template * */
    TXF_OPTION_STEPS,       /* txf_steps * */
    TXF_OPTION_FLAG,        /* None: it is empty, or true */
    TXF_OPTION_NAME,        /* None: a text that the owner looks up by itself */
    TXF_OPTION_NODE         /* const txf_node *: left to the owner */
} txf_option_type;

/* A table ends with a row whose key is NULL. */
typedef struct txf_option {
    const char *key;
    txf_option_type type;
    bool required;
    bool sees_error; /* Its steps can read `error`. */
    size_t offset;
    const char *fallback;
    const char *choices; /* Separated by spaces. */
    int64_t least, most; /* Checked if `most` is not 0. */
    const struct txf_option *members;
    const char *shape; /* For TXF_OPTION_NODE: what it takes, as a JSON Schema. */
    const char *doc;
} txf_option;

typedef struct txf_pair {
    const char *name, *value;
    const char *place; /* In the flow file. */
} txf_pair;

typedef struct txf_pairs {
    const txf_pair *items;
    size_t count;
} txf_pairs;

#endif
