/* The SQL of `aggregate` on PostgreSQL. Its tables swing between empty and huge: see dialect.c. */
#include "store/groups/dialect.h"

#include "resources/postgres/driver.h"

#define CHOSEN "flow = $1 AND id = ANY ((SELECT $2::bytea[])::bytea[])"

/* An upsert always goes by the primary key. The index on `due` is partial, so that only `find_due` can use it. */
const txf_group_dialect txf_pg_group_dialect = {
    .lock_groups = {"INSERT INTO txflow_group (flow, id) SELECT $1::text, unnest($2::bytea[]) "
                    "ON CONFLICT (flow, id) DO UPDATE SET due = 0 WHERE false",
                    "tl"},
    .read_groups = {"SELECT id, closed::text, (due <= " TXF_PG_NOW_MS ")::integer::text, members::text, wanted::text, "
                    "  has_request::text, size::text FROM txflow_group WHERE " CHOSEN " AND due <> 0",
                    "tl", .plan_each_time = true, .binary_results = true},
    .save_group = {"INSERT INTO txflow_group AS g (flow, id, members, wanted, has_request, size, due) "
                   "VALUES ($1, $2, $3, $4, $5, $6, " TXF_PG_NOW_MS " + $7) ON CONFLICT (flow, id) DO UPDATE "
                   "SET members = $3, wanted = $4, has_request = $5, size = $6, "
                   "  due = CASE g.due WHEN 0 THEN excluded.due ELSE g.due END",
                   "tbttttt"},
    .close_groups = {"INSERT INTO txflow_group (flow, id, due) SELECT $1::text, unnest($2::bytea[]), " TXF_PG_NOW_MS
                     " + $3 ON CONFLICT (flow, id) DO UPDATE SET closed = 1, due = excluded.due",
                     "tlt"},
    .drop_groups = {"DELETE FROM txflow_group WHERE " CHOSEN, "tl", .plan_each_time = true},
    .find_due = {"SELECT id FROM (SELECT id FROM txflow_group WHERE flow = $1 AND closed = $2 AND due > 0 "
                 "  AND due <= (SELECT " TXF_PG_NOW_MS ") ORDER BY due LIMIT (SELECT $3::bigint)) oldest LIMIT $3",
                 "ttt", .plan_each_time = true, .binary_results = true},

    .read_members = {"SELECT id, number::text, member, key, value, headers FROM txflow_member WHERE " CHOSEN, "tl",
                     .plan_each_time = true, .binary_results = true},
    .add_member = {"INSERT INTO txflow_member (flow, id, number, member, key, value, headers) "
                   "VALUES ($1, $2, $3, $4, $5, $6, $7)",
                   "tbtbbbb"},
    .drop_members = {"DELETE FROM txflow_member WHERE " CHOSEN, "tl", .plan_each_time = true},
};
