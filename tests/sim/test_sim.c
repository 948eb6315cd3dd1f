/* For every call into the fakes and every fault, the outcome must be that of one transaction a message.
 *
 *   test_sim [PATTERN]    runs the tests whose names match
 *   SIM_TRACE=1           prints every call of a run that fails, with txflow's log
 *   SIM_SEEDS=N           sets the number of random runs
 */
#include "cluster.h"
#include "random.h"
#include "testing.h"

enum { DEFAULT_SEEDS = 2000, MOST_REPORTS = 3 };

enum {
    TOPIC_TO_BOTH,
    TOPIC_TO_TOPIC,
    LANE_TO_TOPIC,
    LANE_TO_DATABASE,
    LANE_TO_BOTH,
    POLL_TO_TOPIC,
    POLL_TO_DATABASE,
    TWO_PHASE
};

static const sim_shape shapes[] = {
    [TOPIC_TO_BOTH] = {"topic to database and topic", .from_topic = true, .to_database = true, .to_topic = true},
    [TOPIC_TO_TOPIC] = {"topic to topic", .from_topic = true, .to_topic = true},
    [LANE_TO_TOPIC] = {"one lane to topic", .to_topic = true},
    [LANE_TO_DATABASE] = {"one lane to database", .to_database = true},
    [LANE_TO_BOTH] = {"one lane to database and topic", .to_database = true, .to_topic = true},
    [POLL_TO_TOPIC] = {"polled table to topic", .to_topic = true, .polled = true},
    [POLL_TO_DATABASE] = {"polled table to database", .to_database = true, .polled = true},
    [TWO_PHASE] = {"topic to two databases and a topic", .from_topic = true, .to_database = true, .to_topic = true,
                   .to_branch = true},
};

typedef struct tally {
    size_t runs, failures;
    bool quiet;
} tally;

static size_t run(const sim_scenario *scenario, tally *counts) {
    txf_buffer violations = {0};
    size_t calls = sim_run(scenario, false, &violations);
    counts->runs++;
    if (violations.size && ++counts->failures <= MOST_REPORTS && !counts->quiet) {
        sim_describe(&violations, scenario);
        fprintf(stderr, "%s\n\n", txf_buffer_text(&violations));
        violations.size = 0;
        if (getenv("SIM_TRACE") && counts->failures == 1)
            sim_run(scenario, true, &violations);
    }
    txf_buffer_free(&violations);
    return calls;
}

static void strike_every_call(sim_scenario scenario, sim_fault fault, tally *counts) {
    size_t calls = run(&scenario, counts);
    for (size_t call = 1; call <= calls; call++) {
        scenario.strikes[0] = (sim_strike){call, fault};
        run(&scenario, counts);
    }
}

static void conclude(const tally *counts) {
    print_message("%zu runs\n", counts->runs);
    require(counts->runs > 0 && counts->failures == 0, "%zu of %zu runs broke a promise", counts->failures,
            counts->runs);
}

static void withstand_every_fault(sim_scenario scenario) {
    tally counts = {0};
    scenario.instances = TXF_MAX(scenario.instances, 1U);
    scenario.batch_size = 4;
    for (sim_fault fault = 0; fault < FAULT_COUNT; fault++)
        strike_every_call(scenario, fault, &counts);
    conclude(&counts);
}

/* Each state is a shape. */
static void good_messages_on_two_instances(void **state) {
    withstand_every_fault((sim_scenario){*state, {".S.R._", "S_."}, .instances = 2});
}

static void failing_messages(void **state) {
    withstand_every_fault((sim_scenario){*state, {".f.FRI.", "SL"}});
}

static void messages_that_servers_refuse(void **state) {
    withstand_every_fault((sim_scenario){*state, {"U.C.UI", "."}, .failure_steps = true});
}

static void a_message_that_kills(void **state) {
    withstand_every_fault((sim_scenario){*state, {".K.", "."}});
}

static void suspects_that_are_innocent(void **state) {
    withstand_every_fault((sim_scenario){*state, {"f.", "."}, .earlier_crashes = 2});
}

static sim_scenario random_scenario(uint64_t seed) {
    static const char kinds[] = "........._FfILCURRS";
    uint64_t state = seed;
    sim_scenario scenario = {.shape = &RANDOM_ITEM(&state, shapes), .seed = seed};
    scenario.instances = 1 + (unsigned)random_below(&state, 3);
    scenario.earlier_crashes = (unsigned)random_below(&state, 3);
    scenario.failure_steps = random_below(&state, 4) == 0;
    scenario.batch_size = 1 + (int64_t)random_below(&state, 8);
    for (size_t lane = 0; lane < FAKE_LANES; lane++)
        for (size_t i = 0, length = 1 + random_below(&state, 12); i < length; i++)
            scenario.lanes[lane][i] = kinds[random_below(&state, sizeof kinds - 1)];
    if (random_below(&state, 5) == 0)
        scenario.lanes[0][random_below(&state, strlen(scenario.lanes[0]))] = MESSAGE_KILLS;
    /* Faults that come close together strike the recovery from the one before. */
    size_t call = random_below(&state, 150);
    for (size_t i = 0, count = 2 + random_below(&state, SIM_MOST_STRIKES - 1); i < count; i++) {
        call += 1 + random_below(&state, 40);
        scenario.strikes[i] = (sim_strike){call, (sim_fault)random_below(&state, FAULT_COUNT)};
    }
    return scenario;
}

static void random_runs_with_several_faults(void **) {
    const char *wanted = getenv("SIM_SEEDS");
    tally counts = {0};
    for (uint64_t seed = 1, last = wanted ? strtoull(wanted, NULL, 10) : DEFAULT_SEEDS; seed <= last; seed++) {
        sim_scenario scenario = random_scenario(seed);
        run(&scenario, &counts);
    }
    conclude(&counts);
}

static void audit_notices_a_missing_fence(void **) {
    static const struct {
        size_t shape;
        sim_fence fence;
    } cases[] = {
        {TOPIC_TO_BOTH, FENCE_POSITION}, {TOPIC_TO_BOTH, FENCE_PRODUCER},    {TOPIC_TO_TOPIC, FENCE_GENERATION},
        {LANE_TO_TOPIC, FENCE_PRODUCER}, {LANE_TO_DATABASE, FENCE_POSITION}, {POLL_TO_TOPIC, FENCE_POLL},
        {TWO_PHASE, FENCE_DECISION},
    };
    for (size_t i = 0; i < TXF_COUNT(cases); i++) {
        /* Dedupe would hide a good message that ran twice, but not a dead letter. */
        sim_scenario scenario = {&shapes[cases[i].shape], {".I.", "."}, .instances = 1, .batch_size = 4};
        tally fenced = {0};
        sim_fault fault = cases[i].fence == FENCE_DECISION ? FAULT_STALL : FAULT_LONG_FREEZE;
        strike_every_call(scenario, fault, &fenced);
        assert_int_equal(fenced.failures, 0);

        tally unfenced = {.quiet = true};
        scenario.missing_fence = cases[i].fence;
        strike_every_call(scenario, fault, &unfenced);
        require(unfenced.failures > 0, "%s passed without fence %d", scenario.shape->name, cases[i].fence);
    }
}

#define ON_SHAPE(prefix, shape, test) {prefix "/" #test, test, NULL, NULL, (void *)&shapes[shape]}
#define SWEEPS(prefix, shape)                                                                                          \
    ON_SHAPE(prefix, shape, good_messages_on_two_instances), ON_SHAPE(prefix, shape, failing_messages),                \
        ON_SHAPE(prefix, shape, messages_that_servers_refuse), ON_SHAPE(prefix, shape, a_message_that_kills),          \
        ON_SHAPE(prefix, shape, suspects_that_are_innocent)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        SWEEPS("topic_to_both", TOPIC_TO_BOTH),
        SWEEPS("topic_to_topic", TOPIC_TO_TOPIC),
        SWEEPS("lane_to_topic", LANE_TO_TOPIC),
        SWEEPS("lane_to_database", LANE_TO_DATABASE),
        SWEEPS("poll_to_topic", POLL_TO_TOPIC),
        SWEEPS("poll_to_database", POLL_TO_DATABASE),
        ON_SHAPE("two_phase", TWO_PHASE, good_messages_on_two_instances),
        ON_SHAPE("two_phase", TWO_PHASE, messages_that_servers_refuse),
        cmocka_unit_test(random_runs_with_several_faults),
        cmocka_unit_test(audit_notices_a_missing_fence),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
