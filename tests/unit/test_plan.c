#include "base/buffer.h"
#include "testing.h"
#include "txn/plan.h"

static void resources_give_the_expected_plan(void **) {
    static const txf_resource_type database = {.role = TXF_DATABASE};
    static const txf_resource_type broker = {.role = TXF_BROKER};
    static const txf_resource_type preparing = {.role = TXF_DATABASE, .prepares = true};
    static const txf_resource_type manager = {.role = TXF_MANAGER, .prepares = true};
    txf_resource resources[] = {{"A", &database}, {"B", &database},  {"C", &broker},
                                {"D", &broker},   {"E", &preparing}, {"F", &preparing},
                                {"G", &manager},  {"H", &preparing}, {"I", &broker}};
    for (size_t i = 0; i < TXF_COUNT(resources); i++)
        resources[i].coordinated = resources[i].name[0] < 'H';
    txf_arena arena = {};
    /* The input and then what is written; and the decider, the sinks, the place of dead letters, and then
     * each branch after + and each resource that commits by itself after <. */
    static const char *const cases[][2] = {
        {"C", "C [C] C"}, {"CCC", "C [C] C"},   {"CA", "A [C] C"},    {"CDA", "A [DC] C"},     {"AC", "C [C] C"},
        {"A", "A [] A"},  {"AB", "B [] B"},     {"ACA", "A [C] A"},   {"CAB", NULL},           {"CD", NULL},
        {"ACD", NULL},    {"CEF", "E [C] C+F"}, {"CEA", "A [C] C+E"}, {"CEAB", NULL},          {"CEFE", "E [C] C+F"},
        {"CG", NULL},     {"CGA", "A [C] C+G"}, {"CH", "C [C] C<H"},  {"CHEF", "E [C] C+F<H"}, {"CI", "C [C] C<I"},
    };
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        const char *letters = cases[i][0];
        txf_write writes[3];
        txf_needs needs = {"flow", &resources[letters[0] - 'A'], writes, strlen(letters) - 1, true, .arena = &arena};
        for (size_t j = 0; j < needs.write_count; j++)
            writes[j] = (txf_write){&resources[letters[j + 1] - 'A'], "place"};
        txf_plan plan;
        txf_error error;
        assert_int_equal(txf_plan_make(&plan, &needs, &error), cases[i][1] ? TXF_OK : TXF_INVALID);
        if (!cases[i][1])
            continue;
        txf_buffer shown = {0};
        txf_buffer_printf(&shown, "%s [", plan.decider->name);
        for (size_t j = 0; j < plan.sink_count; j++)
            txf_buffer_add_text(&shown, plan.sinks[j].broker->name);
        txf_buffer_printf(&shown, "] %s", plan.dead_letters->name);
        for (size_t j = 0; j < plan.part_count; j++)
            txf_buffer_printf(&shown, "%c%s", j < plan.branch_count ? '+' : '<', plan.parts[j].decider->name);
        assert_string_equal(txf_buffer_text(&shown), cases[i][1]);
        txf_buffer_free(&shown);
    }
    txf_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(resources_give_the_expected_plan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
