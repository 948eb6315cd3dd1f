/* Between Lua's values and txflow's. */
#include "flow/lua_state.h"

#include "message/number.h"

#define ARRAY "txflow.array"
enum { MOST_SCRATCH = 256 << 20 };

txf_arena *txf_lua_scratch(lua_State *state) {
    txf_arena *scratch = &txf_lua_of(state)->frame->worker->scratch;
    if (scratch->size > MOST_SCRATCH)
        luaL_error(state, "it needs too much memory");
    return scratch;
}

void txf_lua_raise_if(lua_State *state, txf_status status) {
    if (status != TXF_OK)
        luaL_error(state, "%s", txf_lua_of(state)->error.message);
}

static void push_number(lua_State *state, txf_bytes text) {
    txf_arena *scratch = txf_lua_scratch(state);
    txf_number number = txf_number_parse(text, scratch);
    if (number.is_integer) {
        lua_pushinteger(state, number.integer);
    } else if (txf_number_is_native(text, number)) {
        txf_bytes bits = txf_arena_copy(scratch, (txf_bytes){(const char *)&number.real, sizeof number.real});
        txf_map_put(&txf_lua_of(state)->digits, bits, txf_arena_clone(scratch, &text, sizeof text));
        lua_pushnumber(state, number.real);
    } else {
        txf_lua_push_decimal(state, text);
    }
}

void txf_lua_push_value(lua_State *state, txf_value value) {
    if (txf_value_is_nil(value))
        lua_pushnil(state);
    else if (value.kind == TXF_BOOLEAN)
        lua_pushboolean(state, txf_value_is_true(value));
    else if (value.kind == TXF_NUMBER)
        push_number(state, value.text);
    else if (value.kind == TXF_STRING)
        lua_pushlstring(state, value.text.data, value.text.size);
    else
        txf_lua_push_view(state, value, NULL);
}

static int give_nothing(lua_State *) {
    return 0;
}

void txf_lua_open_values(lua_State *state) {
    luaL_newmetatable(state, ARRAY);
    lua_pop(state, 1);
    /* A path through something that has no fields gives nil, so body.a.b needs no test of body.a. */
    lua_pushnil(state);
    lua_pushboolean(state, false);
    lua_pushinteger(state, 0);
    for (int i = 0; i < 3; i++) {
        lua_newtable(state);
        lua_pushcfunction(state, give_nothing);
        lua_setfield(state, -2, "__index");
        lua_setmetatable(state, -2);
        lua_pop(state, 1);
    }
}

void txf_lua_mark_array(lua_State *state, int index) {
    lua_pushvalue(state, index);
    luaL_setmetatable(state, ARRAY);
    lua_pop(state, 1);
}

static txf_value to_scalar(lua_State *state, int index) {
    txf_arena *scratch = txf_lua_scratch(state);
    txf_bytes text;
    switch (lua_type(state, index)) {
    case LUA_TNIL:
        return TXF_MISSING_VALUE;
    case LUA_TLIGHTUSERDATA:
        return TXF_NULL_VALUE;
    case LUA_TBOOLEAN:
        return txf_boolean_value(lua_toboolean(state, index));
    case LUA_TSTRING:
        text.data = lua_tolstring(state, index, &text.size);
        return txf_string_value(text);
    case LUA_TUSERDATA:
        return (txf_value){TXF_NUMBER, txf_lua_decimal_text(state, index)};
    case LUA_TNUMBER:
        break;
    default:
        luaL_error(state, "it gives a %s, which is not data", luaL_typename(state, index));
    }
    if (lua_isinteger(state, index))
        return (txf_value){TXF_NUMBER, txf_arena_integer(scratch, lua_tointeger(state, index))};
    double real = lua_tonumber(state, index);
    const txf_bytes *original = txf_map_get(&txf_lua_of(state)->digits, (txf_bytes){(const char *)&real, sizeof real});
    text = original ? *original : txf_number_format(real, scratch);
    if (!text.data)
        luaL_error(state, "it gives %f, which JSON cannot hold", real);
    return (txf_value){TXF_NUMBER, text};
}

static int compare_names(const void *a, const void *b) {
    return txf_bytes_compare(*(const txf_bytes *)a, *(const txf_bytes *)b);
}

/* Lua's order of keys changes from run to run, so they are sorted. */
static void encode_object(lua_State *state, size_t count, int depth) {
    txf_lua *lua = txf_lua_of(state);
    txf_bytes *names = txf_arena_take(txf_lua_scratch(state), count * sizeof *names);
    lua_pushnil(state);
    for (txf_bytes *name = names; lua_next(state, -2); lua_pop(state, 1), name++)
        name->data = lua_tolstring(state, -2, &name->size);
    qsort(names, count, sizeof *names, compare_names);
    txf_buffer_add_char(&lua->json, '{');
    for (size_t i = 0; i < count; i++) {
        txf_buffer_add_text(&lua->json, i ? "," : "");
        txf_lua_raise_if(state, txf_json_add_string(&lua->json, names[i], &lua->error));
        txf_buffer_add_char(&lua->json, ':');
        lua_pushlstring(state, names[i].data, names[i].size);
        lua_rawget(state, -2);
        txf_lua_encode(state, depth);
    }
    txf_buffer_add_char(&lua->json, '}');
}

static void encode_table(lua_State *state, int depth) {
    size_t names = 0;
    lua_Integer last = 0;
    for (lua_pushnil(state); lua_next(state, -2); lua_pop(state, 1)) {
        if (lua_type(state, -2) == LUA_TSTRING)
            names++;
        else if (lua_isinteger(state, -2) && lua_tointeger(state, -2) > 0)
            last = TXF_MAX(last, lua_tointeger(state, -2));
        else
            luaL_error(state, "a table has a key that is neither a name nor a place from 1");
    }
    if (names && last)
        luaL_error(state, "a table has both names and numbers as keys");
    bool marked = luaL_getmetafield(state, -1, "__name") != LUA_TNIL;
    lua_pop(state, marked);
    if (names || (!last && !marked)) {
        encode_object(state, names, depth);
        return;
    }
    txf_buffer *json = &txf_lua_of(state)->json;
    txf_buffer_add_char(json, '[');
    for (lua_Integer i = 1; i <= last; i++) {
        txf_buffer_add_text(json, i > 1 ? "," : "");
        lua_rawgeti(state, -1, i);
        txf_lua_encode(state, depth);
    }
    txf_buffer_add_char(json, ']');
}

/* Whether the value has to be written out member by member. If not, gives it. */
static bool is_built(lua_State *state, int index, txf_value *out) {
    if (txf_lua_is_view(state, index))
        return !txf_lua_view_is_untouched(state, index, out);
    if (!lua_istable(state, index))
        *out = to_scalar(state, index);
    return lua_istable(state, index);
}

void txf_lua_encode(lua_State *state, int depth) {
    txf_lua *lua = txf_lua_of(state);
    if (depth > TXF_JSON_MAX_DEPTH || lua->json.size > TXF_LUA_MEMORY)
        luaL_error(state, "a table is too large, too deep, or holds itself");
    luaL_checkstack(state, 8, NULL);
    txf_value value = TXF_MISSING_VALUE;
    if (is_built(state, -1, &value))
        (lua_istable(state, -1) ? encode_table : txf_lua_encode_view)(state, depth + 1);
    else
        txf_lua_raise_if(state, txf_json_add_value(&lua->json, value, &lua->error));
    lua_pop(state, 1);
}

txf_value txf_lua_to_value(lua_State *state, int index) {
    txf_value value;
    if (!is_built(state, index, &value))
        return value;
    txf_lua *lua = txf_lua_of(state);
    lua->json.size = 0;
    lua_pushvalue(state, index);
    txf_lua_encode(state, 0);
    txf_arena *scratch = txf_lua_scratch(state);
    txf_lua_raise_if(
        state, txf_json_as_value(txf_arena_copy(scratch, txf_buffer_bytes(&lua->json)), scratch, &value, &lua->error));
    return value;
}
