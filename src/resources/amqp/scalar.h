/* Typed values as the text that headers hold, and back. */
#ifndef TXF_RESOURCES_AMQP_SCALAR_H
#define TXF_RESOURCES_AMQP_SCALAR_H

#include "resources/amqp/wire.h"

/* *type is the name of its type, or NULL for a string or null. */
txf_bytes txf_amqp_to_text(txf_amqp_value value, const char **type, txf_arena *arena);

/* A text that is not of that type goes as a string or, unless it is UTF-8, as bytes. */
void txf_amqp_add_typed(txf_buffer *out, txf_bytes type, txf_bytes text);

/* A message or correlation id. One that is no string is written as Qpid JMS does, as in ID:AMQP_ULONG:7. */
txf_bytes txf_amqp_id_to_text(txf_amqp_value id, txf_arena *arena);
void txf_amqp_add_id(txf_buffer *out, txf_bytes text, bool only_string_or_binary);

#endif
