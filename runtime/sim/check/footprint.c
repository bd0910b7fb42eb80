#include "runtime/sim/check/footprint.h"

#include "support/numeric.h"

static int outer_axis(const Footprint *footprint) {
    return footprint->counts[1] > 1;
}

/* The length of what a footprint repeats along its outer axis. */
static int64_t period_span(const Footprint *footprint) {
    const int axis = outer_axis(footprint);
    return footprint->bounds.end - footprint->bounds.start -
           (footprint->counts[axis] - 1) * footprint->pitches[axis];
}

/* Whether `b`, with the same pitch, keeps to the gaps of `a`, as two columns of a matrix do. */
static bool keeps_to_gaps(const Footprint *a, const Footprint *b, int64_t pitch) {
    if (b->pitches[outer_axis(b)] != pitch) {
        return false;
    }
    const int64_t phase = floor_mod(b->bounds.start - a->bounds.start, pitch);
    return phase >= period_span(a) && phase + period_span(b) <= pitch;
}

/* Takes apart the axis with the longest pitch, and looks only at the parts that can matter. */
bool footprints_meet(const Footprint *a, const Footprint *b, Range *shared) {
    if (!ranges_meet(a->bounds, b->bounds)) {
        return false;
    }
    if (a->pitches[outer_axis(a)] < b->pitches[outer_axis(b)]) {
        return footprints_meet(b, a, shared);
    }
    int axis = outer_axis(a);
    int64_t pitch = a->pitches[axis];
    if (pitch == 0) {
        *shared = (Range){int_max(a->bounds.start, b->bounds.start),
                          int_min(a->bounds.end, b->bounds.end)};
        return true;
    }
    if (keeps_to_gaps(a, b, pitch)) {
        return false;
    }
    int64_t first_end = a->bounds.start + period_span(a);
    Footprint part = *a;
    part.counts[axis] = 1;
    part.pitches[axis] = 0;
    int64_t first = b->bounds.start < first_end ? 0 : (b->bounds.start - first_end) / pitch + 1;
    for (int64_t i = first; i < a->counts[axis]; i++) {
        part.bounds = (Range){a->bounds.start + i * pitch, first_end + i * pitch};
        if (part.bounds.start >= b->bounds.end) {
            break;
        }
        if (footprints_meet(&part, b, shared)) {
            return true;
        }
    }
    return false;
}

void trail_reset(Trail *trail) {
    trail->hull = EMPTY_HULL;
    trail->open = EMPTY_HULL;
    trail->closed.count = 0;
}

/* Makes `next` one more step of `whole` along the axis, if it is one, or a repeat of the last. */
static bool absorb(Footprint *whole, const Footprint *next, int axis) {
    bool same_shape = whole->length == next->length && next->counts[1] == 1 &&
                      (axis == 0 ? whole->counts[1] == 1 && next->counts[0] == 1
                                 : whole->counts[0] > 1 && whole->counts[0] == next->counts[0] &&
                                       whole->pitches[0] == next->pitches[0]);
    int64_t step = next->bounds.end - whole->bounds.end;
    if (!same_shape || step < 0 ||
        (step && whole->counts[axis] > 1 && step != whole->pitches[axis])) {
        return false;
    }
    if (step) {
        whole->counts[axis]++;
        whole->pitches[axis] = step;
        whole->bounds.end = next->bounds.end;
    }
    return true;
}

void trail_close(Arena *arena, Trail *trail) {
    if (trail->open.start >= trail->open.end) {
        return;
    }
    Footprint run = footprint_run(trail->open.start, trail->open.end - trail->open.start);
    trail->open = EMPTY_HULL;
    size_t count = trail->closed.count;
    Footprint *closed = trail->closed.items;
    if (count > 0 && absorb(&closed[count - 1], &run, 0)) {
        return;
    }
    if (count > 1 && absorb(&closed[count - 2], &closed[count - 1], 1)) {
        trail->closed.count--;
    }
    VEC_PUSH(arena, &trail->closed, run);
}

bool trail_meets(const Trail *trail, Range range, Range *shared) {
    if (!ranges_meet(trail->hull, range)) {
        return false;
    }
    if (ranges_meet(trail->open, range)) {
        *shared =
            (Range){int_max(trail->open.start, range.start), int_min(trail->open.end, range.end)};
        return true;
    }
    Footprint run = footprint_run(range.start, range.end - range.start);
    for (size_t i = 0; i < trail->closed.count; i++) {
        if (footprints_meet(&trail->closed.items[i], &run, shared)) {
            return true;
        }
    }
    return false;
}
