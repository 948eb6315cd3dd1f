/* Writes values as new XML. */
#include "message/xml_tree.h"

#include "base/text.h"

#define REFUSE(self, ...) txf_fail_coded((self)->error, TXF_INVALID, "expression", __VA_ARGS__)

size_t txf_xml_values(txf_value value, txf_value **out, txf_arena *arena) {
    if (value.kind != TXF_ARRAY) {
        *out = txf_arena_clone(arena, &value, sizeof value);
        return value.kind != TXF_MISSING;
    }
    txf_json array = txf_json_open(value, arena);
    *out = txf_arena_take(arena, array.count * sizeof **out);
    for (size_t i = 0; i < array.count; i++)
        (*out)[i] = txf_json_value(&array, &array.members[i], arena);
    return array.count;
}

/* A reader would turn a bare CR into LF, and in an attribute any line break into a space. */
static const char *escape_of(char c, bool in_attribute) {
    static const char *const everywhere[] = {['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\r'] = "&#13;"};
    static const char *const in_quotes['>' + 1] = {
        ['"'] = "&quot;", ['\''] = "&apos;", ['\n'] = "&#10;", ['\t'] = "&#9;"};
    unsigned char index = (unsigned char)c;
    return index > '>' ? nullptr : in_attribute && in_quotes[index] ? in_quotes[index] : everywhere[index];
}

txf_status txf_xml_write_text(txf_xml_writer *self, txf_value value, bool in_attribute) {
    if (txf_value_is_container(value))
        return REFUSE(self, "an attribute or " TXF_XML_TEXT " cannot hold a table");
    if (!txf_utf8_valid(value.text))
        return REFUSE(self, "cannot put a string that is not UTF-8 into XML");
    for (size_t i = 0; i < value.text.size; i++) {
        char c = value.text.data[i];
        const char *escape = escape_of(c, in_attribute);
        if ((unsigned char)c < ' ' && !txf_xml_is_space(c))
            return REFUSE(self, "XML cannot hold the control character U+%04X", (unsigned)c);
        if (escape)
            txf_buffer_add_text(&self->out, escape);
        else
            txf_buffer_add_char(&self->out, c);
    }
    return TXF_OK;
}

void txf_xml_write_name(txf_xml_writer *self, const txf_xml_name *name) {
    txf_buffer_add(&self->out, name->prefix);
    txf_buffer_add_text(&self->out, name->prefix.size ? ":" : "");
    txf_buffer_add(&self->out, name->local);
}

/* Null if the prefix is not declared. */
static txf_bytes bound_to(const txf_xml_scope *scope, txf_bytes prefix) {
    while (scope && !txf_bytes_equal(scope->prefix, prefix))
        scope = scope->outer;
    return scope ? scope->uri : txf_bytes_is(prefix, "xml") ? TXF_LITERAL(TXF_XML_XML) : TXF_NULL_BYTES;
}

static void bind(txf_xml_writer *self, const txf_xml_scope **scope, txf_bytes prefix, txf_bytes uri) {
    *scope = txf_arena_clone(self->arena, &(txf_xml_scope){*scope, prefix, uri}, sizeof **scope);
}

static txf_status write_pair(txf_xml_writer *self, const txf_xml_name *name, txf_value value) {
    txf_buffer_add_char(&self->out, ' ');
    txf_xml_write_name(self, name);
    txf_buffer_add_text(&self->out, "=\"");
    TXF_RETURN_ON_ERROR(txf_xml_write_text(self, value, true));
    txf_buffer_add_char(&self->out, '"');
    return TXF_OK;
}

static txf_status write_declaration(txf_xml_writer *self, txf_bytes prefix, txf_bytes uri) {
    txf_xml_name name = {.prefix = prefix.size ? TXF_LITERAL("xmlns") : prefix,
                         .local = prefix.size ? prefix : TXF_LITERAL("xmlns")};
    return write_pair(self, &name, txf_string_value(uri));
}

static txf_status declare(txf_xml_writer *self, const txf_xml_name *name, const txf_xml_scope **scope) {
    if (txf_bytes_equal(bound_to(*scope, name->prefix), name->uri))
        return TXF_OK;
    bind(self, scope, name->prefix, name->uri);
    return write_declaration(self, name->prefix, name->uri);
}

/* This keeps markup out of a name. The parser, which reads all that is written, knows the finer rules. */
static txf_status read_key(txf_xml_writer *self, txf_bytes key, const txf_xml_scope *scope, txf_xml_name *out) {
    bool valid = key.size > 0 && (txf_is_name_start(key.data[0]) || key.data[0] & 0x80);
    for (size_t i = 0; i < key.size; i++)
        valid &= txf_is_name_part(key.data[i]) || key.data[i] & 0x80 || (key.data[i] && strchr("-.:", key.data[i]));
    if (!valid)
        return REFUSE(self, "\"%.*s\" cannot be a name in XML", TXF_SHOW(key));
    const char *colon = memchr(key.data, ':', key.size);
    *out = (txf_xml_name){.prefix = TXF_LITERAL(""), .local = key};
    if (!colon)
        return TXF_OK;
    out->prefix = txf_bytes_between(key.data, colon);
    out->local = txf_bytes_between(colon + 1, key.data + key.size);
    out->uri = txf_xml_uri_of(self->config, out->prefix);
    out->uri = out->uri.data ? out->uri : bound_to(scope, out->prefix);
    if (out->uri.data || txf_bytes_is(out->prefix, "xmlns"))
        return TXF_OK;
    txf_error_set(self->error, TXF_INVALID, "expression", "the prefix of \"%.*s\" is not declared", TXF_SHOW(key));
    return txf_error_hint(self->error, "List it under the flow's xml: {namespaces: ...}.");
}

txf_status txf_xml_write_attribute(txf_xml_writer *self, txf_bytes key, txf_value value, const txf_xml_scope **scope) {
    txf_xml_name name;
    if (txf_value_is_nil(value))
        return TXF_OK;
    TXF_RETURN_ON_ERROR(read_key(self, (txf_bytes){key.data + 1, key.size - 1}, *scope, &name));
    txf_bytes bound = bound_to(*scope, name.prefix);
    if (name.uri.data && bound.data && !txf_bytes_equal(bound, name.uri))
        return REFUSE(self, "the document uses the prefix of \"%.*s\" for another namespace", TXF_SHOW(key));
    if (name.uri.data)
        TXF_RETURN_ON_ERROR(declare(self, &name, scope));
    return write_pair(self, &name, value);
}

/* Adds the keys @xmlns and @xmlns:PREFIX to the scope, and says whether there was the first. */
static bool bind_declared(txf_xml_writer *self, const txf_json *object, const txf_xml_scope **scope) {
    bool has_default = false;
    for (size_t i = 0; i < object->count; i++) {
        txf_bytes key = txf_json_name(object, &object->members[i], self->arena);
        bool is_default = txf_bytes_is(key, "@xmlns");
        if (!is_default && !txf_bytes_start_with(key, TXF_LITERAL("@xmlns:")))
            continue;
        txf_bytes prefix = txf_bytes_between(key.data + strlen("@xmlns") + !is_default, key.data + key.size);
        bind(self, scope, prefix, txf_json_value(object, &object->members[i], self->arena).text);
        has_default |= is_default;
    }
    return has_default;
}

static txf_status write_members(txf_xml_writer *self, const txf_json *object, bool attributes, const txf_xml_name *name,
                                const txf_xml_scope **scope) {
    for (size_t i = 0; i < object->count; i++) {
        txf_bytes key = txf_json_name(object, &object->members[i], self->arena);
        if (txf_bytes_start_with(key, TXF_LITERAL("@")) != attributes)
            continue;
        txf_value value = txf_json_value(object, &object->members[i], self->arena);
        if (attributes || txf_bytes_is(key, TXF_XML_TEXT)) {
            TXF_RETURN_ON_ERROR(attributes ? txf_xml_write_attribute(self, key, value, scope)
                                           : txf_xml_write_text(self, value, false));
            continue;
        }
        txf_value *values;
        for (size_t j = 0, count = txf_xml_values(value, &values, self->arena); j < count; j++)
            TXF_RETURN_ON_ERROR(txf_xml_write_element(self, key, values[j], name, *scope));
    }
    return TXF_OK;
}

static txf_status choose_name(txf_xml_writer *self, txf_bytes key, const txf_json *object, const txf_xml_name *like,
                              const txf_xml_scope **scope, txf_xml_name *out) {
    TXF_CHECK(key.data || like);
    bool has_default = bind_declared(self, object, scope);
    TXF_RETURN_ON_ERROR(read_key(self, key.data ? key : like->local, *scope, out));
    if (has_default && !out->prefix.size) {
        out->uri = bound_to(*scope, out->prefix);
    } else if (!out->prefix.size && like && (!key.data || !txf_xml_prefix_of(self->config, like->uri).data)) {
        out->prefix = like->prefix;
        out->uri = like->uri;
    }
    out->uri = out->uri.data ? out->uri : TXF_LITERAL("");
    return TXF_OK;
}

txf_status txf_xml_write_element(txf_xml_writer *self, txf_bytes key, txf_value value, const txf_xml_name *like,
                                 const txf_xml_scope *scope) {
    if (value.kind == TXF_ARRAY)
        return REFUSE(self, "XML cannot hold an array that is directly in an array");
    txf_json object = value.kind == TXF_OBJECT ? txf_json_open(value, self->arena) : (txf_json){0};
    txf_xml_name name;
    TXF_RETURN_ON_ERROR(choose_name(self, key, &object, like, &scope, &name));
    txf_buffer_add_char(&self->out, '<');
    txf_xml_write_name(self, &name);
    TXF_RETURN_ON_ERROR(declare(self, &name, &scope));
    TXF_RETURN_ON_ERROR(value.kind == TXF_NULL
                            ? txf_xml_write_attribute(self, TXF_LITERAL("@xsi:nil"), txf_boolean_value(true), &scope)
                            : write_members(self, &object, true, &name, &scope));
    txf_buffer_add_char(&self->out, '>');
    size_t content_start = self->out.size;
    /* As in written XML, a prefix that the key spells out is not inherited. */
    txf_xml_name inherited = {.prefix = TXF_LITERAL(""), .uri = bound_to(scope, TXF_LITERAL(""))};
    bool has_own_prefix = key.data && memchr(key.data, ':', key.size);
    TXF_RETURN_ON_ERROR(value.kind == TXF_OBJECT
                            ? write_members(self, &object, false, has_own_prefix ? &inherited : &name, &scope)
                            : txf_xml_write_text(self, value, false));
    if (self->out.size == content_start) {
        self->out.data[content_start - 1] = '/';
    } else {
        txf_buffer_add_text(&self->out, "</");
        txf_xml_write_name(self, &name);
    }
    txf_buffer_add_char(&self->out, '>');
    return TXF_OK;
}

txf_status txf_xml_only_member(txf_xml_writer *self, txf_value view, txf_bytes *key, txf_value *value) {
    txf_json object = view.kind == TXF_OBJECT ? txf_json_open(view, self->arena) : (txf_json){0};
    if (object.count != 1 || object.text.data[object.members->value] == '[') {
        txf_error_set(self->error, TXF_INVALID, "expression", "XML needs exactly one root element");
        return txf_error_hint(self->error, "Give a table with one key, as in {order = body}.");
    }
    *key = txf_json_name(&object, object.members, self->arena);
    *value = txf_json_value(&object, object.members, self->arena);
    return TXF_OK;
}

txf_status txf_xml_encode(txf_bytes *out, txf_value value, const txf_xml_config *config, txf_arena *arena,
                          txf_error *error) {
    txf_xml_writer self = {.config = config, .arena = arena, .error = error};
    txf_bytes key = TXF_LITERAL("");
    TXF_RETURN_ON_ERROR(txf_xml_only_member(&self, value, &key, &value));
    txf_status status = txf_xml_write_element(&self, key, value, nullptr, nullptr);
    *out = txf_buffer_finish(&self.out, arena);
    const txf_xml *checked;
    return status ? status : txf_xml_parse(&checked, *out, config, 0, arena, error);
}

/* Whether the element's own start tag has the declaration, or a nearer one hides it. */
static bool is_settled(const txf_xml_node *element, const txf_xml_scope *declaration) {
    const txf_xml_scope *nearest = element->scope;
    while (!txf_bytes_equal(nearest->prefix, declaration->prefix))
        nearest = nearest->outer;
    return nearest != declaration || declaration->owner == element;
}

txf_status txf_xml_take(txf_bytes *out, const txf_xml *xml, const txf_xml_node **element, txf_arena *arena,
                        txf_error *error) {
    enum { MOST_INHERITED = 16 << 10 };
    const txf_xml_node *taken = *element;
    *element = taken->next;
    txf_xml_writer self = {.config = xml->config, .arena = arena, .error = error};
    txf_buffer_add(&self.out, xml->has_entities ? xml->doctype : TXF_NULL_BYTES);
    txf_buffer_add(&self.out, (txf_bytes){xml->text.data + taken->start, taken->tag_end - taken->start});
    txf_status status = TXF_OK;
    for (const txf_xml_scope *each = taken->scope; each && status == TXF_OK; each = each->outer)
        if (!is_settled(taken, each))
            status = write_declaration(&self, each->prefix, each->uri);
    if (self.out.size - (taken->tag_end - taken->start) > MOST_INHERITED)
        status = txf_fail_coded(error, TXF_INVALID, "too-large",
                                "cannot split the XML: its DOCTYPE and namespaces come to more than 16 KB");
    txf_buffer_add(&self.out, (txf_bytes){xml->text.data + taken->tag_end, taken->end - taken->tag_end});
    *out = txf_buffer_finish(&self.out, arena);
    return status;
}
