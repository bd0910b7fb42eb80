#include "passes/select/registers/graph.h"

#include "support/numeric.h"

static Node *add_node(Graph *graph, Node node) {
    Node *added = NEW(graph->arena, Node);
    *added = node;
    added->index = graph->nodes.count;
    added->loc = graph->loc;
    for (size_t i = 0; i < node.operand_count; i++) {
        added->stage = (int)int_max(added->stage, node.operands[i]->stage);
        added->wide |= node.kind == NODE_COMPUTE && node.operands[i]->wide;
    }
    VEC_PUSH(graph->arena, &graph->nodes, added);
    if (node.value) {
        map_put_pointer(&graph->by_value, node.value, added);
    }
    return added;
}

static Node *node_of(Graph *graph, const Domain *domain, Value *value) {
    Node *known = map_get_pointer(&graph->by_value, value);
    return known ? known
                 : add_node(graph, (Node){value_is_tile(value) ? NODE_INPUT : NODE_SCALAR,
                                          .elem = value->type.elem, .value = value,
                                          .wide = domain_is_wide(domain, value)});
}

static bool add_op(Graph *graph, const Domain *domain, const Op *op) {
    int axis = op_reduced_axis(op);
    graph->loc = op->loc;
    Node node = {axis == NO_AXIS ? NODE_COMPUTE : NODE_REDUCE, .elem = op_result(op)->type.elem,
                 .value = op_result(op), .op = op, .operand_count = op->operands.count};
    for (size_t i = 0; i < op->operands.count; i++) {
        node.operands[i] = node_of(graph, domain, op_operand(op, i));
        if (node.operands[i]->op && domain_ends_at(domain, node.operands[i]->op)) {
            return false;
        }
    }
    node.wide = (op->kind == OP_IOTA && domain->lane != NO_AXIS) || domain_ends_at(domain, op);
    Node *added = add_node(graph, node);
    added->stage += axis != NO_AXIS;
    graph->last_stage = (int)int_max(graph->last_stage, added->stage);
    return true;
}

/* A result is stored as soon as it is made, which frees its register. */
static void add_outputs(Graph *graph, const Domain *domain, const ValueList *results) {
    Node *source = VEC_LAST(&graph->nodes);
    for (size_t i = 0; i < results->count; i++) {
        if (results->items[i] == source->value) {
            graph->outputs[i] = add_node(
                graph, (Node){NODE_OUTPUT, .elem = source->elem, .operands = {source},
                              .operand_count = 1, .wide = domain_is_wide(domain, source->value)});
        }
    }
}

/* The ops of a domain may all be per-row ones up to the first that is not. */
static bool find_domain(Domain *domain, const Op *first, const Op *end) {
    *domain = (Domain){.lane = NO_AXIS - 1};
    for (const Op *op = first; op != end; op = op->next) {
        Domain own = domain_of(op);
        *domain = own.lane > domain->lane ? own : *domain;
    }
    for (const Op *op = first; op != end; op = op->next) {
        if (!domain_admit(domain, op)) {
            return false;
        }
    }
    return first != end;
}

bool graph_of_ops(Graph *graph, Arena *arena, const Op *first, const Op *end,
                  const ValueList *results) {
    Domain domain;
    if (!find_domain(&domain, first, end)) {
        return false;
    }
    *graph = (Graph){arena, .by_value = {.arena = arena}, .rank = domain.shape.rank,
                     .lane = domain.lane, .column = domain.column};
    graph->outputs = NEW_ARRAY(arena, Node *, results->count);
    for (int axis = 0; axis < graph->rank; axis++) {
        Value *length = domain.shape.axes[axis];
        graph->axes[axis] = (ViewAxis){length, axis_capacity(length), 0};
    }
    for (const Op *op = first; op != end; op = op->next) {
        if (!add_op(graph, &domain, op)) {
            return false;
        }
        add_outputs(graph, &domain, results);
    }
    for (size_t i = 0; i < results->count; i++) {
        if (!graph->outputs[i]) {
            return false;
        }
    }
    return true;
}

static bool is_whole_blocks(const Value *bytes) {
    const Op *product = value_producer(bytes, OP_MUL);
    const Value *factor = product ? op_operand(product, 1) : bytes;
    return value_is_const(factor) && factor->integer % BLOCK_BYTES == 0;
}

static bool rows_start_on_blocks(const View *view, int lane) {
    bool aligned = true;
    for (const Op *offset = value_producer(view->address, OP_OFFSET); offset;
         offset = value_producer(op_operand(offset, 0), OP_OFFSET)) {
        aligned = aligned && is_whole_blocks(op_operand(offset, 1));
    }
    for (int axis = 0; axis < lane; axis++) {
        aligned = aligned && view->axes[axis].stride * elem_bytes(view->elem) % BLOCK_BYTES == 0;
    }
    return aligned;
}

static Graph graph_into(Arena *arena, const View *to, Node source) {
    Graph graph = {arena, .by_value = {.arena = arena}, .rank = to->rank,
                   .lane = view_lane_axis(to), .column = NO_AXIS};
    memcpy(graph.axes, to->axes, sizeof graph.axes);
    Node *operand = add_node(&graph, source);
    add_node(&graph, (Node){NODE_OUTPUT, .elem = to->elem, .operands = {operand},
                            .operand_count = 1, .view = *to, .wide = graph.lane != NO_AXIS});
    return graph;
}

Graph graph_of_copy(Arena *arena, const View *to, const View *from) {
    int lane = view_lane_axis(to);
    return graph_into(arena, to,
                      (Node){NODE_INPUT, .elem = from->elem, .view = *from,
                             .unaligned = !rows_start_on_blocks(from, lane),
                             .wide = lane != NO_AXIS && from->axes[lane].stride != 0});
}

Graph graph_of_fill(Arena *arena, const View *to, Value *scalar) {
    return graph_into(arena, to, (Node){NODE_SCALAR, .value = scalar});
}

bool node_ends_sweep(const Node *node, int stage) {
    return node->kind == NODE_REDUCE
               ? node->stage == stage + 1
               : node->kind == NODE_OUTPUT && node->wide && node->stage == stage;
}

void graph_mark_operands(const Graph *graph, bool *marks, bool within_sweep) {
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        for (size_t j = 0; marks[i] && j < node->operand_count; j++) {
            const Node *operand = node->operands[j];
            marks[operand->index] |=
                !within_sweep || (operand->wide && operand->kind != NODE_REDUCE);
        }
    }
}

static bool needs(const Graph *graph, const Node *user, const Node *node, bool within_sweep) {
    bool *marks = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    marks[user->index] = true;
    graph_mark_operands(graph, marks, within_sweep);
    return marks[node->index];
}

bool graph_may_overwrite(const Graph *graph, const Node *output, const Node *input) {
    if (graph->column != NO_AXIS || output->wide != input->wide ||
        !needs(graph, output, input, output->wide)) {
        return false;
    }
    /* Each sweep loads a wide input anew. */
    for (size_t i = 0; input->wide && i < graph->nodes.count; i++) {
        const Node *end = graph->nodes.items[i];
        bool is_end = end->kind == NODE_REDUCE || (end->kind == NODE_OUTPUT && end->wide);
        if (is_end && !node_ends_sweep(end, output->stage) && needs(graph, end, input, true) &&
            !needs(graph, output, end, false)) {
            return false;
        }
    }
    return true;
}

static bool can_merge(const Graph *graph, int outer, int inner) {
    const ViewAxis *axis = &graph->axes[inner];
    if (!value_is_const(axis->length) || axis->length->integer < 1 || outer == graph->column ||
        inner == graph->column ||
        graph->axes[outer].capacity > MAX_HARDWARE_TRIPS / axis->length->integer) {
        return false;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        const ViewAxis *axes = node->view.axes;
        if ((node->kind == NODE_REDUCE && inner == graph->lane) ||
            axes[outer].stride != axes[inner].stride * axis->length->integer) {
            return false;
        }
    }
    return true;
}

void graph_merge_axes(Graph *graph, Builder *b) {
    int inner = graph->lane;
    for (int outer = inner - 1; outer >= 0; outer--) {
        ViewAxis *axis = &graph->axes[outer];
        if (value_is_int(axis->length, 1)) {
            continue;
        }
        if (!can_merge(graph, outer, inner)) {
            inner = outer;
            continue;
        }
        ViewAxis *merged = &graph->axes[inner];
        merged->capacity = axis->capacity * merged->length->integer;
        merged->length = build_mul(b, axis->length, merged->length);
        axis->length = build_int(b, 1);
    }
}
