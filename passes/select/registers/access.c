/* Loops, masks, loads and stores. */
#include "passes/select/registers/writer.h"
#include "support/numeric.h"

enum { INDEX_BYTES = 4 };

static int64_t lane_stride(const Graph *graph, const Node *node) {
    return graph->lane == NO_AXIS ? 0 : node->view.axes[graph->lane].stride;
}

int graph_lane_bytes(const Graph *graph) {
    int64_t bytes = 1;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->kind != NODE_SCALAR) {
            bytes =
                int_max(bytes, lane_stride(graph, node) > 1 ? INDEX_BYTES : elem_bytes(node->elem));
        }
    }
    return (int)bytes;
}

void write_loop(Writer *w, int axis, Value *trips, int64_t step) {
    w->loops[w->depth++] = (HardwareLoop){axis, step};
    code_add(&w->code, (Step){ISA_VF_LOOP, .operands.vf_loop.count = trips});
}

void write_loop_end(Writer *w) {
    w->depth--;
    code_add(&w->code, (Step){.opcode = ISA_VF_NEXT});
}

/* Gives the step what each loop adds, from what one element along each axis does. */
static bool set_loop_steps(const Writer *w, Step *step, const int64_t *per_element) {
    Value **steps = &step->operands.at[isa_info(step->opcode)->field_count - HARDWARE_LOOPS];
    bool varies = false;
    for (int i = 0; i < w->depth; i++) {
        int64_t amount = wrapping_mul(w->loops[i].step, per_element[w->loops[i].axis]);
        steps[i] = amount ? build_int(w->b, amount) : NULL;
        varies |= amount != 0;
    }
    return varies;
}

static bool set_lane_steps(const Writer *w, Step *step, int64_t per_lane) {
    int64_t per_element[MAX_RANK] = {0};
    if (w->graph->lane != NO_AXIS) {
        per_element[w->graph->lane] = per_lane;
    }
    return set_loop_steps(w, step, per_element);
}

static Reg add_constant(Writer *w, Step step) {
    return w->tactic.hoists_constants ? code_add_invariant(&w->code, step)
                                      : code_add(&w->code, step);
}

Reg write_mask(Writer *w, Value *count) {
    static const Elem by_bytes[] = {[1] = ELEM_I8, [2] = ELEM_I16, [4] = ELEM_I32};
    Step step = {ISA_VF_MASK, by_bytes[w->lane_bytes], .operands.vf_mask.count = count};
    return set_lane_steps(w, &step, -1) ? code_add(&w->code, step) : add_constant(w, step);
}

Reg write_ramp(Writer *w, Value *start) {
    Step step = {ISA_VF_RAMP, ELEM_I32, .operands.vf_ramp.start = start};
    set_lane_steps(w, &step, 1);
    return code_add(&w->code, step);
}

Reg write_constant(Writer *w, Elem elem, Value *scalar) {
    return add_constant(w, (Step){ISA_VF_DUP, elem, .operands.vf_fill.value = scalar});
}

static Reg write_indices(Writer *w, int64_t stride) {
    Reg ramp = add_constant(
        w, (Step){ISA_VF_RAMP, ELEM_I32, .operands.vf_ramp.start = build_int(w->b, 0)});
    return add_constant(w, (Step){ISA_VF_MULS, ELEM_I32, .sources = {ramp},
                                  .operands.vf_with_scalar.value = build_int(w->b, stride)});
}

static Value *address_of(const Writer *w, const Node *node, const Chunk *chunk) {
    return chunk ? view_advance(w->b, node->view, w->graph->lane, chunk->start).address
                 : node->view.address;
}

static bool set_address_steps(const Writer *w, Step *step, const Node *node) {
    int64_t per_element[MAX_RANK] = {0};
    for (int axis = 0; axis < node->view.rank; axis++) {
        per_element[axis] = node->view.axes[axis].stride * elem_bytes(node->elem);
    }
    return set_loop_steps(w, step, per_element);
}

static Value *access_mode(const Writer *w, const Node *node, const Chunk *chunk) {
    static const AccessMode by_spread[] = {
        [1] = ACCESS_PLAIN, [2] = ACCESS_SPREAD_2, [4] = ACCESS_SPREAD_4};
    AccessMode mode =
        node->unaligned ? ACCESS_UNALIGNED : by_spread[w->lane_bytes / elem_bytes(node->elem)];
    return build_int(w->b, chunk ? mode : ACCESS_ELEMENT);
}

Reg write_load(Writer *w, const Node *input, const Chunk *chunk) {
    Step step = {ISA_VF_LOAD, input->elem, .mask = chunk ? chunk->mask : NO_REG};
    /* The mode that spreads elements over wider lanes has no unaligned form. */
    bool gathers = chunk && (lane_stride(w->graph, input) != 1 ||
                             (input->unaligned && elem_bytes(input->elem) < w->lane_bytes));
    if (gathers) {
        step.opcode = ISA_VF_GATHER;
        step.sources[0] = write_indices(w, lane_stride(w->graph, input));
        step.operands.vf_gather.src = address_of(w, input, chunk);
    } else {
        step.operands.vf_load.src = address_of(w, input, chunk);
        step.operands.vf_load.mode = access_mode(w, input, chunk);
    }
    bool varies = set_address_steps(w, &step, input);
    bool hoists = chunk ? w->tactic.hoists_loads : w->tactic.hoists_constants;
    return hoists && !varies && w->depth > 0 ? code_add_invariant(&w->code, step)
                                             : code_add(&w->code, step);
}

void write_store(Writer *w, const Node *output, const Chunk *chunk, Reg value) {
    Step step = {ISA_VF_STORE, output->elem, .sources = {value},
                 .mask = chunk ? chunk->mask : NO_REG};
    if (chunk && lane_stride(w->graph, output) != 1) {
        step.opcode = ISA_VF_SCATTER;
        step.sources[1] = write_indices(w, lane_stride(w->graph, output));
        step.operands.vf_scatter.dst = address_of(w, output, chunk);
    } else {
        step.operands.vf_store.dst = address_of(w, output, chunk);
        step.operands.vf_store.mode = access_mode(w, output, chunk);
    }
    set_address_steps(w, &step, output);
    code_add(&w->code, step);
}
