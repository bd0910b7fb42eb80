/* Modulo scheduling. Each item gets a start in cycles, such that iterations which begin a fixed
 * interval apart find their pipes free and their inputs ready. An item that starts n intervals into
 * its iteration is in stage n, and the remainder is its place in the loop's body.
 *
 * Nothing holds the hardware to these times. They only give an order in which no pipe waits for
 * something that comes later in its queue than it need. */
#include "ir/target/costs.h"
#include "passes/skew/skew.h"
#include "support/numeric.h"

#include <stdlib.h>

enum { MAX_ITEMS = 400, MAX_ROUNDS = 8, INTERVAL_STEPS = 12 /* each adds a twelfth */ };

/* `to` must wait for `from`. */
typedef struct Dependence {
    StageItem *from, *to;
    int64_t delay;
} Dependence;

typedef VEC(Dependence) Dependences;

typedef struct Timetable {
    Skewer *skewer;
    Dependences *after;  /* by an item's number: those that start there, within an iteration */
    Dependences carried; /* from one iteration to the next */
    int64_t *earliest;   /* by number: its start if no pipe were ever taken */
    int64_t slack;       /* added to each crossing, in case the durations are wrong */
    StageItems booked[CORE_COUNT][PIPE_COUNT];
} Timetable;

int64_t edge_delay(const Skewer *s, const StageItem *from, const StageItem *to) {
    if (from->core != to->core) {
        return from->busy + from->latency + s->pass->arch->costs->group_flag_latency;
    }
    return from->busy + (from->pipe == to->pipe ? 0 : from->latency);
}

static void depend(Timetable *t, Dependences *list, StageItem *from, StageItem *to) {
    const int64_t delay = from->pipe == PIPE_S ? 1 : edge_delay(t->skewer, from, to);
    VEC_PUSH(t->skewer->pass->scratch, list, (Dependence){from, to, delay});
}

static void depend_through(Timetable *t, const TouchedPlace *place) {
    for (size_t i = 0; i < place->touches.count; i++) {
        const ItemTouch first = place->touches.items[i];
        for (size_t k = i + 1; k < place->touches.count; k++) {
            const ItemTouch later = place->touches.items[k];
            if (first.writes || later.writes) {
                depend(t, &t->after[first.item->number], first.item, later.item);
            }
            if ((first.writes || later.writes) && is_state(place)) {
                depend(t, &t->carried, later.item, first.item);
            }
        }
    }
}

/* Returns the length of an iteration by itself. */
static int64_t find_dependences(Timetable *t) {
    const Skewer *s = t->skewer;
    for (size_t i = 0; i < s->places.count; i++) {
        depend_through(t, s->places.items[i]);
    }
    int64_t length = 0;
    for (size_t i = 0; i < s->items.count; i++) {
        StageItem *item = s->items.items[i];
        for (size_t k = i + 1; item->is_check && k < s->items.count; k++) {
            depend(t, &t->after[i], item, s->items.items[k]);
        }
        for (size_t k = 0; k < t->after[i].count; k++) {
            const Dependence *edge = &t->after[i].items[k];
            int64_t *start = &t->earliest[edge->to->number];
            *start = int_max(*start, t->earliest[i] + edge->delay);
        }
        length += item->busy + item->latency;
    }
    return length;
}

/* Moves the item to the latest start, from its present one back, at which its pipe is free. */
static bool book_pipe(Timetable *t, StageItem *item) {
    const int64_t interval = t->skewer->interval;
    const int64_t limit = item->start - interval;
    StageItems *booked = &t->booked[item->core][item->pipe];
    for (size_t i = 0; i < booked->count && item->start > limit;) {
        const StageItem *other = booked->items[i];
        const int64_t overlap = floor_mod(item->start + item->busy - other->start, interval);
        const bool collides = overlap > 0 && overlap < item->busy + other->busy;
        item->start -= collides ? overlap : 0;
        i = collides ? 0 : i + 1;
    }
    VEC_PUSH(t->skewer->pass->scratch, booked, item);
    return item->start > limit;
}

/* From the last item back, each as late as can be, so that what it makes is not held for long. */
static bool place_items(Timetable *t) {
    const Skewer *s = t->skewer;
    for (Core core = 0; core < CORE_COUNT; core++) {
        for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
            t->booked[core][pipe].count = 0;
        }
    }
    for (size_t i = s->items.count; i-- > 0;) {
        StageItem *item = s->items.items[i];
        item->start = item->deadline;
        for (size_t k = 0; k < t->after[i].count; k++) {
            const Dependence *edge = &t->after[i].items[k];
            const int64_t slack = edge->to->core != item->core ? t->slack : 0;
            item->start = int_min(item->start, edge->to->start - edge->delay - slack);
        }
        if (!book_pipe(t, item)) {
            return false;
        }
    }
    return true;
}

/* Brings forward the deadline of whatever the next iteration would wait for. False if none is. */
static bool hasten_late_items(const Timetable *t) {
    bool hastened = false;
    for (size_t i = 0; i < t->carried.count; i++) {
        const Dependence *edge = &t->carried.items[i];
        const int64_t latest = edge->to->start + t->skewer->interval - edge->delay;
        if (edge->from->start > latest) {
            edge->from->deadline = int_min(edge->from->deadline, latest);
            hastened = true;
        }
    }
    return hastened;
}

static bool try_interval(Timetable *t) {
    Skewer *s = t->skewer;
    for (size_t i = 0; i < s->items.count; i++) {
        s->items.items[i]->deadline = t->after[i].count ? INT64_MAX : t->earliest[i];
    }
    for (int round = 0; round < MAX_ROUNDS && place_items(t); round++) {
        if (!hasten_late_items(t)) {
            return cut_into_stages(s);
        }
    }
    return false;
}

static bool try_with_slack(Timetable *t) {
    static const double shares[] = {0.4, 0.2, 0};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        t->slack = (int64_t)(shares[i] * (double)t->skewer->interval);
        if (try_interval(t)) {
            return true;
        }
    }
    return false;
}

static int by_start(const void *left, const void *right) {
    const StageItem *a = *(StageItem *const *)left;
    const StageItem *b = *(StageItem *const *)right;
    if (a->start != b->start) {
        return a->start < b->start ? -1 : 1;
    }
    return a->number < b->number ? -1 : 1;
}

bool find_timetable(Skewer *s) {
    Arena *arena = s->pass->scratch;
    if (s->items.count > MAX_ITEMS) {
        return false;
    }
    Timetable t = {s, .after = NEW_ARRAY(arena, Dependences, s->items.count),
                   .earliest = NEW_ARRAY(arena, int64_t, s->items.count)};
    int64_t busy[CORE_COUNT][PIPE_COUNT] = {{0}};
    int64_t busiest = INTERVAL_STEPS;
    for (size_t i = 0; i < s->items.count; i++) {
        StageItem *item = s->items.items[i];
        estimate_duration(s, item);
        busy[item->core][item->pipe] += item->busy;
        busiest = int_max(busiest, busy[item->core][item->pipe]);
    }
    const int64_t serial = find_dependences(&t);
    /* Inside one core, rotating slots alone overlap about as much as a loose timetable. */
    const int64_t longest =
        s->cores == 1U << CORE_AIC ? int_min(serial, busiest + busiest / 4) : serial;
    for (s->interval = busiest; s->interval < longest;) {
        s->interval += s->interval / INTERVAL_STEPS;
        if (try_with_slack(&t)) {
            for (size_t i = 0; i < s->items.count; i++) {
                s->items.items[i]->start %= s->interval;
            }
            qsort((void *)s->items.items, s->items.count, sizeof(StageItem *), by_start);
            return true;
        }
    }
    s->interval = 0;
    for (size_t i = 0; i < s->places.count; i++) {
        s->places.items[i]->slots = 0;
    }
    return false;
}
