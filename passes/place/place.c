/* Placement: give the Cube its products, and find each value a path between the cores.
 *
 * Needs:      a distributed kernel.
 * Guarantees: no `matmul`. Each is an `mmad` of tiles in L1, in a type that the Cube has, and a sum
 *             of products stays in one L0C accumulator across loops and branches. Operands come
 *             straight from GM, and results go straight to GM, where the hardware can do that; any
 *             other crossing is a `move`. Where both AIVs of a group run, each has half of the
 * rows, or else both hold the whole tile and the first one acts. Tiles with no memory are the
 *             Vector unit's.
 * Fails:      never. */
#include "passes/place/place.h"
#include "ir/rewrite.h"
#include "passes/names.h"

const char *place_name(const Value *value) {
    if (!value->name && value->kind == VALUE_RESULT && op_has_trait(value->op, TRAIT_READS)) {
        return tensor_words(access_base(value->op)->name);
    }
    return value->name ? value->name : "temporary";
}

Value *place_clone(const Placer *placer, Builder *b, const Op *op, Map *mapping) {
    Map none = {.arena = placer->pass->scratch};
    Op *copy = op_clone(placer->function, op, mapping ? mapping : &none);
    block_insert(b->block, b->before, copy);
    return copy->results.count ? op_result(copy) : NULL;
}

int first_indexed_axis(const Op *access, int *count) {
    int kept = 0;
    for (int axis = 0; axis < access_rank(access); axis++) {
        if (value_is_tile(access_start(access, axis))) {
            *count = access_start(access, axis)->type.rank;
            return kept;
        }
        kept += access_step(access, axis) != 0;
    }
    *count = 0;
    return 0;
}

static bool is_needless_unless_used(const Op *op) {
    return op_gives_tile(op) && !op_may_trap(op);
}

/* An unused gather would stay for the sake of its checks, but the AIC makes those too. */
static void drop_replaced_ops(const Placer *placer) {
    Arena *arena = placer->pass->scratch;
    for (bool dropped = true; dropped;) {
        const uint32_t *uses = drop_unused_ops(placer->function, arena, is_needless_unless_used);
        dropped = false;
        for (size_t i = 0; i < placer->fetched.count; i++) {
            Op *gather = placer->fetched.items[i];
            if (op_may_trap(gather) && uses[op_result(gather)->id] == 0) {
                op_set_attr(placer->function, gather, ATTR_PROVEN, 1);
                dropped = true;
            }
        }
    }
}

bool pass_place(Pass *pass) {
    Function *function = pass->function;
    if (!function->uses_cube) {
        return true;
    }
    Placer placer = placer_open(pass);
    if (place_cut_batches(&placer)) {
        placer = placer_open(pass);
    }
    place_products(&placer, function->body);
    function_resolve(function);
    place_shortcuts(&placer);
    drop_replaced_ops(&placer);
    place_remark_received(&placer);
    place_share_rows(&placer);
    return true;
}
