#include "flow/step.h"

static const txf_option options[] = {
    {.key = "rethrow", .type = TXF_OPTION_FLAG, .doc = "In a catch or failure steps: fails with the same error."},
    {0},
};

static txf_status finish(void *, txf_loader *loader, const txf_node *node, txf_error *error) {
    return loader->has_error ? TXF_OK
                             : txf_refuse(error, node, "Use it in a catch, or use throw.", "there is no error here");
}

static txf_status run(const void *, txf_frame *frame, txf_error *error) {
    *error = *frame->error;
    return error->status;
}

const txf_step_type txf_rethrow_step = {options, 0, finish, run, .is_word = true};
