/* Growable arrays in an arena. A zeroed one is empty. Growth moves the items. */
#ifndef NPUCC_SUPPORT_VEC_H
#define NPUCC_SUPPORT_VEC_H

#include "support/arena.h"

#include <string.h>

#define VEC(T)                                                                                     \
    struct {                                                                                       \
        T *items;                                                                                  \
        size_t count, capacity;                                                                    \
    }

static inline void *vec_grow(Arena *arena, void *items, size_t count, size_t *capacity,
                             size_t size) {
    if (count < *capacity) {
        return items;
    }
    *capacity = count ? count * 2 : 4;
    void *grown = arena_alloc(arena, *capacity, size);
    if (count) {
        memcpy(grown, items, count * size);
    }
    return grown;
}

/* The item is variadic so that it may be a compound literal. It is evaluated before the push. */
#define VEC_PUSH(arena, vec, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        (vec)->items = (__typeof__((vec)->items))vec_grow(                                         \
            arena, (void *)(vec)->items, (vec)->count, &(vec)->capacity, sizeof(pushed_));         \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])

#endif
