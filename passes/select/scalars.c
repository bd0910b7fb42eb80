/* What the scalar unit does with memory: single elements, and printing. */
#include "passes/select/selector.h"

Builder select_bundle_for(Builder *b, const Op *op, Pipe pipe) {
    Builder inside = build_bundle(b, pipe);
    if (op_attr(op, ATTR_FIRST_AIV) || op_attr(op, ATTR_TO_GROUP)) {
        Value *sub_block = build_value(&inside, OP_SUB_BLOCK, scalar_type(TYPE_INT), 0, NULL);
        build_if(&inside, build_with(&inside, OP_EQ, sub_block, 0), &inside, NULL);
    }
    return inside;
}

static Value *element_window(Builder *b, const Op *op) {
    size_t rank = (size_t)op_operand(op, 0)->type.rank;
    Value *window =
        build_value(b, OP_WINDOW, address_type(MEMORY_GM), 1 + rank, op->operands.items);
    for (size_t axis = 0; axis < rank; axis++) {
        op_add_operand(b->function, window->op, build_int(b, 1));
    }
    return window;
}

/* The scalar cache is not coherent, so only tensors that nobody writes go through it. */
static Value *load_element(Builder *b, const Op *op) {
    const Value *tensor = op_operand(op, 0);
    bool written = value_param(b->function, tensor)->kind != PARAM_IN;
    return op_result(BUILD_INSTR(b, ISA_LOAD_GM, tensor->type.elem, load_gm,
                                 .src = element_window(b, op), .uncached = build_int(b, written)));
}

static Value *as_element(Builder *b, Value *scalar, Elem elem) {
    if (elem_is_float(elem)) {
        return elem == ELEM_F32 ? scalar : build_cast(b, scalar, elem);
    }
    int64_t half = (int64_t)1 << (8 * elem_bytes(elem) - 1);
    return build_with(b, OP_SUB,
                      build_with(b, OP_MOD, build_with(b, OP_ADD, scalar, half), 2 * half), half);
}

void select_scalar_load(Builder *b, const Op *op) {
    const Value *tensor = op_operand(op, 0);
    size_t rank = (size_t)tensor->type.rank;
    b->core = b->function->uses_cube ? op_core(op) : CORE_AIV;
    if (op->operands.count == 1 + rank) {
        value_replace(op_result(op), load_element(b, op));
        return;
    }
    Value *inside = const_bool(b->function, true);
    for (size_t axis = 0; axis < rank; axis++) {
        Value *index = op_operand(op, 1 + axis);
        Value *below = build_binary(b, OP_LT, index, build_tensor_size(b, tensor, (int)axis));
        inside = build_binary(b, OP_AND, inside,
                              build_binary(b, OP_AND, build_with(b, OP_GE, index, 0), below));
    }
    Builder then;
    Builder otherwise;
    Op *branch = build_if(b, inside, &then, &otherwise);
    op_add_operand(b->function, then.before, load_element(&then, op));
    op_add_operand(b->function, otherwise.before,
                   as_element(&otherwise, op_operand(op, 1 + rank), tensor->type.elem));
    value_replace(op_result(op), op_add_result(b->function, branch, op_result(op)->type));
}

void select_scalar_store(Builder *b, const Op *op) {
    Value *address = element_window(b, op);
    Builder inside = select_bundle_for(b, op, PIPE_S);
    BUILD_INSTR(&inside, ISA_STORE_GM, op_operand(op, 0)->type.elem, store_gm, .dst = address,
                .value = VEC_LAST(&op->operands), .uncached = build_int(b, 1));
}

static Value *read_first(Builder *b, const View *view) {
    return op_result(BUILD_INSTR(b, ISA_LOAD_UB, view->elem, load_ub, .src = view->address));
}

void select_element(Selector *selector, Builder *b, const Op *op) {
    View view = select_view(selector, op_operand(op, 0));
    for (int axis = 0; axis < view.rank; axis++) {
        view = view_advance(b, view, axis, op_operand(op, 1 + (size_t)axis));
    }
    if (!op_attr(op, ATTR_TO_GROUP)) {
        value_replace(op_result(op), read_first(b, &view));
        return;
    }
    Value *mailbox = build_buffer(b, MEMORY_GM, BLOCK_BYTES, op_result(op)->name);
    Value *uncached = build_int(b, 1);
    Builder sender = select_bundle_for(b, op, PIPE_S);
    Value *element = read_first(&sender, &view);
    BUILD_INSTR(&sender, ISA_STORE_GM, view.elem, store_gm, .dst = mailbox, .value = element,
                .uncached = uncached);
    b->core = CORE_ANY;
    mailbox->op->core = CORE_ANY;
    value_replace(op_result(op), op_result(BUILD_INSTR(b, ISA_LOAD_GM, view.elem, load_gm,
                                                       .src = mailbox, .uncached = uncached)));
}

static void print_text(Builder *b, const char *text) {
    build_instr(b, ISA_PRINT_TEXT, ELEM_NONE, ELEM_NONE, NULL)->text = text;
}

static void print_scalar(Builder *b, Value *value) {
    if (value->type.kind == TYPE_FLOAT) {
        BUILD_INSTR(b, ISA_PRINT_FLOAT, ELEM_NONE, real, .value = value);
        return;
    }
    if (value->type.kind == TYPE_BOOL) {
        value = build_where(b, value, build_int(b, 1), build_int(b, 0));
    }
    BUILD_INSTR(b, ISA_PRINT_INT, ELEM_NONE, number, .value = value);
}

static void print_axis(Builder *b, const View *view, int axis) {
    if (axis == view->rank) {
        print_scalar(b, read_first(b, view));
        return;
    }
    print_text(b, "[");
    Builder body;
    Builder later;
    Value *index = build_for(b, build_int(b, 0), view->axes[axis].length, build_int(b, 1), &body);
    build_if(&body, build_with(&body, OP_GT, index, 0), &later, NULL);
    print_text(&later, ", ");
    View part = view_advance(&body, *view, axis, index);
    print_axis(&body, &part, axis + 1);
    print_text(b, "]");
}

void select_print(Selector *selector, Builder *b, const Op *op) {
    Value *value = op_operand(op, 0);
    Builder inside = select_bundle_for(b, op, PIPE_S);
    print_text(&inside, arena_printf(b->function->arena, "%s = ", op->text));
    if (value_is_tile(value)) {
        View view = select_view(selector, value);
        print_axis(&inside, &view, 0);
    } else {
        print_scalar(&inside, value);
    }
    print_text(&inside, "\n");
}
