/* What the parts of the transfers pass share. */
#ifndef NPUCC_PASSES_TRANSFERS_TRANSFERS_H
#define NPUCC_PASSES_TRANSFERS_TRANSFERS_H

#include "passes/analysis/ranges.h"
#include "passes/pass.h"

/* A load of a tile from a tensor that nothing writes. */
bool is_input_load(const Function *function, const Op *op);
/* Saturates far past any memory. */
int64_t tile_bytes(const Type *type);

/* unroll.c: whether it changed anything. */
bool unroll_sliding_loops(Pass *pass);

/* windows.c */
/* The tensor axis that a loaded tile's rows follow, or -1. */
int row_axis(const Op *load);
Value **rows_of(Type *type);
bool merge_windows(Pass *pass);

#endif
