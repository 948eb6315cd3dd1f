/* Everything that a flow file can name. The loader, the reference page and the JSON Schema all read these. */
#ifndef TXF_FLOW_CATALOG_H
#define TXF_FLOW_CATALOG_H

#include "flow/step.h"

/* Each list ends with NULL. */
extern const txf_resource_type *const txf_resource_types[];
extern const txf_input_type *const txf_local_input_types[];
extern const txf_step_type *const txf_step_types[];

enum { TXF_MAX_INPUT_TYPES = 16 };
size_t txf_all_input_types(const txf_input_type *out[TXF_MAX_INPUT_TYPES]); /* Each once. */

extern const txf_option txf_file_options[], txf_resource_options[], txf_flow_options[], txf_input_options[],
    txf_commit_options[];

/* For an option's `shape`. */
#define TXF_SCALAR "{\"type\": [\"string\", \"number\", \"boolean\", \"null\"]}"
#define TXF_REF(name) "{\"$ref\": \"#/definitions/" name "\"}"
#define TXF_LIST_OF(shape) "{\"type\": \"array\", \"items\": " shape "}"
#define TXF_MAP_OF(shape) "{\"type\": \"object\", \"additionalProperties\": " shape "}"
#define TXF_EITHER(a, b) "{\"anyOf\": [" a ", " b "]}"

#endif
