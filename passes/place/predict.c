#include "passes/place/predict.h"

#include "passes/place/paths.h"
#include "passes/transfers/transfers.h"
#include "passes/transfers/widen_once.h"

static bool is_view(const Op *op) {
    return op->kind == OP_TRANSPOSE || op->kind == OP_SLICE || op->kind == OP_RESHAPE ||
           op->kind == OP_JOIN_AXES;
}

/* An operand that FixPipe makes of a sum needs no Vector unit for any of its steps. */
static bool mark_relay(const Arch *arch, TileHome *homes, const Value *operand) {
    const SumDrain drain = place_drain(arch, ISA_FIX_L1, operand);
    if (!drain.sum || drain.inexact || homes[drain.sum->id].memory != MEMORY_L0C ||
        !is_one_matrix(&operand->type)) {
        return false;
    }
    homes[drain.sum->id].is_relayed = true;
    for (; operand != drain.sum; operand = place_drain_source(operand->op)) {
        homes[operand->id].memory = MEMORY_L1;
    }
    return true;
}

static void mark_operand(Pass *pass, Ranges *ranges, TileHome *homes, const Value *operand) {
    const Value *source = operand;
    while (source->kind == VALUE_RESULT && is_view(source->op)) {
        source = op_operand(source->op, 0);
    }
    const Elem elem = source->type.elem;
    const Op *load = value_producer(source, OP_LOAD);
    TileHome *home = &homes[source->id];
    home->is_widened = load && is_worth_widening(pass, ranges, load);
    const bool is_direct = (load || value_producer(source, OP_GATHER)) &&
                           (home->is_widened || place_product_type(pass->arch, elem) == elem);
    for (; operand != source && (is_direct || operand->op->kind == OP_TRANSPOSE);
         operand = op_operand(operand->op, 0)) {
        homes[operand->id].memory = MEMORY_L1;
    }
    homes[operand->id].products++;
    homes[operand->id].is_sent = !is_direct && !mark_relay(pass->arch, homes, operand);
    home->memory = is_direct ? MEMORY_L1 : home->memory;
}

/* A carried tile that products are added to stays in L0C, from its first value to its last. */
static void mark_sum(TileHome *homes, const Op *add) {
    const Value *sum = op_operand(add, 0);
    if (homes[op_operand(add, 1)->id].memory != MEMORY_L0C ||
        (sum->kind != VALUE_ARGUMENT && !homes[sum->id].memory)) {
        return;
    }
    homes[op_result(add)->id].memory = MEMORY_L0C;
    homes[op_operand(add, 1)->id].joins_sum = true;
    for (; sum->kind == VALUE_ARGUMENT; sum = loop_initials(sum->op)[loop_result_of(sum)]) {
        homes[sum->id].memory = MEMORY_L0C;
        homes[sum->op->results.items[loop_result_of(sum)]->id].memory = MEMORY_L0C;
    }
    const Op *fill = value_producer(sum, OP_BROADCAST);
    if (fill && value_is_zero(op_operand(fill, 0))) {
        homes[sum->id].memory = MEMORY_L0C;
    }
}

static void mark_store(const Arch *arch, TileHome *homes, const Op *store) {
    const SumDrain drain = place_drain(arch, ISA_FIX_GM, access_value(store));
    if (drain.sum && !drain.inexact) {
        homes[drain.sum->id].is_stored = homes[drain.sum->id].memory == MEMORY_L0C;
    }
}

/* Back from what a loop yields, through element-wise ops, to the products that they read. */
static void mark_update(TileHome *homes, const Value *value) {
    if (!value_is_tile(value) || value->kind != VALUE_RESULT || homes[value->id].updates) {
        return;
    }
    homes[value->id].updates = true;
    for (size_t i = 0; op_has_trait(value->op, TRAIT_ELEMENTWISE) && i < value->op->operands.count;
         i++) {
        if (types_same_shape(&op_operand(value->op, i)->type, &value->type)) {
            mark_update(homes, op_operand(value->op, i));
        }
    }
}

static void mark_taps(Pass *pass, Ranges *ranges, TileHome *homes, const Op *loop) {
    bool slides = false;
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        if (op->kind == OP_LOAD && homes[op_result(op)->id].memory == MEMORY_L1 &&
            window_shift(pass->function, ranges, op, loop) == 1) {
            homes[op_result(op)->id].slides = slides = true;
        }
    }
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        if (slides && op->kind == OP_LOAD) {
            homes[op_result(op)->id].taps = (int)window_loop_trips(loop);
        }
    }
}

TileHome *place_predict(Pass *pass, Ranges *ranges) {
    TileHome *homes = NEW_ARRAY(pass->scratch, TileHome, pass->function->value_count);
    bool has_product = false;
    FOR_EACH_NESTED_OP (op, pass->function->body) {
        if (op->kind == OP_MATMUL) {
            has_product = true;
            homes[op_result(op)->id].memory = MEMORY_L0C;
            mark_operand(pass, ranges, homes, op_operand(op, 0));
            mark_operand(pass, ranges, homes, op_operand(op, 1));
        } else if (op->kind == OP_ADD && op_gives_tile(op)) {
            mark_sum(homes, op);
        } else if (has_product && op->kind == OP_STORE) {
            mark_store(pass->arch, homes, op);
        }
    }
    FOR_EACH_NESTED_OP (op, pass->function->body) {
        for (size_t i = 0; has_product && op->kind == OP_FOR && i < op->results.count; i++) {
            mark_update(homes, loop_next(op, i));
        }
        if (has_product && window_loop_trips(op) &&
            !remedy_level(pass->fitting, op, REMEDY_NO_MERGED_WINDOWS)) {
            mark_taps(pass, ranges, homes, op);
        }
    }
    return homes;
}
