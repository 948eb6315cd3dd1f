/* Runs instances of txflow's real engine over the fakes, on one thread, a turn at a time. */
#ifndef SIM_CLUSTER_H
#define SIM_CLUSTER_H

#include "scenario.h"

/* Runs the scenario until it has drained, stops it, drains it once more with a new instance, and audits the servers.
 * Appends a line for each violation, and gives the number of calls that faults could have struck. */
size_t sim_run(const sim_scenario *scenario, bool traced, txf_buffer *violations);

#endif
