/* Test cases for a flow file. See docs/testing-flows.md. */
#ifndef TXFLOW_TEST_H
#define TXFLOW_TEST_H

#include <stdbool.h>
#include <stdio.h>

#include <txflow/error.h>

TXF_BEGIN_DECLARATIONS

typedef struct txf_test_options {
    const char *file, *cases;
    const char *postgres; /**< A server on which databases may be created and dropped. May be NULL. */
    const char *only;     /**< Runs the cases with this in their name. May be NULL. */
    bool crash;           /**< Runs each case again for each commit step, and kills the flows there. */
} txf_test_options;

/** Writes each case's result. TXF_FAILED means that one has failed. It forks, and holds SIGINT and SIGTERM back until
 *  it has cleaned up, so the program must have no other thread. */
TXF_API txf_status txf_test_flows(const txf_test_options *options, FILE *out, txf_error *error);

TXF_END_DECLARATIONS

#endif
