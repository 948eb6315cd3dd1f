/* What the files of XML share. Offsets count bytes of the document's text in UTF-8. */
#ifndef TXF_MESSAGE_XML_TREE_H
#define TXF_MESSAGE_XML_TREE_H

#include "base/map.h"
#include "message/xml.h"

#define TXF_XML_TEXT "#text"
#define TXF_XML_XSI "http://www.w3.org/2001/XMLSchema-instance"
#define TXF_XML_XML "http://www.w3.org/XML/1998/namespace"

/* The namespace declarations in force, innermost first. An empty prefix is the default namespace. */
typedef struct txf_xml_scope {
    const struct txf_xml_scope *outer;
    txf_bytes prefix, uri;
    int count;
    const txf_xml_node *owner;
} txf_xml_scope;

/* The children or the attribute that one key of the view stands for. */
typedef struct txf_xml_group {
    txf_bytes key;
    txf_xml_node *first, *last;
    size_t count;
    struct txf_xml_group *next;
} txf_xml_group;

/* Where a name was last met, so that children are grouped in one pass. */
typedef struct txf_xml_use {
    const txf_xml_node *parent;
    txf_xml_group *group;
} txf_xml_use;

typedef struct txf_xml_name {
    txf_bytes prefix, local, uri, key;
    bool is_attribute, is_array;
    txf_xml_use *use;     /* Shared by the names that differ only in their prefix. */
    txf_xml_use *key_use; /* Shared by the names of one key. */
} txf_xml_name;

/* An element or an attribute. */
struct txf_xml_node {
    const txf_xml_name *name;
    txf_bytes text;
    txf_xml_node *next; /* Among its parent's attributes and children while that is open, and then in its group. */
    txf_xml_node *last_child;
    txf_xml_group *groups;
    const txf_xml_scope *scope;
    uint32_t start, tag_end, end; /* `tag_end` is at the > or /> of the start tag. */
    uint32_t view_start, view_end;
};

struct txf_xml {
    const txf_xml_config *config;
    const char *encoding; /* NULL for UTF-8. */
    txf_bytes raw, text;
    txf_bytes doctype; /* And what follows it, up to the root. */
    txf_xml_node *root;
    txf_json view;
    bool is_part, is_decoded, has_entities;
};

static inline bool txf_xml_is_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* The offset of the last < before `end`. Under AddressSanitizer, memrchr() would check all the text before it. */
static inline uint32_t txf_xml_tag_start(const char *text, uint32_t end) {
    while (end > 1 && text[end - 1] != '<')
        end--;
    return end - (end > 0);
}

/* xml_encoding.c */
txf_status txf_xml_to_utf8(txf_xml *xml, txf_arena *arena, txf_error *error);
txf_status txf_xml_from_utf8(txf_bytes *text, const char *encoding, txf_arena *arena, txf_error *error);
/* The error of what is wrong at the end of `before`. */
txf_status txf_xml_refuse(txf_error *error, txf_bytes before, const char *code, const char *problem);

/* xml_parse.c. Fills `root`. */
txf_status txf_xml_read_tree(txf_xml *xml, txf_arena *arena, txf_error *error);

/* xml_view.c. The prefix that the view gives a namespace, and the reverse. Null if there is none. */
txf_bytes txf_xml_prefix_of(const txf_xml_config *config, txf_bytes uri);
txf_bytes txf_xml_uri_of(const txf_xml_config *config, txf_bytes prefix);
void txf_xml_group_children(txf_xml_node *element, txf_xml_node *first, txf_arena *arena);
bool txf_xml_is_nil(const txf_xml_node *element);

/* xml_write.c */
typedef struct txf_xml_writer {
    const txf_xml_config *config;
    txf_buffer out;
    txf_arena *arena;
    txf_error *error;
} txf_xml_writer;

txf_status txf_xml_write_text(txf_xml_writer *self, txf_value value, bool in_attribute);
void txf_xml_write_name(txf_xml_writer *self, const txf_xml_name *name);
/* `key` starts with @. A declaration that it needs is written too, and added to *scope. */
txf_status txf_xml_write_attribute(txf_xml_writer *self, txf_bytes key, txf_value value, const txf_xml_scope **scope);
/* A key without a prefix takes the namespace of `like`, which may be NULL. A null key takes its whole name. */
txf_status txf_xml_write_element(txf_xml_writer *self, txf_bytes key, txf_value value, const txf_xml_name *like,
                                 const txf_xml_scope *scope);
/* Gives the one member of a document's view. */
txf_status txf_xml_only_member(txf_xml_writer *self, txf_value view, txf_bytes *key, txf_value *value);
/* The members of an array. Anything else is one value, or none if it is missing. */
size_t txf_xml_values(txf_value value, txf_value **out, txf_arena *arena);

#endif
