/* One try at placing a cluster: chain buffers in place, choose bank phases, then fit first. */
#include "passes/allocate/allocate.h"
#include "support/numeric.h"

#include <stdlib.h>

/* Past this many plots only the sweep in program order is tried, which takes near-linear time. */
enum { MAX_SORTED_PLOTS = 200 };
enum { MAX_IMPROVED_PAIRINGS = 400, IMPROVING_ROUNDS = 3, SHARE_PARTS = 8 };

static Span held_span(const Tenant *tenant, Comfort comfort) {
    if (comfort.hold == HOLD_CONTENTS && tenant->slots > 1) {
        return tenant->holds[HOLD_LOOP];
    }
    const Span span = tenant->holds[comfort.hold];
    const int margin = tenant->crosses_pipes ? comfort.margin : 0;
    return (Span){span.first - margin, span.last + margin};
}

static bool may_join(const Plot *plot, const Tenant *tenant, InPlace in_place) {
    const int crossing = plot->crosses_pipes + tenant->crosses_pipes;
    const bool rotates = plot->slots > 1 || tenant->slots > 1;
    /* A ring's slots all turn with one block, and all grow to its largest member. */
    return (int)in_place > crossing &&
           (!rotates || (plot->block == tenant->op->block && plot->bytes == tenant->bytes));
}

static void form_plots(Cluster *cluster, Comfort comfort) {
    cluster->plot_count = 0;
    for (size_t i = 0; i < cluster->tenants.count; i++) {
        Tenant *tenant = cluster->tenants.items[i];
        const Span span = held_span(tenant, comfort);
        tenant->overwrites = NULL;
        for (size_t j = 0; j < tenant->donors.count && !tenant->overwrites; j++) {
            const Tenant *donor = tenant->donors.items[j];
            const Plot *plot = &cluster->plots[donor->plot];
            if (plot->newest == donor && may_join(plot, tenant, comfort.in_place)) {
                tenant->overwrites = donor;
            }
        }
        tenant->plot = tenant->overwrites ? tenant->overwrites->plot : cluster->plot_count++;
        Plot *plot = &cluster->plots[tenant->plot];
        if (!tenant->overwrites) {
            *plot = (Plot){
                .span = span, .slots = 1, .block = tenant->op->block, .bank_leader = tenant->plot};
        }
        plot->span.first = (int)int_min(plot->span.first, span.first);
        plot->span.last = (int)int_max(plot->span.last, span.last);
        plot->bytes = int_max(plot->bytes, tenant->bytes);
        plot->slots += tenant->slots - 1;
        plot->newest = tenant;
        plot->block = plot->block == tenant->op->block ? plot->block : NULL;
        plot->crosses_pipes |= tenant->crosses_pipes;
    }
}

typedef struct Change {
    int position;
    int64_t bytes;
} Change;

static int by_position(const void *left, const void *right) {
    const Change *a = left;
    const Change *b = right;
    if (a->position != b->position) {
        return a->position - b->position;
    }
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static void find_peak(Cluster *cluster, Arena *scratch) {
    const size_t count = 2 * (size_t)cluster->plot_count;
    Change *changes = NEW_ARRAY(scratch, Change, count);
    for (size_t i = 0; i < count; i += 2) {
        const Plot *plot = &cluster->plots[i / 2];
        changes[i] = (Change){plot->span.first, plot->bytes * plot->slots};
        changes[i + 1] = (Change){plot->span.last + 1, -changes[i].bytes};
    }
    qsort(changes, count, sizeof *changes, by_position);
    int64_t live = 0;
    cluster->peak_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        live += changes[i].bytes;
        if (live > cluster->peak_bytes) {
            cluster->peak_bytes = live;
            cluster->peak_position = changes[i].position;
        }
    }
}

/* Points a plot straight at its root, halving the paths on the way. */
static Plot *bank_root(Plot *plots, int index, bool *flip) {
    *flip = false;
    while (plots[index].bank_leader != index) {
        Plot *plot = &plots[index];
        const Plot *leader = &plots[plot->bank_leader];
        plot->bank_flip ^= leader->bank_flip;
        plot->bank_leader = leader->bank_leader;
        *flip ^= plot->bank_flip;
        index = plot->bank_leader;
    }
    return &plots[index];
}

/* A repeat reads one half of the banks' period, so rivals go in opposite halves. Of an odd cycle of
 * rivals the lightest pair is lost. */
static void choose_bank_phases(Cluster *cluster, int64_t period) {
    for (size_t i = 0; i < cluster->pairings.count; i++) {
        const Pairing *pairing = &cluster->pairings.items[i];
        Plot *a = &cluster->plots[pairing->a->plot];
        Plot *b = &cluster->plots[pairing->b->plot];
        if (pairing->kind == PAIRING_IN_STEP || a->bytes < period / 2 || b->bytes < period / 2) {
            continue;
        }
        bool flips[2];
        const Plot *first = bank_root(cluster->plots, pairing->a->plot, &flips[0]);
        Plot *second = bank_root(cluster->plots, pairing->b->plot, &flips[1]);
        if (first != second) {
            second->bank_leader = first->bank_leader;
            second->bank_flip = flips[0] == flips[1];
            a->has_rival = b->has_rival = true;
        }
    }
}

typedef enum { SIDE_ANY, SIDE_LOW, SIDE_HIGH } Side;

typedef struct Request {
    Plot *plot;
    int64_t unit; /* the banks' period for a plot that has a phase in it, else its alignment */
    Side side;
} Request;

/* A result is written while the next operands are read, and meets them in a bank if it lies in the
 * other half of the period and in the same slab. So the plots below a border between slabs start at
 * the period's beginning, and those above it at its middle. */
typedef struct Fit {
    const Cluster *cluster;
    int64_t period, border;
    bool mirrored;       /* the two sides have traded places */
    const Plot **placed; /* in order of address */
    size_t placed_count;
} Fit;

static int64_t extent(const Plot *plot) {
    return plot->pitch * (plot->slots - 1) + plot->bytes;
}

static Request make_request(Cluster *cluster, int index, int64_t period) {
    Plot *plot = &cluster->plots[index];
    Request request = {plot, cluster->arch->memories[plot->newest->memory].alignment, SIDE_ANY};
    if (plot->has_rival) {
        bool flip = false;
        bank_root(cluster->plots, index, &flip);
        request.side = flip ? SIDE_HIGH : SIDE_LOW;
    }
    if (plot->has_rival || (period && plot->bytes >= period)) {
        request.unit = period;
    }
    plot->pitch = round_up(plot->bytes, request.unit);
    return request;
}

static int by_start(const void *left, const void *right) {
    const Plot *a = ((const Request *)left)->plot;
    const Plot *b = ((const Request *)right)->plot;
    if (a->span.first != b->span.first) {
        return a->span.first - b->span.first;
    }
    if (a->span.last != b->span.last) {
        return b->span.last - a->span.last;
    }
    return (a > b) - (a < b);
}

static int by_size(const void *left, const void *right) {
    const int64_t a = extent(((const Request *)left)->plot);
    const int64_t b = extent(((const Request *)right)->plot);
    return a != b ? (a < b) - (a > b) : by_start(left, right);
}

static int by_length(const void *left, const void *right) {
    const Span a = ((const Request *)left)->plot->span;
    const Span b = ((const Request *)right)->plot->span;
    const int longer = (b.last - b.first) - (a.last - a.first);
    return longer ? longer : by_size(left, right);
}

static int rivals_first(const void *left, const void *right) {
    const int order =
        ((const Request *)right)->plot->has_rival - ((const Request *)left)->plot->has_rival;
    return order ? order : by_size(left, right);
}

static void drop_expired(Fit *fit, int position) {
    size_t kept = 0;
    for (size_t i = 0; i < fit->placed_count; i++) {
        if (fit->placed[i]->span.last >= position) {
            fit->placed[kept++] = fit->placed[i];
        }
    }
    fit->placed_count = kept;
}

/* The lowest free address from `floor` on, in the given half of the period; -1 if there is none. */
static int64_t find_gap(const Fit *fit, const Request *request, int64_t floor, bool second_half) {
    const Plot *plot = request->plot;
    const int64_t size = extent(plot);
    const int64_t phase = second_half ? fit->period / 2 : 0;
    int64_t address = floor + phase;
    for (size_t i = 0; i < fit->placed_count && fit->placed[i]->address < address + size; i++) {
        const Plot *other = fit->placed[i];
        const int64_t end = other->address + extent(other);
        if (end > address && other->span.first <= plot->span.last &&
            plot->span.first <= other->span.last) {
            address = round_up(end - phase, request->unit) + phase;
        }
    }
    return address + size <= fit->cluster->capacity ? address : -1;
}

/* A plot that finds no room on its own side takes the phase of the side that has some. */
static int64_t choose_address(const Fit *fit, const Request *request) {
    const bool wants_high = request->side == (fit->mirrored ? SIDE_LOW : SIDE_HIGH);
    if (request->unit != fit->period || fit->border == 0) {
        return find_gap(fit, request, 0, wants_high);
    }
    const int64_t low = find_gap(fit, request, 0, false);
    if (!wants_high && low >= 0 && low + extent(request->plot) <= fit->border) {
        return low;
    }
    const int64_t high = find_gap(fit, request, fit->border, true);
    const bool straddles =
        request->side != SIDE_ANY && !wants_high && low >= 0 && low < fit->border;
    return high >= 0 && !straddles ? high : low;
}

static void add_placed(Fit *fit, const Plot *plot) {
    size_t at = fit->placed_count++;
    for (; at > 0 && fit->placed[at - 1]->address > plot->address; at--) {
        fit->placed[at] = fit->placed[at - 1];
    }
    fit->placed[at] = plot;
}

static void remove_placed(Fit *fit, const Plot *plot) {
    size_t kept = 0;
    for (size_t i = 0; i < fit->placed_count; i++) {
        if (fit->placed[i] != plot) {
            fit->placed[kept++] = fit->placed[i];
        }
    }
    fit->placed_count = kept;
}

static bool fit_first(Fit *fit, const Request *requests, bool sweeping) {
    fit->placed_count = 0;
    for (int i = 0; i < fit->cluster->plot_count; i++) {
        Plot *plot = requests[i].plot;
        if (sweeping) {
            drop_expired(fit, plot->span.first);
        }
        plot->address = choose_address(fit, &requests[i]);
        if (plot->address < 0) {
            return false;
        }
        add_placed(fit, plot);
    }
    return true;
}

/* How much of the time two plots are in one slab, in parts of SHARE_PARTS. */
static int slab_share(const Plot *a, const Plot *b, int64_t slab) {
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

/* In proportion to the cycles that the placed plots lose to bank conflicts: all of them, or one. */
static double conflict_cost(const Fit *fit, const Plot *only) {
    const Cluster *cluster = fit->cluster;
    double cost = 0;
    for (size_t i = 0; i < cluster->pairings.count && fit->period; i++) {
        const Pairing *pairing = &cluster->pairings.items[i];
        const Plot *a = &cluster->plots[pairing->a->plot];
        const Plot *b = &cluster->plots[pairing->b->plot];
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

/* Moves a plot to the slab and phase where it conflicts least. Returns whether it moved. */
static bool improve_place(Fit *fit, const Request *request) {
    Plot *plot = request->plot;
    const int64_t slab = fit->cluster->arch->banks.slab_bytes;
    const int64_t before = plot->address;
    int64_t best = before;
    double least = conflict_cost(fit, plot);
    remove_placed(fit, plot);
    for (int64_t i = 0; least > 0 && i / 2 * slab < fit->cluster->capacity; i++) {
        plot->address = find_gap(fit, request, i / 2 * slab, i % 2);
        const double cost = plot->address < 0 ? least : conflict_cost(fit, plot);
        best = cost < least ? plot->address : best;
        least = cost < least ? cost : least;
    }
    plot->address = best;
    add_placed(fit, plot);
    return best != before;
}

static void improve_places(Fit *fit, const Request *requests) {
    bool moved = true;
    for (int round = 0; moved && round < IMPROVING_ROUNDS; round++) {
        moved = false;
        for (int i = 0; i < fit->cluster->plot_count; i++) {
            moved |= requests[i].unit == fit->period && improve_place(fit, &requests[i]);
        }
    }
}

/* A small cluster is worth the search for better places. */
static bool fit_all(Fit *fit, const Request *requests) {
    const bool thorough = fit->cluster->plot_count <= MAX_SORTED_PLOTS;
    if (!fit_first(fit, requests, !thorough)) {
        return false;
    }
    if (thorough && fit->cluster->pairings.count <= MAX_IMPROVED_PAIRINGS) {
        improve_places(fit, requests);
    }
    return true;
}

typedef int (*Order)(const void *, const void *);

/* The cheapest fit so far. */
typedef struct Best {
    Fit fit;
    Order order;
    double cost;
} Best;

/* Tries each border both ways round. One past the memory's end puts everything in phase. */
static void try_borders(Fit fit, const Request *requests, Order order, Best *best) {
    const int64_t slab = fit.cluster->arch->banks.slab_bytes;
    const int64_t borders = fit.period ? ceil_div(fit.cluster->capacity, slab) : 0;
    for (int64_t i = 0; i < int_max(1, 2 * borders) && !(best->order && best->cost == 0); i++) {
        /* With a single slab, phases are all that there is to choose. */
        fit.border = borders == 1 && i == 0 ? 0 : int_min(i / 2 + 1, borders) * slab;
        fit.mirrored = i % 2;
        if (fit_all(&fit, requests)) {
            const double cost = conflict_cost(&fit, NULL);
            *best = !best->order || cost < best->cost ? (Best){fit, order, cost} : *best;
        }
    }
}

static bool place_plots(Cluster *cluster, bool spread_banks, Arena *scratch) {
    static const Order orders[] = {rivals_first, by_size, by_length, by_start};
    const size_t count = (size_t)cluster->plot_count;
    Fit fit = {.cluster = cluster, .placed = NEW_ARRAY(scratch, const Plot *, count)};
    if (spread_banks) {
        fit.period = (int64_t)cluster->arch->banks.interleaved_banks * BLOCK_BYTES;
        choose_bank_phases(cluster, fit.period);
    }
    Request *requests = NEW_ARRAY(scratch, Request, count);
    for (size_t i = 0; i < count; i++) {
        requests[i] = make_request(cluster, (int)i, fit.period);
    }
    Best best = {0};
    for (size_t i = count <= MAX_SORTED_PLOTS ? 0 : COUNT_OF(orders) - 1; i < COUNT_OF(orders);
         i++) {
        qsort(requests, count, sizeof *requests, orders[i]);
        try_borders(fit, requests, orders[i], &best);
    }
    if (!best.order) {
        return false;
    }
    qsort(requests, count, sizeof *requests, best.order);
    return fit_all(&best.fit, requests);
}

bool lay_out(Cluster *cluster, Comfort comfort) {
    Arena *scratch = arena_open_scratch(cluster->arena);
    form_plots(cluster, comfort);
    find_peak(cluster, scratch);
    const bool fits = cluster->peak_bytes <= cluster->capacity &&
                      place_plots(cluster, comfort.spread_banks, scratch);
    arena_close_scratch(scratch);
    return fits;
}
