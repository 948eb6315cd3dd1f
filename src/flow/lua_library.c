/* The globals of an expression: the harmless part of Lua's library, and txflow's helpers. */
#include "flow/lua_state.h"

#include <lualib.h>
#include <math.h>

#include "flow/pattern.h"

enum { MOST_PATTERN_STEPS = 100000000 };

static int refuse_change(lua_State *state) {
    return luaL_error(state, "globals and libraries cannot be changed");
}

void txf_lua_freeze(lua_State *state) {
    lua_newtable(state);
    lua_newtable(state);
    lua_rotate(state, -3, -1);
    lua_setfield(state, -2, "__index");
    lua_pushcfunction(state, refuse_change);
    lua_setfield(state, -2, "__newindex");
    lua_setmetatable(state, -2);
}

static int helper_len(lua_State *state) {
    lua_Integer count = 0;
    if (lua_istable(state, 1))
        for (lua_pushnil(state); lua_next(state, 1); lua_pop(state, 1))
            count++;
    else if (!lua_isnoneornil(state, 1))
        count = luaL_len(state, 1);
    lua_pushinteger(state, count);
    return 1;
}

static int helper_array(lua_State *state) {
    int count = lua_gettop(state);
    lua_createtable(state, count, 0);
    for (int i = 1; i <= count; i++) {
        if (lua_isnil(state, i))
            lua_pushlightuserdata(state, NULL);
        else
            lua_pushvalue(state, i);
        lua_rawseti(state, -2, i);
    }
    txf_lua_mark_array(state, -1);
    return 1;
}

static int helper_now(lua_State *state) {
    char text[TXF_TIMESTAMP_SIZE];
    txf_format_wall_time(text);
    lua_pushstring(state, text);
    return 1;
}

static int helper_uuid(lua_State *state) {
    char text[TXF_UUID_SIZE];
    txf_uuid(txf_lua_of(state)->frame->txn->plan->decider->host, text);
    lua_pushstring(state, text);
    return 1;
}

static int json_encode(lua_State *state) {
    txf_lua *lua = txf_lua_of(state);
    luaL_checkany(state, 1);
    txf_value value = txf_lua_to_value(state, 1);
    lua->json.size = 0;
    txf_lua_raise_if(state, txf_json_add_value(&lua->json, value, &lua->error));
    lua_pushlstring(state, lua->json.data, lua->json.size);
    return 1;
}

static int json_decode(lua_State *state) {
    txf_arena *scratch = txf_lua_scratch(state);
    txf_bytes text;
    text.data = luaL_checklstring(state, 1, &text.size);
    txf_value value;
    txf_lua_raise_if(state,
                     txf_json_as_value(txf_arena_copy(scratch, text), scratch, &value, &txf_lua_of(state)->error));
    txf_lua_push_value(state, value);
    return 1;
}

static const txf_xml_config *xml_config(lua_State *state) {
    return &txf_lua_of(state)->frame->worker->flow->xml;
}

static int xml_encode(lua_State *state) {
    luaL_checkany(state, 1);
    txf_bytes text;
    txf_lua_raise_if(state, txf_xml_encode(&text, txf_lua_to_value(state, 1), xml_config(state), txf_lua_scratch(state),
                                           &txf_lua_of(state)->error));
    lua_pushlstring(state, text.data, text.size);
    return 1;
}

static int xml_decode(lua_State *state) {
    txf_arena *scratch = txf_lua_scratch(state);
    txf_bytes text;
    text.data = luaL_checklstring(state, 1, &text.size);
    const txf_xml *xml;
    txf_lua_raise_if(state,
                     txf_xml_parse(&xml, text, xml_config(state), TXF_XML_DECODED, scratch, &txf_lua_of(state)->error));
    txf_lua_push_value(state, (txf_value){TXF_OBJECT, txf_xml_view(xml).text});
    return 1;
}

static int xml_text(lua_State *state) {
    lua_settop(state, 1);
    if ((lua_istable(state, 1) || txf_lua_is_view(state, 1)) && lua_getfield(state, 1, "#text") == LUA_TNIL) {
        if (txf_lua_to_value(state, 1).kind == TXF_ARRAY)
            return luaL_error(state, "xml.text is given several elements");
        lua_pushliteral(state, "");
    }
    return 1;
}

static int xml_list(lua_State *state) {
    lua_settop(state, 1);
    txf_kind kind = txf_lua_to_value(state, 1).kind;
    lua_settop(state, kind != TXF_MISSING);
    return kind == TXF_ARRAY ? 1 : helper_array(state);
}

/* Each of these three has Lua's own function as its upvalue. */
static int exact_tostring(lua_State *state) {
    if (lua_type(state, 1) != LUA_TNUMBER || !isfinite(lua_tonumber(state, 1)))
        return lua_tocfunction(state, lua_upvalueindex(1))(state);
    txf_lua_push_value(state, txf_string_value(txf_lua_to_value(state, 1).text));
    return 1;
}

static int decimal_tonumber(lua_State *state) {
    if (txf_lua_decimal_text(state, 1).data) {
        luaL_tolstring(state, 1, NULL);
        lua_replace(state, 1);
    }
    return lua_tocfunction(state, lua_upvalueindex(1))(state);
}

static int data_type(lua_State *state) {
    if (lua_type(state, 1) != LUA_TUSERDATA)
        return lua_tocfunction(state, lua_upvalueindex(1))(state);
    lua_pushstring(state, txf_lua_is_view(state, 1) ? "table" : "number");
    return 1;
}

static int read_environment(lua_State *state) {
    lua_pushstring(state, getenv(luaL_checkstring(state, 2)));
    return 1;
}

/* Repeating nothing takes no memory, so Lua's own would loop unchecked for as long as it is told to. */
static int bounded_rep(lua_State *state) {
    if (luaL_checkinteger(state, 2) > TXF_LUA_MEMORY)
        return luaL_error(state, "string.rep is asked for too many copies");
    return lua_tocfunction(state, lua_upvalueindex(1))(state);
}

/* Upvalue 1 is Lua's function, 2 whether it takes `init`, and 3 whether it goes on after a match. */
static int bounded_search(lua_State *state) {
    txf_bytes subject;
    txf_bytes pattern;
    subject.data = luaL_checklstring(state, 1, &subject.size);
    pattern.data = luaL_checklstring(state, 2, &pattern.size);
    lua_Integer init = lua_toboolean(state, lua_upvalueindex(2)) ? luaL_optinteger(state, 3, 1) : 1;
    lua_Integer size = (lua_Integer)subject.size;
    lua_Integer skipped = init > 0 ? TXF_MIN(init - 1, size) : init < 0 && init > -size ? size + init : 0;
    subject = (txf_bytes){subject.data + skipped, (size_t)(size - skipped)};
    bool all = lua_toboolean(state, lua_upvalueindex(3));
    bool plain = !all && lua_toboolean(state, 4);
    txf_lua *lua = txf_lua_of(state);
    lua->pattern_steps += plain ? subject.size / 64 * (pattern.size / 64 + 1)
                                : txf_pattern_cost(subject, pattern, all, MOST_PATTERN_STEPS - lua->pattern_steps);
    if (lua->pattern_steps > MOST_PATTERN_STEPS)
        return luaL_error(state, "its patterns would run for more than a second");
    return lua_tocfunction(state, lua_upvalueindex(1))(state);
}

static void bound_string_library(lua_State *state) {
    static const struct {
        const char *name;
        lua_CFunction bounded;
        bool takes_init, goes_on;
    } functions[] = {
        {"rep", bounded_rep},
        {"find", bounded_search, true},
        {"match", bounded_search, true},
        {"gmatch", bounded_search, true, true},
        {"gsub", bounded_search, false, true},
    };
    for (size_t i = 0; i < TXF_COUNT(functions); i++) {
        lua_getfield(state, -1, functions[i].name);
        lua_pushboolean(state, functions[i].takes_init);
        lua_pushboolean(state, functions[i].goes_on);
        lua_pushcclosure(state, functions[i].bounded, 3);
        lua_setfield(state, -2, functions[i].name);
    }
}

/* Adds one of Lua's libraries to the table on top, without the functions named. */
static void add_library(lua_State *state, const char *name, lua_CFunction open, const char *const *unwanted) {
    lua_pushcfunction(state, open);
    lua_call(state, 0, 1);
    for (; *unwanted; unwanted++) {
        lua_pushnil(state);
        lua_setfield(state, -2, *unwanted);
    }
    if (open == luaopen_string)
        bound_string_library(state);
    txf_lua_freeze(state);
    lua_setfield(state, -2, name);
}

void txf_lua_push_library(lua_State *state) {
    static const luaL_Reg helpers[] = {{"has", txf_lua_has},
                                       {"decimal", txf_lua_decimal},
                                       {"len", helper_len},
                                       {"array", helper_array},
                                       {"now", helper_now},
                                       {"uuid", helper_uuid},
                                       {0}};
    static const luaL_Reg json[] = {{"encode", json_encode}, {"decode", json_decode}, {0}};
    static const luaL_Reg xml[] = {
        {"encode", xml_encode}, {"decode", xml_decode}, {"text", xml_text}, {"list", xml_list}, {0}};
    static const char *const basics[] = {"pairs", "ipairs", "select", "tonumber", "tostring", "type", "assert"};
    static const luaL_Reg wrappers[] = {
        {"tostring", exact_tostring}, {"tonumber", decimal_tonumber}, {"type", data_type}};
    luaL_newlib(state, helpers);
    lua_pushcfunction(state, luaopen_base);
    lua_call(state, 0, 1);
    for (size_t i = 0; i < TXF_COUNT(basics); i++) {
        lua_getfield(state, -1, basics[i]);
        lua_setfield(state, -3, basics[i]);
    }
    lua_pop(state, 1);
    for (size_t i = 0; i < TXF_COUNT(wrappers); i++) {
        lua_getfield(state, -1, wrappers[i].name);
        lua_pushcclosure(state, wrappers[i].func, 1);
        lua_setfield(state, -2, wrappers[i].name);
    }
    add_library(state, "string", luaopen_string, (const char *[]){"dump", NULL});
    add_library(state, "table", luaopen_table, (const char *[]){"move", NULL});
    add_library(state, "math", luaopen_math, (const char *[]){"random", "randomseed", NULL});
    add_library(state, "utf8", luaopen_utf8, (const char *[]){NULL});
    luaL_newlib(state, json);
    txf_lua_freeze(state);
    lua_setfield(state, -2, "json");
    luaL_newlib(state, xml);
    txf_lua_freeze(state);
    lua_setfield(state, -2, "xml");
    lua_pushcfunction(state, read_environment);
    txf_lua_freeze(state);
    lua_setfield(state, -2, "env");
    lua_pushlightuserdata(state, NULL);
    lua_setfield(state, -2, "null");
}
