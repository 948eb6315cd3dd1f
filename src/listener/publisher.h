/* The publisher is a listener like any other: its input is a journal, and the broker decides. */
#ifndef TXF_LISTENER_PUBLISHER_H
#define TXF_LISTENER_PUBLISHER_H

#include "listener/listener.h"

/* Fills `plan`, which must outlive the listener, and gives the set-up of a publisher for one of the flow's sinks. */
txf_listener_setup txf_publisher_setup(txf_plan *plan, const txf_plan *flow, const txf_sink *sink);

#endif
