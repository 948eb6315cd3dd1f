/* Exact decimal numbers of up to 38 digits, for money. A result that does not fit is an error. */
#include "flow/lua_state.h"

#include "base/text.h"

#define DECIMAL "txflow.decimal"
enum { MOST_DIGITS = 38, DIVISION_PLACES = 18 };

__extension__ typedef __int128 wide;

typedef struct decimal {
    wide units;
    int places;
} decimal;

/* A decimal is kept as its text, so that one which is only passed on may be of any length. */
void txf_lua_push_decimal(lua_State *state, txf_bytes text) {
    memcpy(lua_newuserdatauv(state, text.size, 0), text.data, text.size);
    luaL_setmetatable(state, DECIMAL);
}

txf_bytes txf_lua_decimal_text(lua_State *state, int index) {
    const char *text = luaL_testudata(state, index, DECIMAL);
    return (txf_bytes){text, text ? lua_rawlen(state, index) : 0};
}

static void check_fit(lua_State *state, bool overflowed) {
    if (overflowed)
        luaL_error(state, "a decimal needs more than %d digits", MOST_DIGITS);
}

static wide shift(lua_State *state, wide units, int64_t digits) {
    for (int64_t i = 0; i < digits && units; i++)
        check_fit(state, __builtin_mul_overflow(units, 10, &units));
    return units;
}

static decimal check_decimal(lua_State *state, int index) {
    txf_bytes text = lua_isnoneornil(state, index) ? TXF_LITERAL("nil") : txf_trim(txf_lua_to_value(state, index).text);
    const char *end = text.data + text.size;
    const char *at = text.data + (text.size && (text.data[0] == '-' || text.data[0] == '+'));
    wide units = 0;
    int64_t places = 0;
    int digits = 0;
    for (bool fraction = false; at < end && (txf_is_digit(*at) || (*at == '.' && !fraction)); at++) {
        fraction |= *at == '.';
        if (*at != '.') {
            check_fit(state, __builtin_add_overflow(shift(state, units, 1), *at - '0', &units));
            places += fraction;
            digits++;
        }
    }
    int64_t exponent = 0;
    if (at + 1 < end && (*at | 0x20) == 'e' &&
        txf_parse_integer(txf_bytes_between(at + 1 + (at[1] == '+'), end), &exponent))
        at = end;
    if (digits == 0 || at != end)
        luaL_error(state, "\"%s\" is not a decimal number",
                   txf_arena_printf(txf_lua_scratch(state), "%.*s", TXF_SHOW(text)));
    check_fit(state, exponent < places - MOST_DIGITS || exponent > places + MOST_DIGITS);
    units = shift(state, units, exponent - places);
    return (decimal){text.data[0] == '-' ? -units : units, (int)TXF_MAX(places - exponent, 0)};
}

static int push(lua_State *state, decimal value) {
    check_fit(state, value.places > MOST_DIGITS);
    char text[MOST_DIGITS + 8];
    char *at = text + sizeof text;
    wide rest = value.units;
    for (int digits = 0; rest || digits <= value.places; digits++, rest /= 10) {
        if (digits == value.places && digits)
            *--at = '.';
        *--at = (char)('0' + (rest < 0 ? -(rest % 10) : rest % 10));
    }
    if (value.units < 0)
        *--at = '-';
    txf_lua_push_decimal(state, txf_bytes_between(at, text + sizeof text));
    return 1;
}

int txf_lua_decimal(lua_State *state) {
    return push(state, check_decimal(state, 1));
}

/* Gives both operands with the same number of places. */
static void align(lua_State *state, decimal *a, decimal *b) {
    *a = check_decimal(state, 1);
    *b = check_decimal(state, 2);
    int places = TXF_MAX(a->places, b->places);
    *a = (decimal){shift(state, a->units, places - a->places), places};
    *b = (decimal){shift(state, b->units, places - b->places), places};
}

static int add(lua_State *state) {
    decimal a, b;
    align(state, &a, &b);
    check_fit(state, __builtin_add_overflow(a.units, b.units, &a.units));
    return push(state, a);
}

static int subtract(lua_State *state) {
    decimal a, b;
    align(state, &a, &b);
    check_fit(state, __builtin_sub_overflow(a.units, b.units, &a.units));
    return push(state, a);
}

static int multiply(lua_State *state) {
    decimal a = check_decimal(state, 1);
    decimal b = check_decimal(state, 2);
    check_fit(state, __builtin_mul_overflow(a.units, b.units, &a.units));
    return push(state, (decimal){a.units, a.places + b.places});
}

/* Halves go away from zero. */
static wide divide_rounded(wide dividend, wide divisor) {
    wide rest = dividend % divisor < 0 ? -(dividend % divisor) : dividend % divisor;
    bool up = rest >= (divisor < 0 ? -divisor : divisor) - rest;
    return dividend / divisor + (!up ? 0 : (dividend < 0) == (divisor < 0) ? 1 : -1);
}

static int divide(lua_State *state) {
    decimal a, b;
    int fewest = check_decimal(state, 1).places;
    align(state, &a, &b);
    if (b.units == 0)
        return luaL_error(state, "a decimal is divided by zero");
    int places = 0;
    for (wide larger; places < DIVISION_PLACES && !__builtin_mul_overflow(a.units, 10, &larger); places++)
        a.units = larger;
    wide units = divide_rounded(a.units, b.units);
    for (; places > fewest && units % 10 == 0; places--)
        units /= 10;
    return push(state, (decimal){units, places});
}

static int negate(lua_State *state) {
    decimal a = check_decimal(state, 1);
    return push(state, (decimal){-a.units, a.places});
}

static int round_to(lua_State *state) {
    decimal a = check_decimal(state, 1);
    lua_Integer places = luaL_optinteger(state, 2, 0);
    luaL_argcheck(state, places >= 0 && places <= MOST_DIGITS, 2, "places must be from 0 to 38");
    wide units = divide_rounded(shift(state, a.units, places - a.places), shift(state, 1, a.places - places));
    return push(state, (decimal){units, (int)places});
}

/* Upvalue 1 is whether less counts, and 2 whether equal does. */
static int compare(lua_State *state) {
    decimal a, b;
    align(state, &a, &b);
    lua_pushboolean(state, a.units <= b.units && lua_toboolean(state, lua_upvalueindex(a.units < b.units ? 1 : 2)));
    return 1;
}

static int concatenate(lua_State *state) {
    luaL_tolstring(state, 1, NULL);
    luaL_tolstring(state, 2, NULL);
    lua_concat(state, 2);
    return 1;
}

static int to_text(lua_State *state) {
    txf_lua_push_value(state, txf_string_value(txf_lua_decimal_text(state, 1)));
    return 1;
}

void txf_lua_open_decimals(lua_State *state) {
    static const luaL_Reg operators[] = {
        {"__add", add},    {"__sub", subtract},       {"__mul", multiply},     {"__div", divide},
        {"__unm", negate}, {"__concat", concatenate}, {"__tostring", to_text}, {0}};
    static const luaL_Reg methods[] = {{"round", round_to}, {0}};
    static const char *const comparisons[] = {"__lt", "__le", "__eq"};
    luaL_newmetatable(state, DECIMAL);
    luaL_setfuncs(state, operators, 0);
    for (size_t i = 0; i < TXF_COUNT(comparisons); i++) {
        lua_pushboolean(state, i < 2);
        lua_pushboolean(state, i > 0);
        lua_pushcclosure(state, compare, 2);
        lua_setfield(state, -2, comparisons[i]);
    }
    luaL_newlib(state, methods);
    lua_setfield(state, -2, "__index");
    lua_pushliteral(state, "decimal");
    lua_setfield(state, -2, "__name");
    lua_pop(state, 1);
}
