/* The inputs that belong to no resource. */
#ifndef TXF_INPUTS_INPUTS_H
#define TXF_INPUTS_INPUTS_H

#include "txn/resource.h"

extern const txf_input_type txf_timer_type, txf_files_type, txf_http_input_type;

#endif
