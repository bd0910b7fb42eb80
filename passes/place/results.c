/* How a finished sum leaves L0C: through FixPipe to a tensor, or to the Vector unit. */
#include "passes/place/place.h"

Value *place_bias(Placer *placer, Builder *b, const Op *load) {
    Value *bias = place_clone(placer, b, load, NULL);
    bias->type.memory = MEMORY_BT;
    bias->name = bias->name ? bias->name : "bias";
    bias->op->core = CORE_AIC;
    diag_remark(placer->pass->diags, load->loc, "the row goes GM->L1->BT, and starts the sum");
    return bias;
}

/* What a sum is when no product has run. */
static Value *build_empty_sum(Placer *placer, Builder *b, Type type, Value *initial,
                              const Op *bias) {
    if (initial) {
        return initial;
    }
    Value *fill = elem_is_float(type.elem) ? const_float(placer->function, 0) : build_int(b, 0);
    if (bias) {
        Type row = type;
        for (int axis = 0; axis < row.rank - 1; axis++) {
            row.axes[axis] = build_int(b, 1);
        }
        fill = place_clone(placer, b, bias, NULL);
        fill = build_value(b, OP_RESHAPE, row, 1, &fill);
    }
    return build_value(b, OP_BROADCAST, type, 1, &fill);
}

static Value *build_has_started(Builder *b, const CubeSum *sum) {
    return build_with(b, OP_EQ, sum->start, START_ACCUMULATE);
}

static Value *build_vector_sum(Placer *placer, Builder *b, const CubeSum *sum, Value *initial,
                               const Op *bias) {
    Type type = sum->tile->type;
    type.memory = MEMORY_NONE;
    Builder then = *b;
    Builder otherwise = *b;
    Op *branch = sum->started ? NULL : build_if(b, build_has_started(b, sum), &then, &otherwise);
    Value *value = build_value(&then, OP_MOVE, type, 1, &sum->tile);
    value->name = sum->tile->name;
    value = initial ? build_add(&then, value, initial) : value;
    if (!branch) {
        return value;
    }
    op_add_operand(placer->function, then.before, value);
    op_add_operand(placer->function, otherwise.before,
                   build_empty_sum(placer, &otherwise, type, initial, bias));
    value = op_add_result(placer->function, branch, type);
    value->name = sum->tile->name;
    return value;
}

static const char *path_to_vector(const Pass *pass, const Op *op) {
    return has_direct_path(pass, op, MEMORY_L0C, MEMORY_UB) ? "L0C->UB" : "L0C->GM->UB";
}

static Value *build_lies_inside(Builder *b, const Op *store) {
    const Type *type = &access_value(store)->type;
    Value *inside = const_bool(b->function, true);
    for (int axis = 0, kept = 0; axis < access_rank(store); axis++) {
        const int64_t step = access_step(store, axis);
        Value *start = access_start(store, axis);
        Value *room = build_sub(b, build_tensor_size(b, access_base(store), axis), start);
        Value *fits = build_binary(b, OP_LE, step ? type->axes[kept++] : build_int(b, 1),
                                   build_with(b, OP_CDIV, room, step ? step : 1));
        fits = build_binary(b, OP_AND, build_with(b, OP_GE, start, 0), fits);
        inside = build_binary(b, OP_AND, inside, fits);
    }
    return inside;
}

/* FixPipe writes rows of 16 elements or a multiple, and clips nothing. */
static Value *build_fixpipe_can(Placer *placer, Builder *b, const CubeSum *sum, const Op *store) {
    Value *columns = matrix_columns(&sum->tile->type);
    Value *can = is_multiple_of(placer->ranges, columns, FRACTAL_ROWS)
                     ? const_bool(placer->function, true)
                     : build_with(b, OP_EQ, build_with(b, OP_MOD, columns, FRACTAL_ROWS), 0);
    if (op_attr(store, ATTR_CLIPPED)) {
        can = build_binary(b, OP_AND, can, build_lies_inside(b, store));
    }
    return build_binary(b, OP_AND, can, build_has_started(b, sum));
}

static void give_store_to_fixpipe(Placer *placer, Value *tile, const DirectStore *direct) {
    Op *store = direct->steps[direct->count - 1];
    Builder b = builder_before(placer->function, store);
    for (int i = 0; i < direct->count - 1; i++) {
        const Op *step = direct->steps[i];
        if (place_keeps_rows(step)) {
            Value *view = place_clone(placer, &b, step, NULL);
            view->op->operands.items[0] = tile;
            view->op->core = CORE_AIC;
            view->type.elem = tile->type.elem;
            view->type.memory = MEMORY_L0C;
            tile = view;
        }
    }
    place_mark_drain(placer->pass, store, &direct->drain);
    *access_tail(store) = tile;
    store->core = CORE_AIC;
    if (op_attr(store, ATTR_CLIPPED)) {
        op_clear_attr(store, ATTR_CLIPPED);
        op_set_attr(placer->function, store, ATTR_PROVEN, 1);
    }
}

/* Where FixPipe may be unable, the same steps stand ready on the Vector unit. */
static void store_directly(Placer *placer, const Value *total, const CubeSum *sum, const Op *bias,
                           const DirectStore *direct) {
    Pass *pass = placer->pass;
    Op *store = direct->steps[direct->count - 1];
    Builder b = builder_before(placer->function, store);
    Value *possible = build_fixpipe_can(placer, &b, sum, store);
    if (value_is_const(possible) && possible->integer) {
        diag_remark(pass->diags, store->loc, "'%s' goes L0C->GM", place_name(sum->tile));
    } else {
        diag_remark(pass->diags, store->loc, "'%s' goes L0C->GM; a %s or empty product goes %s",
                    place_name(sum->tile),
                    op_attr(store, ATTR_CLIPPED) ? "clipped, ragged" : "ragged",
                    path_to_vector(pass, store));
        Builder then;
        Builder otherwise;
        build_if(&b, possible, &then, &otherwise);
        Map mapping = {.arena = pass->scratch};
        map_put_pointer(&mapping, total, build_vector_sum(placer, &otherwise, sum, NULL, bias));
        for (int i = 0; i < direct->count; i++) {
            place_clone(placer, &otherwise, direct->steps[i], &mapping);
        }
        op_remove(store);
        block_insert(then.block, then.before, store);
    }
    give_store_to_fixpipe(placer, sum->tile, direct);
}

static void replace_uses(Placer *placer, const Value *value, Value *replacement) {
    const OpList *users = place_users(placer, value);
    for (size_t i = 0; i < users->count; i++) {
        ValueList *operands = &users->items[i]->operands;
        for (size_t k = 0; k < operands->count; k++) {
            operands->items[k] = operands->items[k] == value ? replacement : operands->items[k];
        }
    }
}

void place_result(Placer *placer, Value *total, CubeSum sum, Value *initial, Op *bias) {
    if (bias) {
        total = op_result(place_only_user(placer, total));
    }
    bool never_runs = value_is_const(sum.start) && !sum.started;
    DirectStore direct = {0};
    if (!initial && !never_runs && place_find_store(placer, total, &direct) &&
        place_drain_is_exact(placer->pass, &direct.drain)) {
        store_directly(placer, total, &sum, bias, &direct);
        return;
    }
    Builder b = builder_after(placer->function, total->op);
    Value *received = build_vector_sum(placer, &b, &sum, initial, bias);
    replace_uses(placer, total, received);
    VEC_PUSH(placer->pass->scratch, &placer->received, ((ReceivedSum){sum.tile, received->op}));
}

void place_remark_received(const Placer *placer) {
    for (size_t i = 0; i < placer->received.count; i++) {
        const ReceivedSum *sum = &placer->received.items[i];
        if (sum->last->block) {
            diag_remark(placer->pass->diags, sum->last->loc, "'%s' goes %s", place_name(sum->tile),
                        path_to_vector(placer->pass, sum->last));
        }
    }
}
