/* Where each Vector tile lives: its layout, and when it can take over another tile's buffer. */
#include "passes/select/selector.h"
#include "support/numeric.h"

/* Far past any memory, so that a tile this large is reported without its size overflowing. */
#define HUGE_TILE ((int64_t)1 << 40)

static int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? HUGE_TILE : int_min(product, HUGE_TILE);
}

static View lay_out(View view, int64_t pitch) {
    int64_t next = 1;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        ViewAxis *a = &view.axes[axis];
        a->capacity = int_min(int_max(a->capacity, 1), HUGE_TILE);
        if (value_is_int(a->length, 1)) {
            a->stride = 0;
            continue;
        }
        a->stride = next;
        next = next > 1 ? saturating_mul(next, a->capacity)
                        : int_max(pitch, round_up(a->capacity, elements_per_block(view.elem)));
    }
    return view;
}

View select_shape(Elem elem, int rank, const ViewAxis *axes) {
    View view = {.elem = elem, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        view.axes[axis] = axes[axis];
    }
    return lay_out(view, 0);
}

View select_layout(const Type *type) {
    View view = {.elem = type->elem, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++) {
        view.axes[axis] = (ViewAxis){type->axes[axis], axis_capacity(type->axes[axis]), 0};
    }
    return lay_out(view, type->pitch);
}

static View allocate(Builder *b, View view, const char *name) {
    int64_t elements = 1;
    int64_t pitch = 0;
    for (int axis = 0; axis < view.rank; axis++) {
        const ViewAxis *a = &view.axes[axis];
        elements = int_max(elements, saturating_mul(a->stride, a->capacity));
        pitch = a->stride > 1 ? a->stride : pitch;
    }
    view.address =
        build_buffer(b, MEMORY_UB, round_up(elements * elem_bytes(view.elem), BLOCK_BYTES), name);
    op_set_attr(b->function, view.address->op, ATTR_HOLDS, view.elem);
    if (pitch) {
        op_set_attr(b->function, view.address->op, ATTR_ROW_PITCH, pitch);
    }
    return view;
}

View select_scratch(Builder *b, Elem elem, int rank, const ViewAxis *axes, const char *name) {
    return allocate(b, select_shape(elem, rank, axes), name);
}

int view_lane_axis(const View *view) {
    int axis = view->rank - 1;
    while (axis >= 0 && value_is_int(view->axes[axis].length, 1)) {
        axis--;
    }
    return axis;
}

View view_advance(Builder *b, View view, int axis, Value *index) {
    int64_t bytes = view.axes[axis].stride * elem_bytes(view.elem);
    view.address = build_offset(b, view.address, build_with(b, OP_MUL, index, bytes));
    return view;
}

bool views_same_strides(const View *a, const View *b) {
    bool same = a->rank == b->rank && elem_bytes(a->elem) == elem_bytes(b->elem);
    for (int axis = 0; same && axis < a->rank; axis++) {
        same = a->axes[axis].stride == b->axes[axis].stride &&
               a->axes[axis].length == b->axes[axis].length;
    }
    return same;
}

static int lane_axis(const Type *type) {
    View view = select_layout(type);
    return view_lane_axis(&view);
}

/* Whether the result is its operand's bytes seen another way, with every row still on a block. */
bool select_is_view(const Op *op) {
    if (op->kind != OP_RESHAPE && op->kind != OP_TRANSPOSE && op->kind != OP_SLICE) {
        return false;
    }
    const Type *from = &op_operand(op, 0)->type;
    if (op->kind == OP_TRANSPOSE) {
        return value_is_int(from->axes[from->rank - 1], 1) ||
               value_is_int(from->axes[from->rank - 2], 1);
    }
    int lane = lane_axis(from);
    if (op->kind == OP_RESHAPE || lane < 0) {
        return true;
    }
    const Value *start = op_operand(op, 1 + (size_t)lane);
    int new_lane = lane_axis(&op_result(op)->type);
    return (new_lane == lane || new_lane < 0) && value_is_const(start) &&
           floor_mod(start->integer, elements_per_block(from->elem)) == 0;
}

static uint32_t number_block(Selector *selector, const Block *block, uint32_t next) {
    FOR_EACH_OP (op, block) {
        selector->position[op->id] = next++;
        for (int i = 0; i < op->body_count; i++) {
            next = number_block(selector, op->bodies[i], next);
        }
        selector->end[op->id] = next - 1;
    }
    return next;
}

static void note_use(Selector *selector, const Op *user, const Value *value) {
    Tile *root = &selector->tiles[selector->tiles[value->id].root->id];
    const Block *home = value_block(selector->function, root->root);
    uint32_t until = selector->position[user->id];
    for (const Op *op = user; op->block != home; op = op->block->parent) {
        const Op *parent = op->block->parent;
        if (parent->kind != OP_IF) {
            until = (parent->kind == OP_FOR ? selector->end : selector->position)[parent->id];
        }
    }
    root->last_use = until > root->last_use ? until : root->last_use;
}

static void note_roots(Selector *selector, const ValueList *values) {
    for (size_t i = 0; i < values->count; i++) {
        selector->tiles[values->items[i]->id].root = values->items[i];
    }
}

void select_find_lifetimes(Selector *selector) {
    Function *function = selector->function;
    Arena *arena = selector->pass->scratch;
    selector->tiles = NEW_ARRAY(arena, Tile, function->value_count);
    selector->position = NEW_ARRAY(arena, uint32_t, function->op_count);
    selector->end = NEW_ARRAY(arena, uint32_t, function->op_count);
    number_block(selector, function->body, 1);
    FOR_EACH_NESTED_OP (op, function->body) {
        for (size_t i = 0; i < op->operands.count; i++) {
            if (value_is_tile(op_operand(op, i))) {
                note_use(selector, op, op_operand(op, i));
            }
        }
        note_roots(selector, &op->results);
        if (op->body_count) {
            note_roots(selector, &op->bodies[0]->arguments);
        }
        bool in_group = op->block->parent && op->block->parent->kind == OP_FUSED;
        if (!in_group && !select_is_cube_op(op) && select_is_view(op)) {
            selector->tiles[op_result(op)->id].root = selector->tiles[op_operand(op, 0)->id].root;
        }
    }
}

Pass *select_pass(const Selector *selector) {
    return selector->pass;
}

View select_view(Selector *selector, const Value *tile) {
    return selector->tiles[tile->id].view;
}

Storage *select_new_storage(Selector *selector, Builder *b, const Value *tile) {
    Storage *storage = NEW(selector->pass->scratch, Storage);
    storage->view = allocate(b, select_layout(&tile->type), tile->name);
    return storage;
}

void select_occupy(Selector *selector, Storage *storage, const Value *tile) {
    Tile *record = &selector->tiles[tile->id];
    record->storage = storage;
    record->view = storage->view;
    record->view.elem = tile->type.elem;
    storage->holder = tile;
    /* Even a result that nothing reads is written, so its op's other results must keep away. */
    uint32_t born = selector->position[tile->op->id] + (tile->kind == VALUE_RESULT);
    storage->busy_until = record->last_use > born ? record->last_use : born;
}

static void list_tiles_read(Selector *selector, const Op *op, ValueList *tiles) {
    for (size_t i = 0; i < op->operands.count; i++) {
        Value *operand = op_operand(op, i);
        bool is_new = value_is_tile(operand) && selector->tiles[operand->id].storage;
        for (size_t j = 0; is_new && j < tiles->count; j++) {
            is_new = tiles->items[j] != operand;
        }
        if (is_new) {
            VEC_PUSH(selector->pass->scratch, tiles, operand);
        }
    }
    if (op->kind == OP_FUSED) {
        FOR_EACH_OP (inner, op->bodies[0]) {
            list_tiles_read(selector, inner, tiles);
        }
    }
}

static bool is_vector_op(const Op *op) {
    return op->kind == OP_FUSED || op->kind == OP_TRANSPOSE ||
           op_has_trait(op, TRAIT_ELEMENTWISE) || op_has_trait(op, TRAIT_REDUCTION);
}

/* Whether `tile` can be written where its op's operands may still be. */
static bool can_take_over(Selector *selector, const Storage *storage, const Value *tile,
                          const ValueList *read) {
    uint32_t position = selector->position[tile->op->id];
    View layout = select_layout(&tile->type);
    if (storage->busy_until > position || !views_same_strides(&storage->view, &layout)) {
        return false;
    }
    for (size_t i = 0; i < read->count; i++) {
        const Value *operand = read->items[i];
        if (selector->tiles[operand->id].storage == storage &&
            (operand != storage->holder || !is_vector_op(tile->op) ||
             !selector->unit->may_overwrite(selector, tile->op, (size_t)tile->index, operand))) {
            return false;
        }
    }
    return true;
}

static bool is_operand_of(const Op *op, const Value *value) {
    for (size_t i = 0; i < op->operands.count; i++) {
        if (op_operand(op, i) == value) {
            return true;
        }
    }
    return false;
}

View select_result(Selector *selector, Builder *b, const Value *tile) {
    ValueList read = {0};
    list_tiles_read(selector, tile->op, &read);
    Storage *storage = selector->tiles[tile->id].wanted;
    if (storage && !can_take_over(selector, storage, tile, &read)) {
        storage = NULL;
    }
    ValueList reusable = {0};
    for (size_t i = 0; !storage && !selector->pass->options->no_in_place && i < read.count; i++) {
        Storage *other = selector->tiles[read.items[i]->id].storage;
        if (!can_take_over(selector, other, tile, &read)) {
            continue;
        }
        /* Multiply-add instructions update their destination, so they must know now. */
        if (tile->op->kind == OP_FMA && !other->loaded) {
            storage = other;
        } else if (other->view.address->op->block == b->block) {
            VEC_PUSH(selector->pass->scratch, &reusable, other->view.address);
        }
    }
    if (!storage) {
        storage = select_new_storage(selector, b, tile);
        Op *buffer = storage->view.address->op;
        for (size_t i = 0; i < reusable.count; i++) {
            if (!is_operand_of(buffer, reusable.items[i])) {
                op_add_operand(selector->function, buffer, reusable.items[i]);
            }
        }
    }
    storage->loaded = storage->loaded || !is_vector_op(tile->op);
    select_occupy(selector, storage, tile);
    return select_view(selector, tile);
}
