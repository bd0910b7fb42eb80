/* What the parts of the place pass share. paths.h has its decisions; these carry them out. */
#ifndef NPUCC_PASSES_PLACE_PLACE_H
#define NPUCC_PASSES_PLACE_PLACE_H

#include "passes/place/paths.h"

/* An accumulator in L0C, and what is known about it. */
typedef struct CubeSum {
    Value *tile;
    Value *start; /* the next product's MmadStart: START_ACCUMULATE once one has run */
    bool started; /* one has certainly run */
    Value *bias;  /* in BT, or NULL */
} CubeSum;

const char *place_name(const Value *value);
/* A copy of an op with no bodies, with its operands mapped; its result, if it has one. */
Value *place_clone(const Placer *placer, Builder *b, const Op *op, Map *mapping);
/* The first axis of the accessed value that tiles of indices give, and how many they give. */
int first_indexed_axis(const Op *access, int *count);

/* batches.c: loops over the batches of each product that is too large for L0C. False if none is. */
bool place_cut_batches(const Placer *placer);

/* operands.c: a factor's copy in L1. */
Value *place_in_l1(Placer *placer, Value *tile);

/* gathers.c: the same for a gather whose route is ROUTE_GATHER. */
Value *place_gather(Placer *placer, Op *gather);

/* sums.c: moves the block's products, and the sums of them, to the Cube. */
void place_products(Placer *placer, Block *block);

/* results.c */
Value *place_bias(Placer *placer, Builder *b, const Op *load);
/* Gives the users of `total` the finished sum, added to `initial` (or NULL) or begun from `bias`.
 */
void place_result(Placer *placer, Value *total, CubeSum sum, Value *initial, Op *bias);
/* Names the path of each sum that the Vector unit still reads, once unused ops are gone. */
void place_remark_received(const Placer *placer);

/* shortcuts.c: takes the Vector unit out of the moves that FixPipe can make by itself. */
void place_shortcuts(Placer *placer);

/* rows.c: shares the rows of Vector tiles between a group's two AIVs. */
void place_share_rows(Placer *placer);

#endif
