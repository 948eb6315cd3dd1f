/* Compares a changed view with the tree, and splices only what differs into the document's text. */
#include "message/xml_tree.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

/* Replaces some of the text with some of what has been written. */
typedef struct splice {
    size_t from, to;
    size_t written_from, written_to;
} splice;

typedef struct editor {
    txf_xml_writer writer;
    const txf_xml *xml;
    const char *text;
    TXF_LIST(splice) splices;
    size_t spliced; /* How much of what has been written has its place. */
} editor;

static void replace_with_written(editor *self, size_t from, size_t to) {
    *TXF_APPEND(self->splices) = (splice){from, to, self->spliced, self->writer.out.size};
    self->spliced = self->writer.out.size;
}

static void write_span(editor *self, size_t from, size_t to) {
    txf_buffer_add(&self->writer.out, (txf_bytes){self->text + from, to - from});
}

static size_t before_space(const editor *self, size_t at) {
    while (txf_xml_is_space(self->text[at - 1]))
        at--;
    return at;
}

/* In mixed content, the space before a child is text. */
static size_t before_indentation(const editor *self, const txf_xml_node *parent, const txf_xml_node *child) {
    return parent->text.size ? child->start : before_space(self, child->start);
}

static bool is_empty_tag(const editor *self, const txf_xml_node *element) {
    return self->text[element->tag_end] == '/';
}

/* What has been written becomes the element's content, or is added at its end. */
static void place_content(editor *self, const txf_xml_node *element, bool replaces) {
    if (!is_empty_tag(self, element)) {
        size_t end = txf_xml_tag_start(self->text, element->end);
        replace_with_written(self, replaces ? element->tag_end + 1 : end, end);
    } else if (self->writer.out.size > self->spliced) {
        txf_buffer_add_text(&self->writer.out, "</");
        txf_xml_write_name(&self->writer, element->name);
        replace_with_written(self, element->tag_end + 1, element->tag_end + 1);
        txf_buffer_add_char(&self->writer.out, '>');
        replace_with_written(self, element->tag_end, element->tag_end + 1);
    }
}

static txf_bytes view_of(const editor *self, const txf_xml_node *node) {
    return (txf_bytes){self->xml->view.text.data + node->view_start, node->view_end - node->view_start};
}

static bool is_unchanged(const editor *self, const txf_xml_node *node, txf_value value) {
    if (value.kind == TXF_NULL)
        return txf_xml_is_nil(node);
    return txf_value_is_container(value) ? txf_bytes_equal(view_of(self, node), value.text)
                                         : !node->groups && txf_bytes_equal(node->text, value.text);
}

static txf_status edit_attribute(editor *self, const txf_xml_node *element, const txf_xml_node *attribute,
                                 txf_value value) {
    if (!txf_value_is_nil(value) && is_unchanged(self, attribute, value))
        return TXF_OK;
    const txf_xml_name *name = attribute->name;
    txf_bytes wanted =
        txf_bytes_of(txf_arena_printf(self->writer.arena, "%.*s%s%.*s", (int)name->prefix.size, name->prefix.data,
                                      name->prefix.size ? ":" : "", (int)name->local.size, name->local.data));
    const char *end = self->text + element->tag_end;
    const char *at = self->text + element->start;
    while (!txf_xml_is_space(*at))
        at++;
    for (;;) { /* The tag is well-formed, and has the attribute. */
        const char *equals = memchr(at, '=', (size_t)(end - at));
        TXF_CHECK(equals != nullptr);
        const char *open = txf_trim(txf_bytes_between(equals + 1, end)).data;
        const char *close = memchr(open + 1, *open, (size_t)(end - open - 1));
        if (!txf_bytes_equal(txf_trim(txf_bytes_between(at, equals)), wanted)) {
            at = close + 1;
            continue;
        }
        bool removes = txf_value_is_nil(value);
        TXF_RETURN_ON_ERROR(txf_xml_write_text(&self->writer, value, true));
        replace_with_written(self, (size_t)((removes ? at : open + 1) - self->text),
                             (size_t)(close + removes - self->text));
        return TXF_OK;
    }
}

static txf_status edit_element(editor *self, const txf_xml_node *element, txf_value value, bool has_moved);

static txf_status insert_after(editor *self, const txf_xml_node *parent, const txf_xml_node *sibling, txf_bytes key,
                               const txf_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (sibling)
            write_span(self, before_indentation(self, parent, sibling), sibling->start);
        TXF_RETURN_ON_ERROR(
            txf_xml_write_element(&self->writer, key, values[i], (sibling ? sibling : parent)->name, parent->scope));
    }
    if (sibling && count)
        replace_with_written(self, sibling->end, sibling->end);
    return TXF_OK;
}

/* A value that has only moved to another place takes its element's bytes along. */
static txf_status edit_children(editor *self, const txf_xml_node *parent, const txf_xml_group *group, txf_value value,
                                bool has_moved) {
    txf_value *values;
    size_t count = txf_xml_values(value, &values, self->writer.arena);
    size_t changes = 0;
    size_t i = 0;
    for (const txf_xml_node *child = group->first; child && i < count; child = child->next)
        changes += !is_unchanged(self, child, values[i++]);
    bool may_have_moved = changes > (count == group->count);
    txf_map by_view = {0};
    for (txf_xml_node *child = group->first; child && may_have_moved; child = child->next)
        txf_map_put(&by_view, view_of(self, child), child);
    txf_status status = TXF_OK;
    i = 0;
    for (const txf_xml_node *child = group->first; child && status == TXF_OK; child = child->next) {
        if (i == count) {
            replace_with_written(self, before_indentation(self, parent, child), child->end);
            continue;
        }
        value = values[i++];
        const txf_xml_node *twin = value.kind == TXF_OBJECT ? txf_map_get(&by_view, value.text) : nullptr;
        if (twin && !is_unchanged(self, child, value)) {
            write_span(self, twin->start, twin->end);
            replace_with_written(self, child->start, child->end);
        } else {
            status = edit_element(self, child, value, has_moved || may_have_moved);
        }
    }
    txf_map_free(&by_view);
    return status ? status : insert_after(self, parent, group->last, TXF_NULL_BYTES, values + i, count - i);
}

static txf_status add_members(editor *self, const txf_xml_node *element, const txf_json *object, const txf_map *known,
                              bool attributes) {
    const txf_xml_scope *scope = element->scope;
    txf_arena *arena = self->writer.arena;
    for (size_t i = 0; i < object->count; i++) {
        txf_bytes key = txf_json_name(object, &object->members[i], arena);
        if (txf_map_get(known, key) || txf_bytes_is(key, TXF_XML_TEXT) ||
            txf_bytes_start_with(key, TXF_LITERAL("@")) != attributes)
            continue;
        txf_value value = txf_json_value(object, &object->members[i], arena);
        txf_value *values;
        size_t count = txf_xml_values(value, &values, arena);
        TXF_RETURN_ON_ERROR(attributes ? txf_xml_write_attribute(&self->writer, key, value, &scope)
                                       : insert_after(self, element, element->last_child, key, values, count));
    }
    if (attributes)
        replace_with_written(self, before_space(self, element->tag_end), before_space(self, element->tag_end));
    return TXF_OK;
}

/* `known` gives each of the element's keys its new value. */
static txf_status edit_members(editor *self, const txf_xml_node *element, const txf_json *object, const txf_map *known,
                               bool has_moved) {
    for (const txf_xml_group *group = element->groups; group; group = group->next) {
        txf_value value = *(const txf_value *)txf_map_get(known, group->key);
        TXF_RETURN_ON_ERROR(group->first->name->is_attribute ? edit_attribute(self, element, group->first, value)
                                                             : edit_children(self, element, group, value, has_moved));
    }
    TXF_RETURN_ON_ERROR(add_members(self, element, object, known, true));
    txf_value text = txf_json_get(object, &(txf_selector){TXF_LITERAL(TXF_XML_TEXT)}, 1, self->writer.arena);
    bool changes_text = !txf_bytes_equal(text.text, element->text);
    if (changes_text && element->last_child)
        return txf_fail_coded(self->writer.error, TXF_INVALID, "expression",
                              "cannot change the text of <%.*s>, which also holds elements",
                              TXF_SHOW(element->name->local));
    if (changes_text)
        TXF_RETURN_ON_ERROR(txf_xml_write_text(&self->writer, text, false));
    TXF_RETURN_ON_ERROR(add_members(self, element, object, known, false));
    if (!element->last_child)
        place_content(self, element, changes_text);
    return TXF_OK;
}

static txf_status edit_object(editor *self, const txf_xml_node *element, txf_value value, bool has_moved) {
    txf_arena *arena = self->writer.arena;
    txf_json object = txf_json_open(value, arena);
    txf_map known = {0};
    for (const txf_xml_group *group = element->groups; group; group = group->next)
        txf_map_put(&known, group->key, txf_arena_clone(arena, &TXF_MISSING_VALUE, sizeof value));
    for (size_t i = 0; i < object.count; i++) {
        txf_value *slot = txf_map_get(&known, txf_json_name(&object, &object.members[i], arena));
        if (slot)
            *slot = txf_json_value(&object, &object.members[i], arena);
    }
    txf_status status = edit_members(self, element, &object, &known, has_moved);
    txf_map_free(&known);
    return status;
}

/* Text leaves the attributes as they are, unless it may belong to a sibling that has moved here. */
static txf_status edit_element(editor *self, const txf_xml_node *element, txf_value value, bool has_moved) {
    if (is_unchanged(self, element, value))
        return TXF_OK;
    if (value.kind == TXF_OBJECT && !txf_xml_is_nil(element))
        return edit_object(self, element, value, has_moved);
    if (value.kind == TXF_NULL || value.kind == TXF_ARRAY || txf_xml_is_nil(element) ||
        (has_moved && element->groups)) {
        const txf_xml_scope *outside = element->scope;
        while (outside && outside->owner == element)
            outside = outside->outer;
        TXF_RETURN_ON_ERROR(txf_xml_write_element(&self->writer, TXF_NULL_BYTES, value, element->name, outside));
        replace_with_written(self, element->start, element->end);
        return TXF_OK;
    }
    TXF_RETURN_ON_ERROR(txf_xml_write_text(&self->writer, value, false));
    place_content(self, element, true);
    return TXF_OK;
}

static txf_status edit_document(editor *self, txf_value view) {
    const txf_xml_node *root = self->xml->root;
    txf_bytes key = root->name->key;
    if (!self->xml->is_part)
        TXF_RETURN_ON_ERROR(txf_xml_only_member(&self->writer, view, &key, &view));
    if (txf_bytes_equal(key, root->name->key))
        return edit_element(self, root, view, false);
    TXF_RETURN_ON_ERROR(txf_xml_write_element(&self->writer, key, view, nullptr, nullptr));
    replace_with_written(self, root->start, root->end);
    return TXF_OK;
}

static int compare_splices(const void *first, const void *second) {
    const splice *a = first;
    const splice *b = second;
    if (a->from != b->from)
        return a->from < b->from ? -1 : 1;
    if (a->to != b->to)
        return a->to < b->to ? -1 : 1;
    return (a->written_from > b->written_from) - (a->written_from < b->written_from);
}

static txf_bytes apply(editor *self) {
    if (self->splices.count)
        qsort(self->splices.items, self->splices.count, sizeof(splice), compare_splices);
    const char *written = txf_buffer_bytes(&self->writer.out).data;
    char *start = txf_arena_take(self->writer.arena, self->xml->text.size + self->writer.out.size);
    char *out = start;
    size_t copied = 0;
    for (size_t i = 0; i < self->splices.count; i++) {
        const splice *each = &self->splices.items[i];
        TXF_CHECK(each->from >= copied);
        out = mempcpy(out, self->text + copied, each->from - copied);
        out = mempcpy(out, written + each->written_from, each->written_to - each->written_from);
        copied = each->to;
    }
    return txf_bytes_between(start, mempcpy(out, self->text + copied, self->xml->text.size - copied));
}

/* Gives `old` with the value at the path. On the way, text becomes an object and a lone element an array. */
static txf_status put(txf_value *out, txf_value old, const txf_selector *path, size_t depth, txf_value value,
                      txf_arena *arena, txf_error *error) {
    *out = depth ? old : value;
    if (depth == 0 || (value.kind == TXF_MISSING && txf_value_is_nil(old)))
        return TXF_OK;
    bool by_name = path->name.data;
    if (by_name && old.kind == TXF_ARRAY)
        return txf_fail(error, TXF_INVALID, "several elements could hold \"%.*s\"; choose one, as in [1]",
                        TXF_SHOW(path->name));
    txf_bytes text;
    txf_json json;
    if (old.kind == (by_name ? TXF_OBJECT : TXF_ARRAY)) {
        json = txf_json_open(old, arena);
    } else {
        json = txf_json_open((txf_value){.text = txf_bytes_of(by_name ? "{}" : "[]")}, arena);
        txf_selector place = by_name ? (txf_selector){TXF_LITERAL(TXF_XML_TEXT)} : (txf_selector){.index = 1};
        TXF_RETURN_ON_ERROR(txf_json_set(&text, &json, &place, 1, old, arena, error));
        TXF_RETURN_ON_ERROR(txf_json_parse(&json, text, arena, error));
    }
    TXF_RETURN_ON_ERROR(put(&value, txf_json_get(&json, path, 1, arena), path + 1, depth - 1, value, arena, error));
    TXF_RETURN_ON_ERROR(txf_json_set(&text, &json, path, 1, value, arena, error));
    return txf_json_as_value(text, arena, out, error);
}

txf_status txf_xml_set(txf_bytes *out, const txf_xml *xml, const txf_selector *path, size_t depth, txf_value value,
                       txf_arena *arena, txf_error *error) {
    TXF_RETURN_ON_ERROR(put(&value, txf_json_get(&xml->view, nullptr, 0, arena), path, depth, value, arena, error));
    editor self = {
        .writer = {.config = xml->config, .arena = arena, .error = error}, .xml = xml, .text = xml->text.data};
    txf_status status = edit_document(&self, value);
    if (status == TXF_OK)
        *out = apply(&self);
    txf_buffer_free(&self.writer.out);
    free(self.splices.items);
    TXF_RETURN_ON_ERROR(status);
    if (!txf_bytes_equal(*out, xml->text))
        return xml->encoding ? txf_xml_from_utf8(out, xml->encoding, arena, error) : TXF_OK;
    *out = xml->raw;
    return TXF_OK;
}
