/* Skew: in a loop whose work crosses between the Cube and the Vector unit and back, run each stage
 * one iteration ahead of the next, so that neither core sits waiting for the other.
 *
 * Attention's loop has three stages: s = q @ k on the Cube, p = softmax(s) on the Vector unit, and
 * p @ v on the Cube again. In that order the Cube idles while p is made. Skewed, it reads
 *
 *     for t in 0..n + 2 {
 *         if t < n           { s[t] = q @ k[t] }
 *         if 1 <= t < n + 1  { p[t - 1] = softmax(s[t - 1]) }
 *         if 2 <= t          { o += p[t - 2] @ v[t - 2] }
 *     }
 *
 * and no stage needs what another makes in the same trip. s and p get a slot for each trip that
 * they are in flight.
 *
 * A loop with many products, or one whose iterations pass a state through both cores, gets a
 * timetable instead (timetable.c). A stage may then cross several times, and the stages' work is
 * interleaved, so that each pipe has something of one iteration to do while another waits.
 *
 * A loop of the Cube alone gets a timetable if one product's sum goes through L1 to the next. Any
 * other fetches one iteration ahead if an iteration is too long for the queues, since the scalar
 * unit would otherwise reach the next fetch only once this one has arrived.
 *
 * Needs:      instructions over buffers, each tagged with its core.
 * Guarantees: such a loop runs one more trip for each stage after the first. Its body is guarded
 *             blocks, so any trip count works with no prologue or epilogue. A buffer that outlives
 *             its stage is reached through an earlier slot. Accesses to whatever one iteration
 *             leaves for the next keep their order.
 * Fails:      never; a remark says why a loop is left alone. */
#include "passes/skew/skew.h"

#include "ir/target/costs.h"

/* The most entries that an op can put in the MTE1 queue; a bundle brings a set and a wait too. */
static double queue_entries(const Skewer *s, const Op *op) {
    if (op->kind == OP_INSTR) {
        return isa_info(op->opcode)->pipe == PIPE_MTE1;
    }
    double entries = 0;
    for (int i = 0; i < op->body_count; i++) {
        FOR_EACH_OP (inner, op->bodies[i]) {
            entries += queue_entries(s, inner);
        }
    }
    if (op->kind == OP_FOR && op != s->loop) {
        entries *= most_trips(s->ranges, op);
    }
    return entries + (op->kind == OP_BUNDLE && entries > 0 ? 2 : 0);
}

static bool marks_fetches(Skewer *s) {
    /* The first fetch of each run waits for the last product of the run before, whose slot it
     * takes. */
    enum { WORTHWHILE_TRIPS = 8 };
    if (most_trips(s->ranges, s->loop) < WORTHWHILE_TRIPS ||
        queue_entries(s, s->loop) <= s->pass->arch->costs->queue_depth) {
        return false;
    }
    for (size_t i = 0; i < s->items.count; i++) {
        const Op *op = s->items.items[i]->ops.items[0];
        if (op->kind == OP_BUNDLE && op_attr(op, ATTR_PIPE) == PIPE_MTE2) {
            s->items.items[i]->core = CORE_AIV;
        }
    }
    return true;
}

static bool carries_in_last_stage(const Skewer *s) {
    for (size_t i = 0; i < s->items.count; i++) {
        if (s->items.items[i]->needs_carried && s->items.items[i]->stage != s->last_stage) {
            return false;
        }
    }
    return true;
}

static void fetch_ahead(Skewer *s) {
    if (s->obstacle || s->cores != 1U << CORE_AIC || !marks_fetches(s) || !assign_stages(s) ||
        s->last_stage == 0 || !carries_in_last_stage(s) ||
        takes_remedy(s->pass, s->loop, REMEDY_NO_SKEW)) {
        return;
    }
    diag_remark(s->pass->diags, s->loop->loc,
                "operands are fetched one iteration ahead, past a full queue");
    delay_early_items(s);
    rebuild_loop(s);
}

/* Whether one product's sum goes through L1 to another. */
static bool chains_products(const Skewer *s) {
    for (size_t i = 0; i < s->places.count; i++) {
        const TouchedPlace *place = s->places.items[i];
        if (place->buffer && buffer_memory(place->buffer) == MEMORY_L1 && place->local &&
            place->touches.count > 1) {
            const Op *writer = place->touches.items[0].item->ops.items[0];
            if (writer->kind == OP_BUNDLE && op_attr(writer, ATTR_PIPE) == PIPE_FIX) {
                return true;
            }
        }
    }
    return false;
}

/* The Cube would idle while each sum goes round through FixPipe and L1. */
static bool interleave_chain(Skewer *s) {
    if (s->obstacle || s->cores != 1U << CORE_AIC || !chains_products(s) ||
        takes_remedy(s->pass, s->loop, REMEDY_NO_SKEW) || !find_timetable(s)) {
        return false;
    }
    diag_remark(s->pass->diags, s->loop->loc,
                "chained products are interleaved in %d stage%s, at about %lld cycles a trip",
                s->last_stage + 1, s->last_stage ? "s" : "", (long long)s->interval);
    s->guards_items = true;
    rebuild_loop(s);
    return true;
}

/* Whether a stage for each crossing is enough. Flags stand only between such stages, so the
 * products of one would wait for each other's drains. And an operand that two stages read would be
 * fetched only once its slot is free, with nothing left to cover the wait. */
static bool suits_plain_stages(const Skewer *s) {
    int products[MAX_STAGE + 1] = {0};
    for (size_t i = 0; i < s->places.count; i++) {
        const TouchedPlace *place = s->places.items[i];
        if (!place->buffer || !place->touches.count) {
            continue;
        }
        const int stage = VEC_LAST(&place->touches).item->stage;
        const Memory memory = buffer_memory(place->buffer);
        if ((memory == MEMORY_L0C && ++products[stage] > 1) ||
            (memory == MEMORY_L1 && place->local && place->touches.count > 2 &&
             place->touches.items[1].item->stage != stage)) {
            return false;
        }
    }
    return true;
}

/* Returns why not, or NULL. */
static const char *overlap_cores(Skewer *s) {
    const bool is_chain = assign_stages(s);
    /* With one crossing, rotating slots already let the first core run ahead. */
    if (is_chain && s->last_stage <= 1) {
        return NULL;
    }
    if (takes_remedy(s->pass, s->loop, REMEDY_NO_SKEW)) {
        return "the extra buffers do not fit";
    }
    const bool has_stages = is_chain && carries_in_last_stage(s) && !s->reads_scalars;
    if ((!has_stages || !suits_plain_stages(s)) && find_timetable(s)) {
        diag_remark(
            s->pass->diags, s->loop->loc,
            "Cube and Vector work is interleaved in %d stage%s, at about %lld cycles a trip",
            s->last_stage + 1, s->last_stage ? "s" : "", (long long)s->interval);
    } else if (has_stages) {
        diag_remark(s->pass->diags, s->loop->loc,
                    "%d Cube and Vector stages each run one iteration ahead of the next",
                    s->last_stage + 1);
        delay_early_items(s);
        lengthen_round_trip(s);
        order_by_stages(s);
    } else {
        return is_chain ? "no order of its work both overlaps iterations and fits"
                        : "each iteration needs the one before from the other core";
    }
    /* A wait that stops its core from issuing must come no sooner than it has to. */
    s->guards_items = s->interval || !arch_has(s->pass->arch, FEATURE_CROSS_WAIT_BY_PIPE);
    rebuild_loop(s);
    return NULL;
}

static void skew_loop(Pass *pass, Ranges *ranges, Op *loop) {
    Skewer s = {.pass = pass, .ranges = ranges, .loop = loop, .place_of = {.arena = pass->scratch}};
    if ((op_attr(loop, ATTR_STAGES) ? op_attr(loop, ATTR_STAGES) : pass->options->stages) == 1) {
        return;
    }
    FOR_EACH_NESTED_OP (op, loop->bodies[0]) {
        op_resolve(op);
    }
    find_items(&s);
    if (loop_exits_early(loop)) {
        s.obstacle = "the loop may end early, so no stage can run ahead";
    }
    if (s.cores != (1U << CORE_AIC | 1U << CORE_AIV)) {
        if (!interleave_chain(&s)) {
            fetch_ahead(&s);
        }
        return;
    }
    const char *obstacle = s.obstacle ? s.obstacle : overlap_cores(&s);
    if (obstacle && !op_attr(loop, ATTR_INDEPENDENT)) {
        diag_missed(pass->diags, loop->loc, "Cube and Vector stages are not skewed here: %s",
                    obstacle);
    }
}

static void skew_block(Pass *pass, Ranges *ranges, Block *block) {
    FOR_EACH_OP_SAFE (op, block) {
        if (op->core != CORE_ANY || op->kind == OP_BUNDLE) {
            continue;
        }
        for (int i = 0; i < op->body_count; i++) {
            skew_block(pass, ranges, op->bodies[i]);
        }
        if (op->kind == OP_FOR) {
            skew_loop(pass, ranges, op);
        }
    }
}

bool pass_skew(Pass *pass) {
    if (pass->function->uses_cube) {
        skew_block(pass, ranges_of_function(pass->scratch, pass->function), pass->function->body);
    } else if (arch_has(pass->arch, FEATURE_VECTOR_REPEATS)) {
        skew_vector_loops(pass, ranges_of_function(pass->scratch, pass->function),
                          pass->function->body);
    }
    return true;
}
