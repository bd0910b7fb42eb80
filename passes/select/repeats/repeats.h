/* Vector code for a unit whose operands are in UB.
 *
 * The views here are squeezed: they have no axis of constant length 1, except for a lone element,
 * so that the last axis runs along the lanes. */
#ifndef NPUCC_PASSES_SELECT_REPEATS_REPEATS_H
#define NPUCC_PASSES_SELECT_REPEATS_REPEATS_H

#include "passes/select/repeats/sweep.h"

static inline ViewAxis *last_axis(View *view) {
    return &view->axes[view->rank - 1];
}

ViewAxis constant_axis(Builder *b, int64_t length, int64_t stride);
/* Keeps the axes that `shape` has not at constant length 1, with the lengths that they have there.
 */
View view_squeeze(Builder *b, const View *view, const View *shape);
View view_without_axis(View view, int axis);
/* The same bytes, with the last two axes swapped. */
View view_transposed(View view);
/* Whether the last two capacities are multiples of the patch that vtranspose moves. */
bool view_is_whole_patches(const View *view);
/* Elements from the first to the end of the last row's last block, at capacity. */
int64_t view_span(const View *view);
/* A new buffer with these lengths and capacities; the last axis runs along the lanes. */
View view_scratch(Builder *b, const View *like, const char *name);
/* A new buffer of some `multiple` of blocks, with a whole block where `like` has an element. */
View view_of_blocks(Builder *b, const View *like, int64_t multiple, const char *name);

/* These three build inside a bundle, on views that start on blocks. */
void copy_rows(Builder *b, const View *to, const View *from, unsigned exact);
void fill_rows(Builder *b, const View *to, Value *scalar, unsigned exact);
/* Runs vbrcb, or a block reduction, between packed elements and a block for each. */
void run_on_blocks(Builder *b, Opcode opcode, const View *elements, const View *blocks);

/* The rest build their own bundles. */
void copy_view(Builder *b, const View *to, const View *from);
void transpose_view(Builder *b, const View *to, const View *from);

enum { MAX_INPUTS = 4 };

/* An operand of an element-wise op: a view of the result's rank, unsqueezed, or else a scalar. */
typedef struct Input {
    View view;
    Value *scalar;
} Input;

void lower_elementwise(Builder *b, const Op *op, const View *result, const Input *inputs);
bool elementwise_may_overwrite(const Op *op, const Value *operand);
/* A fused group, a strip at a time. */
void lower_strips(Selector *selector, Builder *b, const Op *group);
void lower_reduction(Builder *b, const Op *op, const View *result, const View *source);

#endif
