/* Element-wise ops. An operand that is broadcast along the lanes is first spread to a block for
 * each element, which a block stride of zero then reads for every lane. */
#include "passes/select/repeats/repeats.h"
#include "support/numeric.h"

enum { MAX_HOISTED_SPLATS = 8 };

static const char splat_name[] = "splat";

typedef struct Forms {
    Opcode tiles, with_scalar; /* ISA_HALT where there is none */
    Rounding rounding;
} Forms;

static const Forms forms[OP_KIND_COUNT] = {
    [OP_ADD] = {.tiles = ISA_VADD, .with_scalar = ISA_VADDS},
    [OP_SUB] = {.tiles = ISA_VSUB},
    [OP_MUL] = {.tiles = ISA_VMUL, .with_scalar = ISA_VMULS},
    [OP_DIV] = {.tiles = ISA_VDIV},
    [OP_MIN] = {.tiles = ISA_VMIN, .with_scalar = ISA_VMINS},
    [OP_MAX] = {.tiles = ISA_VMAX, .with_scalar = ISA_VMAXS},
    [OP_SHIFT_LEFT] = {.with_scalar = ISA_VSHL},
    [OP_SHIFT_RIGHT] = {.with_scalar = ISA_VSHR},
    [OP_LEAKY_RELU] = {.with_scalar = ISA_VLRELU},
    [OP_ABS] = {.tiles = ISA_VABS},
    [OP_EXP] = {.tiles = ISA_VEXP},
    [OP_LOG] = {.tiles = ISA_VLN},
    [OP_SQRT] = {.tiles = ISA_VSQRT},
    [OP_FLOOR] = {.tiles = ISA_VCONV, .rounding = ROUND_FLOOR},
    [OP_CEIL] = {.tiles = ISA_VCONV, .rounding = ROUND_CEIL},
    [OP_ROUND] = {.tiles = ISA_VCONV, .rounding = ROUND_EVEN},
    [OP_CAST] = {.tiles = ISA_VCONV},
    [OP_BITCAST] = {.tiles = ISA_VCOPY},
    [OP_BROADCAST] = {.tiles = ISA_VCOPY},
};

/* Before the outermost loop that the scalar is defined outside of. */
static Builder outside_loops(const Builder *b, const Value *scalar) {
    Builder place = *b;
    const Block *home = value_block(b->function, scalar);
    for (const Block *block = b->block; block != home && block->parent && block->parent->block;
         block = block->parent->block) {
        if (block->parent->kind == OP_FOR) {
            place.block = block->parent->block;
            place.before = block->parent;
        }
    }
    return place;
}

/* The vdup of a splat that ends with this op, if it is one. */
static const Op *splat_ending_at(const Op *op) {
    const Op *buffer = op ? op->previous : NULL;
    if (!buffer || buffer->kind != OP_BUFFER || op->kind != OP_BUNDLE ||
        op_result(buffer)->name != splat_name) {
        return NULL;
    }
    return op->bodies[0]->first;
}

/* A repeat's worth of the scalar. The first few of a loop are made once, before it. */
static Value *splat(Builder *b, Value *scalar, Elem elem) {
    scalar = value_resolve(scalar);
    Builder place = outside_loops(b, scalar);
    const Op *earlier = place.before ? place.before->previous : place.block->last;
    int count = 0;
    for (const Op *dup = splat_ending_at(earlier); dup; dup = splat_ending_at(earlier)) {
        Operands fields = instr_operands(dup);
        if (fields.fill.value == scalar && dup->types[0] == elem) {
            return fields.fill.dst;
        }
        earlier = earlier->previous->previous;
        count++;
    }
    place = count < MAX_HOISTED_SPLATS ? place : *b;
    Value *address = build_buffer(&place, MEMORY_UB, VECTOR_BYTES, splat_name);
    Builder bundle = build_bundle(&place, PIPE_V);
    BUILD_INSTR(&bundle, ISA_VDUP, elem, fill, .dst = address, .value = scalar);
    return address;
}

/* The input as a view that a sweep over `result` can read. A scalar takes the type `elem`. */
static View readable(Builder *b, const Input *input, const View *result, Elem elem) {
    if (input->scalar) {
        return (View){.address = splat(b, input->scalar, elem),
                      .elem = elem,
                      .rank = view_squeeze(b, result, result).rank};
    }
    View view = view_squeeze(b, &input->view, result);
    if (last_axis(&view)->stride != 0) {
        return view;
    }
    View elements = view_squeeze(b, &input->view, &input->view);
    View blocks = view_of_blocks(b, &elements, BLOCKS_PER_REPEAT, "spread");
    Builder bundle = build_bundle(b, PIPE_V);
    run_on_blocks(&bundle, ISA_VBRCB, &elements, &blocks);
    view.address = blocks.address;
    for (int axis = 0; axis < view.rank; axis++) {
        view.axes[axis].stride *= elements_per_block(view.elem);
    }
    return view;
}

static void apply(Builder *b, Instruction instruction, const View *result, size_t count,
                  const Input *inputs) {
    View target = view_squeeze(b, result, result);
    Sweep sweep = sweep_over(&target);
    if (instruction.opcode == ISA_VCONV) {
        instruction.from = inputs[0].view.elem;
        sweep.lanes = (int)int_min(sweep.lanes, lanes_of(instruction.from));
    }
    sweep_add(&sweep, &target);
    for (size_t i = 0; i < count; i++) {
        View source = readable(b, &inputs[i], result, result->elem);
        sweep_add(&sweep, &source);
    }
    instruction.type = result->elem;
    Builder bundle = build_bundle(b, PIPE_V);
    sweep_run(&bundle, &sweep, instruction);
}

static void apply_binary(Builder *b, OpKind kind, const View *result, Input left, Input right) {
    const Input inputs[] = {left, right};
    if (right.scalar && forms[kind].with_scalar != ISA_HALT) {
        Instruction instruction = {.opcode = forms[kind].with_scalar, .scalar = right.scalar};
        apply(b, instruction, result, 1, inputs);
    } else {
        apply(b, (Instruction){.opcode = forms[kind].tiles}, result, 2, inputs);
    }
}

static bool is_in_place(const View *result, const Input *input) {
    return !input->scalar && input->view.address == result->address;
}

static void lower_fma(Builder *b, const View *result, const Input *inputs) {
    const Input product = {.view = *result};
    if (inputs[1].scalar && !inputs[2].scalar) {
        if (!is_in_place(result, &inputs[2])) {
            apply(b, (Instruction){.opcode = ISA_VCOPY}, result, 1, &inputs[2]);
        }
        apply(b, (Instruction){.opcode = ISA_VAXPY, .scalar = inputs[1].scalar}, result, 1, inputs);
    } else if (is_in_place(result, &inputs[0]) || is_in_place(result, &inputs[1])) {
        const Input rest[] = {inputs[is_in_place(result, &inputs[0])], inputs[2]};
        apply(b, (Instruction){.opcode = ISA_VMADD}, result, 2, rest);
    } else {
        bool swapped = inputs[0].scalar != NULL;
        apply_binary(b, OP_MUL, result, inputs[swapped], inputs[!swapped]);
        apply_binary(b, OP_ADD, result, product, inputs[2]);
    }
}

bool elementwise_may_overwrite(const Op *op, const Value *operand) {
    if (op->kind != OP_FMA) {
        return true;
    }
    /* Without the result in its place, lower_fma takes two steps, and the second reads this. */
    bool scales = !value_is_tile(op_operand(op, 1));
    return operand != op_operand(op, scales && value_is_tile(op_operand(op, 2)) ? 0 : 2);
}

static Compare compare_of(const Op *op) {
    switch (op_attr(op, ATTR_COMPARE)) {
    case OP_EQ: return COMPARE_EQ;
    case OP_NE: return COMPARE_NE;
    case OP_LT: return COMPARE_LT;
    case OP_LE: return COMPARE_LE;
    case OP_GT: return COMPARE_GT;
    default: return COMPARE_GE;
    }
}

/* Adds a stream with a bit for each lane, packed in the order that the plan runs. */
static int add_bits(Builder *b, Plan *plan) {
    int stream = plan->sweep.stream_count++;
    int64_t total = 0;
    for (int i = 0; i < plan->nest_count; i++) {
        Nest *nest = &plan->nests[i];
        nest->starts[stream] = total;
        nest->repeats.steps[stream] = plan->sweep.lanes / 8;
        int64_t bytes = round_up(nest->repeats.capacity * plan->sweep.lanes / 8, BLOCK_BYTES);
        for (int depth = nest->depth; depth-- > 0;) {
            nest->loops[depth].steps[stream] = bytes;
            bytes *= nest->loops[depth].capacity;
        }
        total += bytes;
    }
    Value *address = build_buffer(b, MEMORY_UB, int_max(total, BLOCK_BYTES), "bits");
    plan->sweep.streams[stream] = (Stream){address, plan->sweep.lanes / 8, 1};
    return stream;
}

static void lower_choose(Builder *b, const Op *op, const View *result, const Input *inputs) {
    enum { RESULT, IF_TRUE, IF_FALSE, LEFT, RIGHT };
    View target = view_squeeze(b, result, result);
    Elem compared = inputs[0].view.elem;
    Sweep sweep = sweep_over(&target);
    sweep_add(&sweep, &target);
    static const int order[] = {2, 3, 0, 1};
    for (size_t i = 0; i < COUNT_OF(order) - (inputs[1].scalar != NULL); i++) {
        View source = readable(b, &inputs[order[i]], result, result->elem);
        sweep_add(&sweep, &source);
    }
    Plan plan = sweep_plan(b, &sweep, ISA_VCMP);
    int bits = add_bits(b, &plan);
    Builder bundle = build_bundle(b, PIPE_V);
    plan_run(&bundle, &plan,
             &(Instruction){.opcode = inputs[1].scalar ? ISA_VCMPS : ISA_VCMP,
                            .type = compared,
                            .scalar = inputs[1].scalar,
                            .mode = compare_of(op),
                            .streams = (int[]){bits, LEFT, RIGHT}});
    bundle = build_bundle(b, PIPE_V);
    plan_run(&bundle, &plan,
             &(Instruction){.opcode = ISA_VSEL,
                            .type = elem_bytes(result->elem) == 4 ? ELEM_F32 : ELEM_F16,
                            .streams = (int[]){RESULT, bits, IF_TRUE, IF_FALSE}});
}

void lower_elementwise(Builder *b, const Op *op, const View *result, const Input *inputs) {
    bool moves = op->kind == OP_BROADCAST || op->kind == OP_BITCAST;
    if (op->kind == OP_CHOOSE) {
        lower_choose(b, op, result, inputs);
    } else if (op->kind == OP_FMA) {
        lower_fma(b, result, inputs);
    } else if (op->operands.count == 2) {
        apply_binary(b, op->kind, result, inputs[0], inputs[1]);
    } else if (moves && inputs[0].scalar) {
        View target = view_squeeze(b, result, result);
        Builder bundle = build_bundle(b, PIPE_V);
        fill_rows(&bundle, &target, inputs[0].scalar, 0);
    } else if (!moves || !is_in_place(result, &inputs[0])) {
        const Forms *form = &forms[op->kind];
        int64_t rounding = op->kind == OP_CAST ? op_attr(op, ATTR_ROUNDING) : form->rounding;
        apply(b, (Instruction){.opcode = form->tiles, .mode = rounding}, result, 1, inputs);
    }
}
