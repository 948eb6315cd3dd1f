/* Fills structs from maps, as their tables of options say. */
#include "flow/loader.h"

#include <inttypes.h>

#include "base/text.h"
#include "flow/sql_text.h"
#include "flow/step.h"

typedef struct unit {
    const char *name;
    int64_t size;
} unit;

static const unit no_units[] = {{"", 1}, {0}};
static const unit sizes[] = {{"", 1},          {"B", 1},         {"KB", 1 << 10},
                             {"KiB", 1 << 10}, {"MB", 1 << 20},  {"MiB", 1 << 20},
                             {"GB", 1 << 30},  {"GiB", 1 << 30}, {0}};
static const unit durations[] = {{"ms", TXF_MILLISECOND},  {"s", TXF_SECOND},         {"m", 60 * TXF_SECOND},
                                 {"h", 3600 * TXF_SECOND}, {"d", 86400 * TXF_SECOND}, {0}};

txf_status txf_refuse_name(const txf_node *node, txf_bytes name, const char *kind, const char *names,
                           txf_error *error) {
    txf_nearest nearest = {.wanted = name};
    txf_nearest_offer_words(&nearest, names);
    txf_error_set(error, TXF_INVALID, "", "unknown %s \"%.*s\"", kind, TXF_SHOW(name));
    txf_buffer listed = {0};
    for (const char *at = names; *at; at++)
        txf_buffer_add(&listed, *at != ' ' ? (txf_bytes){at, 1} : txf_bytes_of(at[1] ? ", " : ""));
    if (txf_nearest_is_close(&nearest))
        txf_error_hint(error, "Did you mean \"%.*s\"?", TXF_SHOW(nearest.best));
    else if (listed.size)
        txf_error_hint(error, "Use one of: %s.", txf_buffer_text(&listed));
    txf_buffer_free(&listed);
    txf_error_place(error, node->place);
    return TXF_INVALID;
}

txf_status txf_refuse_keys(const txf_node *map, const char *kind, const char *names, txf_error *error) {
    const txf_node *blamed = map;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < map->count; i++) {
        txf_nearest nearest = {.wanted = txf_bytes_of(map->keys[i]->text)};
        txf_nearest_offer_words(&nearest, names);
        if (i == 0 || (nearest.distance < least && nearest.distance <= 2)) {
            blamed = map->keys[i];
            least = nearest.distance;
        }
    }
    return txf_refuse_name(blamed, txf_bytes_of(map->count ? blamed->text : ""), kind, names, error);
}

static bool parse_quantity(const char *text, const unit *units, int64_t *out) {
    size_t digits = strspn(text, "0123456789.");
    const char *suffix = text + digits + strspn(text + digits, " ");
    char *end = NULL;
    double amount = strtod(text, &end);
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): each table ends with a row that has no name.
    for (; units->name && digits && end == text + digits; units++) {
        if (strcmp(suffix, units->name) == 0 && amount * (double)units->size < 1e15) {
            *out = (int64_t)(amount * (double)units->size + 0.5);
            return units->size > 1 || !memchr(text, '.', digits);
        }
    }
    return false;
}

static txf_status load_quantity(const txf_option *option, const txf_node *node, const char *text, int64_t *out,
                                txf_error *error) {
    bool duration = option->type == TXF_OPTION_DURATION;
    bool size = option->type == TXF_OPTION_SIZE;
    if (!parse_quantity(text, duration ? durations : size ? sizes : no_units, out))
        return txf_refuse(error, node,
                          duration ? "Write a duration with its unit, as in 100ms, 5s, 2m, 1h or 30d."
                          : size   ? "Write a size, as in 65536, 512KB or 8MB."
                                   : "Write a whole number, in digits only.",
                          "\"%s\" is not valid for %s", text, option->key);
    if (option->most && (*out < option->least || *out > option->most))
        return txf_refuse(error, node, "Change it.", "%s must be from %" PRId64 " to %" PRId64 "%s", option->key,
                          option->least / (duration ? TXF_MILLISECOND : 1),
                          option->most / (duration ? TXF_MILLISECOND : 1), duration ? " ms" : "");
    return TXF_OK;
}

static txf_status load_choice(const txf_option *option, const char *choices, const txf_node *node, const char *text,
                              int *out, txf_error *error) {
    *out = 0;
    for (const char *at = choices; *at; ++*out) {
        size_t size = strcspn(at, " ");
        if (txf_bytes_is((txf_bytes){at, size}, text))
            return TXF_OK;
        at += size + (at[size] == ' ');
    }
    return txf_refuse_name(node, txf_bytes_of(text), option->key, choices, error);
}

static txf_status load_scalar(const txf_option *option, const txf_node *node, const char *text, void *field,
                              txf_error *error) {
    if (!text[0])
        return txf_refuse(error, node, "Give it a value, or remove it.", "%s is empty", option->key);
    int choice = 0;
    switch (option->type) {
    case TXF_OPTION_TEXT:
    case TXF_OPTION_WORDS:
        *(const char **)field = text;
        return TXF_OK;
    case TXF_OPTION_CHOICE:
        return load_choice(option, option->choices, node, text, field, error);
    case TXF_OPTION_SWITCH:
        TXF_RETURN_ON_ERROR(load_choice(option, "false true False True FALSE TRUE", node, text, &choice, error));
        *(bool *)field = choice % 2;
        return TXF_OK;
    default:
        return load_quantity(option, node, text, field, error);
    }
}

static txf_status load_words(txf_loader *loader, const txf_option *option, const txf_node *list, const char **out,
                             txf_error *error) {
    txf_buffer words = {0};
    txf_status status = TXF_OK;
    for (size_t i = 0; i < list->count && status == TXF_OK; i++) {
        const char *word = "";
        status = txf_load_text(loader, list->items[i], option->key, &word, error);
        txf_buffer_printf(&words, "%s%s", i ? " " : "", word);
    }
    *out = txf_buffer_finish(&words, loader->arena).data;
    return status == TXF_OK && option->required ? load_scalar(option, list, *out, (void *)out, error) : status;
}

static txf_status load_pairs(txf_loader *loader, const txf_option *option, const txf_node *map, txf_pairs *out,
                             txf_error *error) {
    TXF_RETURN_ON_ERROR(txf_node_expect(map, TXF_NODE_MAP, option->key, error));
    txf_pair *items = txf_arena_take(loader->arena, map->count * sizeof *items);
    for (size_t i = 0; i < map->count; i++) {
        items[i] = (txf_pair){.name = map->keys[i]->text, .place = map->keys[i]->place};
        TXF_RETURN_ON_ERROR(txf_load_text(loader, map->items[i], items[i].name, &items[i].value, error));
    }
    *out = (txf_pairs){items, map->count};
    return TXF_OK;
}

static txf_status load_option(txf_loader *loader, const txf_option *option, const txf_node *node, void *target,
                              txf_error *error) {
    void *field = (char *)target + option->offset;
    if (option->members && (option->type == TXF_OPTION_GROUP || node->kind == TXF_NODE_MAP)) {
        if (option->type == TXF_OPTION_SWITCH)
            *(bool *)field = true;
        return txf_load_options(loader, node, option->key, &(txf_section){option->members, target}, 1, error);
    }
    if (option->type == TXF_OPTION_WORDS && node->kind == TXF_NODE_LIST)
        return load_words(loader, option, node, field, error);
    const char *text = NULL;
    switch (option->type) {
    case TXF_OPTION_NODE:
        *(const txf_node **)field = node;
        return TXF_OK;
    case TXF_OPTION_FLAG:
        if (node->kind != TXF_NODE_SCALAR || (node->text[0] && strcmp(node->text, "true") != 0))
            return txf_refuse(error, node, "For a condition, put it under an if.", "%s takes no value", option->key);
        return TXF_OK;
    case TXF_OPTION_NAME:
        return TXF_OK;
    case TXF_OPTION_EXPRESSIONS:
        return txf_load_expressions(loader, node, option->key, field, error);
    case TXF_OPTION_TARGET:
        return txf_load_target(loader, node, field, error);
    case TXF_OPTION_PAIRS:
        return load_pairs(loader, option, node, field, error);
    case TXF_OPTION_SCRIPT:
        return txf_load_script(loader, node, option->key, field, error);
    case TXF_OPTION_EXPRESSION:
        return txf_load_expression(loader, node, option->key, field, error);
    case TXF_OPTION_TEMPLATE:
        return txf_load_template(loader, node, option->key, field, error);
    case TXF_OPTION_STEPS:
        return txf_load_steps(loader, node, option->key, field, error);
    default:
        TXF_RETURN_ON_ERROR(txf_load_text(loader, node, option->key, &text, error));
        return load_scalar(option, node, text, field, error);
    }
}

void txf_set_fallbacks(const txf_option *options, void *target) {
    for (const txf_option *option = options; option->key; option++) {
        txf_error error;
        if (option->members)
            txf_set_fallbacks(option->members, target);
        if (option->fallback &&
            load_scalar(option, &(txf_node){0}, option->fallback, (char *)target + option->offset, &error))
            txf_abort(__FILE__, __LINE__, option->key);
    }
}

static txf_status check_keys(txf_loader *loader, const txf_node *map, const txf_section *sections, size_t count,
                             txf_error *error) {
    txf_buffer keys = {0};
    for (size_t i = 0; i < count; i++)
        for (const txf_option *option = sections[i].options; option->key; option++)
            txf_buffer_printf(&keys, "%s ", option->key);
    const char *known = txf_buffer_finish(&keys, loader->arena).data;
    for (size_t i = 0; i < map->count; i++)
        if (!txf_is_one_of(txf_bytes_of(map->keys[i]->text), known))
            return txf_refuse_name(map->keys[i], txf_bytes_of(map->keys[i]->text), "key", known, error);
    return TXF_OK;
}

txf_status txf_load_options(txf_loader *loader, const txf_node *map, const char *what, const txf_section *sections,
                            size_t count, txf_error *error) {
    enum { MOST_MEMORY = 64 << 20 }; /* Aliases can make a small file stand for a vast one. */
    if (loader->arena->size > MOST_MEMORY)
        return txf_refuse(error, map, "Use fewer aliases, or split the file.", "the file expands to too much");
    TXF_RETURN_ON_ERROR(txf_node_expect(map, TXF_NODE_MAP, what, error));
    TXF_RETURN_ON_ERROR(check_keys(loader, map, sections, count, error));
    for (size_t i = 0; i < count; i++) {
        txf_set_fallbacks(sections[i].options, sections[i].target);
        for (const txf_option *option = sections[i].options; option->key; option++) {
            const txf_node *node = txf_node_get(map, option->key);
            bool had_error = loader->has_error;
            loader->has_error |= option->sees_error;
            if (node)
                TXF_RETURN_ON_ERROR(load_option(loader, option, node, sections[i].target, error));
            loader->has_error = had_error;
            if (!node && option->required)
                return txf_refuse(error, map, txf_arena_printf(loader->arena, "Add %s. %s", option->key, option->doc),
                                  "%s lacks the key \"%s\"", what, option->key);
        }
    }
    return TXF_OK;
}
