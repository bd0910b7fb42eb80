/* A vector function's loads and stores. The function runs out of order, so two that touch the same
 * bytes, one of them a store, need a vf_barrier between them unless registers order them. Each
 * leaves a trail, which later ones are checked against, and which is claimed at the next barrier.
 */
#include "runtime/sim/machine/feed.h"
#include "runtime/sim/units/registers/function.h"

#include <inttypes.h>

/* Past this many footprints, an irregular trail is claimed and forgotten. */
enum { LONGEST_TRAIL = 1024, REMEMBERED_STEPS = 64, MOST_CLAIMS_A_STEP = 64 };

static void make_claim(VfRun *run, const VfClaim *made) {
    run->core->issue = made->step->issue;
    claim(run->core, run->ub, &made->footprint, made->step->stores ? TOUCH_WRITE : TOUCH_READ);
}

void repeat_claims(VfRun *run) {
    bool clean = true;
    for (size_t i = 0; i < run->plan->claims.count; i++) {
        const VfClaim *made = &run->plan->claims.items[i];
        make_claim(run, made);
        clean = clean && space_is_clean_over(run->ub, &made->footprint);
    }
    run->ub_is_clean = clean;
}

static void claim_trail(VfRun *run, VfStep *step) {
    VfPlan *plan = run->plan;
    trail_close(core_arena(run->core), &step->trail);
    for (size_t i = 0; i < step->trail.closed.count; i++) {
        VfClaim made = {step, step->trail.closed.items[i]};
        make_claim(run, &made);
        plan->repeatable =
            plan->repeatable && plan->claims.count < MOST_CLAIMS_A_STEP * plan->count;
        if (plan->repeatable) {
            VEC_PUSH(core_arena(run->core), &plan->claims, made);
        }
    }
    step->trail.closed.count = 0;
}

void pass_memory_barrier(VfRun *run) {
    for (VfStep *step = run->active; step; step = step->next_active) {
        claim_trail(run, step);
        trail_reset(&step->trail);
    }
    run->active = NULL;
    run->stored = EMPTY_HULL;
    for (int i = 0; i < UNALIGNED_REGISTERS; i++) {
        run->primed[i] = -1;
    }
}

static uint64_t follow_values(uint64_t derived, const VfStep *step, const VfStep *end) {
    for (; step < end; step++) {
        derived = step->reads & derived ? derived | step->writes : derived & ~step->writes;
    }
    return derived;
}

/* Whether a store depends on what a load brought; if it stands first, around their loop. */
static bool depends_on(const VfStep *store, const VfStep *load) {
    if (load < store) {
        return (follow_values(load->writes, load + 1, store) & store->reads) != 0;
    }
    const VfStep *loop = load->loop;
    while (loop > store) {
        loop = loop->loop;
    }
    uint64_t carried = follow_values(load->writes, load + 1, loop->partner);
    return (follow_values(carried, loop + 1, store) & store->reads) != 0;
}

static int data_register(const VfStep *step) {
    return step->stores ? step->a : step->dst;
}

static bool registers_order(const VfRun *run, const VfStep *earlier, VfStep *later) {
    ptrdiff_t number = earlier - run->plan->steps;
    uint64_t bit = number < REMEMBERED_STEPS ? (uint64_t)1 << number : 0;
    if ((later->ordered_after & bit) || data_register(earlier) == data_register(later) ||
        (!earlier->stores && depends_on(later, earlier))) {
        later->ordered_after |= bit;
        return true;
    }
    return false;
}

static _Noreturn void fault_hazard(VfRun *run, const VfStep *earlier, const VfStep *later,
                                   Range bytes) {
    SimCore *core = run->core;
    Touch touches[2];
    for (int i = 0; i < 2; i++) {
        const VfStep *step = i ? later : earlier;
        touches[i] = (Touch){.instr = step->issue->index,
                             .kind = step->stores ? TOUCH_WRITE : TOUCH_READ,
                             .agent = (uint8_t)core->agent};
    }
    const Feed *feed = core->block->machine->program->feed;
    const char *advice = feed ? feed->remedy(feed, core_arena(core), &(Race){.same_function = true})
                              : "vf_barrier would order them";
    report_race(fault_begin(core->block, FAULT_RACE), run->ub, (Party){core->block, &touches[0]},
                (Party){core->block, &touches[1]}, bytes, advice);
    fault_stop(core->block);
}

static void check_hazards(VfRun *run, VfStep *step, Range bytes) {
    for (const VfStep *other = run->active; other; other = other->next_active) {
        Range shared;
        if ((step->stores || other->stores) && ranges_meet(other->trail.hull, bytes) &&
            !registers_order(run, other, step) && trail_meets(&other->trail, bytes, &shared)) {
            fault_hazard(run, other, step, shared);
        }
    }
}

static _Noreturn void fault_address(VfRun *run, const VfStep *step, int64_t address, Range bytes) {
    run->core->issue = step->issue;
    if (address & (step->alignment - 1)) {
        fault_misaligned(run->core, run->ub, address, step->alignment,
                         step->stores ? "dst" : "src");
    }
    fault_outside(run->core, run->ub, bytes, step->stores ? TOUCH_WRITE : TOUCH_READ);
}

/* Checks `length` bytes at `offset` from the step's address. */
static Range check_bounds(VfRun *run, const VfStep *step, int64_t address, int64_t offset,
                          int length) {
    int64_t start = wrapping_add(address, offset);
    Range bytes = {start, wrapping_add(start, length)};
    if ((address & (step->alignment - 1)) || start < 0 || start > run->ub->size - length) {
        fault_address(run, step, address, bytes);
    }
    return bytes;
}

/* Also looks for hazards and records them; returns their start. */
static int64_t check_touch(VfRun *run, VfStep *step, int64_t address, int64_t offset, int length) {
    Range bytes = check_bounds(run, step, address, offset, length);
    if (step->stores || ranges_meet(run->stored, bytes)) {
        check_hazards(run, step, bytes);
    }
    if (step->stores) {
        run->stored = range_hull(run->stored, bytes);
        run->ub->high_water = int_max(run->ub->high_water, bytes.end);
    }
    if (step->trail.hull.start > step->trail.hull.end) {
        step->next_active = run->active;
        run->active = step;
    } else if (step->trail.closed.count > LONGEST_TRAIL) {
        claim_trail(run, step);
    }
    trail_add(core_arena(run->core), &step->trail, bytes);
    return bytes.start;
}

static inline int64_t touch(VfRun *run, VfStep *step, int64_t address, int64_t offset, int length) {
    return run->plan->checked ? wrapping_add(address, offset)
                              : check_touch(run, step, address, offset, length);
}

/* Advances `lanes` to the next run of lanes that are on; start with {0, 0}. */
static inline bool next_run(const VfStep *step, Range *lanes) {
    int lane = (int)lanes->end;
    if (lanes_on(step) != NOT_A_PREFIX) {
        *lanes = (Range){0, lanes_on(step)};
        return lane == 0 && lanes->end > 0;
    }
    while (lane < step->lanes && !lane_is_on(step, lane)) {
        lane++;
    }
    lanes->start = lane;
    while (lane < step->lanes && lane_is_on(step, lane)) {
        lane++;
    }
    lanes->end = lane;
    return lanes->end > lanes->start;
}

/* Adds UB's poison to `in`, which is given some when the first turns up. */
static void load_poison(const VfRun *run, int64_t at, int length, Vector *buffer, int64_t offset,
                        Lanes *in) {
    if (!run->ub_is_clean && !space_is_clean(run->ub, at, length)) {
        in->poison = in->poison ? in->poison : memset(buffer->poison, 0, VECTOR_BYTES);
        space_get_poison(run->ub, at, length, buffer->poison + offset);
    }
}

static void load_element(VfRun *run, VfStep *step, int64_t address) {
    Vector out;
    Lanes in = {out.bytes, NULL};
    if (next_run(step, &(Range){0, 0})) {
        uint32_t bits = 0;
        touch(run, step, address, 0, step->size);
        memcpy(&bits, run->ub->bytes + address, sizeof bits);
        fill_elements(out.bytes, VECTOR_BYTES, bits, step->size);
        in.poison = space_is_clean(run->ub, address, step->size) ? NULL : all_poison;
    }
    commit_lanes(run, step, in);
}

void prime_register(VfRun *run, VfStep *step) {
    if (!run->plan->checked) {
        Range element = check_bounds(run, step, stepped(run, step), 0, step->size);
        run->primed[step->via] = element.start / BLOCK_BYTES;
    }
}

static void pass_through_unaligned_register(VfRun *run, const VfStep *step, int64_t address) {
    if (run->primed[step->via] != address / BLOCK_BYTES) {
        FAULT_STEP(run, step, "illegal instruction",
                   "reads from UB byte %" PRId64 ", whose block is not in unaligned register %d; "
                   "vf_prime would put it there",
                   address, step->via);
    }
    run->primed[step->via] += VECTOR_BLOCKS;
}

/* Every lane is filled, but only those that can matter count as read; see live.c. */
static Lanes read_all_lanes(VfRun *run, VfStep *step, int64_t address, Vector *buffer) {
    if (!run->plan->checked) {
        check_bounds(run, step, address, 0, step->lanes * step->size);
        if (step->via >= 0) {
            pass_through_unaligned_register(run, step, address);
        }
    }
    Lanes in = {run->ub->bytes + address, NULL};
    const int length = live_bytes(run, step) / step->width * step->size;
    if (length > 0) {
        load_poison(run, touch(run, step, address, 0, length), length, buffer, 0, &in);
    }
    return in;
}

static Lanes read_masked_lanes(VfRun *run, VfStep *step, int64_t address, Vector *buffer) {
    Lanes in = {buffer->bytes, NULL};
    for (Range lanes = {0, 0}; next_run(step, &lanes);) {
        int64_t offset = lanes.start * step->size;
        int length = (int)(lanes.end - lanes.start) * step->size;
        int64_t at = touch(run, step, address, offset, length);
        load_poison(run, at, length, buffer, offset, &in);
        if (lanes_on(step) == NOT_A_PREFIX) {
            memcpy(buffer->bytes + offset, run->ub->bytes + at, (size_t)length);
        } else {
            in.bytes = run->ub->bytes + at;
        }
    }
    return in;
}

void load_register(VfRun *run, VfStep *step) {
    int64_t address = stepped(run, step);
    if (step->mode == ACCESS_ELEMENT) {
        load_element(run, step, address);
        return;
    }
    Vector packed;
    Vector spread;
    Lanes in = run->version == 1 ? read_masked_lanes(run, step, address, &packed)
                                 : read_all_lanes(run, step, address, &packed);
    commit_lanes(run, step, resize_lanes(run, &spread, in, step->width, step->size, step->lanes));
}

/* Where the mask is poisoned, nobody can say what the memory holds afterwards. */
static Lanes lanes_to_store(const VfRun *run, const VfStep *step, Vector *buffer) {
    Lanes lanes = register_lanes(run, step->a);
    if (!step->mask->bits.poison) {
        return lanes;
    }
    return pick_lanes(run, step->width, buffer, step->mask->bits, lanes, lanes);
}

static inline void store_bytes(VfRun *run, int64_t at, Lanes lanes, int64_t offset, int length) {
    if (length == VECTOR_BYTES) {
        copy_register(run, run->ub->bytes + at, lanes.bytes);
    } else {
        move_few(run->ub->bytes + at, lanes.bytes + offset, length);
    }
    run->ub_is_clean = run->ub_is_clean && !lanes.poison;
    if (!run->ub_is_clean) {
        space_set_poison(run->ub, at, length, lanes.poison ? lanes.poison + offset : NULL);
    }
}

void store_register(VfRun *run, VfStep *step) {
    int64_t address = stepped(run, step);
    Vector buffers[2];
    Lanes out = resize_lanes(run, &buffers[1], lanes_to_store(run, step, &buffers[0]), step->size,
                             step->width, step->lanes);
    if (step->mode == ACCESS_ELEMENT) {
        if (lane_is_on(step, 0)) {
            store_bytes(run, touch(run, step, address, 0, step->size), out, 0, step->size);
        }
        return;
    }
    for (Range lanes = {0, 0}; next_run(step, &lanes);) {
        int64_t offset = lanes.start * step->size;
        int length = (int)(lanes.end - lanes.start) * step->size;
        store_bytes(run, touch(run, step, address, offset, length), out, offset, length);
    }
}

static bool index_is_poison(const VfRun *run, const VfStep *step, int lane) {
    const uint8_t *poison = register_lanes(run, step->b).poison;
    return poison && any_poison(poison + lane * step->width, (size_t)step->width);
}

/* Under --timing-only the data behind an index may be absent. What it would fetch is then poison.
 */
static bool gathers_poison(const VfRun *run, const VfStep *step, int lane, Range bytes,
                           Vector *buffer, Lanes *in) {
    if (!run->core->block->machine->steering || !index_is_poison(run, step, lane)) {
        return false;
    }
    in->poison = in->poison ? in->poison : memset(buffer->poison, 0, VECTOR_BYTES);
    memset(buffer->poison + bytes.start, 0xff, (size_t)(bytes.end - bytes.start));
    return true;
}

static inline int64_t lane_index(VfRun *run, const VfStep *step, int lane) {
    const Lanes indices = register_lanes(run, step->b);
    const size_t width = (size_t)step->width;
    if (index_is_poison(run, step, lane)) {
        run->core->issue = step->issue;
        fault_steered(run->core, "the index of a scatter",
                      arena_printf(core_arena(run->core), "takes the index of lane %d", lane));
    }
    const uint8_t *bytes = indices.bytes + (size_t)lane * width;
    uint16_t narrow = 0;
    memcpy(&narrow, bytes, sizeof narrow);
    uint32_t index = narrow;
    if (width == sizeof index) {
        memcpy(&index, bytes, sizeof index);
    }
    return run->version == 1 ? (int64_t)(int32_t)index : (int64_t)index;
}

void gather_register(VfRun *run, VfStep *step) {
    int64_t address = stepped(run, step);
    Vector out;
    Lanes in = {memset(out.bytes, 0, VECTOR_BYTES), NULL};
    for (int lane = 0; lane < step->lanes; lane++) {
        const Range bytes = {lane * step->width, lane * step->width + step->size};
        if (lane_is_on(step, lane) && !gathers_poison(run, step, lane, bytes, &out, &in)) {
            int64_t offset = lane_index(run, step, lane) * step->size;
            int64_t at = touch(run, step, address, offset, step->size);
            move_few(out.bytes + lane * step->width, run->ub->bytes + at, step->size);
            load_poison(run, at, step->size, &out, lane * step->width, &in);
        }
    }
    commit_lanes(run, step, in);
}

/* The mask has a lane for each block. */
void gather_blocks(VfRun *run, VfStep *step) {
    const int64_t address = stepped(run, step);
    const int live = live_bytes(run, step);
    Vector out;
    Lanes in = {memset(out.bytes, 0, VECTOR_BYTES), NULL};
    for (int block = 0; block < VECTOR_BLOCKS; block++) {
        const int to = block * BLOCK_BYTES;
        if (!lane_is_on(step, block) ||
            gathers_poison(run, step, block, (Range){to, to + BLOCK_BYTES}, &out, &in)) {
            continue;
        }
        check_bounds(run, step, address, 0, 0);
        const int64_t from = address + lane_index(run, step, block);
        const int length = (int)int_min(live - to, BLOCK_BYTES);
        check_bounds(run, step, from, 0, BLOCK_BYTES);
        memcpy(out.bytes + to, run->ub->bytes + from, BLOCK_BYTES);
        if (length > 0) {
            load_poison(run, touch(run, step, from, 0, length), length, &out, to, &in);
        }
    }
    VfStep unmasked = {
        .dst = step->dst, .mask = &run->every_lane, .width = 1, .lanes = VECTOR_BYTES};
    commit_lanes(run, &unmasked, in);
}

/* The hardware keeps any one of the lanes that name the same element. */
static void forbid_repeated_indices(VfRun *run, const VfStep *step) {
    int64_t indices[VECTOR_BYTES / 2];
    int64_t highest = -1;
    for (int lane = 0; lane < step->lanes; lane++) {
        const int64_t index = indices[lane] =
            lane_is_on(step, lane) ? lane_index(run, step, lane) : -1;
        for (int other = 0; index >= 0 && index <= highest && other < lane; other++) {
            if (indices[other] == index) {
                FAULT_STEP(run, step, "overlapping operands",
                           "has the index %" PRId64
                           " in both lane %d and lane %d, and either may win",
                           index, other, lane);
            }
        }
        highest = int_max(highest, index);
    }
}

void scatter_register(VfRun *run, VfStep *step) {
    int64_t address = stepped(run, step);
    Vector buffer;
    Lanes out = lanes_to_store(run, step, &buffer);
    if (run->version > 1) {
        forbid_repeated_indices(run, step);
    }
    for (int lane = 0; lane < step->lanes; lane++) {
        if (lane_is_on(step, lane)) {
            int64_t offset = lane_index(run, step, lane) * step->size;
            store_bytes(run, touch(run, step, address, offset, step->size), out, lane * step->width,
                        step->size);
        }
    }
}
