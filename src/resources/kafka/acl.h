/* The ACLs that flows need, and the commands of Kafka's own tools that grant them. */
#ifndef TXF_RESOURCES_KAFKA_ACL_H
#define TXF_RESOURCES_KAFKA_ACL_H

#include "resources/kafka/admin.h"
#include "txn/demand.h"

#define TXF_ACL(operation) (1U << RD_KAFKA_ACL_OPERATION_##operation)

typedef enum txf_acl_kind { TXF_ACL_TOPIC, TXF_ACL_GROUP, TXF_ACL_TRANSACTIONAL_ID } txf_acl_kind;

typedef struct txf_acl {
    txf_acl_kind kind;
    const char *name;
    bool is_prefix;
    unsigned operations;
    bool is_made; /* By txflow, if the topic is missing. */
    bool dead_letters;
} txf_acl;

typedef TXF_LIST(txf_acl) txf_acls;

txf_acls txf_kafka_acls(const txf_demand *demand);

/* The results live in the demand's arena. */
const char *txf_acl_describe(const txf_acl *acl, txf_demand *demand);
const char *txf_acl_command(const txf_acl *acl, txf_demand *demand, txf_script *script);
const char *txf_kafka_tool(const char *name, txf_demand *demand, txf_script *script);
const char *txf_kafka_topic_command(const txf_acl *topic, txf_demand *demand, txf_script *script);

void txf_kafka_write_setup(txf_demand *demand, txf_script *script);

/* inspect.c */
void txf_kafka_inspect(txf_demand *demand, txf_findings *findings);

#endif
