/* Lua reads a message through views of its JSON, so that what it only passes on keeps its bytes. */
#include "flow/lua_state.h"

#include "flow/number.h"

#define VIEW "txflow.view"
#define ARRAY "txflow.array"
enum { MOST_SCRATCH = 256 << 20 };

/* Its user value is a table of the members already read. */
typedef struct view {
    txf_root root; /* Headers, meta, vars or error, until they are needed whole. Otherwise TXF_ROOT_NONE. */
    txf_value value;
    txf_json json; /* Indexed on first use. */
} view;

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

static view *push_view(lua_State *state, txf_root root, txf_value value) {
    view *pushed = lua_newuserdatauv(state, sizeof *pushed, 1);
    *pushed = (view){.root = root, .value = value};
    luaL_setmetatable(state, VIEW);
    return pushed;
}

static void push_number(lua_State *state, txf_bytes text) {
    txf_arena *scratch = txf_lua_scratch(state);
    txf_number number = txf_number_parse(text, scratch);
    if (number.is_integer) {
        lua_pushinteger(state, number.integer);
        return;
    }
    txf_map *digits = &txf_lua_of(state)->digits;
    txf_bytes bits = txf_arena_copy(scratch, (txf_bytes){(const char *)&number.real, sizeof number.real});
    if (!txf_map_put(digits, bits, txf_arena_clone(scratch, &text, sizeof text))) {
        txf_bytes twin = *(txf_bytes *)txf_map_get(digits, bits);
        if (!txf_bytes_equal(twin, text) && (txf_number_is_inexact(twin) || txf_number_is_inexact(text)))
            luaL_error(state, "Lua cannot tell the number %s from %s", txf_arena_text(scratch, text),
                       txf_arena_text(scratch, twin));
    }
    lua_pushnumber(state, number.real);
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
        push_view(state, TXF_ROOT_NONE, value);
}

static txf_value read_path(lua_State *state, txf_path path) {
    txf_lua *lua = txf_lua_of(state);
    txf_value value;
    txf_lua_raise_if(state, txf_frame_get(lua->frame, &path, txf_lua_scratch(state), &value, &lua->error));
    return value;
}

void txf_lua_push_root(lua_State *state, txf_root root) {
    txf_lua *lua = txf_lua_of(state);
    if (root > TXF_ROOT_KEY) {
        push_view(state, root, TXF_MISSING_VALUE);
    } else if (root == TXF_ROOT_BODY && lua->body != LUA_NOREF) {
        lua_rawgeti(state, LUA_REGISTRYINDEX, lua->body);
    } else {
        txf_value value = read_path(state, (txf_path){.root = root});
        txf_lua_push_value(state, value);
        if (txf_value_is_container(value)) {
            ((view *)lua_touserdata(state, -1))->json = lua->frame->json;
            lua_pushvalue(state, -1);
            lua->body = luaL_ref(state, LUA_REGISTRYINDEX);
        }
    }
}

static txf_value whole(lua_State *state, view *self) {
    if (self->root != TXF_ROOT_NONE)
        self->value = read_path(state, (txf_path){.root = self->root});
    self->root = TXF_ROOT_NONE;
    return self->value;
}

static const txf_json *members_of(lua_State *state, view *self) {
    if (!self->json.text.data)
        self->json = txf_json_open(whole(state, self), txf_lua_scratch(state));
    return &self->json;
}

/* The view must be the first argument. A container is indexed only once, however often a loop reaches for it. */
static void push_member(lua_State *state, const txf_json *json, const txf_json_member *member) {
    txf_value value = txf_json_value(json, member, txf_lua_scratch(state));
    if (!txf_value_is_container(value)) {
        txf_lua_push_value(state, value);
        return;
    }
    if (lua_getiuservalue(state, 1, 1) != LUA_TTABLE) {
        lua_newtable(state);
        lua_pushvalue(state, -1);
        lua_setiuservalue(state, 1, 1);
        lua_remove(state, -2);
    }
    if (lua_rawgetp(state, -1, member) == LUA_TNIL) {
        lua_pop(state, 1);
        txf_lua_push_value(state, value);
        lua_pushvalue(state, -1);
        lua_rawsetp(state, -3, member);
    }
    lua_remove(state, -2);
}

static int view_index(lua_State *state) {
    view *self = luaL_checkudata(state, 1, VIEW);
    txf_selector selector = {0};
    if (lua_type(state, 2) == LUA_TSTRING)
        selector.name.data = lua_tolstring(state, 2, &selector.name.size);
    else
        selector.index = lua_tointeger(state, 2);
    if (self->root != TXF_ROOT_NONE) {
        txf_lua_push_value(state, read_path(state, (txf_path){.root = self->root, .selectors = &selector, .depth = 1}));
        return 1;
    }
    const txf_json *json = members_of(state, self);
    const txf_json_member *member = txf_json_find(json, selector, txf_lua_scratch(state));
    if (member)
        push_member(state, json, member);
    return member != NULL;
}

static int view_length(lua_State *state) {
    lua_pushinteger(state, (lua_Integer)members_of(state, luaL_checkudata(state, 1, VIEW))->count);
    return 1;
}

static int view_next(lua_State *state) {
    const txf_json *json = members_of(state, luaL_checkudata(state, 1, VIEW));
    lua_Integer done = lua_tointeger(state, lua_upvalueindex(1));
    if ((size_t)done >= json->count)
        return 0;
    lua_pushinteger(state, done + 1);
    lua_copy(state, -1, lua_upvalueindex(1));
    if (txf_json_is_object(json))
        txf_lua_push_value(state, txf_string_value(txf_json_name(json, &json->members[done], txf_lua_scratch(state))));
    push_member(state, json, &json->members[done]);
    return 2;
}

static int view_pairs(lua_State *state) {
    lua_pushinteger(state, 0);
    lua_pushcclosure(state, view_next, 1);
    lua_pushvalue(state, 1);
    return 2;
}

static int view_text(lua_State *state) {
    txf_lua_push_value(state, txf_string_value(whole(state, luaL_checkudata(state, 1, VIEW)).text));
    return 1;
}

static int view_equal(lua_State *state) {
    txf_value first = whole(state, luaL_checkudata(state, 1, VIEW));
    lua_pushboolean(state, txf_bytes_equal(first.text, whole(state, luaL_checkudata(state, 2, VIEW)).text));
    return 1;
}

static int give_nothing(lua_State *state) {
    (void)state;
    return 0;
}

void txf_lua_open_values(lua_State *state) {
    static const luaL_Reg methods[] = {{"__index", view_index},   {"__len", view_length}, {"__pairs", view_pairs},
                                       {"__tostring", view_text}, {"__eq", view_equal},   {0}};
    luaL_newmetatable(state, VIEW);
    luaL_setfuncs(state, methods, 0);
    lua_pushliteral(state, "JSON");
    lua_setfield(state, -2, "__name");
    luaL_newmetatable(state, ARRAY);
    lua_pop(state, 2);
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
        return whole(state, lua_touserdata(state, index));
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

static void encode(lua_State *state, int depth);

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
        encode(state, depth);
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
        encode(state, depth);
    }
    txf_buffer_add_char(json, ']');
}

/* Appends the value on top of the stack, and pops it. */
static void encode(lua_State *state, int depth) {
    txf_lua *lua = txf_lua_of(state);
    if (depth > TXF_JSON_MAX_DEPTH || lua->json.size > TXF_LUA_MEMORY)
        luaL_error(state, "a table is too large, too deep, or holds itself");
    luaL_checkstack(state, 4, NULL);
    if (lua_istable(state, -1))
        encode_table(state, depth + 1);
    else
        txf_lua_raise_if(state, txf_json_add_value(&lua->json, to_scalar(state, -1), &lua->error));
    lua_pop(state, 1);
}

txf_value txf_lua_to_value(lua_State *state, int index) {
    if (!lua_istable(state, index))
        return to_scalar(state, index);
    txf_lua *lua = txf_lua_of(state);
    lua->json.size = 0;
    lua_pushvalue(state, index);
    encode(state, 0);
    txf_arena *scratch = txf_lua_scratch(state);
    txf_json json; /* A view inside a table can take it past the deepest that may be read. */
    txf_lua_raise_if(state, txf_json_parse(&json, txf_buffer_finish(&lua->json, scratch), scratch, &lua->error));
    return txf_json_get(&json, NULL, 0, scratch);
}
