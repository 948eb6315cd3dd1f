/* A hash table from bytes to a pointer. It borrows its keys. Zero is an empty map. */
#ifndef TXF_BASE_MAP_H
#define TXF_BASE_MAP_H

#include "base/bytes.h"

typedef struct txf_map_entry {
    txf_bytes key; /* Null in an unused entry. */
    void *value;
} txf_map_entry;

typedef struct txf_map {
    txf_map_entry *entries;
    size_t count, capacity;
} txf_map;

uint64_t txf_hash(txf_bytes bytes); /* FNV-1a. The same in every process and release. */

void *txf_map_get(const txf_map *map, txf_bytes key);
bool txf_map_put(txf_map *map, txf_bytes key, void *value); /* False, changing nothing, if the key is there. */
void txf_map_free(txf_map *map);                            /* Leaves it empty and usable. */

#endif
