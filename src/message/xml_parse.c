/* Builds the tree from libxml2's events. libxml2 has no handler that loads anything, and is given only entities that
 * hold plain text, so every element lies in the message's own bytes. */
#include "message/xml_tree.h"

#include <libxml/entities.h>
#include <libxml/parser.h>
#include <pthread.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    MOST_DEPTH = 60, /* A level can be two in the view: an array and an object. */
    MOST_NODES = 1'000'000,
    MOST_ATTRIBUTES = 256,
    MOST_NAMESPACES = 256,
    LONGEST_DOCTYPE = 64 << 10,
    MOST_EXPANSION = 1 << 20,
};

typedef struct level {
    txf_xml_node *element, *first, **last;
    size_t text_start;
} level;

typedef struct parser {
    txf_xml *xml;
    txf_arena *arena;
    txf_error *error;
    xmlParserCtxt *context;
    xmlDoc *entities;
    bool failed, in_doctype;
    size_t start, fed, doctype_at;
    size_t nodes, expansion;
    txf_map names, uses, keys;
    txf_buffer text; /* Of the open elements, one after another. */
    int depth;
    level open[MOST_DEPTH];
} parser;

static uint32_t offset_of(const parser *self) {
    long consumed = TXF_MAX(xmlByteConsumed(self->context), 0);
    return (uint32_t)TXF_MIN(self->start + (size_t)consumed, self->xml->text.size);
}

/* libxml2 is not stopped from inside a handler. It is given no more to read. */
static void refuse_at(parser *self, size_t offset, const char *code, const char *problem) {
    if (!self->failed)
        txf_xml_refuse(self->error, (txf_bytes){self->xml->text.data, offset}, code, problem);
    self->failed = true;
}

static void refuse(parser *self, const char *code, const char *problem) {
    refuse_at(self, offset_of(self), code, problem);
}

static int on_read(void *context, char *out, int room) {
    parser *self = context;
    if (self->in_doctype && self->fed > self->doctype_at + LONGEST_DOCTYPE)
        refuse_at(self, self->doctype_at, "too-large", "the DOCTYPE is longer than 64 KB");
    size_t size = self->failed ? 0 : TXF_MIN((size_t)room, self->xml->text.size - self->fed);
    memcpy(out, self->xml->text.data + self->fed, size);
    self->fed += size;
    return (int)size;
}

/* For an error of validity, the first argument is not the one that libxml2 was given. */
#if LIBXML_VERSION >= 21200
static void on_error(void *self, const xmlError *error) {
#else
static void on_error(void *self, xmlError *error) {
#endif
    bool is_of_form = error->domain == XML_FROM_PARSER || error->domain == XML_FROM_NAMESPACE;
    if (is_of_form && error->level >= XML_ERR_ERROR && error->code != XML_WAR_NS_URI)
        refuse(self, "malformed", error->message ? error->message : "it is not well-formed");
}

static txf_bytes copy(parser *self, const xmlChar *text) {
    return text ? txf_arena_copy(self->arena, txf_bytes_of((const char *)text)) : TXF_LITERAL("");
}

static txf_xml_use *use_of(parser *self, txf_map *map, txf_bytes key) {
    txf_xml_use *use = txf_map_get(map, key);
    if (!use)
        txf_map_put(map, key, use = txf_arena_zeroed(self->arena, sizeof *use));
    return use;
}

/* libxml2 keeps one copy of each name and URI, so their addresses identify them. */
static const txf_xml_name *name_of(parser *self, const xmlChar *local, const xmlChar *prefix, const xmlChar *uri,
                                   bool is_attribute) {
    uintptr_t addresses[] = {(uintptr_t)local << 1 | is_attribute, (uintptr_t)uri, (uintptr_t)prefix};
    txf_bytes identity = {(const char *)addresses, sizeof addresses};
    txf_xml_name *name = txf_map_get(&self->names, identity);
    if (name)
        return name;
    const txf_xml_config *config = self->xml->config;
    name = txf_arena_take(self->arena, sizeof *name);
    *name = (txf_xml_name){.prefix = copy(self, prefix), .local = copy(self, local), .uri = TXF_LITERAL("")};
    for (const txf_xml_scope *scope = self->open[self->depth - 1].element->scope; uri && scope; scope = scope->outer) {
        if (txf_bytes_equal(scope->prefix, name->prefix)) {
            name->uri = scope->uri;
            break;
        }
    }
    if (txf_bytes_is(name->prefix, "xml"))
        name->uri = TXF_LITERAL(TXF_XML_XML);
    txf_bytes shown = txf_xml_prefix_of(config, name->uri);
    name->key = !is_attribute && !shown.data
                    ? name->local
                    : txf_bytes_of(txf_arena_printf(self->arena, "%s%s%s%s", is_attribute ? "@" : "",
                                                    shown.data ? shown.data : "", shown.data ? ":" : "", local));
    name->is_attribute = is_attribute;
    name->is_array = !is_attribute && config->arrays && txf_is_one_of(name->key, config->arrays);
    identity = txf_arena_copy(self->arena, identity);
    name->use = use_of(self, &self->uses, (txf_bytes){identity.data, 2 * sizeof *addresses});
    name->key_use = use_of(self, &self->keys, name->key);
    txf_map_put(&self->names, identity, name);
    return name;
}

static void add_child(level *parent, txf_xml_node *child) {
    *parent->last = child;
    parent->last = &child->next;
}

static void open_element(parser *self) {
    txf_xml_node *element = txf_arena_zeroed(self->arena, sizeof *element);
    element->tag_end = offset_of(self);
    element->start = txf_xml_tag_start(self->xml->text.data, element->tag_end);
    if (self->depth) {
        level *parent = &self->open[self->depth - 1];
        element->scope = parent->element->scope;
        add_child(parent, parent->element->last_child = element);
    } else {
        self->xml->root = element;
        self->xml->doctype =
            txf_bytes_between(self->xml->text.data + self->doctype_at, self->xml->text.data + element->start);
        self->in_doctype = false;
    }
    level *opened = &self->open[self->depth++];
    *opened = (level){.element = element, .last = &opened->first, .text_start = self->text.size};
}

static void on_start(void *context, const xmlChar *local, const xmlChar *prefix, const xmlChar *uri,
                     int namespace_count, const xmlChar **namespaces, int attribute_count, int,
                     const xmlChar **attributes) {
    parser *self = context;
    self->nodes += 1 + (size_t)attribute_count;
    if (self->depth == MOST_DEPTH)
        refuse(self, "too-large", "elements are nested more than 60 deep");
    if (self->nodes > MOST_NODES)
        refuse(self, "too-large", "it has more than a million elements and attributes");
    if (self->failed)
        return;
    open_element(self);
    level *opened = &self->open[self->depth - 1];
    txf_xml_node *element = opened->element;
    for (int i = 0; i < namespace_count; i++, namespaces += 2) {
        txf_xml_scope scope = {element->scope, copy(self, namespaces[0]), copy(self, namespaces[1]),
                               element->scope ? element->scope->count + 1 : 1, element};
        element->scope = txf_arena_clone(self->arena, &scope, sizeof scope);
        if (scope.count > MOST_NAMESPACES)
            refuse(self, "too-large", "more than 256 namespace declarations are in force");
    }
    element->name = name_of(self, local, prefix, uri, false);
    for (int i = 0; i < attribute_count; i++, attributes += 5) {
        txf_bytes value = txf_bytes_between((const char *)attributes[3], (const char *)attributes[4]);
        txf_xml_node attribute = {.name = name_of(self, attributes[0], attributes[1], attributes[2], true),
                                  .text = txf_arena_copy(self->arena, value)};
        add_child(opened, txf_arena_clone(self->arena, &attribute, sizeof attribute));
    }
}

static void on_end(void *context, const xmlChar *, const xmlChar *, const xmlChar *) {
    parser *self = context;
    if (self->failed)
        return;
    const level *closed = &self->open[--self->depth];
    txf_xml_node *element = closed->element;
    txf_bytes text = {txf_buffer_bytes(&self->text).data + closed->text_start, self->text.size - closed->text_start};
    bool is_indentation = element->last_child && txf_trim(text).size == 0;
    element->text = is_indentation ? TXF_LITERAL("") : txf_arena_copy(self->arena, text);
    element->end = offset_of(self);
    self->text.size = closed->text_start;
    txf_xml_group_children(element, closed->first, self->arena);
}

static void on_text(void *context, const xmlChar *text, int size) {
    txf_buffer_add(&((parser *)context)->text, (txf_bytes){(const char *)text, (size_t)size});
}

static void on_doctype(void *context, const xmlChar *, const xmlChar *, const xmlChar *) {
    parser *self = context;
    self->doctype_at = txf_xml_tag_start(self->xml->text.data, offset_of(self));
    self->in_doctype = true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libxml2's. */
static void on_entity(void *context, const xmlChar *name, int type, const xmlChar *, const xmlChar *, xmlChar *text) {
    parser *self = context;
    if (type != XML_INTERNAL_GENERAL_ENTITY || !text || xmlStrchr(text, '<'))
        refuse(self, "entity",
               txf_arena_printf(self->arena, "the entity \"%s\" is %s", name,
                                text ? "more than plain text" : "external, and is never fetched"));
    if (self->failed || xmlGetPredefinedEntity(name))
        return;
    if (!self->entities) {
        self->entities = xmlNewDoc(nullptr);
        xmlCreateIntSubset(self->entities, name, nullptr, nullptr);
    }
    xmlAddDocEntity(self->entities, name, type, nullptr, nullptr, text);
    self->xml->has_entities = true;
}

/* It is asked at every use, also within other entities. */
static xmlEntity *on_reference(void *context, const xmlChar *name) {
    parser *self = context;
    xmlEntity *entity = self->failed ? nullptr : xmlGetDocEntity(self->entities, name);
    if (!entity && !self->failed)
        refuse(self, "malformed", txf_arena_printf(self->arena, "the entity \"%s\" is not declared in it", name));
    self->expansion += entity ? (size_t)entity->length + 16 : 0;
    if (self->expansion > MOST_EXPANSION)
        refuse(self, "too-large", "its entities expand to more than 1 MB");
    return self->failed ? nullptr : entity;
}

static void on_attribute_rule(void *context, const xmlChar *, const xmlChar *, int, int, const xmlChar *fallback,
                              xmlEnumeration *choices) {
    xmlFreeEnumeration(choices);
    if (fallback)
        refuse(context, "entity", "its DOCTYPE gives an attribute a default");
}

/* libxml2 compares each attribute of a tag with every other before it calls a handler. */
static void check_attributes(parser *self) {
    txf_bytes text = self->xml->text;
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memchr(at, '<', (size_t)(end - at)));) {
        const char *tag = at++;
        bool is_start_tag = at < end && *at != '!' && *at != '?' && *at != '/';
        int count = 0;
        for (char quote = 0; is_start_tag && at < end && *at != '<' && (quote || *at != '>'); at++) {
            count += !quote && *at == '=';
            if (*at == quote || (!quote && (*at == '"' || *at == '\'')))
                quote = (char)(quote ? 0 : *at);
        }
        if (count > MOST_ATTRIBUTES) {
            refuse_at(self, (size_t)(tag - text.data), "too-large", "an element has more than 256 attributes");
            return;
        }
    }
}

static void run(parser *self) {
    xmlSAXHandler handlers = {
        .initialized = XML_SAX2_MAGIC,
        .startElementNs = on_start,
        .endElementNs = on_end,
        .characters = on_text,
        .ignorableWhitespace = on_text,
        .cdataBlock = on_text,
        .internalSubset = on_doctype,
        .entityDecl = on_entity,
        .getEntity = on_reference,
        .attributeDecl = on_attribute_rule,
        .serror = on_error,
    };
    self->context = xmlCreateIOParserCtxt(&handlers, self, on_read, nullptr, self, XML_CHAR_ENCODING_NONE);
    TXF_CHECK(self->context != nullptr);
    xmlCtxtUseOptions(self->context, XML_PARSE_NOENT | XML_PARSE_NONET | XML_PARSE_IGNORE_ENC);
    if (xmlParseDocument(self->context) || !self->xml->root || self->depth)
        refuse(self, "malformed", "it is not well-formed");
    xmlFreeDoc(self->context->myDoc);
    xmlFreeParserCtxt(self->context);
    xmlFreeDoc(self->entities);
    xmlResetLastError();
}

txf_status txf_xml_read_tree(txf_xml *xml, txf_arena *arena, txf_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);
    parser self = {.xml = xml, .arena = arena, .error = error};
    txf_bytes content = txf_trim(txf_without_bom(xml->text)); /* Blank lines may come before the declaration. */
    self.start = self.fed = (size_t)(content.data - xml->text.data);
    const char *zero = memchr(content.data, 0, content.size);
    if (zero)
        refuse_at(&self, (size_t)(zero - xml->text.data), "malformed", "it has a zero byte");
    else if (content.size == 0 || content.data[0] != '<')
        refuse_at(&self, self.start, "malformed", content.size ? "it does not start with <" : "it is empty");
    else
        check_attributes(&self);
    if (!self.failed)
        run(&self);
    txf_map_free(&self.names);
    txf_map_free(&self.uses);
    txf_map_free(&self.keys);
    txf_buffer_free(&self.text);
    return self.failed ? TXF_INVALID : TXF_OK;
}
