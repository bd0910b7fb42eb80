/* All of A is made ready for the host's SIMD first. B follows a panel at a time, which then stays
 * in the nearest cache while the rows of A go by. */
#include "runtime/sim/units/kernels/product.h"

#include "support/numeric.h"

enum {
    PANEL_COLUMNS = 2 * FRACTAL_ROWS,
    EXACT_I8_STEPS = 512, /* sums of this many products of two i8 are exact in f32 */
    QUAD = 4,
};

static bool goes_by_quads(const Product *p) {
    return elem_is_int(p->a.type) && p->multiply_quads;
}

/* How many steps of k share one of a panel's words. */
static int steps_in_word(const Product *p) {
    return goes_by_quads(p) ? QUAD : 1;
}

static Panel panel_shape(const Product *p) {
    const int c0 = BLOCK_BYTES / elem_bytes(p->a.type) / steps_in_word(p);
    const int k = (int)ceil_div(p->k, steps_in_word(p));
    return (Panel){.rows = p->m,
                   .k = k,
                   .c_rows = (int)round_up(p->m, FRACTAL_ROWS),
                   .depth = (int)round_up(k, c0),
                   .c0 = c0,
                   .accumulates = p->accumulates};
}

size_t product_room(const Product *product) {
    const Panel shape = panel_shape(product);
    return sizeof(float) *
           (size_t)((shape.c_rows + PANEL_COLUMNS) * shape.depth + shape.c_rows * PANEL_COLUMNS);
}

static void prepare_a(const Kernels *kernels, const Product *p, const Panel *shape, float *out) {
    uint8_t top_bits[SPLAT_BYTES];
    memset(top_bits, 0x80, sizeof top_bits);
    const bool by_quads = goes_by_quads(p);
    for (int row = 0; row < p->m; row += FRACTAL_ROWS) {
        const uint8_t *fractal = p->a.bytes + row / FRACTAL_ROWS * p->a.band_pitch;
        const size_t words =
            (size_t)round_up(int_min(FRACTAL_ROWS, p->m - row) * shape->c0, LANE_GROUP);
        for (int k = 0; k < shape->depth; k += shape->c0, fractal += p->a.step_pitch) {
            if (by_quads) {
                kernels->lanes[LANE_XOR][ELEM_I32](out, fractal, top_bits, words, 0);
            } else {
                kernels->to_f32[p->a.type](out, fractal, words);
            }
            out += FRACTAL_ROWS * shape->c0;
        }
    }
}

/* The last quad of each column may reach past k. */
static void clear_past_k(const Product *p, float *last_row) {
    for (int column = 0; column < FRACTAL_ROWS && p->k % QUAD; column++) {
        memset((uint8_t *)(last_row + column) + p->k % QUAD, 0, (size_t)(QUAD - p->k % QUAD));
    }
}

static void prepare_b(const Kernels *kernels, const Product *p, const Panel *panel, int first,
                      float *out) {
    const bool by_quads = goes_by_quads(p);
    const Elem type = by_quads ? ELEM_F32 : p->b.type;
    for (int column = first; column < first + panel->columns; column += FRACTAL_ROWS) {
        const uint8_t *fractal = p->b.bytes + column / FRACTAL_ROWS * p->b.band_pitch;
        for (int k = 0; k < panel->depth; k += panel->c0, fractal += p->b.step_pitch) {
            kernels->turn_to_f32[type](out + k * FRACTAL_ROWS, fractal);
        }
        if (by_quads) {
            clear_past_k(p, out + (panel->k - 1) * FRACTAL_ROWS);
        }
        out += panel->depth * FRACTAL_ROWS;
    }
}

static void multiply_integers(const Kernels *kernels, const Product *p, const Panel *panel,
                              float *sums) {
    const int stretch = EXACT_I8_STEPS / steps_in_word(p);
    const size_t lanes = (size_t)panel->rows * FRACTAL_ROWS;
    LaneKernel *add = kernels->lanes[p->saturates ? LANE_SATURATING_ADD : LANE_ADD][ELEM_I32];
    for (int first = 0; first < panel->k; first += stretch) {
        const bool adds = panel->accumulates || first > 0;
        Panel part = *panel;
        part.c = adds ? sums : panel->c;
        part.a += first * FRACTAL_ROWS;
        part.b += first * FRACTAL_ROWS;
        part.k = (int)int_min(stretch, panel->k - first);
        part.accumulates = false;
        (goes_by_quads(p) ? p->multiply_quads : kernels->multiply)(&part);
        for (int column = 0; column < panel->columns; column += FRACTAL_ROWS) {
            float *made = panel_sums(&part, 0, column);
            float *total = panel_sums(panel, 0, column);
            if (!goes_by_quads(p)) {
                kernels->from_f32[ELEM_I32](made, made, lanes);
            }
            if (adds) {
                add(total, total, made, lanes, 1);
            }
        }
    }
}

void multiply_matrices(const Kernels *kernels, const Product *product, void *room) {
    Panel panel = panel_shape(product);
    float *a = room;
    float *b = a + panel.c_rows * panel.depth;
    float *sums = b + PANEL_COLUMNS * panel.depth;
    panel.a = a;
    panel.b = b;
    prepare_a(kernels, product, &panel, a);
    for (int column = 0; column < product->n; column += PANEL_COLUMNS) {
        panel.c = product->c + column * panel.c_rows;
        panel.columns = (int)int_min(PANEL_COLUMNS, round_up(product->n - column, FRACTAL_ROWS));
        prepare_b(kernels, product, &panel, column, b);
        if (elem_is_int(product->a.type)) {
            multiply_integers(kernels, product, &panel, sums);
        } else {
            kernels->multiply(&panel);
        }
    }
}
