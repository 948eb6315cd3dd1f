/* The view of a document, and the paths into it. */
#include "message/xml_tree.h"

#include "base/memory.h"
#include "base/text.h"

enum { LARGEST_DOCUMENT = 16 << 20, LARGEST_VIEW = 128 << 20 };

static const txf_pair known_namespaces[] = {{"xml", TXF_XML_XML}, {"xsi", TXF_XML_XSI}};

static txf_bytes look_up(const txf_xml_config *config, txf_bytes wanted, bool by_uri) {
    for (size_t i = 0; i < config->namespaces.count + TXF_COUNT(known_namespaces); i++) {
        const txf_pair *pair = i < config->namespaces.count ? &config->namespaces.items[i]
                                                            : &known_namespaces[i - config->namespaces.count];
        if (txf_bytes_is(wanted, by_uri ? pair->value : pair->name))
            return txf_bytes_of(by_uri ? pair->name : pair->value);
    }
    return TXF_NULL_BYTES;
}

txf_bytes txf_xml_prefix_of(const txf_xml_config *config, txf_bytes uri) {
    return look_up(config, uri, true);
}

txf_bytes txf_xml_uri_of(const txf_xml_config *config, txf_bytes prefix) {
    return look_up(config, prefix, false);
}

/* Of siblings that differ only in their namespace, the one in its parent's keeps the plain key. */
static void spell_out(txf_xml_group *group, const txf_xml_node *parent, txf_arena *arena) {
    const txf_xml_name *name = group->first->name;
    bool is_at_home = txf_bytes_equal(name->uri, name->is_attribute ? TXF_LITERAL("") : parent->name->uri);
    if (!is_at_home && group->key.data == name->key.data)
        group->key = txf_bytes_of(txf_arena_printf(arena, "%s{%.*s}%.*s", name->is_attribute ? "@" : "",
                                                   TXF_SHOW(name->uri), (int)name->local.size, name->local.data));
}

void txf_xml_group_children(txf_xml_node *element, txf_xml_node *first, txf_arena *arena) {
    txf_xml_group **last = &element->groups;
    for (txf_xml_node *child = first, *next; child; child = next) {
        const txf_xml_name *name = child->name;
        next = child->next;
        child->next = nullptr;
        if (name->use->parent == element) {
            txf_xml_group *group = name->use->group;
            group->last->next = child;
            group->last = child;
            group->count++;
            continue;
        }
        txf_xml_group *group = *last = txf_arena_take(arena, sizeof *group);
        *group = (txf_xml_group){name->key, child, child, 1};
        last = &group->next;
        if (name->key_use->parent == element) {
            spell_out(name->key_use->group, element, arena);
            spell_out(group, element, arena);
        }
        *name->use = *name->key_use = (txf_xml_use){element, group};
    }
}

bool txf_xml_is_nil(const txf_xml_node *element) {
    const txf_xml_group *only = element->groups;
    return only && !only->next && element->text.size == 0 && only->first->name->is_attribute &&
           txf_bytes_is(only->first->name->local, "nil") && txf_bytes_is(only->first->name->uri, TXF_XML_XSI) &&
           txf_is_one_of(only->first->text, "true 1");
}

static void add_node(txf_buffer *out, txf_xml_node *node);

static void add_members(txf_buffer *out, const txf_xml_node *element) {
    for (const txf_xml_group *group = element->groups; group && out->size <= LARGEST_VIEW; group = group->next) {
        bool is_array = group->count > 1 || group->first->name->is_array;
        txf_buffer_add_char(out, group == element->groups ? '{' : ',');
        txf_json_add_utf8(out, group->key);
        txf_buffer_add(out, (txf_bytes){":[", 1U + is_array});
        for (txf_xml_node *child = group->first; child; child = child->next) {
            add_node(out, child);
            if (is_array)
                txf_buffer_add_char(out, child->next ? ',' : ']');
        }
    }
    if (element->text.size) {
        txf_buffer_add_text(out, ",\"" TXF_XML_TEXT "\":");
        txf_json_add_utf8(out, element->text);
    }
    txf_buffer_add_char(out, '}');
}

static void add_node(txf_buffer *out, txf_xml_node *node) {
    node->view_start = (uint32_t)out->size;
    if (!node->groups)
        txf_json_add_utf8(out, node->text);
    else if (txf_xml_is_nil(node))
        txf_buffer_add_text(out, "null");
    else
        add_members(out, node);
    node->view_end = (uint32_t)out->size;
}

static txf_status make_view(txf_xml *xml, txf_arena *arena, txf_error *error) {
    txf_buffer out = {0};
    txf_buffer_reserve(&out, xml->text.size);
    if (!xml->is_part) {
        txf_buffer_add_char(&out, '{');
        txf_json_add_utf8(&out, xml->root->name->key);
        txf_buffer_add_char(&out, ':');
    }
    add_node(&out, xml->root);
    txf_buffer_add_text(&out, xml->is_part ? "" : "}");
    if (out.size <= LARGEST_VIEW)
        return txf_json_parse(&xml->view, txf_buffer_finish(&out, arena), arena, error);
    txf_buffer_free(&out);
    return txf_fail_coded(error, TXF_INVALID, "too-large", "cannot read the XML: as JSON it is larger than 128 MB");
}

#ifdef TXFLOW_HAS_XML
txf_status txf_xml_require(txf_error *) {
    return TXF_OK;
}
#else
txf_status txf_xml_require(txf_error *error) {
    txf_error_set(error, TXF_INVALID, "", "this txflow was built without libxml2");
    return txf_error_hint(error, "Install it (Debian: libxml2-dev), and build again.");
}

txf_status txf_xml_read_tree(txf_xml *, txf_arena *, txf_error *error) {
    return txf_xml_require(error);
}
#endif

txf_status txf_xml_parse(const txf_xml **out, txf_bytes raw, const txf_xml_config *config, unsigned flags,
                         txf_arena *arena, txf_error *error) {
    if (raw.size > LARGEST_DOCUMENT)
        return txf_fail_coded(error, TXF_INVALID, "too-large", "cannot read the XML: it is larger than 16 MB");
    txf_xml *xml = txf_arena_take(arena, sizeof *xml);
    *xml =
        (txf_xml){.config = config, .raw = raw, .is_part = flags & TXF_XML_PART, .is_decoded = flags & TXF_XML_DECODED};
    TXF_RETURN_ON_ERROR(txf_xml_to_utf8(xml, arena, error));
    TXF_RETURN_ON_ERROR(txf_xml_read_tree(xml, arena, error));
    TXF_RETURN_ON_ERROR(make_view(xml, arena, error));
    *out = xml;
    return TXF_OK;
}

txf_json txf_xml_view(const txf_xml *xml) {
    return xml->view;
}

const txf_xml_node *txf_xml_find(const txf_xml *xml, const txf_selector *path, size_t depth) {
    const txf_xml_node *node = xml->root;
    if (!xml->is_part && (depth == 0 || !txf_bytes_equal(path->name, node->name->key)))
        return nullptr;
    for (size_t i = !xml->is_part; i < depth && node; i++) {
        if (!path[i].name.data) {
            for (int64_t place = 1; place < path[i].index && node; place++)
                node = node->next;
            continue;
        }
        const txf_xml_group *group = node->groups;
        while (group && !txf_bytes_equal(group->key, path[i].name))
            group = group->next;
        node = group && !group->first->name->is_attribute ? group->first : nullptr;
    }
    return node;
}
