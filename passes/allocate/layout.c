/* One try at placing a cluster: chain the buffers that overwrite one another, choose for each chain
 * which half of the banks' period it starts in, then give each the first gap that fits. */
#include "passes/allocate/allocate.h"
#include "support/numeric.h"

#include <stdlib.h>

/* Past this many allocations only the sweep in program order is tried, which takes near-linear
 * time. */
enum { MAX_SORTED_ALLOCATIONS = 200 };
enum { MAX_IMPROVED_PAIRINGS = 400, IMPROVING_ROUNDS = 3, SHARE_PARTS = 8 };

static Lifetime held_span(const LiveBuffer *buffer, ReusePolicy policy) {
    if (policy.hold == HOLD_CONTENTS &&
        (buffer->slots > 1 || (policy.apart_depth && buffer->depth >= policy.apart_depth))) {
        return buffer->holds[HOLD_LOOP];
    }
    const Lifetime span = buffer->holds[policy.hold];
    const int margin = buffer->crosses_pipes ? policy.margin : 0;
    return (Lifetime){span.first - margin, span.last + margin};
}

static bool may_join(const Allocation *allocation, const LiveBuffer *buffer, InPlace in_place) {
    const int crossing = allocation->crosses_pipes + buffer->crosses_pipes;
    const bool rotates = allocation->slots > 1 || buffer->slots > 1;
    /* A ring's slots all turn with one block, and all grow to its largest member. */
    return (int)in_place > crossing && (!rotates || (allocation->block == buffer->op->block &&
                                                     allocation->bytes == buffer->bytes));
}

static void form_allocations(Cluster *cluster, ReusePolicy policy) {
    cluster->allocation_count = 0;
    for (size_t i = 0; i < cluster->buffers.count; i++) {
        LiveBuffer *buffer = cluster->buffers.items[i];
        const Lifetime span = held_span(buffer, policy);
        buffer->overwrites = NULL;
        for (size_t j = 0; j < buffer->donors.count && !buffer->overwrites; j++) {
            const LiveBuffer *donor = buffer->donors.items[j];
            const Allocation *allocation = &cluster->allocations[donor->allocation];
            if (allocation->newest == donor && may_join(allocation, buffer, policy.in_place)) {
                buffer->overwrites = donor;
            }
        }
        buffer->allocation =
            buffer->overwrites ? buffer->overwrites->allocation : cluster->allocation_count++;
        Allocation *allocation = &cluster->allocations[buffer->allocation];
        if (!buffer->overwrites) {
            *allocation = (Allocation){.span = span,
                                       .slots = 1,
                                       .block = buffer->op->block,
                                       .bank_leader = buffer->allocation};
        }
        allocation->span.first = (int)int_min(allocation->span.first, span.first);
        allocation->span.last = (int)int_max(allocation->span.last, span.last);
        allocation->bytes = int_max(allocation->bytes, buffer->bytes);
        allocation->slots += buffer->slots - 1;
        allocation->newest = buffer;
        allocation->block = allocation->block == buffer->op->block ? allocation->block : NULL;
        allocation->crosses_pipes |= buffer->crosses_pipes;
    }
}

typedef struct LiveChange {
    int position;
    int64_t bytes;
} LiveChange;

static int by_position(const void *left, const void *right) {
    const LiveChange *a = left;
    const LiveChange *b = right;
    if (a->position != b->position) {
        return a->position - b->position;
    }
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

void find_peak(Cluster *cluster, Lifetime within, Arena *scratch) {
    const size_t count = 2 * (size_t)cluster->allocation_count;
    LiveChange *changes = NEW_ARRAY(scratch, LiveChange, count);
    for (size_t i = 0; i < count; i += 2) {
        const Allocation *allocation = &cluster->allocations[i / 2];
        changes[i] = (LiveChange){allocation->span.first, allocation->bytes * allocation->slots};
        changes[i + 1] = (LiveChange){allocation->span.last + 1, -changes[i].bytes};
    }
    qsort(changes, count, sizeof *changes, by_position);
    int64_t live = 0;
    cluster->peak_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        live += changes[i].bytes;
        if (live > cluster->peak_bytes && lifetime_covers(within, changes[i].position)) {
            cluster->peak_bytes = live;
            cluster->peak_position = changes[i].position;
        }
    }
}

/* Points an allocation straight at its root, halving the paths on the way. */
static Allocation *bank_root(Allocation *allocations, int index, bool *flip) {
    *flip = false;
    while (allocations[index].bank_leader != index) {
        Allocation *allocation = &allocations[index];
        const Allocation *leader = &allocations[allocation->bank_leader];
        allocation->bank_flip ^= leader->bank_flip;
        allocation->bank_leader = leader->bank_leader;
        *flip ^= allocation->bank_flip;
        index = allocation->bank_leader;
    }
    return &allocations[index];
}

/* A repeat reads one half of the banks' period, so rivals go in opposite halves. Of an odd cycle of
 * rivals the lightest pair is lost. */
static void choose_bank_phases(Cluster *cluster, int64_t period) {
    for (size_t i = 0; i < cluster->pairings.count; i++) {
        const Pairing *pairing = &cluster->pairings.items[i];
        Allocation *a = &cluster->allocations[pairing->a->allocation];
        Allocation *b = &cluster->allocations[pairing->b->allocation];
        if (pairing->kind == PAIRING_IN_STEP || a->bytes < period / 2 || b->bytes < period / 2) {
            continue;
        }
        bool flips[2];
        const Allocation *first =
            bank_root(cluster->allocations, pairing->a->allocation, &flips[0]);
        Allocation *second = bank_root(cluster->allocations, pairing->b->allocation, &flips[1]);
        if (first != second) {
            second->bank_leader = first->bank_leader;
            second->bank_flip = flips[0] == flips[1];
            a->has_rival = b->has_rival = true;
        }
    }
}

typedef enum { SIDE_ANY, SIDE_LOW, SIDE_HIGH } BankSide;

typedef struct AddressRequest {
    Allocation *allocation;
    int64_t
        unit; /* the banks' period for an allocation that has a phase in it, else its alignment */
    BankSide side;
} AddressRequest;

/* A result is written while the next operands are read, and meets them in a bank if it lies in the
 * other half of the period and in the same slab. So the allocations below a border between slabs
 * start at the period's beginning, and those above it at its middle. */
typedef struct FirstFit {
    const Cluster *cluster;
    int64_t period, border;
    bool mirrored;             /* the two sides have traded places */
    const Allocation **placed; /* in order of address */
    size_t placed_count;
} FirstFit;

static int64_t extent(const Allocation *allocation) {
    return allocation->pitch * (allocation->slots - 1) + allocation->bytes;
}

static AddressRequest make_request(Cluster *cluster, int index, int64_t period) {
    Allocation *allocation = &cluster->allocations[index];
    AddressRequest request = {
        allocation, cluster->arch->memories[allocation->newest->memory].alignment, SIDE_ANY};
    request.unit = int_max(request.unit, allocation->newest->alignment);
    if (allocation->has_rival) {
        bool flip = false;
        bank_root(cluster->allocations, index, &flip);
        request.side = flip ? SIDE_HIGH : SIDE_LOW;
    }
    if (allocation->has_rival || (period && allocation->bytes >= period)) {
        request.unit = period;
    }
    allocation->pitch = round_up(allocation->bytes, request.unit);
    return request;
}

static int by_start(const void *left, const void *right) {
    const Allocation *a = ((const AddressRequest *)left)->allocation;
    const Allocation *b = ((const AddressRequest *)right)->allocation;
    if (a->span.first != b->span.first) {
        return a->span.first - b->span.first;
    }
    if (a->span.last != b->span.last) {
        return b->span.last - a->span.last;
    }
    return (a > b) - (a < b);
}

static int by_size(const void *left, const void *right) {
    const int64_t a = extent(((const AddressRequest *)left)->allocation);
    const int64_t b = extent(((const AddressRequest *)right)->allocation);
    return a != b ? (a < b) - (a > b) : by_start(left, right);
}

static int by_length(const void *left, const void *right) {
    const Lifetime a = ((const AddressRequest *)left)->allocation->span;
    const Lifetime b = ((const AddressRequest *)right)->allocation->span;
    const int longer = (b.last - b.first) - (a.last - a.first);
    return longer ? longer : by_size(left, right);
}

static int rivals_first(const void *left, const void *right) {
    const int order = ((const AddressRequest *)right)->allocation->has_rival -
                      ((const AddressRequest *)left)->allocation->has_rival;
    return order ? order : by_size(left, right);
}

static void drop_expired(FirstFit *fit, int position) {
    size_t kept = 0;
    for (size_t i = 0; i < fit->placed_count; i++) {
        if (fit->placed[i]->span.last >= position) {
            fit->placed[kept++] = fit->placed[i];
        }
    }
    fit->placed_count = kept;
}

/* The lowest free address from `floor` on, in the given half of the period; -1 if there is none. */
static int64_t find_gap(const FirstFit *fit, const AddressRequest *request, int64_t floor,
                        bool second_half) {
    const Allocation *allocation = request->allocation;
    const int64_t size = extent(allocation);
    const int64_t phase = second_half ? fit->period / 2 : 0;
    int64_t address = floor + phase;
    for (size_t i = 0; i < fit->placed_count && fit->placed[i]->address < address + size; i++) {
        const Allocation *other = fit->placed[i];
        const int64_t end = other->address + extent(other);
        if (end > address && other->span.first <= allocation->span.last &&
            allocation->span.first <= other->span.last) {
            address = round_up(end - phase, request->unit) + phase;
        }
    }
    return address + size <= fit->cluster->capacity ? address : -1;
}

/* An allocation that finds no room on its own side takes the phase of the side that has some. */
static int64_t choose_address(const FirstFit *fit, const AddressRequest *request) {
    const bool wants_high = request->side == (fit->mirrored ? SIDE_LOW : SIDE_HIGH);
    if (request->unit != fit->period || fit->border == 0) {
        return find_gap(fit, request, 0, wants_high);
    }
    const int64_t low = find_gap(fit, request, 0, false);
    if (!wants_high && low >= 0 && low + extent(request->allocation) <= fit->border) {
        return low;
    }
    const int64_t high = find_gap(fit, request, fit->border, true);
    const bool straddles =
        request->side != SIDE_ANY && !wants_high && low >= 0 && low < fit->border;
    return high >= 0 && !straddles ? high : low;
}

static void add_placed(FirstFit *fit, const Allocation *allocation) {
    size_t at = fit->placed_count++;
    for (; at > 0 && fit->placed[at - 1]->address > allocation->address; at--) {
        fit->placed[at] = fit->placed[at - 1];
    }
    fit->placed[at] = allocation;
}

static void remove_placed(FirstFit *fit, const Allocation *allocation) {
    size_t kept = 0;
    for (size_t i = 0; i < fit->placed_count; i++) {
        if (fit->placed[i] != allocation) {
            fit->placed[kept++] = fit->placed[i];
        }
    }
    fit->placed_count = kept;
}

static bool fit_first(FirstFit *fit, const AddressRequest *requests, bool sweeping) {
    fit->placed_count = 0;
    for (int i = 0; i < fit->cluster->allocation_count; i++) {
        Allocation *allocation = requests[i].allocation;
        if (sweeping) {
            drop_expired(fit, allocation->span.first);
        }
        allocation->address = choose_address(fit, &requests[i]);
        if (allocation->address < 0) {
            return false;
        }
        add_placed(fit, allocation);
    }
    return true;
}

/* How much of the time two allocations are in one slab, in parts of SHARE_PARTS. */
static int slab_share(const Allocation *a, const Allocation *b, int64_t slab) {
    int share = 0;
    for (int i = 0; i < SHARE_PARTS; i++) {
        const int64_t eighths = 2 * (int64_t)(i / 2) + 1;
        const int64_t first =
            a->address + a->pitch * (i % 2 ? a->slots - 1 : 0) + a->bytes * eighths / 8;
        const int64_t second =
            b->address + b->pitch * (i % 2 ? b->slots - 1 : 0) + b->bytes * eighths / 8;
        share += first / slab == second / slab;
    }
    return share;
}

/* In proportion to the cycles that the placed allocations lose to bank conflicts: all of them, or
 * one. */
static double conflict_cost(const FirstFit *fit, const Allocation *only) {
    const Cluster *cluster = fit->cluster;
    double cost = 0;
    for (size_t i = 0; i < cluster->pairings.count && fit->period; i++) {
        const Pairing *pairing = &cluster->pairings.items[i];
        const Allocation *a = &cluster->allocations[pairing->a->allocation];
        const Allocation *b = &cluster->allocations[pairing->b->allocation];
        const bool in_phase = (a->address - b->address) % fit->period == 0;
        if (a == b || (only && a != only && b != only)) {
            continue;
        }
        if (pairing->kind == PAIRING_SOURCES) {
            cost += in_phase ? (double)pairing->weight * SHARE_PARTS : 0;
        } else if (pairing->kind == PAIRING_DRIFTING || !in_phase) {
            cost += (double)pairing->weight * slab_share(a, b, cluster->arch->banks.slab_bytes);
        }
    }
    return cost;
}

/* Moves an allocation to the slab and phase where it conflicts least. Returns whether it moved. */
static bool improve_place(FirstFit *fit, const AddressRequest *request) {
    Allocation *allocation = request->allocation;
    const int64_t slab = fit->cluster->arch->banks.slab_bytes;
    const int64_t before = allocation->address;
    int64_t best = before;
    double least = conflict_cost(fit, allocation);
    remove_placed(fit, allocation);
    for (int64_t i = 0; least > 0 && i / 2 * slab < fit->cluster->capacity; i++) {
        allocation->address = find_gap(fit, request, i / 2 * slab, i % 2);
        const double cost = allocation->address < 0 ? least : conflict_cost(fit, allocation);
        best = cost < least ? allocation->address : best;
        least = cost < least ? cost : least;
    }
    allocation->address = best;
    add_placed(fit, allocation);
    return best != before;
}

static void improve_places(FirstFit *fit, const AddressRequest *requests) {
    bool moved = true;
    for (int round = 0; moved && round < IMPROVING_ROUNDS; round++) {
        moved = false;
        for (int i = 0; i < fit->cluster->allocation_count; i++) {
            moved |= requests[i].unit == fit->period && improve_place(fit, &requests[i]);
        }
    }
}

/* A small cluster is worth the search for better places. */
static bool fit_all(FirstFit *fit, const AddressRequest *requests) {
    const bool thorough = fit->cluster->allocation_count <= MAX_SORTED_ALLOCATIONS;
    if (!fit_first(fit, requests, !thorough)) {
        return false;
    }
    if (thorough && fit->cluster->pairings.count <= MAX_IMPROVED_PAIRINGS) {
        improve_places(fit, requests);
    }
    return true;
}

typedef int (*PlacingOrder)(const void *, const void *);

/* The cheapest fit so far. */
typedef struct BestFit {
    FirstFit fit;
    PlacingOrder order;
    double cost;
} BestFit;

/* Tries each border both ways round. One past the memory's end puts everything in phase. */
static void try_borders(FirstFit fit, const AddressRequest *requests, PlacingOrder order,
                        BestFit *best) {
    const int64_t slab = fit.cluster->arch->banks.slab_bytes;
    const int64_t borders = fit.period ? ceil_div(fit.cluster->capacity, slab) : 0;
    for (int64_t i = 0; i < int_max(1, 2 * borders) && !(best->order && best->cost == 0); i++) {
        /* With a single slab, phases are all that there is to choose. */
        fit.border = borders == 1 && i == 0 ? 0 : int_min(i / 2 + 1, borders) * slab;
        fit.mirrored = i % 2;
        if (fit_all(&fit, requests)) {
            const double cost = conflict_cost(&fit, NULL);
            *best = !best->order || cost < best->cost ? (BestFit){fit, order, cost} : *best;
        }
    }
}

static bool place_allocations(Cluster *cluster, bool spread_banks, Arena *scratch) {
    static const PlacingOrder orders[] = {rivals_first, by_size, by_length, by_start};
    const size_t count = (size_t)cluster->allocation_count;
    FirstFit fit = {.cluster = cluster, .placed = NEW_ARRAY(scratch, const Allocation *, count)};
    if (spread_banks) {
        fit.period = (int64_t)cluster->arch->banks.interleaved_banks * BLOCK_BYTES;
        choose_bank_phases(cluster, fit.period);
    }
    AddressRequest *requests = NEW_ARRAY(scratch, AddressRequest, count);
    for (size_t i = 0; i < count; i++) {
        requests[i] = make_request(cluster, (int)i, fit.period);
    }
    BestFit best = {0};
    for (size_t i = count <= MAX_SORTED_ALLOCATIONS ? 0 : COUNT_OF(orders) - 1;
         i < COUNT_OF(orders); i++) {
        qsort(requests, count, sizeof *requests, orders[i]);
        try_borders(fit, requests, orders[i], &best);
    }
    if (!best.order) {
        return false;
    }
    qsort(requests, count, sizeof *requests, best.order);
    return fit_all(&best.fit, requests);
}

bool lay_out(Cluster *cluster, ReusePolicy policy) {
    Arena *scratch = arena_open_scratch(cluster->arena);
    form_allocations(cluster, policy);
    find_peak(cluster, (Lifetime){INT32_MIN, INT32_MAX}, scratch);
    const bool fits = cluster->peak_bytes <= cluster->capacity &&
                      place_allocations(cluster, policy.spread_banks, scratch);
    arena_close_scratch(scratch);
    return fits;
}
