/* Letters, and what became of them, for a person or as JSON. */
#include "app/repair/repair.h"

#include <time.h>

#include "base/text.h"

enum { LONGEST_EXCERPT = 200 };

static const char *format_time(int64_t milliseconds, txf_arena *arena) {
    char text[TXF_TIMESTAMP_SIZE] = "";
    struct tm fields;
    if (gmtime_r(&(time_t){milliseconds / 1000}, &fields))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &fields);
    return txf_arena_printf(arena, "%s.%03dZ", text, (int)(milliseconds % 1000));
}

/* Bytes that are not UTF-8 go under NAME_hex. */
static void add_member(txf_buffer *out, const char *name, txf_bytes bytes) {
    bool is_text = txf_utf8_valid(bytes);
    txf_buffer_printf(out, "%s\"%s%s\": ", out->data[out->size - 1] == '{' ? "" : ", ", name, is_text ? "" : "_hex");
    if (!bytes.data) {
        txf_buffer_add_text(out, "null");
    } else if (is_text) {
        txf_json_add_utf8(out, bytes);
    } else {
        txf_buffer_add_char(out, '"');
        txf_add_hex(out, bytes);
        txf_buffer_add_char(out, '"');
    }
}

static txf_bytes origin_of(txf_chosen *chosen, txf_arena *arena) {
    if (!chosen->mailbox->source)
        return txf_letter_header(&chosen->letter, "kafka_dlt-original-topic");
    return txf_original_meta(NULL, &(txf_message){.native = chosen}, TXF_LITERAL("id"), arena).text;
}

static void add_json(txf_buffer *out, txf_chosen *chosen, txf_arena *arena) {
    const txf_letter *letter = &chosen->letter;
    txf_buffer_add_char(out, '{');
    add_member(out, "id", txf_bytes_of(letter->id));
    add_member(out, "failed", txf_bytes_of(format_time(letter->failed, arena)));
    add_member(out, chosen->mailbox->source ? "message" : "output_to", origin_of(chosen, arena));
    add_member(out, "code", txf_letter_header(letter, TXF_LETTER_CODE));
    add_member(out, "error", txf_letter_header(letter, TXF_LETTER_ERROR));
    add_member(out, "key", letter->key);
    add_member(out, "body", letter->value);
    txf_buffer_add_text(out, ", \"headers\": [");
    txf_headers headers = txf_original_headers(NULL, &(txf_message){.native = chosen}, arena);
    for (size_t i = 0; i < headers.count; i++) {
        txf_buffer_add_text(out, i ? ", {" : "{");
        add_member(out, "name", headers.items[i].name);
        add_member(out, "value", headers.items[i].value);
        txf_buffer_add_char(out, '}');
    }
    txf_buffer_add_text(out, "]}");
}

static void add_line(txf_buffer *out, const char *label, txf_bytes text, size_t longest) {
    if (!text.data)
        return;
    txf_buffer_printf(out, "  %-8s ", label);
    txf_add_printable(out, (txf_bytes){text.data, TXF_MIN(text.size, longest)});
    txf_buffer_printf(out, text.size > longest ? "... (%zu bytes)\n" : "\n", text.size);
}

static void add_text(txf_buffer *out, txf_chosen *chosen, txf_arena *arena) {
    const txf_letter *letter = &chosen->letter;
    txf_buffer_printf(out, "%s  %s\n", letter->id, format_time(letter->failed, arena));
    add_line(out, chosen->mailbox->source ? "message" : "sent to", origin_of(chosen, arena), LONGEST_EXCERPT);
    add_line(out, "code", txf_letter_header(letter, TXF_LETTER_CODE), LONGEST_EXCERPT);
    add_line(out, "error", txf_letter_header(letter, TXF_LETTER_ERROR), SIZE_MAX);
    add_line(out, "key", letter->key, LONGEST_EXCERPT);
    add_line(out, "body", letter->value, LONGEST_EXCERPT);
}

static void write_out(txf_buffer *text, FILE *out) {
    fwrite(txf_buffer_bytes(text).data, 1, text->size, out);
    txf_buffer_free(text);
}

void txf_print_letters(const txf_choice *choice, bool json, FILE *out) {
    txf_arena arena = {};
    fputs(json ? "{\"letters\": [" : "", out);
    for (size_t i = 0; i < choice->letters.count; i++) {
        txf_buffer text = {};
        txf_buffer_add_text(&text, !json ? "" : i ? ",\n  " : "\n  ");
        (json ? add_json : add_text)(&text, &choice->letters.items[i], &arena);
        write_out(&text, out);
        txf_arena_reset(&arena);
    }
    txf_arena_free(&arena);
    if (json)
        fputs("\n]}\n", out);
    else
        fprintf(out, "Dead letters: %zu\n", choice->letters.count);
}

void txf_print_fates(const txf_choice *choice, const char *done, bool json, FILE *out) {
    const char *words[] = {[TXF_LETTER_WAITING] = "not reached",
                           [TXF_LETTER_CLOSED] = done,
                           [TXF_LETTER_FAILED] = "failed again",
                           [TXF_LETTER_GONE] = "closed meanwhile"};
    size_t counts[TXF_COUNT(words)] = {};
    txf_buffer text = {};
    txf_buffer_add_text(&text, json ? "{\"letters\": [" : "");
    for (size_t i = 0; i < choice->letters.count; i++) {
        const txf_chosen *each = &choice->letters.items[i];
        counts[each->fate]++;
        if (json) {
            txf_buffer_add_text(&text, i ? ",\n  {" : "\n  {");
            add_member(&text, "id", txf_bytes_of(each->letter.id));
            add_member(&text, "outcome", txf_bytes_of(words[each->fate]));
            add_member(&text, "code", txf_bytes_of(each->code));
            add_member(&text, "error", txf_bytes_of(each->error));
            txf_buffer_add_char(&text, '}');
        } else if (each->fate == TXF_LETTER_FAILED) {
            txf_buffer_printf(&text, "%s\n", each->letter.id);
            add_line(&text, "error", txf_bytes_of(each->error), SIZE_MAX);
        }
    }
    if (!json)
        txf_buffer_printf(&text, "Dead letters: %zu %s", counts[TXF_LETTER_CLOSED], done);
    for (size_t fate = 0; fate < TXF_COUNT(words) && !json; fate++)
        if (counts[fate] && fate != TXF_LETTER_CLOSED)
            txf_buffer_printf(&text, ", %zu %s", counts[fate], words[fate]);
    txf_buffer_add_text(&text, json ? "\n]}\n" : "\n");
    write_out(&text, out);
}
