#include "base/text.h"
#include "flow/catalog.h"

typedef struct each_step {
    txf_expression *array;
    const txf_node *name;
    txf_steps *steps;
    txf_path *element;
    txf_path source; /* Its root is TXF_ROOT_BODY if the array is a plain path into the body. */
} each_step;

static const txf_option options[] = {
    {.key = "each",
     .type = TXF_OPTION_EXPRESSION,
     .offset = offsetof(each_step, array),
     .doc = "An array. Each element starts from the message as it is here, with `-N` appended to `headers.id`."},
    {.key = "as",
     .type = TXF_OPTION_NODE,
     .offset = offsetof(each_step, name),
     .shape = TXF_SCALAR,
     .doc = "A name: the element is then `vars.NAME`. Without it, the element is the body."},
    {.key = "do",
     .type = TXF_OPTION_STEPS,
     .required = true,
     .offset = offsetof(each_step, steps),
     .doc = "The steps for one element."},
    {0},
};

static txf_status finish(void *step, txf_loader *loader, const txf_node *node, txf_error *error) {
    each_step *self = step;
    const char *end = self->array->source;
    if (!txf_path_parse(&self->source, &end, loader->arena) || *end)
        self->source.root = TXF_ROOT_NONE;
    txf_node target = self->name ? *self->name : (txf_node){.place = node->place, .text = "body"};
    if (target.kind == TXF_NODE_SCALAR && strcmp(target.text, "body") != 0 && !strchr(target.text, '.'))
        target.text = txf_arena_printf(loader->arena, "vars.%s", target.text);
    return txf_load_target(loader, &target, &self->element, error);
}

static void number_id(txf_frame *frame, size_t number) {
    const txf_header *id = txf_headers_find(txf_frame_headers(frame), TXF_LITERAL("id"));
    if (id && id->value.data) {
        txf_buffer text = {0};
        txf_buffer_add(&text, id->value);
        txf_buffer_printf(&text, "-%zu", number);
        txf_value value = txf_string_value(txf_buffer_finish(&text, frame->arena));
        frame->headers = txf_headers_with(frame->headers, TXF_LITERAL("id"), value, frame->arena);
    }
}

/* An element of an XML body stays XML, and anything else that becomes the body is JSON. */
static txf_status enter(const each_step *self, txf_frame *frame, txf_value element, const txf_xml_node **node,
                        txf_error *error) {
    bool becomes_body = self->element->root == TXF_ROOT_BODY && self->element->depth == 0;
    if (becomes_body && *node) {
        txf_bytes raw;
        TXF_RETURN_ON_ERROR(txf_xml_take(&raw, frame->xml, node, frame->arena, error));
        txf_frame_replace(frame, raw, TXF_FORMAT_XML);
        frame->is_part = true;
        return TXF_OK;
    }
    if (becomes_body && frame->format == TXF_FORMAT_XML)
        txf_frame_replace(frame, TXF_NULL_BYTES, TXF_FORMAT_JSON);
    return txf_frame_set(frame, self->element, element, error);
}

static txf_status run(const void *step, txf_frame *frame, txf_error *error) {
    const each_step *self = step;
    txf_value array;
    txf_error unread; /* Parsed here, the body is not parsed again for each element. */
    if (frame->raw.data && frame->format != TXF_FORMAT_TEXT)
        txf_frame_parse_body(frame, &unread);
    TXF_RETURN_ON_ERROR(txf_evaluate(self->array, frame, &array, error));
    bool is_xml = frame->format == TXF_FORMAT_XML;
    bool is_lone = is_xml && array.kind != TXF_ARRAY && !txf_value_is_nil(array) &&
                   !(array.kind == TXF_OBJECT && txf_bytes_is(array.text, "{}"));
    if (!is_lone && array.kind != TXF_ARRAY && !(array.kind == TXF_OBJECT && txf_bytes_is(array.text, "{}")))
        return txf_fail_coded(error, TXF_INVALID, txf_value_is_nil(array) ? "missing-field" : "expression", "%s is %s",
                              self->array->source, txf_value_is_nil(array) ? "nil" : "not an array");
    txf_json json = is_lone ? (txf_json){.count = 1} : txf_json_open(array, &frame->worker->scratch);
    const txf_xml_node *node = is_xml && frame->has_json && self->source.root == TXF_ROOT_BODY
                                   ? txf_xml_find(frame->xml, self->source.selectors, self->source.depth)
                                   : nullptr;
    txf_frame before = *frame;
    for (size_t i = 0; i < json.count; i++) {
        number_id(frame, i + 1);
        txf_value element = is_lone ? array : txf_json_value(&json, &json.members[i], frame->arena);
        TXF_RETURN_ON_ERROR(enter(self, frame, element, &node, error));
        TXF_RETURN_ON_ERROR(txf_run_steps(self->steps, frame, error));
        if (frame->ended && !frame->ended_element)
            break;
        txf_frame_restore(frame, &before);
    }
    return TXF_OK;
}

const txf_step_type txf_each_step = {options, sizeof(each_step), finish, run};
