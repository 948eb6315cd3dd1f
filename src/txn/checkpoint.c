#include "txn/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define PREFIX "txflow/"
#define VERSION "1"

void txf_bookmark_format(const txf_bookmark *bookmark, char out[TXF_BOOKMARK_SIZE]) {
    const txf_checkpoint *at = &bookmark->checkpoint;
    snprintf(out, TXF_BOOKMARK_SIZE,
             PREFIX VERSION " decider=%s origin=%s major=%" PRIu64 " minor=%" PRIu64 " attempts=%" PRIu32
                            " crashes=%" PRIu32 " deaths=%" PRIu32 " clean=%d",
             bookmark->decider, at->origin, at->position.major, at->position.minor, at->attempts, at->crashes,
             at->deaths, bookmark->clean);
}

static txf_bytes read_field(txf_reader *reader, const char *label) {
    if (!txf_bytes_is(txf_read_bytes(reader, strlen(label)), label))
        reader->overrun = true;
    const char *space = memchr(reader->rest.data, ' ', reader->rest.size);
    return txf_read_bytes(reader, space ? (size_t)(space - reader->rest.data) : reader->rest.size);
}

static void read_identity(txf_reader *reader, const char *label, char out[TXF_IDENTITY_SIZE]) {
    txf_bytes text = read_field(reader, label);
    reader->overrun |= text.size >= TXF_IDENTITY_SIZE;
    snprintf(out, TXF_IDENTITY_SIZE, "%.*s", (int)TXF_MIN(text.size, TXF_IDENTITY_SIZE - 1U), text.data);
}

static uint64_t read_number(txf_reader *reader, const char *label) {
    int64_t number = 0;
    reader->overrun |= !txf_parse_integer(read_field(reader, label), &number) || number < 0;
    return (uint64_t)number;
}

txf_status txf_bookmark_parse(txf_bookmark *out, txf_bytes text, txf_error *error) {
    if (!txf_bytes_start_with(text, TXF_LITERAL(PREFIX)))
        return TXF_OK;
    txf_reader reader = {.rest = text};
    txf_bookmark read = {.checkpoint.known = true};
    reader.overrun = !txf_bytes_is(read_field(&reader, PREFIX), VERSION);
    read_identity(&reader, " decider=", read.decider);
    read_identity(&reader, " origin=", read.checkpoint.origin);
    read.checkpoint.position.major = read_number(&reader, " major=");
    read.checkpoint.position.minor = read_number(&reader, " minor=");
    read.checkpoint.attempts = (uint32_t)read_number(&reader, " attempts=");
    read.checkpoint.crashes = (uint32_t)read_number(&reader, " crashes=");
    read.checkpoint.deaths = (uint32_t)read_number(&reader, " deaths=");
    read.clean = read_number(&reader, " clean=") != 0;
    if (reader.overrun || reader.rest.size) {
        txf_error_set(error, TXF_STOP, "", "cannot read the stored position \"%.*s\"", TXF_SHOW(text));
        return txf_error_hint(error, "A newer txflow may have written it. Run that version.");
    }
    *out = read;
    return TXF_OK;
}

static txf_status refuse_lost_state(const char *decider, const char *problem, txf_error *error) {
    bool marker = strcmp(decider, TXF_MARKER_DECIDER) == 0;
    txf_error_set(error, TXF_STOP, "", "the flow has run before, but its %s %s",
                  marker ? "marker on the state topic" : "position in txflow_position", problem);
    return txf_error_hint(error,
                          "%s has lost data, so going on could repeat or skip messages. See \"When txflow "
                          "stops\" in docs/guarantees.md.",
                          marker ? "Kafka" : "The database");
}

txf_status txf_checkpoint_choose(txf_checkpoint *out, const txf_checkpoint *stored, const txf_bookmark *bookmark,
                                 const char *decider, txf_error *error) {
    if (!bookmark->decider[0]) {
        *out = stored->known ? *stored : bookmark->checkpoint;
        return TXF_OK;
    }
    bool by_group = strcmp(bookmark->decider, TXF_GROUP_DECIDER) == 0;
    if (!by_group && strcmp(bookmark->decider, decider) == 0) {
        if (!stored->known)
            return refuse_lost_state(decider, "is missing", error);
        if (txf_position_compare(stored->position, bookmark->checkpoint.position) < 0)
            return refuse_lost_state(decider, "has moved back", error);
        *out = *stored;
        return TXF_OK;
    }
    if (!by_group && !bookmark->clean) {
        txf_error_set(error, TXF_STOP, "", "another decider (%s) holds this flow's position, and did not stop cleanly",
                      bookmark->decider);
        return txf_error_hint(error,
                              "If the flow's resources have changed, run the old file with --drain first. If "
                              "not, txflow's tables were lost: see \"When txflow stops\" in docs/guarantees.md.");
    }
    *out = bookmark->checkpoint;
    return TXF_OK;
}
