/* Tile sizes for an NPU: the ones with the least estimated time among those that fit. Each
 * top-level statement is searched apart, two sizes at a time, until no pair improves. */
#include "passes/estimate.h"
#include "passes/pick_tiles.h"
#include "support/numeric.h"

enum { LARGEST_VECTOR_SIZE = 32768, LARGEST_PRODUCT_SIZE = 512, MAX_ROUNDS = 3 };
/* Ops that one statement's search may estimate in all, which keeps it to a few milliseconds. */
enum { SEARCH_BUDGET = 150000 };

typedef struct Choice {
    int64_t *size;
    int64_t smallest, largest;
} Choice;

typedef struct Search {
    Estimator *estimator;
    const Op *statement;
    VEC(Choice) choices;
    int64_t estimates_left;
    double best;
} Search;

/* 1, 2, 3, 4, 6, 8, 12..., in whole multiples of the smallest. */
static int64_t next_size(const Choice *choice, int64_t size) {
    int64_t units = size / choice->smallest;
    bool power_of_two = (units & (units - 1)) == 0;
    return choice->smallest * (power_of_two ? units + int_max(units / 2, 1) : units / 3 * 4);
}

static bool improve_pair(Search *search, const Choice *a, const Choice *b) {
    int64_t best[] = {*a->size, *b->size};
    bool improved = false;
    for (int64_t x = a->smallest; x <= a->largest; x = next_size(a, x)) {
        for (int64_t y = a == b ? x : b->smallest; y <= (a == b ? x : b->largest);
             y = next_size(b, y)) {
            *a->size = x;
            *b->size = y;
            double cycles = search->estimates_left-- > 0
                                ? estimate_cycles(search->estimator, search->statement)
                                : -1;
            if (cycles < 0) {
                break; /* nor will any larger one fit */
            }
            if (search->best < 0 || cycles < search->best) {
                search->best = cycles;
                best[0] = x;
                best[1] = y;
                improved = true;
            }
        }
    }
    *a->size = best[0];
    *b->size = best[1];
    return improved;
}

static void search_sizes(Search *search) {
    size_t count = search->choices.count;
    const Choice *choices = search->choices.items;
    bool improved = count > 0;
    for (int round = 0; improved && round < (count > 2 ? MAX_ROUNDS : 1); round++) {
        improved = count == 1 && improve_pair(search, choices, choices);
        for (size_t i = 0; i < count; i++) {
            for (size_t k = i + 1; k < count && search->estimates_left > 0; k++) {
                improved = improve_pair(search, &choices[i], &choices[k]) || improved;
            }
        }
    }
}

static void add_choices(Pass *pass, Search *search, const Op *op, int64_t *sizes,
                        int64_t *op_count) {
    ++*op_count;
    for (size_t i = 0; (op->kind == OP_FOR || op->kind == OP_PARALLEL) && i < op->operands.count;
         i++) {
        const Op *open = value_producer(op_operand(op, i), OP_TILE_SIZE);
        int64_t *size = open ? &sizes[op_attr(open, ATTR_ID)] : NULL;
        if (size && *size == 0) {
            bool product = estimate_feeds_product(search->estimator, op_result(open));
            *size = product ? FRACTAL_ROWS : 1;
            VEC_PUSH(pass->scratch, &search->choices,
                     (Choice){size, *size, product ? LARGEST_PRODUCT_SIZE : LARGEST_VECTOR_SIZE});
        }
    }
    for (int i = 0; i < op->body_count; i++) {
        FOR_EACH_OP (inner, op->bodies[i]) {
            add_choices(pass, search, inner, sizes, op_count);
        }
    }
}

void pick_npu_tile_sizes(Pass *pass, int64_t *sizes, size_t count) {
    Estimator *estimator = estimator_new(pass, sizes);
    FOR_EACH_OP (statement, pass->function->body) {
        Search search = {.estimator = estimator, .statement = statement, .best = -1};
        int64_t op_count = 0;
        add_choices(pass, &search, statement, sizes, &op_count);
        search.estimates_left = int_max(SEARCH_BUDGET / op_count, 64);
        search_sizes(&search);
        estimate_cycles(estimator, statement); /* later statements use its scalars */
    }
    for (size_t i = 0; i < count; i++) {
        sizes[i] = int_max(sizes[i], 1);
    }
}
