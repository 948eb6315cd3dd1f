/* Lua, with no way out and no state that lasts from one evaluation to the next. */
#ifndef TXF_FLOW_SANDBOX_H
#define TXF_FLOW_SANDBOX_H

#include "flow/frame.h"

#define TXF_LUA_GLOBALS                                                                                                \
    "null has len array decimal now uuid json xml env string table math utf8 pairs ipairs select tonumber tostring "   \
    "type "                                                                                                            \
    "assert"

txf_status txf_lua_check_syntax(const char *source, bool statements, txf_error *error);

/* `source` must outlive the worker, which knows it by its address. If `out` is NULL it is statements. */
txf_status txf_lua_evaluate(const char *source, txf_frame *frame, txf_value *out, txf_error *error);

void txf_lua_free(struct txf_lua *lua);

#endif
