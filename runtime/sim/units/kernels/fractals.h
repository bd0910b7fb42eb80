/* The Cube's kernels, for body.h: turning fractals, and products in f32. */

enum { FRACTAL_VECTORS = FRACTAL_BYTES / 4 / LANES };

/* Word w of row r becomes word r of row w. Dealing the words out into even and odd ones three times
 * does that. */
INLINE void turn_words(Words out[FRACTAL_VECTORS], const uint8_t *fractal) {
    Words words[4][FRACTAL_VECTORS];
#pragma GCC unroll 8
    for (size_t i = 0; i < FRACTAL_VECTORS; i++) {
        words[0][i] = (Words)load_I32(fractal, i * LANES);
    }
#pragma GCC unroll 3
    for (int pass = 0; pass < 3; pass++) {
        Words *dealt = pass < 2 ? words[pass + 1] : out;
#pragma GCC unroll 4
        for (size_t i = 0; i < FRACTAL_VECTORS / 2; i++) {
            const Words low = words[pass][2 * i];
            const Words high = words[pass][2 * i + 1];
            dealt[i] = __builtin_shufflevector(low, high, EVEN_LANES);
            dealt[FRACTAL_VECTORS / 2 + i] = __builtin_shufflevector(low, high, ODD_LANES);
        }
    }
}

/* Runs `statement` with each column of the fractal in the low ends of the lanes of `x`, LANES of
 * its elements at a time, from `row` on. */
#define FOR_EACH_COLUMN(fractal, size, statement)                                                  \
    Words turned[FRACTAL_VECTORS];                                                                 \
    turn_words(turned, fractal);                                                                   \
    _Pragma("GCC unroll 8") for (size_t i = 0; i < FRACTAL_VECTORS; i++) {                         \
        _Pragma("GCC unroll 4") for (size_t part = 0; part < 4 / (size); part++) {                 \
            const size_t column = i * LANES / FRACTAL_ROWS * (4 / (size)) + part;                  \
            const size_t row = i * LANES % FRACTAL_ROWS;                                           \
            const Ints x = (Ints)(turned[i] >> (uint32_t)(8 * (size) * part));                     \
            statement;                                                                             \
        }                                                                                          \
    }

#define TURN_KERNEL(name, size, result)                                                            \
    KERNEL static void name(float *dst, const uint8_t *fractal) {                                  \
        FOR_EACH_COLUMN(fractal, size, store_F32(dst, column *FRACTAL_ROWS + row, result))         \
    }
TURN_KERNEL(turn_f32, 4, (Floats)x)
TURN_KERNEL(turn_f16, 2, lanes_from_f16(x))
TURN_KERNEL(turn_bf16, 2, (Floats)((Words)x << 16))
TURN_KERNEL(turn_e4m3, 1, lanes_from_e4m3(x))
TURN_KERNEL(turn_e5m2, 1, lanes_from_e5m2(x))
TURN_KERNEL(turn_i8, 1, __builtin_convertvector((Ints)((Words)x << 24) >> 24, Floats))

KERNEL static void turn_halves(uint8_t *dst, const uint8_t *fractal){
    FOR_EACH_COLUMN(fractal, 2, store_I16(dst, column *FRACTAL_ROWS + row, x))}

KERNEL static void turn_bytes(uint8_t *const dst[2], const uint8_t *fractal){FOR_EACH_COLUMN(
    fractal, 1, store_I8(dst[column / FRACTAL_ROWS], column % FRACTAL_ROWS * BLOCK_BYTES + row, x))}

INLINE void multiply_step(Floats sums[TILE_ROWS][2], const float *a, const float *const b[2], int k,
                          const int height, const int c0) {
    const Floats left = load_F32(b[0], (size_t)k * FRACTAL_ROWS);
    const Floats right = load_F32(b[1], (size_t)k * FRACTAL_ROWS);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        const Floats factor = splat(a[r * c0]);
        sums[r][0] = fused(factor, left, sums[r][0]);
        sums[r][1] = fused(factor, right, sums[r][1]);
    }
}

/* `height` rows by two vectors of C stay in registers for the whole of k. */
INLINE void multiply_tile(const Panel *p, int row, const int columns[2], const int height,
                          const int c0) {
    enum { UNROLLED_STEPS = 8 };
    const float *rows = panel_row_of_a(p, row);
    /* Only B stays in the nearest cache, so the next tile's rows are fetched meanwhile. */
    const float *next = panel_row_of_a(p, row + height < p->rows ? row + height : 0);
    float *c[2];
    const float *b[2];
    Floats sums[TILE_ROWS][2];
    for (int j = 0; j < 2; j++) {
        c[j] = panel_sums(p, row, columns[j]);
        b[j] = panel_column_of_b(p, columns[j]);
    }
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        __builtin_prefetch(c[0] + r * 16, 1);
        __builtin_prefetch(c[1] + r * 16, 1);
        sums[r][0] = p->accumulates ? load_F32(c[0], r * 16) : splat(0);
        sums[r][1] = p->accumulates ? load_F32(c[1], r * 16) : splat(0);
    }
    int k = 0;
    for (; k + UNROLLED_STEPS <= p->k; k += UNROLLED_STEPS) {
        const float *a = rows + panel_step_of_a(k, c0);
        const float *ahead = next + (k & -c0) * FRACTAL_ROWS + (k & (c0 - 1)) * height;
#pragma GCC unroll 4
        for (int i = 0; i < UNROLLED_STEPS * height; i += HOST_LINE / 4) {
            __builtin_prefetch(ahead + i);
        }
#pragma GCC unroll 8
        for (int i = 0; i < UNROLLED_STEPS; i++) {
            multiply_step(sums, a + i, b, k + i, height, c0);
        }
    }
    for (; k < p->k; k++) {
        multiply_step(sums, rows + panel_step_of_a(k, c0), b, k, height, c0);
    }
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        store_F32(c[0], r * 16, sums[r][0]);
        store_F32(c[1], r * 16, sums[r][1]);
    }
}

KERNEL static void multiply(const Panel *panel) {
    for (int column = 0; column < panel->columns; column += 2 * LANES) {
        /* A last, single vector is computed twice over. */
        const int columns[2] = {column, column + (column + LANES < panel->columns ? LANES : 0)};
        int row = 0;
        for (; row + TILE_ROWS <= panel->rows; row += TILE_ROWS) {
            switch (panel->c0) {
            case 8: multiply_tile(panel, row, columns, TILE_ROWS, 8); break;
            case 16: multiply_tile(panel, row, columns, TILE_ROWS, 16); break;
            default: multiply_tile(panel, row, columns, TILE_ROWS, 32); break;
            }
        }
        for (; row + 2 <= panel->rows; row += 2) {
            multiply_tile(panel, row, columns, 2, panel->c0);
        }
        if (row < panel->rows) {
            multiply_tile(panel, row, columns, 1, panel->c0);
        }
    }
}
