#include "support/map.h"

#include <stdint.h>
#include <string.h>

struct MapEntry {
    const void *key;
    size_t size;
    uint64_t hash;
    void *value;
};

static uint64_t hash_bytes(const void *key, size_t size) {
    const unsigned char *bytes = key;
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size - at < 8 ? size - at : 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 32;
    }
    return hash;
}

static MapEntry *find(const Map *map, const void *key, size_t size, uint64_t hash) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0)) {
            return entry;
        }
    }
}

static void grow(Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = NEW_ARRAY(map->arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const MapEntry *entry = &old.entries[i];
        if (entry->key) {
            *find(map, entry->key, entry->size, entry->hash) = *entry;
        }
    }
}

void *map_get(const Map *map, const void *key, size_t size) {
    return map->count ? find(map, key, size, hash_bytes(key, size))->value : NULL;
}

void map_put(Map *map, const void *key, size_t size, void *value) {
    if (map->count * 2 >= map->capacity) {
        grow(map);
    }
    uint64_t hash = hash_bytes(key, size);
    MapEntry *entry = find(map, key, size, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(map->arena, key, size), size, hash, NULL};
        map->count++;
    }
    entry->value = value;
}

void *map_get_string(const Map *map, const char *key) {
    return map_get(map, key, strlen(key));
}

void map_put_string(Map *map, const char *key, void *value) {
    map_put(map, key, strlen(key), value);
}

void *map_get_pointer(const Map *map, const void *key) {
    uintptr_t bits = (uintptr_t)key;
    return map_get(map, &bits, sizeof bits);
}

void map_put_pointer(Map *map, const void *key, void *value) {
    uintptr_t bits = (uintptr_t)key;
    map_put(map, &bits, sizeof bits, value);
}
