/* Sums of products. A chain is a tile whose only use is to have a product added to it, or to pass
 * through a loop or a branch in which the same holds. The whole chain is one L0C accumulator. */
#include "passes/place/place.h"

enum { LOOP_BOUNDS = 3 };

/* The op of `block` that holds all of the block's uses of `value`, and how many those are. */
static Op *holder_of_uses(const Placer *placer, const Block *block, const Value *value,
                          size_t *count) {
    const OpList *users = place_users(placer, value);
    Op *holder = NULL;
    *count = 0;
    for (size_t i = 0; i < users->count; i++) {
        Op *op = users->items[i];
        while (op && op->block != block) {
            op = op->block ? op->block->parent : NULL;
        }
        if (op && holder && op != holder) {
            return NULL;
        }
        holder = op ? op : holder;
        *count += op != NULL;
    }
    return holder;
}

static int operand_index(const Op *op, const Value *value) {
    for (size_t i = 0; i < op->operands.count; i++) {
        if (op_operand(op, i) == value) {
            return (int)i;
        }
    }
    return -1;
}

static Op *product_added(const Placer *placer, const Op *add, const Value *value) {
    if (add->kind != OP_ADD || !types_same_shape(&op_result(add)->type, &value->type)) {
        return NULL;
    }
    Value *other = op_operand(add, op_operand(add, 0) == value);
    bool whole = value_is_tile(other) && types_same_shape(&other->type, &value->type);
    Op *product =
        whole && place_only_user(placer, other) == add ? value_producer(other, OP_MATMUL) : NULL;
    return product && !map_get_pointer(&placer->summed, product) ? product : NULL;
}

static Value *chain_step(const Placer *placer, const Block *block, const Value *value,
                         int *products);

/* Where the block yields the chain that starts at `value`, or -1. */
static int chain_exit(const Placer *placer, const Block *block, const Value *value, int *products) {
    for (; value; value = chain_step(placer, block, value, products)) {
        size_t count = 0;
        if (holder_of_uses(placer, block, value, &count) == block->last) {
            return count == 1 ? operand_index(block->last, value) : -1;
        }
    }
    return -1;
}

static bool loop_sums(const Placer *placer, const Op *loop, size_t index, int *products) {
    const Block *body = loop->bodies[0];
    return chain_exit(placer, body, body->arguments.items[1 + index], products) == (int)index;
}

/* The next value of the chain in this block, or NULL. */
static Value *chain_step(const Placer *placer, const Block *block, const Value *value,
                         int *products) {
    size_t count = 0;
    Op *op = holder_of_uses(placer, block, value, &count);
    if (op && op->kind == OP_IF) {
        int index = chain_exit(placer, op->bodies[0], value, products);
        bool both = index >= 0 && index == chain_exit(placer, op->bodies[1], value, products);
        return both ? op->results.items[index] : NULL;
    }
    if (!op || count != 1) {
        return NULL;
    }
    if (op->kind == OP_FOR) {
        int index = operand_index(op, value) - LOOP_BOUNDS;
        return index >= 0 && loop_sums(placer, op, (size_t)index, products)
                   ? op->results.items[index]
                   : NULL;
    }
    *products += product_added(placer, op, value) != NULL;
    return product_added(placer, op, value) ? op_result(op) : NULL;
}

static Sum add_product(Placer *placer, Op *before, const Op *product, Sum sum) {
    bool transposed[2];
    Value *a = place_operand(placer, op_operand(product, 0), &transposed[0]);
    Value *operands[] = {a, place_operand(placer, op_operand(product, 1), &transposed[1]), sum.tile,
                         sum.start, sum.bias};
    Builder b = builder_before(placer->function, before);
    b.loc = product->loc;
    sum.tile = build_value(&b, OP_MMAD, sum.tile->type, COUNT_OF(operands) - !sum.bias, operands);
    sum.tile->name = operands[2]->name;
    sum.tile->op->core = CORE_AIC;
    for (int i = 0; i < 2; i++) {
        if (transposed[i]) {
            op_set_attr(placer->function, sum.tile->op, i ? ATTR_TRANSPOSE_B : ATTR_TRANSPOSE_A, 1);
        }
    }
    Value *depth = a->type.axes[!transposed[0]];
    sum.started = sum.started || range_of(placer->ranges, depth).lo > 0;
    Value *accumulate = build_int(&b, START_ACCUMULATE);
    sum.start = sum.started
                    ? accumulate
                    : build_where(&b, build_with(&b, OP_GT, depth, 0), accumulate, sum.start);
    return sum;
}

static Sum rewrite_step(Placer *placer, const Value *value, Value *next, Sum sum);

static Sum rewrite_body(Placer *placer, Block *body, const Value *value, int index, Sum sum) {
    int products = 0;
    for (Value *next = NULL; (next = chain_step(placer, body, value, &products)); value = next) {
        sum = rewrite_step(placer, value, next, sum);
    }
    body->last->operands.items[index] = sum.tile;
    op_add_operand(placer->function, body->last, sum.start);
    return sum;
}

/* `next` is the result of an add, a loop or a branch. */
static Sum rewrite_step(Placer *placer, const Value *value, Value *next, Sum sum) {
    Op *op = next->op;
    if (op->kind == OP_ADD) {
        Op *product = product_added(placer, op, value);
        map_put_pointer(&placer->summed, product, product);
        return add_product(placer, op, product, sum);
    }
    bool started = true;
    if (op->kind == OP_FOR) {
        Block *body = op->bodies[0];
        op->operands.items[LOOP_BOUNDS + next->index] = sum.tile;
        op_add_operand(placer->function, op, sum.start);
        Sum inner = sum;
        inner.tile = body->arguments.items[1 + next->index];
        inner.tile->type.memory = MEMORY_L0C;
        inner.start = block_add_argument(placer->function, body, scalar_type(TYPE_INT));
        inner.start->name = "start";
        started = rewrite_body(placer, body, inner.tile, next->index, inner).started &&
                  prove_lt(placer->ranges, op_operand(op, 0), op_operand(op, 1));
    } else {
        for (int arm = 0; arm < 2; arm++) {
            started =
                rewrite_body(placer, op->bodies[arm], value, next->index, sum).started && started;
        }
    }
    next->type.memory = MEMORY_L0C;
    sum.tile = next;
    sum.start = op_add_result(placer->function, op, scalar_type(TYPE_INT));
    sum.started = sum.started || started;
    sum.start = sum.started ? const_int(placer->function, START_ACCUMULATE) : sum.start;
    return sum;
}

static bool is_zeros(const Value *tile) {
    const Op *fill = value_producer(tile, OP_BROADCAST);
    const Value *value = fill ? op_operand(fill, 0) : NULL;
    return value && value_is_const(value) && value->integer == 0 && value->real == 0;
}

/* `first` is the result of a product, or of a loop that adds products to `initial`. */
static void place_sum(Placer *placer, Value *first, Value *initial) {
    Op *op = first->op;
    ValueList chain = {0};
    int products = 0;
    for (Value *value = first; value; value = chain_step(placer, op->block, value, &products)) {
        VEC_PUSH(placer->pass->scratch, &chain, value);
        if (value->op->body_count && value != first && products == 0) {
            chain.count--; /* nothing is gained by carrying it through */
            break;
        }
        products = 0;
    }
    Value *total = VEC_LAST(&chain);
    initial = initial && !is_zeros(value_resolve(initial)) ? initial : NULL;
    Op *bias = initial ? NULL : place_find_bias(placer, total, op);

    Builder b = builder_before(placer->function, op);
    Type type = first->type;
    type.memory = MEMORY_L0C;
    Sum sum = {.start = build_int(&b, bias ? START_BIAS : START_ZERO)};
    sum.bias = bias ? place_bias(placer, &b, bias) : NULL;
    sum.tile = build_value(&b, OP_ACCUMULATOR, type, 0, NULL);
    sum.tile->name = total->name ? total->name : "product";
    sum.tile->op->core = CORE_AIC;
    sum = op->kind == OP_MATMUL ? add_product(placer, op, op, sum)
                                : rewrite_step(placer, NULL, first, sum);
    for (size_t i = 1; i < chain.count; i++) {
        sum = rewrite_step(placer, chain.items[i - 1], chain.items[i], sum);
    }
    place_result(placer, total, sum, initial, bias);
}

void place_products(Placer *placer, Block *block) {
    FOR_EACH_OP (op, block) {
        if (op->kind == OP_MATMUL && !map_get_pointer(&placer->summed, op)) {
            map_put_pointer(&placer->summed, op, op);
            place_sum(placer, op_result(op), NULL);
        }
        for (size_t i = 0; op->kind == OP_FOR && i < op->results.count; i++) {
            Value *result = op->results.items[i];
            int products = 0;
            if (value_is_tile(result) && result->type.memory == MEMORY_NONE &&
                loop_sums(placer, op, i, &products) && products > 0) {
                place_sum(placer, result, op_operand(op, LOOP_BOUNDS + i));
            }
        }
        for (int i = 0; i < op->body_count; i++) {
            place_products(placer, op->bodies[i]);
        }
    }
}
