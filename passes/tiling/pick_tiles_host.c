/* Tile sizes for the host. The back end fuses element-wise work and runs it in L1-sized strips by
 * itself, so a tile only has to be large enough to hide its loop, and small enough to share among
 * threads. Around a product, the packed operand and the result should also stay in L2.
 *
 * Guarantees: every open size is at least 1, and no larger than a loop of known length needs. */
#include "passes/analysis/ranges.h"
#include "passes/tiling/pick_tiles.h"
#include "support/numeric.h"

enum {
    BLOCK_ROWS = 6, /* of the back end's micro-kernel */
    PLAIN_TILE_ELEMENTS = 16384,
    VAST_TILE_ELEMENTS = 1 << 26,
    LONG_ROW = 1024,
    LONGEST_ROW = 8192,
    TILES_PER_THREAD = 2,
    SHORT_SIDE = 128, /* of a product's tile, where a long one would waste work or overflow L2 */
    STACKED_ROWS = 48,
    STACK_HEIGHT = 16,
    MOST_BOUND_DEPTH = 4,
};

typedef enum {
    ROLE_OUTER = 0,
    ROLE_INNER = 1 << 0, /* the last axis of a tile, which vectors run along */
    ROLE_ROWS = 1 << 1,  /* of a product, as are the next two */
    ROLE_COLUMNS = 1 << 2,
    ROLE_DEPTH = 1 << 3,
    ROLE_STACK = 1 << 4, /* a leading axis of a product, along which its right operand repeats */
    ROLE_PRODUCT = ROLE_ROWS | ROLE_COLUMNS | ROLE_DEPTH,
} HostTileRole;

typedef struct HostTileChoice {
    bool open;
    unsigned roles;
    int64_t length; /* a bound on its loop's; INT64_MAX if there is none */
    int64_t multiple, most;
    int64_t scale;      /* the elements of a product's axis that each unit of it stands for */
    bool leads;         /* it is an axis of some tile, and not the last */
    bool in_vector;     /* it is the axis of a tile of rank 1 */
    bool is_short;      /* see SHORT_SIDE */
    bool in_words;      /* the depth of a product whose operands stay narrow when they are packed */
    bool on_amx;        /* the columns of such a product, where AMX multiplies it */
    bool in_f32;        /* the depth of a product of f32 */
    bool stacked;       /* the rows of a product that has a ROLE_STACK */
    const Op *parallel; /* that it is a step of */
} HostTileChoice;

typedef struct HostTilePicker {
    const HostMachine *machine;
    Ranges *ranges;
    int64_t *sizes;
    HostTileChoice *choices;
    size_t count;
    int64_t tile_elements;    /* to aim for, away from products */
    VEC(const Type *) shapes; /* the distinct ones that depend on an open size */
} HostTilePicker;

static HostTileChoice *choice_of(const HostTilePicker *p, const Value *value) {
    const Op *op = value_producer(value, OP_TILE_SIZE);
    return op && (uint64_t)op_attr(op, ATTR_ID) < p->count ? &p->choices[op_attr(op, ATTR_ID)]
                                                           : NULL;
}

static const Value *capacity_of(const Value *axis) {
    const Op *extent = value_producer(axis, OP_EXTENT);
    return extent ? op_operand(extent, 1) : axis;
}

/* Gives the role to each size in a capacity; false if none of them is open. */
static bool give_role(const HostTilePicker *p, const Value *capacity, HostTileRole role) {
    HostTileChoice *choice = choice_of(p, capacity);
    if (choice) {
        choice->roles |= role;
        return choice->open;
    }
    bool open = false;
    for (size_t i = 0; capacity->kind == VALUE_RESULT && i < capacity->op->operands.count; i++) {
        open = give_role(p, op_operand(capacity->op, i), role) || open;
    }
    return open;
}

/* Roughly: only a product is told apart from a sum. */
static double estimate(const HostTilePicker *p, const Value *capacity) {
    const HostTileChoice *choice = choice_of(p, capacity);
    if (choice) {
        return (double)p->sizes[choice - p->choices];
    }
    if (capacity->kind != VALUE_RESULT || capacity->op->operands.count != 2) {
        return (double)int_max(capacity->integer, 0);
    }
    double left = estimate(p, op_operand(capacity->op, 0));
    double right = estimate(p, op_operand(capacity->op, 1));
    return capacity->op->kind == OP_MUL ? left * right : left + right;
}

static void study_tile(HostTilePicker *p, const Type *type, Map *seen) {
    bool open = false;
    for (int axis = 0; axis < type->rank; axis++) {
        const Value *capacity = capacity_of(type->axes[axis]);
        HostTileChoice *choice = choice_of(p, capacity);
        const bool is_last = axis == type->rank - 1;
        if (choice) {
            choice->leads = choice->leads || !is_last;
            choice->in_vector = choice->in_vector || type->rank == 1;
        }
        const bool inner = is_last && !(choice && type->rank == 1);
        open = give_role(p, capacity, inner ? ROLE_INNER : ROLE_OUTER) || open;
    }
    size_t key_size = (size_t)type->rank * sizeof type->axes[0];
    if (open && !map_get(seen, (const void *)type->axes, key_size)) {
        map_put(seen, (const void *)type->axes, key_size, p);
        VEC_PUSH(seen->arena, &p->shapes, type);
    }
}

static int64_t range_length(const HostTilePicker *p, const Op *loop, size_t level) {
    Linear form = linear_of(p->ranges, loop_hi(loop, level));
    Linear lo = linear_of(p->ranges, loop_lo(loop, level));
    int64_t length = linear_add(&form, &lo, -1) ? linear_range(p->ranges, &form).hi : INT64_MAX;
    return length > INT32_MAX ? INT64_MAX : int_max(length, 1);
}

/* Gives the choice that the axis is a multiple of, or NULL. */
static HostTileChoice *give_product_role(const HostTilePicker *p, const Value *axis,
                                         HostTileRole role) {
    const Value *capacity = capacity_of(axis);
    give_role(p, capacity, role);
    const Op *product = value_producer(capacity, OP_MUL);
    for (size_t side = 0; product && side < 2; side++) {
        HostTileChoice *choice = choice_of(p, op_operand(product, side));
        if (choice && value_is_const(op_operand(product, 1 - side))) {
            choice->scale = int_max(choice->scale, op_operand(product, 1 - side)->integer);
            return choice;
        }
    }
    return choice_of(p, capacity);
}

static void study_product(const HostTilePicker *p, const Op *op) {
    const Type *result = &op_result(op)->type;
    const int last = result->rank - 1;
    HostTileChoice *rows = give_product_role(p, result->axes[last - 1], ROLE_ROWS);
    HostTileChoice *columns = give_product_role(p, result->axes[last], ROLE_COLUMNS);
    const Value *left = op_operand(op, 0);
    HostTileChoice *depth = give_product_role(p, left->type.axes[last], ROLE_DEPTH);
    if (depth) {
        depth->in_words = host_multiplies_words(p->machine->dots, left->type.elem);
        depth->in_f32 = left->type.elem == ELEM_F32;
    }
    if (columns && (p->machine->dots & HAS_AMX)) {
        columns->on_amx = host_multiplies_words(p->machine->dots, left->type.elem);
    }
    for (int axis = 0; rows && axis < last - 1; axis++) {
        if (value_is_int(op_operand(op, 1)->type.axes[axis], 1) &&
            give_role(p, capacity_of(result->axes[axis]), ROLE_STACK)) {
            rows->stacked = true;
        }
        /* Only a matrix is computed in strips, so here a computed operand is stored whole. */
        if (depth && !value_producer(left, OP_LOAD)) {
            depth->is_short = true;
            rows->most = int_min(rows->most, 2 * (int64_t)SHORT_SIDE);
        }
    }
}

/* A loop whose range follows the tile of an outer one sweeps a triangle or a band, as causal
 * attention does. Much of a tile on its edge lies outside. */
static bool shorten_outer_tiles(const HostTilePicker *p, const Value *bound, int depth) {
    const Op *loop = bound->kind == VALUE_ARGUMENT ? bound->op : NULL;
    if (loop && op_is_loop(loop) && (size_t)bound->index < loop_levels(loop)) {
        HostTileChoice *choice = choice_of(p, loop_step(loop, (size_t)bound->index));
        if (choice) {
            choice->is_short = true;
        }
        return choice != NULL;
    }
    bool found = false;
    for (size_t i = 0; depth > 0 && bound->kind == VALUE_RESULT && i < bound->op->operands.count;
         i++) {
        found = shorten_outer_tiles(p, op_operand(bound->op, i), depth - 1) || found;
    }
    return found;
}

static void study(HostTilePicker *p, const Function *function, Arena *arena) {
    Map seen = {.arena = arena};
    FOR_EACH_NESTED_OP (op, function->body) {
        for (size_t i = 0; op_is_loop(op) && i < loop_levels(op); i++) {
            HostTileChoice *choice = choice_of(p, loop_step(op, i));
            if (choice) {
                const Op *open = loop_step(op, i)->op;
                choice->length = range_length(p, op, i);
                choice->multiple = int_max(op_attr(open, ATTR_MULTIPLE), 1);
                choice->most = allowed_tile_size(open, INT32_MAX);
                choice->parallel = op->kind == OP_PARALLEL ? op : NULL;
                choice->is_short |= shorten_outer_tiles(p, loop_lo(op, i), MOST_BOUND_DEPTH);
                choice->is_short |= shorten_outer_tiles(p, loop_hi(op, i), MOST_BOUND_DEPTH);
            }
        }
        if (op->results.count && value_is_tile(op_result(op))) {
            study_tile(p, &op_result(op)->type, &seen);
        }
        if (op_info(op->kind)->axes == AXES_PERMUTE) {
            /* It needs long rows both ways, and passes through L2. */
            p->tile_elements = int_max(p->tile_elements, p->machine->l2_bytes / 16);
        }
        if (op->kind == OP_MATMUL) {
            study_product(p, op);
        }
    }
    /* A tile of rank 1 beside larger ones holds a value for each of their rows. */
    for (size_t id = 0; id < p->count; id++) {
        HostTileChoice *choice = &p->choices[id];
        choice->roles |= choice->in_vector && !choice->leads ? ROLE_INNER : ROLE_OUTER;
    }
}

/* The elements of the largest tile that size `id` shapes. */
static double largest_tile(const HostTilePicker *p, size_t id) {
    double largest = 0;
    for (size_t i = 0; i < p->shapes.count; i++) {
        double elements[2] = {1, 1};
        for (int doubled = 0; doubled < 2; doubled++) {
            p->sizes[id] <<= doubled;
            for (int axis = 0; axis < p->shapes.items[i]->rank; axis++) {
                elements[doubled] *= estimate(p, capacity_of(p->shapes.items[i]->axes[axis]));
            }
            p->sizes[id] >>= doubled;
        }
        largest = elements[1] > elements[0] && elements[0] > largest ? elements[0] : largest;
    }
    return largest;
}

static int64_t lanes(const HostTilePicker *p) {
    return int_max(p->machine->vector_bytes / 4, 1);
}

static int64_t panel_width(const HostTilePicker *p) {
    return lanes(p) * (p->machine->vector_registers >= 32 ? 4 : 2);
}

static int64_t unit_of(const HostTilePicker *p, const HostTileChoice *choice) {
    if (choice->scale > 1 || choice->roles == ROLE_STACK) {
        return 1;
    }
    if (choice->roles & ROLE_COLUMNS) {
        return panel_width(p);
    }
    if (choice->roles & ROLE_ROWS) {
        return BLOCK_ROWS;
    }
    return choice->roles ? lanes(p) : 1;
}

/* Doubles the sizes with just these roles in turn, up to `most`, while their tiles stay small. */
static void grow(const HostTilePicker *p, unsigned roles, int64_t most, bool sequential_only) {
    for (bool grown = true; grown;) {
        grown = false;
        for (size_t id = p->count; id-- > 0;) {
            const HostTileChoice *choice = &p->choices[id];
            if (choice->open && choice->roles == roles && !(sequential_only && choice->parallel) &&
                p->sizes[id] < int_min(int_min(most, choice->most), choice->length) &&
                2 * largest_tile(p, id) <= (double)p->tile_elements) {
                p->sizes[id] *= 2;
                grown = true;
            }
        }
    }
}

static bool is_parallel_over_columns(const HostTilePicker *p, const Op *parallel) {
    for (size_t id = 0; parallel && id < p->count; id++) {
        if (p->choices[id].parallel == parallel && (p->choices[id].roles & ROLE_COLUMNS)) {
            return true;
        }
    }
    return false;
}

/* Packing is paid once for all of a tile's rows, and the result is updated once for all of its
 * depth, so tiles are tall and deep, and only two panels wide. Both then fit in L2 together. Where
 * threads are many, or have only rows to share, tiles are shorter. */
static int64_t product_size(const HostTilePicker *p, const HostTileChoice *choice) {
    enum { FEW_THREADS = 4 };
    int64_t width = 2 * panel_width(p);
    int64_t depth = p->machine->l2_bytes >= 16 * width * 512 ? 512 : 256;
    if (choice->stacked || choice->is_short) {
        return choice->stacked ? STACKED_ROWS : SHORT_SIDE;
    }
    if (choice->roles & ROLE_DEPTH) {
        /* A sum of one trip is never stored whole, so go deeper if both caches have room. */
        const bool has_room = p->machine->l2_bytes >= 32 * width * depth &&
                              p->machine->l1_bytes >= 16 * depth * BLOCK_ROWS;
        const bool is_deep = choice->in_f32 && has_room && !(choice->roles & ROLE_COLUMNS);
        return choice->in_words || is_deep ? 2 * depth : depth;
    }
    if (choice->roles & ROLE_COLUMNS) {
        /* AMX is so fast that it would wait for the left operand of a narrow tile. */
        const bool is_wide = choice->on_amx && p->machine->threads <= FEW_THREADS;
        return is_wide ? 4 * width : int_max(width, 64);
    }
    int64_t rows = 2 * depth;
    rows /= is_parallel_over_columns(p, choice->parallel) ? 1 : 2;
    return p->machine->threads > FEW_THREADS ? int_min(rows, 256) : rows;
}

static double known_iterations(const HostTilePicker *p, const Op *parallel) {
    double iterations = 1;
    for (size_t level = 0; level < loop_levels(parallel); level++) {
        int64_t step = int_max((int64_t)estimate(p, loop_step(parallel, level)), 1);
        iterations *= (double)ceil_div(range_length(p, parallel, level), step);
    }
    return iterations;
}

/* Halves the largest sizes of parallel loops of known length, until every thread has work. */
static void share_among_threads(const HostTilePicker *p) {
    for (;;) {
        int64_t *largest = NULL;
        for (size_t id = 0; id < p->count && p->machine->threads > 1; id++) {
            const HostTileChoice *choice = &p->choices[id];
            bool worthwhile = choice->open && choice->parallel && (choice->roles & ROLE_PRODUCT) &&
                              p->sizes[id] >= 2 * int_max(panel_width(p), 64) &&
                              (!largest || p->sizes[id] > *largest);
            if (worthwhile &&
                known_iterations(p, choice->parallel) < TILES_PER_THREAD * p->machine->threads) {
                largest = &p->sizes[id];
            }
        }
        if (!largest) {
            return;
        }
        *largest /= 2;
    }
}

/* Cuts a loop of known length into equal tiles, each a whole number of vectors or blocks. */
static int64_t settle(const HostTilePicker *p, const HostTileChoice *choice, int64_t size) {
    if (choice->length != INT64_MAX) {
        size = ceil_div(choice->length, ceil_div(choice->length, size));
    }
    return round_up(int_min(round_up(size, unit_of(p, choice)), choice->length), choice->multiple);
}

/* A size may be one factor of a capacity that is a product of several, as around a reshape. Even a
 * single vector of it can then make a tile too large to allocate. */
static void shrink_vast_tiles(const HostTilePicker *p, size_t id) {
    const int64_t multiple = p->choices[id].multiple;
    while (p->sizes[id] >= 2 * multiple && largest_tile(p, id) > VAST_TILE_ELEMENTS) {
        p->sizes[id] = round_up(p->sizes[id] / 2, multiple);
    }
}

void pick_host_tile_sizes(Pass *pass, int64_t *sizes, size_t count) {
    add_few_rows_forms(pass, sizes);
    HostTilePicker p = {.machine = &pass->options->host,
                        .ranges = ranges_of_function(pass->scratch, pass->function),
                        .sizes = sizes,
                        .choices = NEW_ARRAY(pass->scratch, HostTileChoice, count),
                        .count = count,
                        .tile_elements = PLAIN_TILE_ELEMENTS};
    for (size_t id = 0; id < count; id++) {
        p.choices[id] = (HostTileChoice){
            .open = sizes[id] == 0, .length = INT64_MAX, .multiple = 1, .most = INT32_MAX};
    }
    study(&p, pass->function, pass->scratch);
    for (size_t id = 0; id < count; id++) {
        const HostTileChoice *choice = &p.choices[id];
        if (choice->open) {
            int64_t size = choice->roles & ROLE_STACK ? STACK_HEIGHT : unit_of(&p, choice);
            if (choice->roles & ROLE_PRODUCT) {
                size = ceil_div(product_size(&p, choice), int_max(choice->scale, 1));
            }
            sizes[id] =
                int_min(round_up(int_min(size, choice->length), choice->multiple), choice->most);
        }
    }
    /* Rows that one thread sweeps come first, so that even a few of them are shared out. */
    grow(&p, ROLE_INNER, LONGEST_ROW, true);
    grow(&p, ROLE_INNER, LONG_ROW, false);
    grow(&p, ROLE_OUTER, LONG_ROW / 4, false);
    grow(&p, ROLE_INNER, PLAIN_TILE_ELEMENTS, false);
    share_among_threads(&p);
    for (size_t id = 0; id < count; id++) {
        if (p.choices[id].open) {
            sizes[id] = settle(&p, &p.choices[id], sizes[id]);
            shrink_vast_tiles(&p, id);
        }
    }
}
