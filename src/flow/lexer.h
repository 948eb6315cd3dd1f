/* Splits Lua into tokens, for the checks at load and for the shortcut. Lua itself judges the syntax. */
#ifndef TXF_FLOW_LEXER_H
#define TXF_FLOW_LEXER_H

#include "base/bytes.h"

typedef struct txf_token {
    enum { TXF_TOKEN_END, TXF_TOKEN_NAME, TXF_TOKEN_NUMBER, TXF_TOKEN_STRING, TXF_TOKEN_SYMBOL } kind;
    txf_bytes text;
} txf_token;

txf_token txf_lex(const char **at);

#endif
