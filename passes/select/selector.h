/* The selection skeleton's own state, shared by its parts. */
#ifndef NPUCC_PASSES_SELECT_SELECTOR_H
#define NPUCC_PASSES_SELECT_SELECTOR_H

#include "passes/select/select.h"

enum { MAX_BURSTS = 4095 }; /* of one copy instruction */

/* One buffer, which tiles occupy one after another. */
typedef struct Storage {
    View view;
    uint32_t busy_until; /* the position of the last op that reads what it holds */
    const Value *holder;
    bool loaded; /* another pipe than V writes it */
} Storage;

typedef struct Tile {
    const Value *root; /* the tile whose bytes it is a view of, often itself */
    uint32_t
        last_use; /* of a root and its views; a use in an inner loop lasts to that loop's end */
    View view;
    Storage *storage;
    Storage *wanted; /* where a yield would otherwise copy it */
} Tile;

struct Selector {
    Pass *pass;
    Function *function;
    const VectorUnit *unit;
    Tile *tiles;        /* by value id */
    uint32_t *position; /* by op id, in program order */
    uint32_t *end;      /* by op id: the position of its last nested op */
    struct Cube *cube;
};

/* storage.c */
void select_find_lifetimes(Selector *selector);
bool select_is_view(const Op *op);
View select_layout(const Type *type);
View select_shape(Elem elem, int rank, const ViewAxis *axes);
Storage *select_new_storage(Selector *selector, Builder *b, const Value *tile);
void select_occupy(Selector *selector, Storage *storage, const Value *tile);
bool views_same_strides(const View *a, const View *b);

/* transfer.c */
Value *select_tensor_stride(Builder *b, const Value *tensor, int axis);
void select_load(Selector *selector, Builder *b, const Op *op);
void select_store(Selector *selector, Builder *b, const Op *op);
/* Between a UB view and GM, given a GM stride in elements for each of its axes. `b` is in a bundle.
 */
void select_copy(Builder *b, bool inward, const View *view, Value *gm, Value *const *strides);
/* How many tensor elements `length` steps reach over. */
Value *select_reach(Builder *b, Value *length, int64_t step);
/* In a bundle; does nothing unless the store is atomic. */
void select_atomic_mode(Builder *b, const Op *store, AtomicMode mode);

typedef struct Span {
    Value *first, *end;
} Span;

/* Which of `length` steps from `start` land inside a tensor's axis. */
Span select_span_inside(Builder *b, const Value *tensor, int axis, Value *start, int64_t step,
                        Value *length);

/* scalars.c */
/* A bundle whose contents, if the op says so, only the first AIV of a group runs. */
Builder select_bundle_for(Builder *b, const Op *op, Pipe pipe);
void select_scalar_load(Builder *b, const Op *op);
void select_scalar_store(Builder *b, const Op *op);
void select_element(Selector *selector, Builder *b, const Op *op);
void select_print(Selector *selector, Builder *b, const Op *op);

/* cube/ */
bool select_is_cube_op(const Op *op);
void select_cube_op(Selector *selector, Builder *b, const Op *op);
/* Finds which accumulator each tile in L0C is. */
void select_prepare_cube(Selector *selector);

#endif
