/* Allocation: place buffers by lifetime, inside what each memory has to offer.
 *
 * Two buffers may share bytes if they are never live together. But when different pipes touch them,
 * sharing costs time: the later one's writer must wait for the earlier one's reader. So the pass
 * starts with as little sharing as it can, and shares more, policy by policy, until all fits. Only
 * then does it shed slots of double buffering.
 *
 * Take a loop that loads x, computes t = x * x and y = exp(t), and stores y, at 40 KiB each. x and
 * y cross pipes and want two slots each, and t has one: 200 KiB, too much for 192. If t overwrites
 * x in place, 160 KiB will do. At 64 KiB each, y overwrites t too, and all three are one ring.
 *
 * Needs:      each buffer's slots, as a wish, and its `min_slots`.
 * Guarantees: every buffer has an address, and a ring its pitch and final number of slots. Buffers
 *             whose contents are live together are disjoint, but for a result that overwrites its
 *             operand exactly. `sync` orders whatever else shares bytes.
 * Preserves:  all instructions.
 * Fails:      when the live buffers do not fit even without their extra slots.
 */
#include "passes/allocate/allocate.h"

#include "support/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

/* From the fastest code to the least memory. */
static const ReusePolicy policies[] = {
    {HOLD_PHASE, IN_PLACE_TEMPORARIES, true, 0, 0},
    {HOLD_STATEMENT, IN_PLACE_TEMPORARIES, true, 0, 0},
    {HOLD_LOOP, IN_PLACE_TEMPORARIES, true, 0, 0},
    {HOLD_LOOP, IN_PLACE_ONE_SIDED, true, 0, 0},
    {HOLD_LOOP, IN_PLACE_ONE_SIDED, false, 0, 0},
    {HOLD_CONTENTS, IN_PLACE_ONE_SIDED, true, 64, 0},
    {HOLD_CONTENTS, IN_PLACE_ONE_SIDED, true, 16, 0},
    {HOLD_CONTENTS, IN_PLACE_ONE_SIDED, true, 8, 0},
    {HOLD_CONTENTS, IN_PLACE_ONE_SIDED, true, 4, 0},
    {HOLD_CONTENTS, IN_PLACE_ONE_SIDED, true, 0, 0},
    {HOLD_CONTENTS, IN_PLACE_ALWAYS, true, 0, 0},
    {HOLD_CONTENTS, IN_PLACE_ALWAYS, false, 0, 0},
};

enum {
    TIGHTEST = COUNT_OF(policies) - 1,
    CAREFUL_STEPS = 24, /* slots are shed and given back one at a time this often, then in bulk */
    CAREFUL_BUFFERS = 500,
    MAX_LISTED = 40,
};

#define GM_CAPACITY ((int64_t)1 << 32)

static const char *buffer_name(const LiveBuffer *buffer) {
    const char *name = op_result(buffer->op)->name;
    return name ? name : "temporary";
}

static Memory cluster_memory(const Cluster *cluster) {
    return cluster->buffers.items[0]->memory;
}

static bool try_policy(const Pass *pass, Cluster *cluster, ReusePolicy policy) {
    policy.in_place = pass->options->no_in_place ? IN_PLACE_NEVER : policy.in_place;
    policy.spread_banks &= !pass->options->no_bank_padding && cluster_memory(cluster) == MEMORY_UB;
    return lay_out(cluster, policy);
}

static bool try_each_policy(const Pass *pass, Cluster *cluster) {
    for (size_t level = 0; level <= TIGHTEST; level++) {
        if (try_policy(pass, cluster, policies[level])) {
            return true;
        }
    }
    return false;
}

/* A third slot is worth less than any second, and a slot of an outer loop less than one of an inner
 * loop. Among equals the largest goes first. */
static int by_least_use(const void *left, const void *right) {
    const LiveBuffer *a = *(LiveBuffer *const *)left;
    const LiveBuffer *b = *(LiveBuffer *const *)right;
    const int64_t differences[] = {
        (b->slots - b->min_slots) - (a->slots - a->min_slots),
        a->depth - b->depth,
        a->crosses_cores - b->crosses_cores,
        b->bytes - a->bytes,
        b->contents.first - a->contents.first,
        (int64_t)b->op->id - (int64_t)a->op->id,
    };
    for (size_t i = 0; i < COUNT_OF(differences); i++) {
        if (differences[i]) {
            return differences[i] < 0 ? -1 : 1;
        }
    }
    return 0;
}

static void find_spare_slots(const Cluster *cluster, bool at_peak, LiveBuffers *spare) {
    spare->count = 0;
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        LiveBuffer *buffer = cluster->buffers.items[i];
        if (buffer->slots > buffer->min_slots &&
            (!at_peak || lifetime_covers(cluster->allocations[buffer->allocation].span,
                                         cluster->peak_position))) {
            VEC_PUSH(cluster->arena, spare, buffer);
        }
    }
}

/* Sheds slots until the layout fits, then gives back those that were shed in vain. */
static bool shed_slots(const Pass *pass, Cluster *cluster, ReusePolicy policy) {
    LiveBuffers spare = {0};
    LiveBuffers shed = {0};
    do {
        const bool careful =
            shed.count < CAREFUL_STEPS && cluster->buffers.count <= CAREFUL_BUFFERS;
        find_spare_slots(cluster, careful, &spare);
        if (spare.count == 0) {
            find_spare_slots(cluster, false, &spare);
        }
        if (spare.count == 0) {
            return false;
        }
        qsort((void *)spare.items, spare.count, sizeof(LiveBuffer *), by_least_use);
        const size_t batch = careful ? 1 : shed.count + cluster->buffers.count / 16 + 1;
        for (size_t i = 0; i < batch && i < spare.count; i++) {
            spare.items[i]->slots--;
            VEC_PUSH(cluster->arena, &shed, spare.items[i]);
        }
    } while (!try_policy(pass, cluster, policy));
    for (size_t i = shed.count - 1; shed.count <= CAREFUL_STEPS && i-- > 0;) {
        shed.items[i]->slots++;
        shed.items[i]->slots -= !try_policy(pass, cluster, policy);
    }
    return true;
}

static int by_bytes(const void *left, const void *right) {
    const LiveBuffer *a = *(LiveBuffer *const *)left;
    const LiveBuffer *b = *(LiveBuffer *const *)right;
    if (a->bytes * a->slots != b->bytes * b->slots) {
        return a->bytes * a->slots > b->bytes * b->slots ? -1 : 1;
    }
    return a->op->id < b->op->id ? -1 : 1;
}

/* Largest first. */
static LiveBuffers find_live_at_peak(const Pass *pass, const Cluster *cluster) {
    LiveBuffers live = {0};
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        LiveBuffer *buffer = cluster->buffers.items[i];
        const bool replaces =
            buffer->overwrites && buffer->contents.first == cluster->peak_position;
        if (lifetime_covers(buffer->contents, cluster->peak_position) && !replaces) {
            VEC_PUSH(pass->scratch, &live, buffer);
        }
    }
    if (live.count) {
        qsort((void *)live.items, live.count, sizeof(LiveBuffer *), by_bytes);
    }
    return live;
}

static void note_shortage(const Pass *pass, const Cluster *cluster, const LiveBuffers *buffers,
                          bool shed) {
    Overflow overflow = {cluster_memory(cluster), {0}, cluster->capacity, 0, shed};
    for (size_t i = 0; i < buffers->count; i++) {
        VEC_PUSH(pass->scratch, &overflow.buffers, buffers->items[i]->op);
        overflow.wanted += buffers->items[i]->bytes * buffers->items[i]->wanted_slots;
    }
    note_overflow(pass->fitting, &overflow);
}

/* Whether it holds a tile of an innermost loop. Those in L0A and L0B are pieces of a fixed size,
 * and a sum that stays in L0C through a loop over its operands has been counted with one slot. */
static bool holds_innermost_tile(const LiveBuffer *buffer, int deepest) {
    if (buffer->depth < deepest || buffer->memory != MEMORY_L0C) {
        return buffer->depth == deepest &&
               (buffer->memory == MEMORY_UB || buffer->memory == MEMORY_L1);
    }
    FOR_EACH_NESTED_OP (op, buffer->op->block) {
        if (op->kind == OP_BUFFER && buffer_memory(op) == MEMORY_L1 &&
            loop_depth(op->block) > buffer->depth) {
            return false;
        }
    }
    return true;
}

/* Of such buffers that have lost all their overlap. */
static void note_shedding(const Pass *pass, const Cluster *cluster) {
    int deepest = 0;
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        const LiveBuffer *buffer = cluster->buffers.items[i];
        deepest = buffer->wanted_slots > 1 ? (int)int_max(deepest, buffer->depth) : deepest;
    }
    LiveBuffers bare = {0};
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        LiveBuffer *buffer = cluster->buffers.items[i];
        if (buffer->slots == buffer->min_slots && buffer->slots < buffer->wanted_slots &&
            holds_innermost_tile(buffer, deepest)) {
            VEC_PUSH(pass->scratch, &bare, buffer);
        }
    }
    if (bare.count) {
        note_shortage(pass, cluster, &bare, true);
    }
}

static void report_overflow(Pass *pass, const Cluster *cluster) {
    const LiveBuffers live = find_live_at_peak(pass, cluster);
    const bool is_first = !fitting_overflowed(pass->fitting);
    note_shortage(pass, cluster, &live, false);
    if (!is_first) {
        return;
    }
    diag_error(pass->diags, (live.count ? live.items[0] : cluster->buffers.items[0])->op->loc,
               "the tiles do not fit in %s: %" PRId64 " bytes are live at once, %s %" PRId64,
               memory_name(cluster_memory(cluster)), cluster->peak_bytes,
               cluster->peak_bytes > cluster->capacity ? "but it holds only"
                                                       : "and the gaps between them overrun its",
               cluster->capacity);
    for (size_t i = 0; i < live.count && i < MAX_LISTED; i++) {
        const LiveBuffer *buffer = live.items[i];
        const char *slots =
            buffer->slots == 1
                ? ""
                : arena_printf(pass->scratch, " in %" PRId64 " slots", buffer->slots);
        diag_note(pass->diags, buffer->op->loc, "'%s' is live: %" PRId64 " bytes%s",
                  buffer_name(buffer), buffer->bytes * buffer->slots, slots);
    }
    if (live.count > MAX_LISTED) {
        diag_note(pass->diags, NO_LOC, "and %zu more tiles, none of them larger",
                  live.count - MAX_LISTED);
    }
}

/* A tile that all variants read ties them into one cluster. Each that overflows is noted at once,
 * so that they need not take turns at a run of the pipeline. */
static void note_other_variants(const Pass *pass, const Cluster *cluster) {
    const LiveBuffers *buffers = &cluster->buffers;
    for (size_t end = 0; end < buffers->count;) {
        const uint32_t variant = op_variant(buffers->items[end]->op);
        Lifetime span = {INT32_MAX, INT32_MIN};
        for (; end < buffers->count && op_variant(buffers->items[end]->op) == variant; end++) {
            span.first = (int)int_min(span.first, buffers->items[end]->contents.first);
            span.last = (int)int_max(span.last, buffers->items[end]->contents.first);
        }
        if (!variant || lifetime_covers(span, cluster->peak_position)) {
            continue;
        }
        Cluster part = *cluster;
        find_peak(&part, span, pass->scratch);
        if (part.peak_bytes > part.capacity) {
            const LiveBuffers live = find_live_at_peak(pass, &part);
            note_shortage(pass, &part, &live, false);
        }
    }
}

static void remark_on(const Pass *pass, const LiveBuffer *buffer, const Allocation *allocation) {
    Text text = {.arena = pass->scratch};
    text_printf(&text, "'%s' is in %s at 0x%" PRIx64 ": %" PRId64 " slot%s of %" PRId64 " bytes",
                buffer_name(buffer), memory_name(buffer->memory), allocation->address,
                allocation->slots, allocation->slots == 1 ? "" : "s", buffer->bytes);
    if (buffer->overwrites) {
        text_printf(&text, ", in place of '%s'", buffer_name(buffer->overwrites));
    }
    if (allocation->has_rival) {
        text_put(&text, ", in other banks than what it is used with");
    }
    if (allocation->slots < buffer->wanted_slots) {
        diag_missed(pass->diags, buffer->op->loc,
                    "'%s' sheds %" PRId64 " of %" PRId64 " slots to fit in %s", buffer_name(buffer),
                    buffer->wanted_slots - allocation->slots, buffer->wanted_slots,
                    memory_name(buffer->memory));
    }
    diag_detail(pass->diags, buffer->op->loc, "%s", text_string(&text));
}

static void commit(const Pass *pass, const Cluster *cluster) {
    Function *function = pass->function;
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        const LiveBuffer *buffer = cluster->buffers.items[i];
        const Allocation *allocation = &cluster->allocations[buffer->allocation];
        op_set_attr(function, buffer->op, ATTR_ADDRESS, allocation->address);
        if (allocation->slots > 1) {
            op_set_attr(function, buffer->op, ATTR_SLOTS, allocation->slots);
            op_set_attr(function, buffer->op, ATTR_SLOT_PITCH, allocation->pitch);
        }
        note_shed_bytes(pass->fitting, (buffer->wanted_slots - buffer->slots) * buffer->bytes);
        if (buffer->memory == MEMORY_GM) {
            function->scratch_bytes =
                int_max(function->scratch_bytes,
                        allocation->address + allocation->pitch * allocation->slots);
        }
        if (pass->diags->keep_remarks) {
            remark_on(pass, buffer, allocation);
        }
    }
}

/* Where a loop's stages overlap, a transfer has a whole trip in which to run, so one slot will do.
 * But if it shares that with another stage's temporaries, it must wait for the end of that stage.
 */
static bool keep_stages_apart(const Pass *pass, Cluster *cluster) {
    ReusePolicy apart = {HOLD_CONTENTS, IN_PLACE_TEMPORARIES, true, 0, 0};
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        const LiveBuffer *buffer = cluster->buffers.items[i];
        apart.apart_depth = buffer->min_slots > 1 ? buffer->depth : apart.apart_depth;
    }
    if (!apart.apart_depth || cluster_memory(cluster) != MEMORY_UB ||
        cluster->buffers.count > CAREFUL_BUFFERS) {
        return false;
    }
    if (shed_slots(pass, cluster, apart)) {
        bool fits = false;
        for (size_t level = 0; !fits && policies[level].in_place == apart.in_place; level++) {
            fits = try_policy(pass, cluster, policies[level]);
        }
        return fits || try_policy(pass, cluster, apart);
    }
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        cluster->buffers.items[i]->slots = cluster->buffers.items[i]->wanted_slots;
    }
    return try_policy(pass, cluster, policies[TIGHTEST]);
}

static bool allocate_cluster(Pass *pass, Cluster *cluster) {
    cluster->allocations = NEW_ARRAY(pass->scratch, Allocation, cluster->buffers.count);
    if (!try_each_policy(pass, cluster) && !keep_stages_apart(pass, cluster) &&
        !(shed_slots(pass, cluster, policies[TIGHTEST]) && try_each_policy(pass, cluster))) {
        report_overflow(pass, cluster);
        note_other_variants(pass, cluster);
        return false;
    }
    commit(pass, cluster);
    note_shedding(pass, cluster);
    return true;
}

typedef VEC(Cluster) ClusterList;

/* Cuts the buffers of one memory wherever none holds on across. Notes each one's cluster in
 * `allocation`.
 */
static void add_clusters(const Pass *pass, const LiveBuffers *buffers, Memory memory,
                         ClusterList *clusters) {
    int *earliest_after = NEW_ARRAY(pass->scratch, int, buffers->count + 1);
    earliest_after[buffers->count] = INT32_MAX;
    for (size_t i = buffers->count; i-- > 0;) {
        const LiveBuffer *buffer = buffers->items[i];
        const int first = buffer->memory == memory ? buffer->holds[HOLD_PHASE].first : INT32_MAX;
        earliest_after[i] = (int)int_min(first, earliest_after[i + 1]);
    }
    int reach = -1;
    for (size_t i = 0; i < buffers->count; i++) {
        LiveBuffer *buffer = buffers->items[i];
        if (buffer->memory != memory) {
            continue;
        }
        if (earliest_after[i] > reach) {
            VEC_PUSH(pass->scratch, clusters,
                     (Cluster){.arch = pass->arch,
                               .arena = pass->scratch,
                               .capacity =
                                   memory == MEMORY_GM ? GM_CAPACITY : memory_room(pass, memory)});
        }
        reach = (int)int_max(reach, buffer->holds[HOLD_PHASE].last);
        buffer->allocation = (int)clusters->count - 1;
        VEC_PUSH(pass->scratch, &VEC_LAST(clusters).buffers, buffer);
    }
}

bool pass_allocate(Pass *pass) {
    if (!check_addresses(pass->function, pass->diags)) {
        return false;
    }
    PairingList pairings = {0};
    const LiveBuffers buffers = find_live_buffers(pass, &pairings);
    ClusterList clusters = {0};
    for (Memory memory = MEMORY_GM; memory < MEMORY_COUNT; memory++) {
        add_clusters(pass, &buffers, memory, &clusters);
    }
    for (size_t i = 0; i < pairings.count && clusters.count; i++) {
        VEC_PUSH(pass->scratch, &clusters.items[pairings.items[i].a->allocation].pairings,
                 pairings.items[i]);
    }
    FOR_EACH_NESTED_OP (op, pass->function->body) {
        if (op->kind == OP_BUFFER) {
            op->operands.count = 0;
            op_clear_attr(op, ATTR_SLOTS);
            op_set_attr(pass->function, op, ATTR_ADDRESS, 0); /* stays if nothing touches it */
        }
    }
    /* It goes on past an overflow, so that one more run can mend them all. */
    bool fits = true;
    for (size_t i = 0; i < clusters.count; i++) {
        fits = allocate_cluster(pass, &clusters.items[i]) && fits;
    }
    return fits;
}
