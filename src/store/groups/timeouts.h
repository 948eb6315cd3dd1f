/* The input of the groups whose time is up: a queue table that its own reader fills. A group closes in the transaction
 * that queues it, and from there on it is a message like any other. */
#ifndef TXF_STORE_GROUPS_TIMEOUTS_H
#define TXF_STORE_GROUPS_TIMEOUTS_H

#include "store/groups/group.h"

#define TXF_TIMEOUTS_PREFIX "txflow-timeouts-"

extern const txf_input_type txf_timeouts_type; /* Its config is a txf_group_rules. */

#endif
