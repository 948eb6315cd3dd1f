/* The globals that stand for the message. Statements edit their own copies of body, headers and vars, which are
 * written back when they end. */
#include "flow/lua_state.h"

txf_value txf_lua_read_path(lua_State *state, txf_path path) {
    txf_lua *lua = txf_lua_of(state);
    txf_value value;
    txf_lua_raise_if(state, txf_frame_get(lua->frame, &path, txf_lua_scratch(state), &value, &lua->error));
    return value;
}

static void write_path(lua_State *state, txf_root root, txf_bytes name, txf_value value) {
    txf_lua *lua = txf_lua_of(state);
    txf_selector selector = {txf_arena_copy(lua->frame->arena, name), 0};
    if (lua->frame->arena->size > 4 * (size_t)TXF_LUA_MEMORY)
        luaL_error(state, "it needs too much memory");
    value.text = txf_arena_copy(lua->frame->arena, value.text);
    txf_path path = {.root = root, .selectors = &selector, .depth = name.data != NULL};
    txf_lua_raise_if(state, txf_frame_set(lua->frame, &path, value, &lua->error));
}

/* Keeps the value on top as the root's, or forgets the root's if `keep` is false. */
static void remember(lua_State *state, txf_root root, bool keep) {
    int *reference = &txf_lua_of(state)->roots[root];
    luaL_unref(state, LUA_REGISTRYINDEX, *reference);
    *reference = LUA_NOREF;
    if (keep) {
        lua_pushvalue(state, -1);
        *reference = luaL_ref(state, LUA_REGISTRYINDEX);
    }
}

static bool push_remembered(lua_State *state, txf_root root) {
    int reference = txf_lua_of(state)->roots[root];
    return reference != LUA_NOREF && lua_rawgeti(state, LUA_REGISTRYINDEX, reference) != LUA_TNIL;
}

static void add_entry(lua_State *state, txf_bytes name, txf_value value) {
    lua_pushlstring(state, name.data, name.size);
    txf_lua_push_value(state, value);
    lua_rawset(state, -3);
}

static int read_request_header(lua_State *state) {
    const txf_delivery *delivery = txf_lua_of(state)->frame->delivery;
    txf_bytes name;
    name.data = luaL_checklstring(state, 2, &name.size);
    txf_lua_push_value(state, delivery->input->ops->request_header(delivery->input, delivery->message, name));
    return 1;
}

static void push_copy(lua_State *state, txf_root root) {
    txf_frame *frame = txf_lua_of(state)->frame;
    lua_newtable(state);
    for (const txf_variable *each = frame->variables; each && root == TXF_ROOT_VARS; each = each->next)
        add_entry(state, each->name, each->value);
    txf_headers headers = root == TXF_ROOT_HEADERS ? txf_frame_headers(frame) : (txf_headers){0};
    for (size_t i = 0; i < headers.count; i++)
        add_entry(state, headers.items[i].name, txf_string_value(headers.items[i].value));
    if (root == TXF_ROOT_HEADERS && frame->delivery->input->ops->request_header) {
        lua_newtable(state);
        lua_pushcfunction(state, read_request_header);
        lua_setfield(state, -2, "__index");
        lua_setmetatable(state, -2);
    }
}

static void write_back_body(lua_State *state) {
    txf_lua *lua = txf_lua_of(state);
    if (!lua->may_assign || !push_remembered(state, TXF_ROOT_BODY))
        return;
    txf_value value = txf_lua_to_value(state, -1);
    if (!lua->frame->has_json || !txf_bytes_equal(value.text, txf_lua_read_path(state, (txf_path){TXF_ROOT_BODY}).text))
        write_path(state, TXF_ROOT_BODY, TXF_NULL_BYTES, value);
    lua_pop(state, 1);
}

void txf_lua_push_root(lua_State *state, txf_root root) {
    txf_lua *lua = txf_lua_of(state);
    if (push_remembered(state, root))
        return;
    if (lua->may_assign && (root == TXF_ROOT_HEADERS || root == TXF_ROOT_VARS)) {
        push_copy(state, root);
    } else if (root > TXF_ROOT_KEY) {
        txf_lua_push_root_view(state, root);
    } else {
        if (root == TXF_ROOT_RAW)
            write_back_body(state);
        txf_value value = txf_lua_read_path(state, (txf_path){.root = root});
        if (!txf_value_is_container(value)) {
            txf_lua_push_value(state, value);
            return;
        }
        txf_lua_push_view(state, value, &lua->frame->json);
    }
    remember(state, root, true);
}

void txf_lua_assign_root(lua_State *state, txf_root root) {
    bool is_table = lua_istable(state, -1);
    if (root == TXF_ROOT_BODY ? is_table || txf_lua_is_view(state, -1)
                              : is_table && (root == TXF_ROOT_HEADERS || root == TXF_ROOT_VARS)) {
        remember(state, root, true);
    } else if (root <= TXF_ROOT_KEY) {
        write_path(state, root, TXF_NULL_BYTES, txf_lua_to_value(state, -1));
        if (root != TXF_ROOT_KEY)
            remember(state, TXF_ROOT_BODY, false);
    } else {
        luaL_error(state, "meta and error cannot be assigned, and headers and vars only a table");
    }
}

/* Removes the entry unless the table on top still has it. A null was never in the table, and stays. */
static void drop_if_gone(lua_State *state, txf_root root, txf_bytes name, bool is_null) {
    lua_pushlstring(state, name.data, name.size);
    if (lua_rawget(state, -2) == LUA_TNIL && !is_null)
        write_path(state, root, name, TXF_MISSING_VALUE);
    lua_pop(state, 1);
}

/* Whether the value on top is still the variable's own, which then keeps its digits and is not copied. */
static bool is_unchanged(lua_State *state, txf_root root, txf_bytes name, txf_value value) {
    if (root != TXF_ROOT_VARS)
        return false;
    txf_value old = txf_lua_read_path(state, (txf_path){root, &(txf_selector){name}, 1});
    if (lua_type(state, -1) != LUA_TNUMBER)
        return old.kind == value.kind && ((old.text.data == value.text.data && old.text.size == value.text.size) ||
                                          txf_bytes_equal(old.text, value.text));
    txf_lua_push_value(state, old);
    bool same = lua_rawequal(state, -1, -2);
    lua_pop(state, 1);
    return same;
}

static void write_back_entries(lua_State *state, txf_root root) {
    txf_frame *frame = txf_lua_of(state)->frame;
    if (!push_remembered(state, root))
        return;
    txf_headers headers = root == TXF_ROOT_HEADERS ? txf_frame_headers(frame) : (txf_headers){0};
    for (size_t i = 0; i < headers.count; i++)
        drop_if_gone(state, root, headers.items[i].name, !headers.items[i].value.data);
    for (const txf_variable *each = frame->variables; each && root == TXF_ROOT_VARS; each = each->next)
        drop_if_gone(state, root, each->name, each->value.kind == TXF_NULL);
    for (lua_pushnil(state); lua_next(state, -2); lua_pop(state, 1)) {
        if (lua_type(state, -2) != LUA_TSTRING)
            luaL_error(state, "the keys of headers and vars are strings");
        txf_bytes name;
        name.data = lua_tolstring(state, -2, &name.size);
        txf_value value = txf_lua_to_value(state, -1);
        const txf_header *header = txf_headers_find(headers, name);
        if (header ? !txf_bytes_equal(header->value, value.text) : !is_unchanged(state, root, name, value))
            write_path(state, root, name, value);
    }
    lua_pop(state, 1);
}

void txf_lua_write_back(lua_State *state) {
    write_back_body(state);
    write_back_entries(state, TXF_ROOT_HEADERS);
    write_back_entries(state, TXF_ROOT_VARS);
}
