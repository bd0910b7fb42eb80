/* A hash map from byte strings to pointers, in an arena. Keys are copied. */
#ifndef NPUCC_SUPPORT_MAP_H
#define NPUCC_SUPPORT_MAP_H

#include "support/arena.h"

typedef struct MapEntry MapEntry;

/* Start with `Map map = {.arena = arena}`. Storing NULL reads the same as absence. */
typedef struct Map {
    Arena *arena;
    MapEntry *entries;
    size_t count, capacity;
} Map;

void *map_get(const Map *map, const void *key, size_t size);
void map_put(Map *map, const void *key, size_t size, void *value);
void *map_get_string(const Map *map, const char *key);
void map_put_string(Map *map, const char *key, void *value);
/* Keyed by the pointer itself. */
void *map_get_pointer(const Map *map, const void *key);
void map_put_pointer(Map *map, const void *key, void *value);

#endif
