/* A Kafka Connect connector's options, which note whether they have been dealt with. */
#ifndef TXF_APP_IMPORT_CONNECTOR_H
#define TXF_APP_IMPORT_CONNECTOR_H

#include "base/memory.h"
#include "message/json.h"

typedef struct txf_connector_option {
    const char *name, *value;
    bool taken;
} txf_connector_option;

typedef struct txf_connector {
    txf_arena arena;
    TXF_LIST(txf_connector_option) options;
    const char *name;    /* May be NULL. */
    const char *router;  /* The prefix of the event router's options. */
    txf_buffer warnings; /* One a line. */
    bool unfit;          /* The records would differ from the connector's. */
} txf_connector;

txf_status txf_connector_parse(txf_connector *connector, txf_bytes text, txf_error *error);
void txf_connector_free(txf_connector *connector);

/* Gives the value of the option PREFIX NAME, or `fallback` if it is missing or empty. */
const char *txf_connector_take(txf_connector *connector, const char *prefix, const char *name, const char *fallback);
/* Whether that is one of the space-separated words, in any letter case. */
bool txf_connector_take_is(txf_connector *connector, const char *prefix, const char *name, const char *fallback,
                           const char *words);
void txf_connector_take_all(txf_connector *connector, const char *prefix);

/* The option's value is never shown, since it may be a secret. */
void txf_connector_warn(txf_connector *connector, const char *prefix, const char *name, const char *why);
/* The same, and the flow will send nothing until a person has seen to it. */
void txf_connector_refuse(txf_connector *connector, const char *prefix, const char *name, const char *why);

/* Gives the next item of a list, trimmed, or NULL at its end. */
const char *txf_connector_next(txf_connector *connector, const char **list, char separator);

/* Writes `KEY: TEXT` as a line of YAML, or `KEY:` if the text is NULL. */
void txf_add_yaml(txf_buffer *out, int indent, const char *key, const char *text);

/* Each of these writes its part of the flow file. */
void txf_import_resources(txf_connector *connector, const char *brokers, txf_buffer *out);
void txf_import_records(txf_connector *connector, txf_buffer *input, txf_buffer *steps);
txf_status txf_import_offset(txf_connector *connector, txf_bytes text, txf_buffer *input, txf_error *error);

const char *txf_import_server_name(txf_connector *connector); /* Or NULL. */

/* route.c. The template of the topic, or NULL if the regular expression has no equal in Lua. `column` is Lua. */
const char *txf_import_route(const char *column, const char *regex, const char *replacement, txf_arena *arena);
const char *txf_lua_string(const char *text, txf_arena *arena);

/* leftovers.c. Warns of each option that has not been taken, unless it makes no difference. */
void txf_import_leftovers(txf_connector *connector);

/* debezium.c. The first parses the options and finds the router. `offset` may be null. */
txf_status txf_connector_load(txf_connector *connector, txf_bytes text, txf_error *error);
txf_status txf_import_flow(txf_connector *connector, txf_bytes offset, const char *brokers, txf_buffer *out,
                           txf_error *error);

#endif
