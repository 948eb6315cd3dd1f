#include "flow/sandbox.h"

#include <time.h>

#include "flow/lua_state.h"

#define TIME_LIMIT TXF_SECOND
enum { INSTRUCTIONS_BETWEEN_CHECKS = 500 };

static void *allocate(void *context, void *memory, size_t old_size, size_t size) {
    txf_lua *lua = context;
    size_t total = lua->memory - (memory ? old_size : 0) + size;
    if (size > TXF_LUA_MEMORY || (total > TXF_LUA_MEMORY && total > lua->memory))
        return NULL;
    lua->memory = total;
    if (size)
        return txf_resize(memory, size);
    free(memory);
    return NULL;
}

static void check_time(lua_State *state, lua_Debug *where) {
    (void)where;
    txf_lua *lua = txf_lua_of(state);
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    txf_time now = used.tv_sec * TXF_SECOND + used.tv_nsec / 1000;
    if (!lua->deadline)
        lua->deadline = now + TIME_LIMIT;
    if (now > lua->deadline)
        luaL_error(state, "it ran for more than a second");
}

static int read_global(lua_State *state) {
    size_t size;
    const char *name = luaL_checklstring(state, 2, &size);
    txf_root root = txf_root_named((txf_bytes){name, size});
    if (root != TXF_ROOT_NONE)
        txf_lua_push_root(state, root);
    else if (lua_getfield(state, lua_upvalueindex(1), name) == LUA_TNIL)
        luaL_error(state, "unknown global \"%s\"", name);
    return 1;
}

static int set_up(lua_State *state) {
    txf_lua_open_values(state);
    txf_lua_push_library(state);
    lua_pushcclosure(state, read_global, 1);
    txf_lua_freeze(state);
    lua_rawseti(state, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
    return 0;
}

static txf_lua *new_lua(void) {
    txf_lua *lua = txf_alloc(sizeof *lua);
    lua->body = LUA_NOREF;
    lua->state = lua_newstate(allocate, lua);
    TXF_CHECK(lua->state != NULL);
    *(txf_lua **)lua_getextraspace(lua->state) = lua;
    return lua;
}

void txf_lua_free(txf_lua *lua) {
    if (!lua)
        return;
    lua_close(lua->state);
    txf_buffer_free(&lua->json);
    txf_map_free(&lua->digits);
    free(lua);
}

/* Leaves the function, or the reason, on the stack. */
static int load(lua_State *state, const char *source) {
    txf_buffer chunk = {0};
    txf_buffer_printf(&chunk, "return %s", source);
    int result = luaL_loadbufferx(state, chunk.data, chunk.size, "=", "t");
    txf_buffer_free(&chunk);
    return result;
}

/* Lua puts ":LINE: " before its messages. */
static const char *reason(lua_State *state) {
    const char *text = lua_type(state, -1) == LUA_TSTRING ? lua_tostring(state, -1) : "it failed";
    size_t digits = text[0] == ':' ? strspn(text + 1, "0123456789") : 0;
    return digits && strncmp(text + 1 + digits, ": ", 2) == 0 ? text + digits + 3 : text;
}

txf_status txf_lua_check_syntax(const char *source, txf_error *error) {
    txf_lua *lua = new_lua();
    txf_buffer bracketed = {0};
    txf_buffer_printf(&bracketed, "(%s\n)", source); /* Refuses a list of values, and nothing at all. */
    bool valid = load(lua->state, source) == LUA_OK && load(lua->state, txf_buffer_text(&bracketed)) == LUA_OK;
    txf_status status = valid ? TXF_OK : txf_fail(error, TXF_INVALID, "not a Lua expression: %s", reason(lua->state));
    txf_buffer_free(&bracketed);
    txf_lua_free(lua);
    return status;
}

static int evaluate(lua_State *state) {
    const char *source = lua_touserdata(state, 1);
    txf_value *out = lua_touserdata(state, 2);
    if (lua_rawgetp(state, LUA_REGISTRYINDEX, source) == LUA_TNIL) {
        if (load(state, source) != LUA_OK)
            return lua_error(state);
        lua_pushvalue(state, -1);
        lua_rawsetp(state, LUA_REGISTRYINDEX, source);
    }
    lua_call(state, 0, 1);
    *out = txf_lua_to_value(state, -1);
    out->text = txf_arena_copy(&txf_lua_of(state)->frame->txn->arena, out->text);
    return 0;
}

txf_status txf_lua_evaluate(const char *source, txf_frame *frame, txf_value *out, txf_error *error) {
    txf_lua *lua = frame->worker->lua;
    if (!lua) {
        lua = frame->worker->lua = new_lua();
        lua_pushcfunction(lua->state, set_up);
        lua_call(lua->state, 0, 0);
    }
    lua_State *state = lua->state;
    lua->frame = frame;
    lua->deadline = 0;
    lua->pattern_steps = 0;
    lua->error.status = TXF_OK;
    lua_sethook(state, check_time, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
    lua_pushcfunction(state, evaluate);
    lua_pushlightuserdata(state, (void *)source);
    lua_pushlightuserdata(state, out);
    int result = lua_pcall(state, 2, 0, 0);
    if (lua->error.status != TXF_OK)
        *error = lua->error;
    else if (result != LUA_OK)
        txf_error_set(error, TXF_INVALID, "expression", "cannot evaluate \"%.200s\": %s", source,
                      result == LUA_ERRMEM ? "it needs more than 64 MB" : reason(state));
    lua_settop(state, 0);
    luaL_unref(state, LUA_REGISTRYINDEX, lua->body);
    lua->body = LUA_NOREF;
    txf_map_free(&lua->digits);
    return result == LUA_OK ? TXF_OK : error->status;
}
