/* Any message can be read, sent on and made a dead letter, and what is written is valid and keeps the body. */
#include "fuzz.h"
#include "resources/amqp/message.h"

static void send_again(const txf_record *record, txf_bytes body, txf_arena *arena) {
    txf_buffer out = {};
    txf_error error;
    txf_status status = txf_amqp_encode(&out, record, &(txf_amqp_stamp){TXF_AMQP_ARTEMIS, TXF_LITERAL("id")}, &error);
    TXF_CHECK(status == TXF_OK || (status == TXF_INVALID && !record->dead_letter));
    txf_amqp_message again = txf_amqp_parse(txf_buffer_bytes(&out));
    const char *kind;
    TXF_CHECK(status || (!again.malformed && txf_bytes_equal(txf_amqp_body(&again, &kind, arena), body)));
    txf_buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    txf_arena arena = {};
    const char *kind;
    txf_amqp_message message = txf_amqp_parse(fuzz_bytes(data, size));
    txf_bytes body = txf_amqp_body(&message, &kind, &arena);
    txf_amqp_earlier_deliveries(&message);
    txf_record record = {.topic = TXF_LITERAL("out"), .value = body, .headers = txf_amqp_headers(&message, 0, &arena)};
    send_again(&record, body, &arena);
    record = (txf_record){.topic = TXF_LITERAL("in-dlt"), .value = message.encoded, .dead_letter = true};
    send_again(&record, message.malformed ? message.encoded : body, &arena);
    txf_arena_free(&arena);
    return 0;
}
