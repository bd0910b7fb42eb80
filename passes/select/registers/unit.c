/* The hooks of the vector unit that works in registers. Each op or group is one vector function. */
#include "passes/select/registers/graph.h"
#include "passes/select/repeats/repeats.h"

static void copy(Selector *selector, Builder *b, const View *to, const View *from) {
    Pass *pass = select_pass(selector);
    Graph graph = graph_of_copy(pass->scratch, to, from);
    graph_build(&graph, pass, b);
}

static void fill(Selector *selector, Builder *b, const View *to, Value *scalar) {
    Pass *pass = select_pass(selector);
    Graph graph = graph_of_fill(pass->scratch, to, scalar);
    graph_build(&graph, pass, b);
}

/* vtranspose, which both kinds of unit have, moves whole patches whatever the lengths are. */
static bool holds_whole_patches(const Value *tile, const View *view) {
    bool is_window = value_producer(tile, OP_SLICE) || value_producer(tile, OP_RESHAPE);
    return !is_window && view_is_whole_patches(view);
}

/* Without vtranspose, each row of the result is gathered from a column of the source. */
static void lower_transpose(Selector *selector, Builder *b, const Op *op) {
    View source = select_view(selector, op_operand(op, 0));
    View result = select_result(selector, b, op_result(op));
    if (holds_whole_patches(op_operand(op, 0), &source)) {
        result = view_squeeze(b, &result, &result);
        source = view_squeeze(b, &source, &source);
        transpose_view(b, &result, &source);
        return;
    }
    source = view_transposed(source);
    copy(selector, b, &result, &source);
}

/* The ops from `first` up to `end`, and the values wanted of them. */
typedef struct Piece {
    const Op *first, *end;
    const ValueList *wanted;
} Piece;

static Piece piece_of(const Op *op) {
    if (op->kind != OP_FUSED) {
        return (Piece){op, op->next, &op->results};
    }
    const Block *body = op->bodies[0];
    return (Piece){body->first, body->last, &body->last->operands};
}

static const Op *find_misfit(const Piece *piece) {
    for (const Op *op = piece->first; op != piece->end; op = op->next) {
        if (!op_fits_a_domain(op) || op->kind == OP_REDUCE_MEAN ||
            (op_has_trait(op, TRAIT_REDUCTION) &&
             op_operand(op, 0)->type.elem != op_result(op)->type.elem)) {
            return op;
        }
    }
    return NULL;
}

typedef struct Lowering {
    Selector *selector;
    Builder *b;
    Map views; /* of the tiles that a group reads or has spilled */
} Lowering;

static const View *view_of(Lowering *l, const Value *tile) {
    View *view = map_get_pointer(&l->views, tile);
    if (!view) {
        view = NEW(l->views.arena, View);
        *view = select_view(l->selector, tile);
        map_put_pointer(&l->views, tile, view);
    }
    return view;
}

static Outcome build_piece(Lowering *l, const Piece *piece, const View *results) {
    Pass *pass = select_pass(l->selector);
    Graph graph;
    if (!graph_of_ops(&graph, pass->scratch, piece->first, piece->end, piece->wanted)) {
        return TOO_FEW_REGISTERS;
    }
    for (size_t i = 0; i < graph.nodes.count; i++) {
        Node *node = graph.nodes.items[i];
        if (node->kind == NODE_INPUT) {
            node->view = *view_of(l, node->value);
        }
    }
    for (size_t i = 0; i < piece->wanted->count; i++) {
        graph.outputs[i]->view = results[i];
    }
    return graph_build(&graph, pass, l->b);
}

static View *new_spill(Lowering *l, const Value *tile) {
    ViewAxis axes[MAX_RANK];
    for (int axis = 0; axis < tile->type.rank; axis++) {
        axes[axis] = (ViewAxis){tile->type.axes[axis], axis_capacity(tile->type.axes[axis]), 0};
    }
    View *view = NEW(l->views.arena, View);
    *view = select_scratch(l->b, tile->type.elem, tile->type.rank, axes, "spill");
    map_put_pointer(&l->views, tile, view);
    return view;
}

/* The last resort: an op at a time. The results come last, since they may replace inputs. */
static bool build_through_scratch(Lowering *l, const Piece *piece, const View *results) {
    diag_remark(select_pass(l->selector)->diags, l->b->loc,
                "this group does not fit one vector function, so its values pass through UB");
    for (const Op *op = piece->first; op != piece->end; op = op->next) {
        Piece single = piece_of(op);
        if (build_piece(l, &single, new_spill(l, op_result(op))) != BUILT) {
            return false;
        }
    }
    for (size_t i = 0; i < piece->wanted->count; i++) {
        copy(l->selector, l->b, &results[i], view_of(l, piece->wanted->items[i]));
    }
    return true;
}

static bool lower(Selector *selector, Builder *b, const Op *op) {
    if (op->kind == OP_TRANSPOSE) {
        lower_transpose(selector, b, op);
        return true;
    }
    Pass *pass = select_pass(selector);
    Piece piece = piece_of(op);
    const Op *misfit = find_misfit(&piece);
    if (misfit) {
        diag_error(pass->diags, misfit->loc, "this '%s' cannot be part of a vector function",
                   op_info(misfit->kind)->name);
        return false;
    }
    View *results = NEW_ARRAY(pass->scratch, View, op->results.count);
    for (size_t i = 0; i < op->results.count; i++) {
        results[i] = select_result(selector, b, op->results.items[i]);
    }
    Lowering lowering = {selector, b, {.arena = pass->scratch}};
    Outcome outcome = build_piece(&lowering, &piece, results);
    return outcome == TOO_FEW_REGISTERS ? build_through_scratch(&lowering, &piece, results)
                                        : outcome == BUILT;
}

static bool may_overwrite(Selector *selector, const Op *op, size_t result, const Value *operand) {
    Piece piece = piece_of(op);
    if (find_misfit(&piece)) {
        return false;
    }
    Arena *arena = arena_open_scratch(select_pass(selector)->scratch);
    Graph graph;
    bool may = graph_of_ops(&graph, arena, piece.first, piece.end, piece.wanted);
    const Node *input = may ? map_get_pointer(&graph.by_value, operand) : NULL;
    may = input && graph_may_overwrite(&graph, graph.outputs[result], input);
    arena_close_scratch(arena);
    return may;
}

const VectorUnit register_unit = {lower, may_overwrite, copy, fill};
