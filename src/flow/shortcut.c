#include "flow/shortcut.h"

#include "base/text.h"
#include "flow/lexer.h"
#include "message/number.h"

typedef enum opcode {
    CONSTANT,
    PATH,
    NOT,
    NEGATE,
    OR,
    AND,
    EQUAL,
    UNEQUAL,
    LESS,
    AT_MOST,
    MORE,
    AT_LEAST,
    JOIN,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    REMAINDER
} opcode;

struct txf_shortcut {
    opcode operation;
    txf_value constant;
    txf_path path;
    const txf_shortcut *left, *right;
};

static const struct binary_operator {
    const char *text;
    opcode operation;
    int precedence;
} operators[] = {
    {"or", OR, 1},      {"and", AND, 2},    {"==", EQUAL, 3},    {"~=", UNEQUAL, 3},  {"<", LESS, 3},
    {"<=", AT_MOST, 3}, {">", MORE, 3},     {">=", AT_LEAST, 3}, {"..", JOIN, 4},     {"+", ADD, 5},
    {"-", SUBTRACT, 5}, {"*", MULTIPLY, 6}, {"/", DIVIDE, 6},    {"%", REMAINDER, 6},
};

enum { UNARY_PRECEDENCE = 7, MOST_NODES = 200 };

typedef struct compiler {
    const char *at;
    txf_arena *arena;
    int nodes;
} compiler;

static txf_shortcut *make(compiler *c, txf_shortcut node) {
    return ++c->nodes > MOST_NODES ? NULL : txf_arena_clone(c->arena, &node, sizeof node);
}

static const txf_shortcut *compile_above(compiler *c, int precedence);

static const txf_shortcut *compile_literal(compiler *c, txf_token token) {
    txf_value value = TXF_MISSING_VALUE;
    txf_json json;
    txf_error error;
    if (token.kind == TXF_TOKEN_STRING && token.text.data[0] != '[' && !memchr(token.text.data, '\\', token.text.size))
        value = txf_string_value((txf_bytes){token.text.data + 1, token.text.size - 2});
    else if (token.kind == TXF_TOKEN_NUMBER && txf_json_parse(&json, token.text, c->arena, &error) == TXF_OK)
        value = (txf_value){TXF_NUMBER, token.text};
    else if (txf_is_one_of(token.text, "true false"))
        value = (txf_value){TXF_BOOLEAN, token.text};
    else if (!txf_bytes_is(token.text, "nil"))
        return NULL;
    return make(c, (txf_shortcut){.operation = CONSTANT, .constant = value});
}

static const txf_shortcut *compile_operand(compiler *c) {
    txf_token token = txf_lex(&c->at);
    if (txf_is_one_of(token.text, "not -")) {
        const txf_shortcut *operand = compile_above(c, UNARY_PRECEDENCE);
        return operand ? make(c, (txf_shortcut){.operation = token.text.size == 1 ? NEGATE : NOT, .left = operand})
                       : NULL;
    }
    if (txf_bytes_is(token.text, "(")) {
        const txf_shortcut *inner = compile_above(c, 0);
        return txf_bytes_is(txf_lex(&c->at).text, ")") ? inner : NULL;
    }
    txf_path path;
    const char *end = token.text.data;
    if (!txf_path_parse(&path, &end, c->arena))
        return compile_literal(c, token);
    c->at = end;
    return make(c, (txf_shortcut){.operation = PATH, .path = path});
}

static const txf_shortcut *compile_above(compiler *c, int precedence) {
    const txf_shortcut *left = compile_operand(c);
    while (left) {
        const char *after = c->at;
        txf_token token = txf_lex(&after);
        const struct binary_operator *found = operators;
        while (found < operators + TXF_COUNT(operators) && !txf_bytes_is(token.text, found->text))
            found++;
        if (found == operators + TXF_COUNT(operators) || found->precedence <= precedence)
            break;
        c->at = after;
        const txf_shortcut *right = compile_above(c, found->precedence);
        left = right ? make(c, (txf_shortcut){.operation = found->operation, .left = left, .right = right}) : NULL;
    }
    return left;
}

const txf_shortcut *txf_shortcut_compile(const char *source, txf_arena *arena) {
    compiler c = {source, arena, 0};
    const txf_shortcut *shortcut = compile_above(&c, 0);
    return txf_lex(&c.at).kind == TXF_TOKEN_END ? shortcut : NULL;
}

/* A number that has been computed has no text until it is needed. */
typedef struct operand {
    txf_value value;
    txf_number number;
} operand;

static bool to_number(operand *x, txf_frame *frame) {
    if (x->value.kind == TXF_NUMBER && x->value.text.data)
        x->number = txf_number_parse(x->value.text, &frame->worker->scratch);
    return x->value.kind == TXF_NUMBER && (!x->value.text.data || txf_number_is_native(x->value.text, x->number));
}

static bool give_integer(operand *out, uint64_t bits) {
    *out = (operand){{TXF_NUMBER, TXF_NULL_BYTES}, {true, (int64_t)bits, (double)(int64_t)bits}};
    return true;
}

static bool give_real(operand *out, double real) {
    *out = (operand){{TXF_NUMBER, TXF_NULL_BYTES}, {false, 0, real}};
    return true;
}

static bool give_truth(operand *out, bool truth) {
    out->value = txf_boolean_value(truth);
    return true;
}

static bool calculate(opcode operation, txf_number a, txf_number b, operand *out) {
    bool integers = a.is_integer && b.is_integer;
    uint64_t x = (uint64_t)a.integer; /* Lua's integers wrap around. */
    uint64_t y = (uint64_t)b.integer;
    switch (operation) {
    case ADD:
        return integers ? give_integer(out, x + y) : give_real(out, a.real + b.real);
    case SUBTRACT:
        return integers ? give_integer(out, x - y) : give_real(out, a.real - b.real);
    case MULTIPLY:
        return integers ? give_integer(out, x * y) : give_real(out, a.real * b.real);
    case DIVIDE:
        return give_real(out, a.real / b.real);
    default:
        return integers && a.integer >= 0 && b.integer > 0 && give_integer(out, x % y);
    }
}

static bool compare_numbers(opcode operation, const operand *left, const operand *right, operand *out) {
    txf_number a = left->number;
    txf_number b = right->number;
    bool integers = a.is_integer && b.is_integer;
    bool less = integers ? a.integer < b.integer : a.real < b.real;
    bool more = integers ? a.integer > b.integer : a.real > b.real;
    bool equal = integers ? a.integer == b.integer : a.real == b.real;
    bool huge = a.real >= 0x1p53 || a.real <= -0x1p53;
    if (!integers && equal && huge)
        return false;
    return give_truth(out, operation == EQUAL     ? equal
                           : operation == UNEQUAL ? !equal
                           : operation == LESS    ? less
                           : operation == MORE    ? more
                                                  : equal || (operation == AT_MOST ? less : more));
}

static bool join(operand *left, operand *right, txf_arena *arena, operand *out) {
    operand *both[] = {left, right};
    for (size_t i = 0; i < TXF_COUNT(both); i++) {
        txf_value *value = &both[i]->value;
        if (value->kind == TXF_NUMBER && !value->text.data && both[i]->number.is_integer)
            value->text = txf_arena_integer(arena, both[i]->number.integer);
        if ((value->kind != TXF_STRING && value->kind != TXF_NUMBER) || !value->text.data)
            return false;
    }
    txf_bytes a = left->value.text;
    txf_bytes b = right->value.text;
    char *text = txf_arena_take(arena, a.size + b.size);
    memcpy(mempcpy(text, a.data, a.size), b.data, b.size);
    out->value = txf_string_value((txf_bytes){text, a.size + b.size});
    return true;
}

static bool combine(opcode operation, operand *left, operand *right, txf_frame *frame, operand *out) {
    if (operation == JOIN)
        return join(left, right, frame->arena, out);
    if (to_number(left, frame) && to_number(right, frame))
        return operation >= ADD ? calculate(operation, left->number, right->number, out)
                                : compare_numbers(operation, left, right, out);
    bool same_kind = left->value.kind == right->value.kind;
    if ((operation != EQUAL && operation != UNEQUAL) ||
        (same_kind && (txf_value_is_container(left->value) || left->value.kind == TXF_NUMBER)))
        return false;
    return give_truth(out, (same_kind && txf_bytes_equal(left->value.text, right->value.text)) == (operation == EQUAL));
}

static bool evaluate(const txf_shortcut *node, txf_frame *frame, operand *out) {
    *out = (operand){.value = node->constant};
    if (node->operation == CONSTANT)
        return true;
    if (node->operation == PATH) {
        txf_error error;
        if (txf_frame_get(frame, &node->path, frame->arena, &out->value, &error))
            return false;
        if (out->value.kind == TXF_NULL)
            out->value = TXF_MISSING_VALUE;
        return true;
    }
    if (!evaluate(node->left, frame, out))
        return false;
    if (node->operation == NOT)
        return give_truth(out, !txf_value_is_true(out->value));
    if (node->operation == NEGATE)
        return to_number(out, frame) && (out->number.is_integer ? give_integer(out, 0 - (uint64_t)out->number.integer)
                                                                : give_real(out, -out->number.real));
    if (node->operation == OR || node->operation == AND)
        return txf_value_is_true(out->value) == (node->operation == OR) || evaluate(node->right, frame, out);
    operand left = *out;
    operand right;
    return evaluate(node->right, frame, &right) && combine(node->operation, &left, &right, frame, out);
}

bool txf_shortcut_evaluate(const txf_shortcut *shortcut, txf_frame *frame, txf_value *out) {
    operand result;
    if (!evaluate(shortcut, frame, &result))
        return false;
    *out = result.value;
    if (out->kind != TXF_NUMBER || out->text.data)
        return true;
    out->text = result.number.is_integer ? txf_arena_integer(frame->arena, result.number.integer)
                                         : txf_number_format(result.number.real, frame->arena);
    return out->text.data != NULL;
}
