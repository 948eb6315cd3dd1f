/* Files as a sink. A record's topic is the path, and its value the line. */
#ifndef TXF_RESOURCES_FILE_FILE_H
#define TXF_RESOURCES_FILE_FILE_H

#include "txn/resource.h"

extern const txf_resource_type txf_file_sink_type;

#endif
