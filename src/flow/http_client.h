/* Between txflow's headers and libcurl's. */
#ifndef TXF_FLOW_HTTP_CLIENT_H
#define TXF_FLOW_HTTP_CLIENT_H

#include <curl/curl.h>

#include "message/record.h"

struct curl_slist *txf_curl_list_headers(txf_headers headers, txf_arena *arena);

/* The status and the headers of the last answer, in the arena, with that body. */
txf_reply txf_curl_reply(CURL *client, txf_bytes body, txf_arena *arena);

#endif
