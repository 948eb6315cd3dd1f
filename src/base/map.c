#include "base/map.h"

#include "base/memory.h"

uint64_t txf_hash(txf_bytes bytes) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * 0x100000001b3U;
    return hash;
}

static txf_map_entry *find(const txf_map *map, txf_bytes key) {
    uint64_t hash = txf_hash(key);
    for (size_t i = hash ^ hash >> 32;; i++) {
        txf_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key.data || txf_bytes_equal(entry->key, key))
            return entry;
    }
}

static void grow(txf_map *map) {
    txf_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 4 : 16};
    larger.entries = txf_alloc(larger.capacity * sizeof *larger.entries);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key.data)
            *find(&larger, map->entries[i].key) = map->entries[i];
    free(map->entries);
    *map = larger;
}

void *txf_map_get(const txf_map *map, txf_bytes key) {
    return map->count ? find(map, key)->value : NULL;
}

bool txf_map_put(txf_map *map, txf_bytes key, void *value) {
    TXF_CHECK(key.data != NULL);
    if (map->count * 2 >= map->capacity)
        grow(map);
    txf_map_entry *entry = find(map, key);
    if (entry->key.data)
        return false;
    *entry = (txf_map_entry){key, value};
    map->count++;
    return true;
}

void txf_map_free(txf_map *map) {
    free(map->entries);
    *map = (txf_map){0};
}
