/* A polled table and txflow_poll, under the real poller. The messages are written in two lots, the second as soon as
 * the first has been deleted, and with the same ids. */
#ifndef SIM_FAKE_POLL_H
#define SIM_FAKE_POLL_H

#include "fake_query.h"
#include "store/poll/dialect.h"

extern const txf_poll_dialect fake_poll_dialect;

txf_input *fake_poll_open(txf_input_spec spec);

/* The poller makes its own statements, so these are known by how they start. False if it is none of them. */
bool fake_poll_execute(const query *q, const txf_statement *statement);

#endif
