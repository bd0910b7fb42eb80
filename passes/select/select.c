/* Instruction selection: tiles become buffers, and ops on them become instructions.
 *
 * Needs:      placed, legal and aligned tiles; no access that can trap.
 * Guarantees: no tile is left, and all scratch is explicit. Loops and branches carry only scalars:
 *             a carried tile is one buffer, written in place where its old value is dead.
 * Fails:      when a vector unit cannot express an op.
 *
 * This file walks the control flow. select.h says what a vector unit provides. */
#include "passes/select/selector.h"

static bool select_block(Selector *selector, Block *block);

static bool is_vector_tile(const Value *value) {
    return value_is_tile(value) && value->type.memory == MEMORY_UB;
}

static Builder vector_builder(Selector *selector, Op *before) {
    Builder b = builder_before(selector->function, before);
    b.core = CORE_AIV;
    return b;
}

/* The view's strides, given to the axes of a tile with the same real axes in the same order. */
static View with_axes_of(View from, const Type *type) {
    View view = select_layout(type);
    view.address = from.address;
    int next = 0;
    for (int axis = 0; axis < view.rank; axis++) {
        if (!value_is_int(view.axes[axis].length, 1)) {
            while (next < from.rank - 1 && value_is_int(from.axes[next].length, 1)) {
                next++;
            }
            view.axes[axis].stride = from.axes[next++].stride;
        }
    }
    return view;
}

static View window_of(Selector *selector, Builder *b, const Op *op) {
    View from = select_view(selector, op_operand(op, 0));
    if (op->kind != OP_SLICE) {
        return with_axes_of(from, &op_result(op)->type);
    }
    View view = select_layout(&op_result(op)->type);
    for (int axis = 0; axis < view.rank; axis++) {
        from = view_advance(b, from, axis, op_operand(op, 1 + (size_t)axis));
        if (view.axes[axis].stride && from.axes[axis].stride) {
            view.axes[axis].stride = from.axes[axis].stride;
        }
    }
    view.address = from.address;
    return view;
}

static void select_window(Selector *selector, Builder *b, const Op *op) {
    View window = window_of(selector, b, op);
    if (select_is_view(op)) {
        Tile *tile = &selector->tiles[op_result(op)->id];
        tile->view = window;
        tile->storage = selector->tiles[op_operand(op, 0)->id].storage;
    } else {
        View result = select_result(selector, b, op_result(op));
        selector->unit->copy(selector, b, &result, &window);
    }
}

static bool is_taken(Storage *const *homes, size_t count, const Storage *storage) {
    for (size_t i = 0; i < count; i++) {
        if (homes[i] == storage) {
            return true;
        }
    }
    return false;
}

/* The buffer of a tile that is not needed after position `until`, if it can hold `result`. */
static Storage *dying_storage(Selector *selector, const Value *tile, const Value *result,
                              uint32_t until) {
    Storage *storage = selector->tiles[tile->id].storage;
    View layout = select_layout(&result->type);
    bool fits = storage && storage->holder == tile && views_same_strides(&storage->view, &layout);
    return fits && storage->busy_until <= until ? storage : NULL;
}

/* All of a yield's copies happen at once: a source that another would overwrite is saved first. */
static void copy_yielded(Selector *selector, Op *yield, Storage *const *homes) {
    size_t count = yield->operands.count;
    Builder b = vector_builder(selector, yield);
    View *sources = NEW_ARRAY(selector->pass->scratch, View, count);
    for (size_t i = 0; i < count; i++) {
        const Tile *tile = homes[i] ? &selector->tiles[op_operand(yield, i)->id] : NULL;
        if (!tile || (tile->view.address == homes[i]->view.address &&
                      views_same_strides(&tile->view, &homes[i]->view))) {
            continue;
        }
        sources[i] = tile->view;
        if (is_taken(homes, count, tile->storage)) {
            sources[i] =
                select_scratch(&b, tile->view.elem, tile->view.rank, tile->view.axes, "saved");
            selector->unit->copy(selector, &b, &sources[i], &tile->view);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (sources[i].address) {
            View home = homes[i]->view;
            home.elem = sources[i].elem;
            selector->unit->copy(selector, &b, &home, &sources[i]);
        }
    }
}

static void drop_tiles(ValueList *values, bool renumber) {
    size_t kept = 0;
    for (size_t i = 0; i < values->count; i++) {
        Value *value = values->items[i];
        if (!value_is_tile(value)) {
            value->index = renumber ? (int)kept : value->index;
            values->items[kept++] = value;
        }
    }
    values->count = kept;
}

static bool select_body(Selector *selector, Block *body, Storage *const *homes) {
    Op *yield = body->last;
    for (size_t i = 0; i < yield->operands.count; i++) {
        const Value *value = op_operand(yield, i);
        if (homes[i] && value->kind == VALUE_RESULT && value->op->block == body) {
            selector->tiles[value->id].wanted = homes[i];
        }
    }
    if (!select_block(selector, body)) {
        return false;
    }
    copy_yielded(selector, yield, homes);
    drop_tiles(&yield->operands, false);
    return true;
}

static void finish_structured(Selector *selector, Op *op, Storage *const *homes) {
    for (size_t i = 0; i < op->results.count; i++) {
        if (homes[i]) {
            select_occupy(selector, homes[i], op->results.items[i]);
        }
    }
    drop_tiles(&op->operands, false);
    drop_tiles(&op->results, true);
    drop_tiles(&op->bodies[0]->arguments, true);
}

static bool select_for(Selector *selector, Op *op) {
    enum { BOUNDS = 3 };
    size_t count = op->results.count;
    Storage **homes = NEW_ARRAY(selector->pass->scratch, Storage *, count);
    Builder b = vector_builder(selector, op);
    for (size_t i = 0; i < count; i++) {
        const Value *initial = op_operand(op, BOUNDS + i);
        const Value *carried = op->bodies[0]->arguments.items[1 + i];
        if (!is_vector_tile(carried)) {
            continue;
        }
        Storage *home = dying_storage(selector, initial, carried, selector->position[op->id]);
        if (!home || is_taken(homes, i, home)) {
            home = select_new_storage(selector, &b, carried);
            View from = select_view(selector, initial);
            selector->unit->copy(selector, &b, &home->view, &from);
        }
        homes[i] = home;
    }
    for (size_t i = 0; i < count; i++) {
        if (homes[i]) {
            select_occupy(selector, homes[i], op->bodies[0]->arguments.items[1 + i]);
        }
    }
    if (!select_body(selector, op->bodies[0], homes)) {
        return false;
    }
    finish_structured(selector, op, homes);
    return true;
}

static bool select_if(Selector *selector, Op *op) {
    size_t count = op->results.count;
    Storage **homes = NEW_ARRAY(selector->pass->scratch, Storage *, count);
    Storage *before = NEW_ARRAY(selector->pass->scratch, Storage, count);
    Builder b = vector_builder(selector, op);
    for (size_t i = 0; i < count; i++) {
        const Value *result = op->results.items[i];
        if (!is_vector_tile(result)) {
            continue;
        }
        Storage *home = NULL;
        for (int arm = 0; arm < 2 && !home; arm++) {
            home = dying_storage(selector, op_operand(op->bodies[arm]->last, i), result,
                                 selector->end[op->id]);
        }
        homes[i] =
            home && !is_taken(homes, i, home) ? home : select_new_storage(selector, &b, result);
        before[i] = *homes[i];
    }
    for (int arm = 0; arm < 2; arm++) {
        for (size_t i = 0; i < count; i++) {
            if (homes[i]) {
                homes[i]->busy_until = before[i].busy_until;
                homes[i]->holder = before[i].holder;
            }
        }
        if (!select_body(selector, op->bodies[arm], homes)) {
            return false;
        }
    }
    finish_structured(selector, op, homes);
    return true;
}

static bool is_tile_op(const Op *op) {
    return op->kind == OP_FUSED || op->kind == OP_LOAD || op->kind == OP_STORE ||
           op->kind == OP_ELEMENT || op->kind == OP_PRINT ||
           (op->results.count > 0 && value_is_tile(op_result(op)));
}

static bool select_tile_op(Selector *selector, Op *op) {
    Builder b = vector_builder(selector, op);
    if (select_is_cube_op(op)) {
        select_cube_op(selector, &b, op);
        return true;
    }
    switch (op->kind) {
    case OP_LOAD: select_load(selector, &b, op); return true;
    case OP_STORE: select_store(selector, &b, op); return true;
    case OP_ELEMENT: select_element(selector, &b, op); return true;
    case OP_PRINT: select_print(selector, &b, op); return true;
    default: break;
    }
    if (op->kind == OP_SLICE || select_is_view(op)) {
        select_window(selector, &b, op);
        return true;
    }
    return selector->unit->lower(selector, &b, op);
}

static bool select_block(Selector *selector, Block *block) {
    FOR_EACH_OP_SAFE (op, block) {
        if (op->kind == OP_FOR || op->kind == OP_IF) {
            if (!(op->kind == OP_FOR ? select_for(selector, op) : select_if(selector, op))) {
                return false;
            }
        } else if (is_tile_op(op)) {
            if (!select_tile_op(selector, op)) {
                return false;
            }
            op_remove(op);
        }
    }
    return true;
}

/* Only IR that was edited by hand can fail this. */
static bool check_picked_rows(const Pass *pass) {
    FOR_EACH_NESTED_OP (op, pass->function->body) {
        for (size_t i = 0; i < op->operands.count; i++) {
            const Op *picked = value_producer(op_operand(op, i), OP_PICK_ROWS);
            if (picked && (op->kind != OP_MMAD || i > 0 || op_attr(op, ATTR_TRANSPOSE_A))) {
                diag_error(pass->diags, op->loc,
                           "only a product can read 'pick_rows', as its left operand in L1");
                return false;
            }
        }
    }
    return true;
}

bool pass_select(Pass *pass) {
    if (!check_picked_rows(pass)) {
        return false;
    }
    Selector selector = {.pass = pass, .function = pass->function};
    selector.unit = arch_has(pass->arch, FEATURE_VECTOR_REGISTERS) ? &register_unit : &repeat_unit;
    select_find_lifetimes(&selector);
    select_prepare_cube(&selector);
    return select_block(&selector, pass->function->body);
}
