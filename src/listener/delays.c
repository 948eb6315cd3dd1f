#include "listener/internal.h"

#include "base/text.h"

#define MS TXF_MILLISECOND
enum { SAMPLE_EVERY = 128 }; /* Neighbours in a batch are about equally old. */

const txf_time txf_delay_bounds[TXF_DELAY_BOUNDS] = {2 * MS,     5 * MS,     10 * MS,     25 * MS,     50 * MS,
                                                     100 * MS,   250 * MS,   500 * MS,    1000 * MS,   2500 * MS,
                                                     10000 * MS, 60000 * MS, 600000 * MS, 3600000 * MS};

void txf_note_delays(txf_listener *listener, size_t end) {
    const txf_input *input = listener->input;
    txf_delays *delays = &listener->status.delays;
    txf_time since_taken = txf_now(listener->host) - listener->taken_at;
    int64_t now = input->partitioned ? txf_wall_milliseconds() : 0;
    for (size_t first = listener->next; first < end; first += SAMPLE_EVERY) {
        uint64_t count = 0;
        for (size_t i = first; i < TXF_MIN(first + SAMPLE_EVERY, end); i++)
            count += txf_message_at(listener, i)->lane->running;
        int64_t written = 0;
        if (input->partitioned)
            txf_parse_integer(
                input->ops
                    ->meta(input, txf_message_at(listener, first), TXF_LITERAL("timestamp"), &listener->batch.arena)
                    .text,
                &written);
        txf_time delay = written > 0 && written < now ? TXF_MAX((now - written) * MS, since_taken) : since_taken;
        size_t bucket = 0;
        while (bucket < TXF_DELAY_BOUNDS && delay > txf_delay_bounds[bucket])
            bucket++;
        delays->counts[bucket] += count;
        delays->milliseconds += count * (uint64_t)delay / MS;
    }
}
