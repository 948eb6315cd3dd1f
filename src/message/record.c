#include "message/record.h"

#include "base/text.h"

enum { LONGEST_NAME = 249 };

txf_status txf_validate_topic(txf_bytes name, txf_error *error) {
    bool legal = name.size > 0 && name.size <= LONGEST_NAME && !txf_is_one_of(name, ". ..");
    for (size_t i = 0; i < name.size && legal; i++)
        legal = txf_is_name_part(name.data[i]) || name.data[i] == '.' || name.data[i] == '-';
    if (legal)
        return TXF_OK;
    txf_error_set(error, TXF_INVALID, "topic", "\"%.*s\" cannot be the name of a topic or queue", TXF_SHOW(name));
    return txf_error_hint(error, "Use 1 to 249 letters, digits, dots, hyphens and underscores.");
}

const txf_header *txf_headers_find(txf_headers headers, txf_bytes name) {
    for (size_t i = headers.count; i-- > 0;)
        if (txf_bytes_equal(headers.items[i].name, name))
            return &headers.items[i];
    return NULL;
}

txf_headers txf_headers_without(txf_headers headers, txf_bytes name, txf_arena *arena) {
    if (!txf_headers_find(headers, name))
        return headers;
    txf_header *kept = txf_arena_take(arena, headers.count * sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; i < headers.count; i++)
        if (!txf_bytes_equal(headers.items[i].name, name))
            kept[count++] = headers.items[i];
    return (txf_headers){kept, count};
}

txf_headers txf_headers_append(txf_headers headers, txf_header header, txf_arena *arena) {
    txf_header *items = txf_arena_take(arena, (headers.count + 1) * sizeof *items);
    if (headers.count)
        memcpy(items, headers.items, headers.count * sizeof *items);
    items[headers.count] = header;
    return (txf_headers){items, headers.count + 1};
}

txf_headers txf_headers_copy(txf_headers headers, txf_arena *arena) {
    if (!headers.items || headers.count == 0)
        return (txf_headers){0};
    txf_header *items = txf_arena_take(arena, headers.count * sizeof *items);
    for (size_t i = 0; i < headers.count; i++) {
        txf_bytes name = headers.items[i].name.data ? headers.items[i].name : TXF_LITERAL("");
        items[i] = (txf_header){txf_arena_copy(arena, name), txf_arena_copy(arena, headers.items[i].value)};
    }
    return (txf_headers){items, headers.count};
}
