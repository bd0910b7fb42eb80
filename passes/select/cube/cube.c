#include "passes/select/selector.h"

bool select_is_cube_op(const Op *op) {
    return op->kind == OP_MATMUL;
}

bool select_cube_op(Selector *selector, Builder *b, const Op *op) {
    diag_error(selector->pass->diags, b->loc, "'%s' is not supported on an NPU yet",
               op_info(op->kind)->name);
    return false;
}

void select_prepare_cube(Selector *selector) {
    selector->cube = NULL;
}
