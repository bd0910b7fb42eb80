/* One try at placing a cluster: chain buffers in place, choose bank phases, then fit first. */
#include "passes/allocate/allocate.h"
#include "support/numeric.h"

#include <stdlib.h>

/* Past this many plots only the sweep in program order is tried, which takes near-linear time. */
enum { MAX_SORTED_PLOTS = 400 };

static Span held_span(const Tenant *tenant, Hold hold) {
    return tenant->holds[hold == HOLD_CONTENTS && tenant->slots > 1 ? HOLD_LOOP : hold];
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
        const Span span = held_span(tenant, comfort.hold);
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

/* A plot starts at `phase` modulo `unit`. */
typedef struct Request {
    Plot *plot;
    int64_t unit, phase;
} Request;

static int64_t extent(const Plot *plot) {
    return plot->pitch * (plot->slots - 1) + plot->bytes;
}

static Request make_request(Cluster *cluster, int index, int64_t period) {
    Plot *plot = &cluster->plots[index];
    Request request = {plot, cluster->arch->memories[plot->newest->memory].alignment, 0};
    if (plot->has_rival) {
        bool flip = false;
        bank_root(cluster->plots, index, &flip);
        request.unit = period;
        request.phase = flip ? period / 2 : 0;
    } else if (period && plot->bytes >= period) {
        /* A write that runs a few blocks ahead of a read meets it in the same bank. */
        request.unit = period / 2;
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

static size_t drop_expired(const Plot **placed, size_t count, int position) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (placed[i]->span.last >= position) {
            placed[kept++] = placed[i];
        }
    }
    return kept;
}

/* `placed` is kept in order of address. */
static bool fit_first(const Cluster *cluster, const Request *requests, const Plot **placed,
                      bool sweeping) {
    size_t count = 0;
    for (int i = 0; i < cluster->plot_count; i++) {
        const Request *request = &requests[i];
        Plot *plot = request->plot;
        count = sweeping ? drop_expired(placed, count, plot->span.first) : count;
        const int64_t size = extent(plot);
        int64_t address = request->phase;
        for (size_t j = 0; j < count && placed[j]->address < address + size; j++) {
            const Plot *other = placed[j];
            const int64_t end = other->address + extent(other);
            if (end > address && other->span.first <= plot->span.last &&
                plot->span.first <= other->span.last) {
                address = round_up(end - request->phase, request->unit) + request->phase;
            }
        }
        if (address + size > cluster->capacity) {
            return false;
        }
        plot->address = address;
        size_t at = count++;
        for (; at > 0 && placed[at - 1]->address > address; at--) {
            placed[at] = placed[at - 1];
        }
        placed[at] = plot;
    }
    return true;
}

static bool place_plots(Cluster *cluster, bool spread_banks, Arena *scratch) {
    static int (*const orders[])(const void *, const void *) = {by_size, by_length, by_start};
    const size_t count = (size_t)cluster->plot_count;
    const int64_t period = spread_banks ? cluster->arch->banks.interleaved_banks * BLOCK_BYTES : 0;
    if (spread_banks) {
        choose_bank_phases(cluster, period);
    }
    Request *requests = NEW_ARRAY(scratch, Request, count);
    const Plot **placed = NEW_ARRAY(scratch, const Plot *, count);
    for (size_t i = 0; i < count; i++) {
        requests[i] = make_request(cluster, (int)i, period);
    }
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        if (count <= MAX_SORTED_PLOTS || orders[i] == by_start) {
            qsort(requests, count, sizeof *requests, orders[i]);
            if (fit_first(cluster, requests, placed, orders[i] == by_start)) {
                return true;
            }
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
