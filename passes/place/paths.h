/* What `place` would decide. These questions change nothing, so a pass that runs earlier, such as
 * the estimator of tile sizes, may ask them too. */
#ifndef NPUCC_PASSES_PLACE_PATHS_H
#define NPUCC_PASSES_PLACE_PATHS_H

#include "ir/target/isa.h"
#include "passes/analysis/ranges.h"
#include "passes/place/drains.h"
#include "passes/place/layout.h"

/* A sum that goes to the Vector unit, and the last of the ops that bring it there. */
typedef struct ReceivedSum {
    const Value *tile;
    const Op *last;
} ReceivedSum;

typedef struct Placer {
    Pass *pass;
    Function *function;
    Ranges *ranges;
    OpList *users; /* by value id, as they were at the start; an op stands once for each use */
    uint32_t known_values;
    Map in_l1;      /* a tile's copy there */
    Map summed;     /* the products that have joined a chain */
    OpList sent;    /* the moves from the Vector unit to L1 */
    OpList fetched; /* the gathers whose rows the AIC fetches, and whose indices it checks */
    VEC(ReceivedSum) received;
} Placer;

Placer placer_open(Pass *pass);
const OpList *place_users(const Placer *placer, const Value *value);
/* NULL unless the value has exactly one use, in its own block. */
Op *place_only_user(const Placer *placer, const Value *value);

/* Operands. */

/* An operand of a product, without the transposes and batch axes that cost the Cube nothing. */
typedef struct ProductFactor {
    Value *tile;
    bool transposed;
} ProductFactor;

ProductFactor place_factor(const Placer *placer, Value *operand);
/* The type that the Cube multiplies these elements in. The Vector unit widens any other. */
Elem place_product_type(const Arch *arch, Elem elem);

typedef enum {
    ROUTE_LOAD,   /* GM to L1 */
    ROUTE_GATHER, /* GM to L1, a run of rows for each index */
    ROUTE_VIEW,   /* part of the copy of its op's first operand */
    ROUTE_RELOAD, /* a slice of a load that is no such part, loaded again by itself */
    ROUTE_MOVE,   /* from the Vector unit */
} L1Route;

/* How a factor gets to L1. */
L1Route place_route(const Placer *placer, Value *tile);
enum { MAX_WINDOW_PIXELS = 512 }; /* so that no product over them is cut across */
/* For a slice that takes the same run of pixels from each row of an image, and that only products
 * read, as their left operand: the pixels of a row that it leaves out. Otherwise 0. */
int64_t place_image_halo(const Placer *placer, const Op *slice);
/* Whether it gets there with no work for the Vector unit. */
bool place_skips_vector(const Placer *placer, Value *tile);
/* Whether the scalar unit can work out any element of this tile of indices by itself. */
bool place_reads_indices(const Placer *placer, const Value *indices);

/* Sums. A chain is a tile whose only use is to have a product added to it, or to pass through a
 * loop or a branch in which the same holds. The whole chain is one accumulator in L0C. */

/* Whether a `matmul` by itself would have its results stacked in L0C; see layout.h. */
bool place_stacks(const Placer *placer, const Op *product);
/* The `matmul` that this op adds to `value`, or NULL. */
Op *place_product_added(const Placer *placer, const Op *add, const Value *value);
/* The next value of the chain in this block, or NULL. It counts the products on the way. */
Value *place_chain_step(const Placer *placer, const Block *block, const Value *value,
                        int *products);
/* Whether this result of a `for` is a chain with a product in it. */
bool place_loop_sums(const Placer *placer, const Op *loop, size_t result);

/* Results. */

/* A store that FixPipe can do, after the steps of the drain that leads to it. */
typedef struct DirectStore {
    Op *steps[MAX_DRAIN_STEPS + 1];
    int count;
    SumDrain drain;
} DirectStore;

/* Whether the finished sum goes straight to a tensor, at least when its columns are not ragged. */
bool place_find_store(const Placer *placer, const Value *total, DirectStore *store);
/* The load of a row that is added to `total` and can instead start the sum before `first`. */
Op *place_find_bias(const Placer *placer, const Value *total, const Op *first);
/* Whether the op only regroups its operand's rows, so that its result lies just as that does. */
bool place_keeps_rows(const Op *op);

#endif
