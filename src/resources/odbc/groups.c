/* The SQL of `aggregate` on MariaDB. As in dialect.c, what writes is held to its index. */
#include "store/groups/dialect.h"

#include "resources/odbc/driver.h"

#define IDS TXF_MARIADB_ITEMS("$2", "varchar(512)")
#define CHOSEN(table) IDS " STRAIGHT_JOIN " table " t FORCE INDEX (PRIMARY) ON flow = $1 AND id = UNHEX(hex)"

const txf_group_dialect txf_mariadb_group_dialect = {
    .lock_groups = {"INSERT INTO txflow_group (flow, id) SELECT $1, UNHEX(hex) FROM " IDS " ORDER BY place "
                    "ON DUPLICATE KEY UPDATE due = due",
                    "tl"},
    .read_groups = {"SELECT id, closed, due <= " TXF_MARIADB_NOW_MS ", members, wanted, has_request, size "
                    "FROM " CHOSEN("txflow_group") " WHERE due <> 0",
                    "tl"},
    /* The row is there, since it has been locked. As an insert, it is sent in bulk. */
    .save_group = {"INSERT INTO txflow_group (flow, id, members, wanted, has_request, size, due) "
                   "VALUES ($1, $2, $3, $4, $5, $6, $7) ON DUPLICATE KEY UPDATE members = VALUES(members), "
                   "  wanted = VALUES(wanted), has_request = VALUES(has_request), size = VALUES(size), "
                   "  due = IF(due = 0, " TXF_MARIADB_NOW_MS " + VALUES(due), due)",
                   "tbttttt"},
    .close_groups = {"UPDATE " CHOSEN("txflow_group") " SET closed = 1, due = " TXF_MARIADB_NOW_MS
                                                      " + CAST($3 AS SIGNED)",
                     "tlt"},
    .drop_groups = {"DELETE t FROM " CHOSEN("txflow_group"), "tl"},
    .find_due = {"SELECT id FROM txflow_group FORCE INDEX (due) WHERE flow = $1 AND closed = CAST($2 AS SIGNED) "
                 "AND due <= " TXF_MARIADB_NOW_MS " ORDER BY due LIMIT $3",
                 "ttt"},

    .read_members = {"SELECT id, number, member, `key`, value, headers FROM " CHOSEN("txflow_member"), "tl"},
    .add_member = {"INSERT INTO txflow_member VALUES ($1, $2, $3, $4, $5, $6, $7)", "tbtbbbb"},
    .drop_members = {"DELETE t FROM " CHOSEN("txflow_member"), "tl"},
};
