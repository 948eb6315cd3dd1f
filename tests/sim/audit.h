/* Compares what the servers hold with the outcome of one transaction a message. */
#ifndef SIM_AUDIT_H
#define SIM_AUDIT_H

#include "scenario.h"

/* Appends a line for each difference. */
void sim_audit(sim_world *world, const sim_scenario *scenario, txf_buffer *violations);

#endif
