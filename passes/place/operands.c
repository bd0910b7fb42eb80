/* How the operands of a product reach L1. */
#include "passes/place/place.h"

/* ND2NZ reads rows that are contiguous in GM, and can leave out whole rows but no columns. */
static bool loads_directly(Placer *placer, Op *load) {
    const Value *tensor = op_operand(load, 0);
    size_t rank = (size_t)tensor->type.rank;
    if (load->steps[rank - 1] != 1) {
        return false;
    }
    if (load->operands.count == 1 + rank) {
        return true;
    }
    if (elem_bytes(tensor->type.elem) == 1 && !value_is_int(VEC_LAST(&load->operands), 0)) {
        return false;
    }
    Builder b = builder_before(placer->function, load);
    Value *start = op_operand(load, rank);
    Value *end = build_add(&b, start, op_result(load)->type.axes[1]);
    return range_of(placer->ranges, start).lo >= 0 &&
           prove_le(placer->ranges, end, build_tensor_size(&b, tensor, (int)rank - 1));
}

static Value *copy_to_l1(Placer *placer, Value *tile) {
    Pass *pass = placer->pass;
    Op *load = value_producer(tile, OP_LOAD);
    if (load && loads_directly(placer, load)) {
        Map mapping = {.arena = pass->scratch};
        Op *copy = op_clone(placer->function, load, &mapping);
        block_insert(load->block, load, copy);
        copy->core = CORE_AIC;
        op_result(copy)->type.memory = MEMORY_L1;
        diag_remark(pass->diags, load->loc, "'%s' goes GM->L1", place_name(tile));
        return op_result(copy);
    }
    /* Right where it is made, so that a tile from outside a loop stays in L1 throughout. */
    Builder b = builder_after(placer->function, tile->op);
    if (tile->kind == VALUE_ARGUMENT) {
        b.block = tile->op->bodies[0];
        b.before = b.block->first;
    }
    Type type = tile->type;
    type.memory = MEMORY_L1;
    Value *moved = build_value(&b, OP_MOVE, type, 1, &tile);
    moved->name = tile->name;
    bool direct = arch_path(pass->arch, MEMORY_UB, MEMORY_L1) && !pass->options->no_direct_paths;
    diag_remark(pass->diags, b.loc, "'%s' goes %s", place_name(tile),
                direct ? "UB->L1" : "UB->GM->L1");
    return moved;
}

Value *place_operand(Placer *placer, Value *tile, bool *transposed) {
    *transposed = false;
    tile = value_resolve(tile);
    while (value_producer(tile, OP_TRANSPOSE)) {
        *transposed = !*transposed;
        tile = value_resolve(op_operand(tile->op, 0));
    }
    Value *copy = map_get_pointer(&placer->in_l1, tile);
    if (!copy) {
        copy = copy_to_l1(placer, tile);
        map_put_pointer(&placer->in_l1, tile, copy);
    }
    return copy;
}
