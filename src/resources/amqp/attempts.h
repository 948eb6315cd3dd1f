/* With no database, the attempts of the message that is being retried are kept in a queue beside its own. The broker's
 * own count would serve, if the broker did not discard by it. */
#ifndef TXF_RESOURCES_AMQP_ATTEMPTS_H
#define TXF_RESOURCES_AMQP_ATTEMPTS_H

#include "resources/amqp/producer.h"

#define TXF_AMQP_STATE_PREFIX "txflow-state-"

/* Each gives TXF_BLOCKED if the broker refuses that queue. Loading sets only the attempts and the origin. */
txf_status txf_amqp_load_attempts(txf_amqp_producer *producer, const char *queue, txf_checkpoint *out,
                                  txf_error *error);
txf_status txf_amqp_store_attempts(txf_amqp_producer *producer, const char *queue, const txf_checkpoint *checkpoint,
                                   txf_error *error);

#endif
