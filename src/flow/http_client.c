#include "flow/http_client.h"

#include "base/memory.h"

struct curl_slist *txf_curl_list_headers(txf_headers headers, txf_arena *arena) {
    /* These two keep libcurl from adding its own. */
    struct curl_slist *list = curl_slist_append(curl_slist_append(NULL, "Expect:"), "Content-Type:");
    for (const txf_header *each = headers.items; each < headers.items + headers.count; each++)
        list = curl_slist_append(list, txf_arena_printf(arena, "%.*s%s%.*s", (int)each->name.size, each->name.data,
                                                        each->value.size ? ": " : ";", (int)each->value.size,
                                                        each->value.size ? each->value.data : ""));
    return list;
}

txf_reply txf_curl_reply(CURL *client, txf_bytes body, txf_arena *arena) {
    long status = 0;
    curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    TXF_LIST(txf_header) found = {};
    for (struct curl_header *each = nullptr; (each = curl_easy_nextheader(client, CURLH_HEADER, -1, each));)
        *TXF_APPEND(found) = (txf_header){txf_arena_copy(arena, txf_bytes_of(each->name)),
                                          txf_arena_copy(arena, txf_bytes_of(each->value))};
    txf_headers headers = {txf_arena_clone(arena, found.items, found.count * sizeof *found.items), found.count};
    free(found.items);
    return (txf_reply){(int)status, body, headers};
}
