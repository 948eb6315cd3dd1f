/* Debezium infers a schema from the payload and then fills it. Whatever does not fit leaves the payload a string.
 *
 * The objects of an array share one schema. Debezium merges theirs in the order of a hash table, and only one level
 * deep, so its result is partly chance. Here they are merged in their own order, and nothing is left out. */
#include "message/connect.h"

#include "base/map.h"
#include "base/text.h"

enum { MOST_CELLS = 1 << 22 }; /* An array of n objects with different members has n * n. */

typedef struct expander {
    txf_expansion how;
    txf_arena *arena;
    txf_map fields; /* By their owner and name. */
    size_t cells;
    bool failed;
} expander;

static txf_bytes key_of(const expander *self, const void *owner, txf_bytes name) {
    char *key = txf_arena_take(self->arena, sizeof owner + name.size);
    memcpy(mempcpy(key, (const void *)&owner, sizeof owner), name.data, name.size);
    return (txf_bytes){key, sizeof owner + name.size};
}

static txf_connect_type type_of(txf_value value) {
    int64_t integer = 0;
    switch (value.kind) {
    case TXF_BOOLEAN:
        return TXF_CONNECT_BOOLEAN;
    case TXF_NUMBER:
        return !txf_parse_integer(value.text, &integer) ? TXF_CONNECT_DOUBLE
               : integer == (int32_t)integer            ? TXF_CONNECT_INT32
                                                        : TXF_CONNECT_INT64;
    case TXF_STRING:
        return TXF_CONNECT_STRING;
    case TXF_OBJECT:
        return TXF_CONNECT_STRUCT;
    case TXF_ARRAY:
        return TXF_CONNECT_ARRAY;
    default:
        return TXF_CONNECT_BYTES;
    }
}

/* Of members with one name, the first gives the place and the last the value. */
static txf_json open_container(expander *self, txf_value value) {
    txf_json json = txf_json_open(value, self->arena);
    if (value.kind != TXF_OBJECT)
        return json;
    size_t count = 0;
    for (size_t i = 0; i < json.count; i++) {
        txf_bytes key = key_of(self, json.members, txf_json_name(&json, &json.members[i], self->arena));
        txf_json_member *place = txf_map_put(&self->fields, key, &json.members[count])
                                     ? &json.members[count++]
                                     : txf_map_get(&self->fields, key);
        *place = json.members[i];
    }
    json.count = count;
    return json;
}

static void add_field(expander *self, txf_connect_schema *owner, txf_bytes name, txf_connect_schema *schema) {
    txf_map_put(&self->fields, key_of(self, owner, name), txf_connect_add_field(owner, name, schema, self->arena));
    self->failed |= name.size == 0;
}

/* Widens *left to take the values of `right` too, and says whether the two differed. */
static bool merge(expander *self, txf_connect_schema **left, txf_connect_schema *right) {
    txf_connect_schema *into = *left;
    if (!into || !right) { /* The element of an empty array, which passes for a string. */
        *left = into ? into : right;
        return *left && (*left)->type != TXF_CONNECT_STRING;
    }
    if (into->type != right->type) { /* Bytes stand for a null. */
        *left = into->type == TXF_CONNECT_BYTES ? right : into;
        self->failed |= into->type != TXF_CONNECT_BYTES && right->type != TXF_CONNECT_BYTES;
        return true;
    }
    bool differs = into->required != right->required || txf_connect_field_count(into) != txf_connect_field_count(right);
    for (const txf_connect_field *field = right->first; field; field = field->next) {
        txf_connect_field *known = txf_map_get(&self->fields, key_of(self, into, field->name));
        if (!known)
            add_field(self, into, field->name, field->schema);
        differs |= !known || merge(self, &known->schema, field->schema) || known->place != field->place;
    }
    return merge(self, &into->element, right->element) || differs;
}

static txf_connect_schema *infer(expander *self, txf_value value, txf_bytes name);

static void infer_fields(expander *self, txf_connect_schema *owner, const txf_json *json) {
    for (size_t i = 0; i < json->count && !self->failed; i++) {
        txf_bytes name = txf_json_name(json, &json->members[i], self->arena);
        txf_value value = txf_json_value(json, &json->members[i], self->arena);
        txf_bytes path = name;
        if (txf_value_is_container(value) && txf_trim(owner->name).size) {
            char *joined = txf_arena_take(self->arena, owner->name.size + 1 + name.size);
            memcpy(mempcpy(mempcpy(joined, owner->name.data, owner->name.size), ".", 1), name.data, name.size);
            path = (txf_bytes){joined, owner->name.size + 1 + name.size};
            self->failed |= (self->cells += path.size / sizeof(txf_connect_value)) > MOST_CELLS;
        }
        txf_connect_schema *schema = infer(self, value, path);
        if (schema)
            add_field(self, owner, name, schema);
    }
}

/* Unless the elements are objects, the first that is not null gives the schema. */
static txf_connect_schema *infer_element(expander *self, const txf_json *json, txf_bytes name) {
    txf_connect_schema *schema = NULL;
    for (size_t i = 0; i < json->count && !self->failed; i++) {
        txf_value element = txf_json_value(json, &json->members[i], self->arena);
        if (element.kind == TXF_OBJECT) {
            txf_connect_schema *own = infer(self, element, name);
            if (schema && merge(self, &schema, own))
                schema->required = true;
            schema = schema ? schema : own;
        } else if (element.kind != TXF_NULL && !schema) {
            return infer(self, element, TXF_NULL_BYTES);
        }
    }
    return schema ? schema : infer(self, TXF_NULL_VALUE, TXF_NULL_BYTES);
}

/* NULL if the value is left out. */
static txf_connect_schema *infer(expander *self, txf_value value, txf_bytes name) {
    txf_json json = txf_value_is_container(value) ? open_container(self, value) : (txf_json){0};
    if ((value.kind == TXF_NULL && !self->how.keep_nulls) ||
        (value.kind == TXF_ARRAY && !json.count && !self->how.keep_empty_arrays))
        return NULL;
    txf_connect_schema *schema = txf_arena_take(self->arena, sizeof *schema);
    *schema = (txf_connect_schema){.type = type_of(value), .name = value.kind == TXF_OBJECT ? name : TXF_NULL_BYTES};
    if (value.kind == TXF_OBJECT) {
        infer_fields(self, schema, &json);
    } else if (json.count) {
        schema->element = infer_element(self, &json, name);
        self->failed |= !schema->element;
    }
    return schema;
}

static txf_bytes number_text(expander *self, txf_bytes text, txf_connect_type type) {
    if (type != TXF_CONNECT_DOUBLE)
        return txf_bytes_is(text, "-0") ? TXF_LITERAL("0") : text;
    /* An integer beyond 64 bits is not taken for a double. */
    self->failed |= !strpbrk(txf_arena_text(self->arena, text), ".eE");
    return txf_connect_real(text, type, self->arena);
}

static txf_connect_value fill(expander *self, const txf_connect_schema *schema, txf_value value) {
    self->failed |= value.kind == TXF_NULL ? schema->required : schema->type != type_of(value);
    if (self->failed || !txf_value_is_container(value))
        return (txf_connect_value){
            !self->failed && value.kind == TXF_NUMBER ? number_text(self, value.text, schema->type) : value.text};
    txf_json json = open_container(self, value);
    size_t count = value.kind == TXF_ARRAY ? json.count : txf_connect_field_count(schema);
    self->failed |= (self->cells += count) > MOST_CELLS;
    txf_connect_value *items = txf_arena_zeroed(self->arena, count * sizeof *items);
    for (size_t i = 0; i < json.count && !self->failed; i++) {
        txf_value member = txf_json_value(&json, &json.members[i], self->arena);
        if (value.kind == TXF_ARRAY) {
            items[i] = fill(self, txf_connect_element(schema), member);
            continue;
        }
        txf_bytes name = txf_json_name(&json, &json.members[i], self->arena);
        const txf_connect_field *field = txf_map_get(&self->fields, key_of(self, schema, name));
        if (field)
            items[field->place] = fill(self, field->schema, member);
    }
    return (txf_connect_value){TXF_LITERAL(""), items, count};
}

void txf_connect_expand(txf_connect_datum *datum, txf_bytes name, txf_expansion how, txf_arena *arena) {
    txf_value object;
    txf_error error;
    if (datum->schema->type != TXF_CONNECT_STRING || !txf_bytes_start_with(datum->value.text, TXF_LITERAL("{")) ||
        txf_json_as_value(datum->value.text, arena, &object, &error))
        return;
    expander self = {.how = how, .arena = arena};
    txf_connect_datum expanded = {infer(&self, object, name)};
    expanded.value = fill(&self, expanded.schema, object);
    if (!self.failed)
        *datum = expanded;
    txf_map_free(&self.fields);
}
