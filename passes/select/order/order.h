/* Sorts and running sums, built the same way for both kinds of vector unit; docs/vector.md has
 * the outline. Each unit supplies the few steps that it does in its own way.
 *
 * A view of *rows* has two axes, and the second has the stride 1 whatever its length. */
#ifndef NPUCC_PASSES_SELECT_ORDER_ORDER_H
#define NPUCC_PASSES_SELECT_ORDER_ORDER_H

#include "passes/select/order/plan.h"
#include "passes/select/repeats/repeats.h"

typedef void ViewStep(Selector *selector, Builder *b, const View *to, const View *from);

/* A step may write the garbage of `to`, within its capacity. */
typedef struct OrderSteps {
    const VectorUnit *unit;
    bool pays_for_each_row; /* long rows that do not touch take an instruction each */
    /* A copy between squeezed views. `to` is packed, and `from` is but for its axes' order. */
    ViewStep *permute;

    /* On squeezed views. Running sums along an axis before the lanes; `to` may be `from`. */
    void (*sum_down)(Selector *selector, Builder *b, const View *to, const View *from, int axis);
    /* from + shifted, where the rows of `shifted` may start inside a block. */
    void (*add_shifted)(Selector *selector, Builder *b, const View *to, const View *from,
                        const View *shifted);

    /* The rest are on rows. The first makes f32 keys that fall as the wanted order goes on, from
     * f32, f16, or i32 that an f32 holds. The hardware puts NaN first and 0 before -0, so adding 0
     * is enough for a descending order. For an ascending one the keys are 0 - x, each then moved
     * up to the next f32, which frees -inf for NaN. */
    void (*make_keys)(Selector *selector, Builder *b, const View *to, const View *from,
                      bool descending);
    /* Writes -inf from the end of each row up to `end`, a multiple of SORTED_AT_ONCE. */
    void (*pad_keys)(Selector *selector, Builder *b, const View *keys, Value *end);
    /* 0, 1, 2, ... in each row. */
    void (*number)(Selector *selector, Builder *b, const View *to);
    /* The highest of each GROUP_KEYS neighbours, or NaN if one of them is. */
    ViewStep *find_group_maxima;
    /* The positions in each of the numbered groups, which it may overwrite. Both views have one
     * axis, and `from` a length that is a multiple of GROUP_KEYS. */
    ViewStep *list_members;
    /* to[r, i] = from[r, positions[r, i]] */
    void (*take)(Selector *selector, Builder *b, const View *to, const View *from,
                 const View *positions);
} OrderSteps;

extern const OrderSteps repeat_order_steps;   /* repeats/order.c */
extern const OrderSteps register_order_steps; /* registers/order.c */

typedef struct Orderer {
    Selector *selector;
    const OrderSteps *steps;
} Orderer;

/* Each is false after an error. */
bool lower_sort(const Orderer *o, Builder *b, const Op *op);   /* sort.c */
bool lower_cumsum(const Orderer *o, Builder *b, const Op *op); /* scan.c */

/* axes.c */

/* A tile larger than UB never runs, and its sizes could overflow. So its op only gets a buffer of
 * that size, for `allocate` to report. Returns whether the tile is such a one. */
bool stand_in_for_large_tile(const Orderer *o, Builder *b, const View *view);
/* Without the axes that are unit in `shape`, and with `axis` last if it is one of the rest. */
View view_with_last(const View *view, const View *shape, int axis);
/* Copies between views of one shape, whose lanes may run along different axes. */
void copy_turned(const Orderer *o, Builder *b, const View *to, const View *from);

/* merge.c */

/* A new buffer of rows as vsort32 takes them: aligned, with room for `room` elements in each. */
View sortable_rows(Builder *b, Elem elem, ViewAxis rows, ViewAxis lanes, int64_t room);
/* Sorts rows of keys, and gives `to` the first tags of each. Both sources are sortable, with a
 * length that is a multiple of SORTED_AT_ONCE; one row of tags may serve all. */
void sort_tags(const Orderer *o, Builder *b, const View *to, const View *keys, const View *tags);

#endif
