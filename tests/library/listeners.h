/* The program behind tests/system/test_library_*.py's listeners. It reports what it sees in lines that start with ">".
 */
#ifndef TXFLOW_TESTS_LISTENERS_H
#define TXFLOW_TESTS_LISTENERS_H

#include <txflow/txflow.h>

/* Registers a scenario's functions. */
typedef txf_status scenario(txf_app *app, txf_error *error);
scenario handle_records, handle_with_hook, handle_batches, adapt_batches, adapt_and_recover, read_feed, misuse;

/* Stores and sends the event, and then does what its field `do` says. Its argument is the app. */
txf_event_handler obey;
/* Stores the event's number and its error's code in the table `recovered`. */
txf_event_handler recover;

[[gnu::format(printf, 1, 2)]] void report(const char *format, ...);

/* 0 if it is missing. */
long number_at(txf_event *event, const char *path);
bool text_is(txf_event *event, const char *path, const char *text);

/* Whether the test has created the file $MENDED, which ends the faults that wait for it. */
bool is_mended(void);

#endif
