#include "audit.h"

#include "base/map.h"

enum { DEATHS_THAT_CONVICT = 3 };

/* For each lane, in order, with a space after each item. */
typedef struct outcome {
    const char *rows[FAKE_LANES], *branch_rows[FAKE_LANES], *output[FAKE_LANES], *dead_letters[FAKE_LANES];
} outcome;

typedef struct audit {
    sim_world *world;
    const sim_scenario *scenario;
    outcome found, expected;
    txf_map ids; /* That the expected outcome has claimed. */
    txf_buffer *violations;
} audit;

static const char *text_of(const char *list) {
    return list ? list : "";
}

static void add(audit *self, const char *lists[FAKE_LANES], txf_bytes item, const char *separator, txf_bytes suffix) {
    size_t lane = item.size && item.data[BODY_LANE] == '1';
    lists[lane] = txf_arena_printf(&self->world->arena, "%s%.*s%s%.*s ", text_of(lists[lane]), TXF_SHOW(item),
                                   separator, TXF_SHOW(suffix));
}

static void observe_database(audit *self) {
    const fake_rows *rows = &self->world->tables.rows;
    size_t journal_rows = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const fake_row *row = rows->items[i];
        if (row->key.table == TABLE_USER)
            add(self, self->found.rows, row->value, "", TXF_NULL_BYTES);
        if (row->key.table == TABLE_DEAD_LETTER)
            add(self, self->found.dead_letters, row->value, "!", row->note);
        if (row->key.table == TABLE_DECISION && !row->deleted)
            txf_buffer_add_text(self->violations, "a decision has been left\n");
        /* A trim leaves one row, emptied. */
        if (row->key.table == TABLE_JOURNAL && !row->deleted && (++journal_rows > 1 || row->value.data))
            txf_buffer_printf(self->violations, "row %d is still in the journal\n", (int)row->key.seq);
    }
}

static void observe_branch(audit *self) {
    const fake_tables *tables = &self->world->branch_tables;
    for (size_t i = 0; i < tables->rows.count; i++)
        add(self, self->found.branch_rows, tables->rows.items[i]->value, "", TXF_NULL_BYTES);
    for (size_t i = 0; i < tables->backends.count; i++)
        if (tables->backends.items[i]->prepared_as.gid[0])
            txf_buffer_add_text(self->violations, "a branch is still prepared\n");
}

static void check_row_came_first(audit *self, const fake_rows *rows, const fake_record *record) {
    for (size_t i = 0; i < rows->count; i++) {
        const fake_row *row = rows->items[i];
        if (row->key.table == TABLE_USER && txf_bytes_equal(row->value, record->value) &&
            row->committed_at > record->committed_at)
            txf_buffer_printf(self->violations, "%.*s was published before its row\n", TXF_SHOW(record->value));
    }
}

static void observe_broker(audit *self) {
    for (size_t i = 0; i < self->world->broker.log.count; i++) {
        const fake_record *record = &self->world->broker.log.items[i];
        if (txf_bytes_is(record->topic, SIM_OUTPUT_TOPIC))
            add(self, self->found.output, record->value, "", TXF_NULL_BYTES);
        else
            add(self, self->found.dead_letters, record->value, "!", record->code);
        check_row_came_first(self, &self->world->tables.rows, record);
        check_row_came_first(self, &self->world->branch_tables.rows, record);
    }
}

static bool was_found(audit *self, const char *const lists[FAKE_LANES], txf_bytes body, const char *suffix) {
    return strstr(text_of(lists[body.data[BODY_LANE] - '0']),
                  txf_arena_printf(&self->world->arena, "%s%s", body.data, suffix)) != NULL;
}

/* The code with which a message must fail for good, or NULL. */
static const char *fate_of(audit *self, txf_bytes body, bool key_is_taken) {
    const sim_shape *shape = self->scenario->shape;
    switch (body.data[BODY_KIND]) {
    case MESSAGE_FAILS:
        return txf_arena_printf(&self->world->arena, "attempt%d", SIM_ATTEMPTS);
    case MESSAGE_INVALID:
        return "invalid";
    case MESSAGE_TOO_LARGE:
        return shape->to_topic ? "too-large" : NULL;
    case MESSAGE_FAILS_AT_COMMIT:
        return shape->to_database ? "23503" : "refused";
    case MESSAGE_UNIQUE:
        return shape->to_database && key_is_taken ? "23505" : NULL;
    default:
        return NULL;
    }
}

static void expect_effects(audit *self, txf_bytes body, const char *separator, const char *suffix) {
    if (self->scenario->shape->to_database)
        add(self, self->expected.rows, body, separator, txf_bytes_of(suffix));
    if (self->scenario->shape->to_topic)
        add(self, self->expected.output, body, separator, txf_bytes_of(suffix));
}

static void expect_message(audit *self, txf_bytes body, bool *key_is_taken) {
    char kind = body.data[BODY_KIND];
    /* Any message that was alone in flight at three deaths looks guilty. */
    bool framed = self->world->apparent_deaths >= DEATHS_THAT_CONVICT &&
                  was_found(self, self->found.dead_letters, body, "!crash");
    if (kind == MESSAGE_KILLS || framed) {
        add(self, self->expected.dead_letters, body, "!", TXF_LITERAL("crash"));
        return;
    }
    txf_bytes id = sim_message_id(body, &self->world->arena);
    if (self->scenario->shape->to_database && txf_map_get(&self->ids, id))
        return;
    const char *code = fate_of(self, body, *key_is_taken);
    if (!code) {
        expect_effects(self, body, "@", kind == MESSAGE_FAILS_TWICE ? "3" : "1");
        txf_map_put(&self->ids, id, self);
        *key_is_taken |= kind == MESSAGE_UNIQUE;
    } else if (self->scenario->failure_steps && kind != MESSAGE_INVALID) {
        expect_effects(self, body, "!", code);
    } else {
        add(self, self->expected.dead_letters, body, "!", txf_bytes_of(code));
    }
}

/* Lanes affect each other only through the shared id. Either may claim it, so the one that did goes first. */
static void expect(audit *self) {
    const fake_input *input = self->world->input;
    size_t first_lane = strchr(text_of(self->found.rows[1]), MESSAGE_SHARED) != NULL;
    for (size_t i = 0; i < FAKE_LANES; i++) {
        size_t lane = (first_lane + i) % FAKE_LANES;
        bool key_is_taken = false;
        for (size_t offset = 0; offset < input->lengths[lane]; offset++)
            if (input->bodies[lane][offset].data)
                expect_message(self, input->bodies[lane][offset], &key_is_taken);
    }
}

static void compare(audit *self, const char *what, const char *found, const char *expected) {
    if (strcmp(text_of(found), text_of(expected)) != 0)
        txf_buffer_printf(self->violations, "%s: found [ %s], expected [ %s]\n", what, text_of(found),
                          text_of(expected));
}

void sim_audit(sim_world *world, const sim_scenario *scenario, txf_buffer *violations) {
    audit self = {.world = world, .scenario = scenario, .violations = violations};
    observe_database(&self);
    observe_branch(&self);
    observe_broker(&self);
    expect(&self);
    for (size_t lane = 0; lane < FAKE_LANES; lane++) {
        compare(&self, "rows", self.found.rows[lane], self.expected.rows[lane]);
        if (scenario->shape->to_branch)
            compare(&self, "the branch's rows", self.found.branch_rows[lane], self.expected.rows[lane]);
        compare(&self, "output", self.found.output[lane], self.expected.output[lane]);
        compare(&self, "dead letters", self.found.dead_letters[lane], self.expected.dead_letters[lane]);
    }
    txf_map_free(&self.ids);
}
