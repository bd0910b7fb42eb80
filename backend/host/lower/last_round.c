/* Evens out the last round of a parallel loop, in which some threads would have no iteration or a
 * short one, by cutting its iterations into the bands of plan_bands. Earlier ones stay whole, since
 * each band packs the right operand again. */
#include "backend/host/lower/lower.h"

/* From `start` to the end of a level, unsigned. */
static Node *length_from(Lowering *l, const Op *parallel, size_t level, Node *start) {
    return loop_wrapping(l->b, NODE_SUB, lower_scalar(l, loop_hi(parallel, level)), start);
}

static Node *rows_from(Lowering *l, const LastRound *round, Node *start) {
    const size_t level = round->bands.level;
    Node *step = lower_scalar(l, loop_step(round->parallel, level));
    Node *length = length_from(l, round->parallel, level, start);
    return loop_select(l->b, loop_binary(l->b, NODE_BELOW, length, step), length, step);
}

/* Whether some level of several tiles ends with one that is much shorter. */
static Node *is_uneven(Lowering *l, const Op *parallel) {
    LoopBuilder *b = l->b;
    Node *uneven = loop_int(b, LANE_BOOL, false);
    for (size_t level = 0; level < loop_levels(parallel); level++) {
        const int64_t step = loop_step(parallel, level)->integer;
        Node *length = length_from(l, parallel, level, lower_scalar(l, loop_lo(parallel, level)));
        Node *rest = loop_with(b, NODE_REM, length, step);
        Node *is_short = loop_binary(b, NODE_AND, loop_with(b, NODE_NE, rest, 0),
                                     loop_with(b, NODE_LT, rest, step - step / 8));
        is_short = loop_binary(b, NODE_AND, is_short, loop_binary(b, NODE_NE, rest, length));
        uneven = loop_binary(b, NODE_OR, uneven, is_short);
    }
    return loop_named(uneven, "uneven");
}

/* As many as are wanted and have enough rows, and at least one. */
static Node *count_bands(LoopBuilder *b, Node *wanted, Node *rows) {
    Node *bands = loop_binary(b, NODE_MIN, wanted, loop_with(b, NODE_DIV, rows, BAND_ROWS));
    return loop_with(b, NODE_MAX, bands, 1);
}

LastRound lower_cut_last_round(Lowering *l, const Op *parallel, Node **count) {
    LoopBuilder *b = l->b;
    LastRound round = {.parallel = parallel, .bands = plan_bands(l->plan, parallel)};
    if (!round.bands.axis) {
        return round;
    }
    Routine *ask = loop_import(b->module, HOST_THREADS_NAME, scalar_of(LANE_I32), 0, NULL);
    Node *threads = loop_named(loop_convert(b, loop_call(b, ask, 0, NULL), LANE_I64), "threads");
    Node *odd = loop_binary(b, NODE_REM, *count, threads);
    Node *last = loop_select(b, loop_with(b, NODE_EQ, odd, 0), threads, odd);
    last = loop_named(loop_binary(b, NODE_MIN, last, *count), "last");
    Node *wanted = loop_binary(b, NODE_DIV, threads, loop_with(b, NODE_MAX, last, 1));
    Node *least = loop_select(b, is_uneven(l, parallel), loop_with(b, NODE_MIN, threads, 2),
                              loop_index(b, 1));
    Node *rows = rows_from(l, &round, lower_scalar(l, loop_lo(parallel, round.bands.level)));
    round.cuts = loop_named(count_bands(b, loop_binary(b, NODE_MAX, wanted, least), rows), "cuts");
    round.whole = loop_named(loop_sub(b, *count, last), "whole");
    *count = loop_named(loop_add(b, round.whole, loop_mul(b, last, round.cuts)), "count");
    return round;
}

Node *lower_iteration_of(Lowering *l, const LastRound *round, Node *turn) {
    LoopBuilder *b = l->b;
    Node *cut = loop_binary(b, NODE_DIV, loop_sub(b, turn, round->whole), round->cuts);
    return loop_binary(b, NODE_MIN, turn, loop_add(b, round->whole, cut));
}

static Node *band_start(LoopBuilder *b, Node *rows, Node *band, Node *bands) {
    Node *even = loop_binary(b, NODE_DIV, loop_mul(b, rows, band), bands);
    return loop_select(b, loop_binary(b, NODE_LT, band, bands),
                       loop_with(b, NODE_AND, even, -BAND_ROWS), rows);
}

void lower_open_band(Lowering *l, const LastRound *round, Node *turn) {
    LoopBuilder *b = l->b;
    Node **index = &l->values[loop_induction(round->parallel, round->bands.level)->id];
    Node *rows = loop_named(rows_from(l, round, *index), "rows");
    Node *past = loop_sub(b, turn, round->whole);
    Node *cuts = loop_select(b, loop_with(b, NODE_LT, past, 0), loop_index(b, 1), round->cuts);
    Node *band = loop_named(loop_binary(b, NODE_REM, past, cuts), "band");
    Node *bands = loop_named(count_bands(b, cuts, rows), "bands");
    loop_open_if(b, loop_binary(b, NODE_LT, band, bands));
    Node *start = band_start(b, rows, band, bands);
    l->band_axis = round->bands.axis;
    l->band_rows = loop_sub(b, band_start(b, rows, loop_with(b, NODE_ADD, band, 1), bands), start);
    *index = loop_named(loop_add(b, *index, start), (*index)->name);
}
