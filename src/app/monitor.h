/* Watches running flows: it measures on a thread of its own, and feeds the admin listener and a drain's progress bar.
 */
#ifndef TXF_APP_MONITOR_H
#define TXF_APP_MONITOR_H

#include "app/crew.h"

typedef struct txf_monitor txf_monitor;

/* To be called once the flows have been started. *out is NULL if nobody would look. */
txf_status txf_monitor_start(txf_monitor **out, txf_crew *crew, bool drains, txf_error *error);

/* These take NULL too. `stop` frees it, and is false if it is still in a call at `deadline`. */
void txf_monitor_show_progress(txf_monitor *monitor);
bool txf_monitor_stop(txf_monitor *monitor, txf_time deadline);

#endif
