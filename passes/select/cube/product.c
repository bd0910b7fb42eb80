/* One product: cut along K into pieces that fit half of L0A and L0B, so that the next piece loads
 * while this one is multiplied; along M and N too if the shortest such piece is still too large. */
#include "passes/select/cube/cube.h"
#include "support/numeric.h"

/* Below this many fractals of output, the next mmad may read the accumulator too early. */
enum { SELF_ORDERING_FRACTALS = 10 };
enum { MAX_STEPS = 255 };

/* An operand as a matrix of `outer` (M or N) by K. */
typedef struct Side {
    const Value *tile;
    Opcode load;
    Memory memory;
    bool k_along_rows; /* in L1, so that the load transposes */
    bool k_innermost;  /* between fractals in L0: ZZ */
    Value *outer;      /* rounded up to whole squares */
    int64_t outer_capacity;
    Value *outer_first; /* of the part in hand */
} Side;

/* One axis of a load, in fractals. */
typedef struct Walk {
    Value *count;
    int64_t capacity;
    int64_t src;
    Value *dst;
} Walk;

static Side side_of(Selector *selector, Builder *b, const Op *op, int index) {
    const Value *tile = op_operand(op, (size_t)index);
    bool transposed = op_attr(op, index ? ATTR_TRANSPOSE_B : ATTR_TRANSPOSE_A);
    int64_t square = cube_square_side(tile->type.elem);
    Value *outer = op_result(op)->type.axes[index];
    return (Side){.tile = tile,
                  .load = index ? ISA_LOAD_L0B : ISA_LOAD_L0A,
                  .memory = index ? MEMORY_L0B : MEMORY_L0A,
                  .k_along_rows = transposed != (index == 1),
                  .k_innermost = index == 0 && !arch_has(selector->pass->arch, FEATURE_L0A_NZ),
                  .outer = build_round_up(b, outer, square),
                  .outer_capacity = padded_capacity(outer, square),
                  .outer_first = build_int(b, 0)};
}

static bool pads_k(const Side *side) {
    return side->k_innermost && side->k_along_rows && elem_bytes(side->tile->type.elem) == 4;
}

/* Whether each step of `outer` starts just where `inner` ended, so that one walk does both. */
static bool continues(const Walk *inner, const Walk *outer) {
    return value_is_const(inner->count) && value_is_const(inner->dst) &&
           inner->capacity * outer->capacity <= MAX_STEPS &&
           outer->src == inner->src * inner->count->integer &&
           value_is_int(outer->dst, inner->dst->integer * inner->count->integer);
}

static void build_walks(Selector *selector, Builder *b, const Side *side, Operands fields,
                        Walk inner, Walk outer) {
    if (continues(&inner, &outer) || continues(&outer, &inner)) {
        Walk whole = continues(&inner, &outer) ? inner : outer;
        whole.count = build_mul(b, inner.count, outer.count);
        inner = whole;
        outer = (Walk){build_int(b, 1), 1, 0, build_int(b, 0)};
    } else if (inner.capacity < outer.capacity) {
        Walk longer = outer;
        outer = inner;
        inner = longer;
    }
    Builder at = build_bundle(b, PIPE_MTE1);
    fields.load_l0.count = inner.count;
    fields.load_l0.src_stride = build_int(b, inner.src);
    fields.load_l0.dst_stride = inner.dst;
    if (arch_has(selector->pass->arch, FEATURE_LOAD_TWO_AXES)) {
        fields.load_l0.outer = outer.count;
        fields.load_l0.src_outer = build_int(b, outer.src);
        fields.load_l0.dst_outer = outer.dst;
    } else {
        Value *dst_bytes = build_with(&at, OP_MUL, outer.dst, FRACTAL_BYTES);
        Value *step = build_for(&at, build_int(b, 0), outer.count, build_int(b, 1), &at);
        fields.load_l0.src = build_offset(&at, fields.load_l0.src,
                                          build_with(&at, OP_MUL, step, outer.src * FRACTAL_BYTES));
        fields.load_l0.dst = build_offset(&at, fields.load_l0.dst, build_mul(&at, step, dst_bytes));
    }
    build_instr(&at, side->load, side->tile->type.elem, ELEM_NONE, &fields);
}

/* Each column group in L1 is an image one pixel high, and each window a single pixel. */
static void build_load3d(Builder *b, const Side *side, const Type *whole, Value *buffer,
                         Value *source, Value *first, Value *depth) {
    int64_t size = elem_bytes(whole->elem);
    int64_t stride = op_attr(side->tile->op, ATTR_STRIDE);
    source = build_offset(b, source, build_with(b, OP_MUL, first, l1_group_rows(whole) * size));
    Value *k = build_round_up(b, depth, BLOCK_BYTES / size);
    Builder inside = build_bundle(b, PIPE_MTE1);
    BUILD_INSTR(&inside, ISA_SET_IMAGE, whole->elem, image, .value = build_int(b, 0),
                .width = build_int(b, l1_group_rows(whole)));
    BUILD_INSTR(&inside, ISA_LOAD3D, whole->elem, load3d, .dst = buffer, .src = source,
                .m = side->outer, .k = k, .m_start = side->outer_first,
                .stride_w = build_int(b, stride));
}

/* Loads `depth` of K, from `first` on, into a new L0 buffer. */
static Value *load_piece(Selector *selector, Builder *b, const Side *side, Value *first,
                         Value *depth, int64_t piece) {
    const Value *whole = selector->cube->owner[side->tile->id];
    const Type *type = &(whole ? whole : side->tile)->type;
    int64_t size = elem_bytes(type->elem);
    int64_t c0 = BLOCK_BYTES / size;
    int64_t square = cube_square_side(type->elem);
    int64_t group = l1_group_rows(type) / FRACTAL_ROWS;
    Value *source = cube_address(selector, side->tile);
    Value *buffer = cube_buffer(b, side->memory, type->elem, side->outer_capacity * piece,
                                op_result(address_root(source))->name);
    if (value_producer(side->tile, OP_PICK_ROWS)) {
        build_load3d(b, side, type, buffer, source, first, depth);
        return buffer;
    }

    Value *k_fractals =
        build_with(b, OP_CDIV, pads_k(side) ? build_round_up(b, depth, square) : depth, c0);
    Value *outer_fractals = build_with(b, OP_DIV, side->outer, FRACTAL_ROWS);
    Value *outer_stride = side->k_innermost ? k_fractals : build_int(b, 1);
    Value *k_stride = side->k_innermost ? build_int(b, 1) : outer_fractals;
    Walk along_outer = {outer_fractals, side->outer_capacity / FRACTAL_ROWS, 1, outer_stride};
    Walk along_k = {k_fractals, piece / c0, group, k_stride};
    Operands fields = {.load_l0 = {.dst = buffer}};
    if (side->k_along_rows) {
        /* A square is `square / 16` fractals high and `square / c0` wide, before and after. */
        int64_t high = square / FRACTAL_ROWS;
        int64_t wide = square / c0;
        along_outer =
            (Walk){build_with(b, OP_DIV, side->outer, square), side->outer_capacity / square,
                   wide * group, build_with(b, OP_MUL, outer_stride, high)};
        along_k = (Walk){build_with(b, OP_CDIV, depth, square), piece / square, high,
                         build_with(b, OP_MUL, k_stride, wide)};
        fields.load_l0.transpose = build_int(b, 1);
        if (high * wide > 1) {
            fields.load_l0.src_pair = build_int(b, wide > 1 ? group : 1);
            fields.load_l0.dst_pair = wide > 1 ? k_stride : outer_stride;
        }
    }
    Value *row = side->k_along_rows ? first : side->outer_first;
    Value *column = side->k_along_rows ? side->outer_first : first;
    source = build_offset(b, source, build_with(b, OP_MUL, row, BLOCK_BYTES));
    fields.load_l0.src =
        build_offset(b, source, build_with(b, OP_MUL, column, l1_group_rows(type) * size));
    build_walks(selector, b, side, fields, along_outer, along_k);
    return buffer;
}

static int64_t piece_depth(const Arch *arch, const Side sides[2], const Value *depth) {
    Elem elem = sides[0].tile->type.elem;
    int64_t square = cube_square_side(elem);
    int64_t whole = padded_capacity(depth, square);
    int64_t most = whole;
    for (int i = 0; i < 2; i++) {
        int64_t room = arch->memories[sides[i].memory].usable_bytes / 2;
        most = int_min(most, room / (sides[i].outer_capacity * elem_bytes(elem)) / square * square);
    }
    return round_up(ceil_div(whole, ceil_div(whole, int_max(most, square))), square);
}

static void build_multiply(Selector *selector, Builder *b, const Value *sum, const Side sides[2],
                           Operands fields) {
    Builder inside = build_bundle(b, PIPE_M);
    if (use_unit_flag(selector, &inside, sum)) {
        fields.mmad.unit_flag = unit_flag_for_product(&inside, fields.mmad.dst);
    }
    if (sides[0].outer_capacity * sides[1].outer_capacity >=
        SELF_ORDERING_FRACTALS * FRACTAL_ROWS * FRACTAL_ROWS) {
        op_set_attr(b->function, inside.block->parent, ATTR_UNORDERED, 1);
        Value *area = build_mul(&inside, fields.mmad.m, fields.mmad.n);
        Builder small;
        build_if(
            &inside,
            build_with(&inside, OP_LT, area, SELF_ORDERING_FRACTALS * FRACTAL_ROWS * FRACTAL_ROWS),
            &small, NULL);
        BUILD_INSTR(&small, ISA_PIPE_BARRIER, ELEM_NONE, barrier, .pipe = build_int(b, PIPE_M));
    }
    build_instr(&inside, ISA_MMAD, sides[0].tile->type.elem, ELEM_NONE, &fields);
}

/* The most rows or columns for which one square of K fits an L0 memory. */
static int64_t longest_side(const Arch *arch, Elem elem) {
    return arch->memories[MEMORY_L0A].usable_bytes / (cube_square_side(elem) * elem_bytes(elem));
}

bool product_is_cut_across(const Arch *arch, const Op *mmad) {
    const Type *result = &op_result(mmad)->type;
    int64_t longest = longest_side(arch, op_operand(mmad, 0)->type.elem);
    return axis_capacity(result->axes[0]) > longest || axis_capacity(result->axes[1]) > longest;
}

static void cut_side(Builder *b, Side *side, int64_t part) {
    if (side->outer_capacity > part) {
        side->outer_first = build_for(b, build_int(b, 0), side->outer, build_int(b, part), b);
        side->outer = build_with(b, OP_MIN, build_sub(b, side->outer, side->outer_first), part);
        side->outer_capacity = part;
    }
}

/* An mmad lays out its result for its own m, so some of the rows are in the right place only if
 * they are one column group wide. */
static void cut_across(const Arch *arch, Builder *b, Side sides[2], Operands *fields) {
    const int64_t size = 4;
    Elem elem = sides[0].tile->type.elem;
    int64_t part = longest_side(arch, elem) / 2;
    Value *all_rows = sides[0].outer;
    cut_side(b, &sides[1], sides[0].outer_capacity > part ? cube_square_side(elem) : part);
    cut_side(b, &sides[0], cube_square_side(elem) == FRACTAL_ROWS ? part : INT64_MAX);
    Value *skipped = build_add(b, build_mul(b, sides[1].outer_first, all_rows),
                               build_with(b, OP_MUL, sides[0].outer_first, FRACTAL_ROWS));
    fields->mmad.dst = build_offset(b, fields->mmad.dst, build_with(b, OP_MUL, skipped, size));
    if (fields->mmad.bias) {
        fields->mmad.bias =
            build_offset(b, fields->mmad.bias, build_with(b, OP_MUL, sides[1].outer_first, size));
    }
}

void select_mmad(Selector *selector, Builder *b, const Op *op) {
    enum { ACCUMULATOR = 2, START, BIAS };
    const Arch *arch = selector->pass->arch;
    Side sides[] = {side_of(selector, b, op, 0), side_of(selector, b, op, 1)};
    Value *depth = sides[0].tile->type.axes[!sides[0].k_along_rows];
    Operands fields = {.mmad = {.dst = cube_address(selector, op_operand(op, ACCUMULATOR)),
                                .k = depth,
                                .start = op_operand(op, START),
                                .pad_k = build_int(b, pads_k(&sides[0]))}};
    if (op->operands.count > BIAS) {
        fields.mmad.bias = cube_address(selector, op_operand(op, BIAS));
    }
    Builder at = *b;
    if (product_is_cut_across(arch, op)) {
        cut_across(arch, &at, sides, &fields);
    }
    fields.mmad.m = sides[0].outer;
    fields.mmad.n = sides[1].outer;
    int64_t piece = piece_depth(arch, sides, depth);
    Value *first = build_int(b, 0);
    if (piece < axis_capacity(depth)) {
        diag_remark(selector->pass->diags, op->loc,
                    "the product is cut into steps of %lld along K to fit L0", (long long)piece);
        first = build_for(&at, first, depth, build_int(b, piece), &at);
        first->name = "k_piece";
        fields.mmad.k = build_with(&at, OP_MIN, build_sub(&at, depth, first), piece);
        fields.mmad.start = build_where(&at, build_with(&at, OP_EQ, first, 0), fields.mmad.start,
                                        build_int(b, START_ACCUMULATE));
    }
    fields.mmad.a = load_piece(selector, &at, &sides[0], first, fields.mmad.k, piece);
    fields.mmad.b = load_piece(selector, &at, &sides[1], first, fields.mmad.k, piece);
    build_multiply(selector, &at, op_result(op), sides, fields);
}
