/* The SQL of `aggregate` on SQLite. A statement with a list is run for each of its items. */
#include "store/groups/dialect.h"

#include "resources/sqlite/driver.h"

const txf_group_dialect txf_sqlite_group_dialect = {
    .read_groups = {"SELECT id, closed, due <= txflow_now(), members, wanted, has_request, size FROM txflow_group "
                    "WHERE flow = $1 AND id = $2",
                    "tl"},
    .save_group = {"INSERT INTO txflow_group (flow, id, members, wanted, has_request, size, due) "
                   "VALUES ($1, $2, $3, $4, $5, $6, txflow_now() + $7) "
                   "ON CONFLICT DO UPDATE SET members = $3, wanted = $4, has_request = $5, size = $6",
                   "tbttttt"},
    .close_groups = {"INSERT INTO txflow_group (flow, id, closed, due) VALUES ($1, $2, 1, txflow_now() + $3) "
                     "ON CONFLICT DO UPDATE SET closed = 1, due = excluded.due",
                     "tlt"},
    .drop_groups = {"DELETE FROM txflow_group WHERE flow = $1 AND id = $2", "tl"},
    .find_due = {"SELECT id FROM txflow_group WHERE flow = $1 AND closed = $2 AND due <= (SELECT txflow_now()) "
                 "ORDER BY due LIMIT $3",
                 "ttt"},

    .read_members = {"SELECT id, number, member, key, value, headers FROM txflow_member WHERE flow = $1 AND id = $2",
                     "tl"},
    .add_member = {"INSERT INTO txflow_member VALUES ($1, $2, $3, $4, $5, $6, $7)", "tbtbbbb"},
    .drop_members = {"DELETE FROM txflow_member WHERE flow = $1 AND id = $2", "tl"},
};
