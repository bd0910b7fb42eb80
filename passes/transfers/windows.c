/* Overlapping windows, as a convolution reads them. Loads that differ only by whole rows become
 * views of one load, in UB and in L1 alike. Windows that differ along the last axis stay apart,
 * since such a view would start inside a block. */
#include "passes/transfers/transfers.h"
#include "support/numeric.h"

enum { MAX_SHIFT = 16 };

int row_axis(const Op *load) {
    int kept = 0;
    for (int axis = op_operand(load, 0)->type.rank - 1; axis >= 0; axis--) {
        if (load->steps[axis] && ++kept == 2) {
            return axis;
        }
    }
    return -1;
}

Value **rows_of(Type *type) {
    return &type->axes[type->rank - 2];
}

typedef struct Window {
    Op *load;
    int64_t shift; /* in rows of the tile */
} Window;

typedef struct Group {
    VEC(Window) windows;
    int64_t origin, lowest, highest;
} Group;

/* Everything about a load but the constant part of its first row; that goes in `offset`. */
static Text window_key(Pass *pass, Ranges *ranges, const Op *load, int64_t *offset) {
    Text key = {.arena = pass->scratch};
    const Value *tensor = op_operand(load, 0);
    const Type *type = &op_result(load)->type;
    const void *identity[] = {
        load->block, tensor,
        load->operands.count > 1U + tensor->type.rank ? VEC_LAST(&load->operands) : NULL};
    text_append(&key, (const void *)identity, sizeof identity);
    text_append(&key, (const void *)type->axes, (size_t)type->rank * sizeof(Value *));
    text_append(&key, load->steps, (size_t)tensor->type.rank * sizeof(int64_t));
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        Linear start = wrapping_linear_of(ranges, op_operand(load, 1 + (size_t)axis));
        if (axis == row_axis(load)) {
            *offset = floor_div(start.constant, load->steps[axis]);
            start.constant = floor_mod(start.constant, load->steps[axis]);
        }
        int64_t words[LINEAR_KEY_WORDS];
        text_append(&key, words, linear_key(&start, words) * sizeof(int64_t));
    }
    return key;
}

static void merge_group(Pass *pass, const Group *group) {
    Function *function = pass->function;
    Op *first = group->windows.items[0].load;
    Builder b = builder_before(function, first);
    Map mapping = {.arena = pass->scratch};
    Op *whole = op_clone(function, first, &mapping);
    size_t start = 1 + (size_t)row_axis(first);
    int64_t extra = group->highest - group->lowest;
    Value **rows = rows_of(&op_result(whole)->type);
    whole->operands.items[start] =
        build_with(&b, OP_ADD, op_operand(first, start), group->lowest * first->steps[start - 1]);
    *rows = build_extent(&b, build_with(&b, OP_ADD, *rows, extra), axis_capacity(*rows) + extra);
    /* It now comes before the checks of the later windows, so it must not trap. */
    if (op_attr(whole, ATTR_PROVEN) &&
        whole->operands.count == 1U + op_operand(whole, 0)->type.rank) {
        bool real = elem_is_float(op_result(whole)->type.elem);
        op_add_operand(function, whole, real ? const_float(function, 0) : const_int(function, 0));
        op_clear_attr(whole, ATTR_PROVEN);
    }
    block_insert(first->block, first, whole);
    for (size_t i = 0; i < group->windows.count; i++) {
        Op *load = group->windows.items[i].load;
        Type type = op_result(load)->type;
        Value *operands[1 + MAX_RANK] = {op_result(whole)};
        for (int axis = 0; axis < type.rank; axis++) {
            operands[1 + axis] = const_int(
                function,
                axis == type.rank - 2 ? group->windows.items[i].shift - group->lowest : 0);
        }
        b = builder_before(function, load);
        Value *view = build_value(&b, OP_SLICE, type, 1 + (size_t)type.rank, operands);
        op_set_attr(function, view->op, ATTR_PROVEN, 1);
        value_replace(op_result(load), view);
        op_remove(load);
    }
    diag_remark(pass->diags, whole->loc, "%zu overlapping windows are fetched as one",
                group->windows.count);
}

bool merge_windows(Pass *pass) {
    Function *function = pass->function;
    if (unroll_sliding_loops(pass)) {
        function_resolve(function);
        if (!pass_simplify(pass)) {
            return false;
        }
        function_resolve(function);
    }
    Ranges *ranges = ranges_of_function(pass->scratch, function);
    Map by_key = {.arena = pass->scratch};
    VEC(Group *) groups = {0};
    FOR_EACH_NESTED_OP (op, function->body) {
        if (!is_input_load(function, op) || row_axis(op) < 0) {
            continue;
        }
        int64_t offset = 0;
        Text key = window_key(pass, ranges, op, &offset);
        Group *group = map_get(&by_key, key.bytes, key.length);
        int64_t reach = int_min(MAX_SHIFT, axis_capacity(*rows_of(&op_result(op)->type)) / 2);
        int64_t shift = group ? wrapping_sub(offset, group->origin) : 0;
        if (!group || shift < -reach || shift > reach) {
            group = NEW(pass->scratch, Group);
            group->origin = offset;
            shift = 0;
            map_put(&by_key, key.bytes, key.length, group);
            VEC_PUSH(pass->scratch, &groups, group);
        }
        group->lowest = int_min(group->lowest, shift);
        group->highest = int_max(group->highest, shift);
        VEC_PUSH(pass->scratch, &group->windows, (Window){op, shift});
    }
    for (size_t i = 0; i < groups.count; i++) {
        if (groups.items[i]->highest > groups.items[i]->lowest) {
            merge_group(pass, groups.items[i]);
        }
    }
    function_resolve(function);
    return true;
}
