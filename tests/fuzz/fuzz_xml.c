/* Whatever parses can be split and written anew, and an edit of it parses and reads back. */
#include "fuzz.h"
#include "message/xml.h"

static const txf_pair namespaces[] = {{"m", "urn:m"}};
static const txf_xml_config config = {{namespaces, 1}, "b"};

static void edit(const txf_xml *xml, const txf_selector *path, size_t depth, txf_value value, txf_arena *arena) {
    txf_bytes text;
    txf_error error;
    const txf_xml *edited;
    if (txf_xml_set(&text, xml, path, depth, value, arena, &error))
        return;
    if (txf_xml_parse(&edited, text, &config, TXF_XML_PART, arena, &error)) {
        TXF_CHECK(strcmp(error.code, "too-large") == 0 || !memchr(text.data, '<', text.size) ||
                  memmem(text.data, text.size, "encoding", 8));
        return;
    }
    txf_json view = txf_xml_view(edited);
    txf_value read = txf_json_get(&view, path, depth, arena);
    if (value.kind == TXF_STRING && read.kind == TXF_STRING)
        TXF_CHECK(txf_bytes_equal(read.text, value.text));
}

static void split(const txf_xml *xml, txf_selector name, txf_arena *arena) {
    txf_bytes text;
    txf_error error;
    const txf_xml *part;
    for (const txf_xml_node *node = txf_xml_find(xml, &name, 1); node;)
        if (txf_xml_take(&text, xml, &node, arena, &error) == TXF_OK)
            TXF_CHECK(txf_xml_parse(&part, text, &config, TXF_XML_PART, arena, &error) == TXF_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const txf_selector steps[] = {{TXF_LITERAL("a")},   {TXF_LITERAL("b")},     {TXF_LITERAL("@a")},
                                  {TXF_LITERAL("m:a")}, {TXF_LITERAL("#text")}, {.index = 1}};
    const txf_value values[] = {txf_string_value(TXF_LITERAL("<\"'&\r\n\xe2\x82\xac]]>")),
                                TXF_MISSING_VALUE,
                                TXF_NULL_VALUE,
                                {TXF_ARRAY, TXF_LITERAL("[{\"@a\":1,\"a\":[2,null]},\"\"]")}};
    txf_arena arena = {0};
    txf_error error;
    const txf_xml *xml;
    if (txf_xml_parse(&xml, fuzz_bytes(data, size), &config, TXF_XML_PART, &arena, &error) == TXF_OK) {
        txf_json view = txf_xml_view(xml);
        txf_value whole = txf_json_get(&view, nullptr, 0, &arena);
        txf_bytes text;
        TXF_CHECK(txf_xml_set(&text, xml, nullptr, 0, whole, &arena, &error) == TXF_OK);
        TXF_CHECK(txf_bytes_equal(text, fuzz_bytes(data, size)));
        txf_xml_encode(&text, whole, &config, &arena, &error);
        for (size_t i = 0; i < TXF_COUNT(steps) * TXF_COUNT(values); i++) {
            txf_selector path[] = {steps[(size + i / 8) % TXF_COUNT(steps)], steps[i / TXF_COUNT(values)]};
            edit(xml, path + 1, 1, values[i % TXF_COUNT(values)], &arena);
            edit(xml, path, 2, values[i % TXF_COUNT(values)], &arena);
        }
        split(xml, steps[0], &arena);
    }
    txf_arena_free(&arena);
    return 0;
}
