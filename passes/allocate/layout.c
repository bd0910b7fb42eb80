/* One try at placing a cluster: chain buffers in place, choose bank phases, then fit first. */
#include "passes/allocate/allocate.h"
#include "support/numeric.h"

#include <stdlib.h>

/* Past this many plots only the sweep in program order is tried, which takes near-linear time. */
enum { MAX_SORTED_PLOTS = 400 };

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
 * rivalries the lightest is lost. */
static void choose_bank_phases(Cluster *cluster, int64_t period) {
    for (size_t i = 0; i < cluster->rivalries.count; i++) {
        const Rivalry *rivalry = &cluster->rivalries.items[i];
        Plot *a = &cluster->plots[rivalry->a->plot];
        Plot *b = &cluster->plots[rivalry->b->plot];
        if (a->bytes < period / 2 || b->bytes < period / 2) {
            continue;
        }
        bool flips[2];
        const Plot *first = bank_root(cluster->plots, rivalry->a->plot, &flips[0]);
        Plot *second = bank_root(cluster->plots, rivalry->b->plot, &flips[1]);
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
    int64_t strayed; /* bytes on the wrong side of the border */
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

static int64_t choose_address(Fit *fit, const Request *request) {
    const int64_t size = extent(request->plot);
    bool high = request->side == (fit->mirrored ? SIDE_LOW : SIDE_HIGH);
    int64_t address = find_gap(fit, request, high ? fit->border : 0, high);
    if (request->unit != fit->period || fit->border == 0) {
        return address;
    }
    if (address < 0 && high) {
        address = find_gap(fit, request, 0, true);
    } else if (request->side == SIDE_ANY && address + size > fit->border) {
        const int64_t above = find_gap(fit, request, fit->border, true);
        high = above >= 0;
        address = high ? above : address;
    }
    fit->strayed +=
        int_max(0, int_min(size, high ? fit->border - address : address + size - fit->border));
    return address;
}

static bool fit_first(Fit *fit, const Request *requests, bool sweeping) {
    fit->placed_count = 0;
    fit->strayed = 0;
    for (int i = 0; i < fit->cluster->plot_count; i++) {
        Plot *plot = requests[i].plot;
        if (sweeping) {
            drop_expired(fit, plot->span.first);
        }
        plot->address = choose_address(fit, &requests[i]);
        if (plot->address < 0) {
            return false;
        }
        size_t at = fit->placed_count++;
        for (; at > 0 && fit->placed[at - 1]->address > plot->address; at--) {
            fit->placed[at] = fit->placed[at - 1];
        }
        fit->placed[at] = plot;
    }
    return true;
}

/* Tries each border both ways round, and keeps the one that leaves least on the wrong side. */
static bool fit_around_border(Fit fit, const Request *requests, bool sweeping) {
    const int64_t slab = fit.cluster->arch->banks.slab_bytes;
    Fit best = {.strayed = INT64_MAX};
    for (fit.border = slab; fit.border < fit.cluster->capacity; fit.border += slab) {
        for (int mirrored = 0; mirrored < 2; mirrored++) {
            fit.mirrored = mirrored;
            if (fit_first(&fit, requests, sweeping) && fit.strayed < best.strayed) {
                best = fit;
            }
            if (best.strayed == 0) {
                return true;
            }
        }
    }
    return best.cluster && fit_first(&best, requests, sweeping);
}

static bool place_plots(Cluster *cluster, bool spread_banks, Arena *scratch) {
    static int (*const orders[])(const void *, const void *) = {rivals_first, by_size, by_length,
                                                                by_start};
    const size_t count = (size_t)cluster->plot_count;
    Fit fit = {.cluster = cluster, .placed = NEW_ARRAY(scratch, const Plot *, count)};
    if (spread_banks) {
        fit.period = (int64_t)cluster->arch->banks.interleaved_banks * BLOCK_BYTES;
        choose_bank_phases(cluster, fit.period);
    }
    Request *requests = NEW_ARRAY(scratch, Request, count);
    bool has_sides = false;
    for (size_t i = 0; i < count; i++) {
        requests[i] = make_request(cluster, (int)i, fit.period);
        has_sides |= requests[i].side != SIDE_ANY;
    }
    for (size_t i = count <= MAX_SORTED_PLOTS ? 0 : COUNT_OF(orders) - 1; i < COUNT_OF(orders);
         i++) {
        const bool sweeping = orders[i] == by_start;
        qsort(requests, count, sizeof *requests, orders[i]);
        if ((has_sides && fit_around_border(fit, requests, sweeping)) ||
            fit_first(&fit, requests, sweeping)) {
            return true;
        }
    }
    return false;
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
