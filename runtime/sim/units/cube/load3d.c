/* load3d: windows of an image in L1 become the rows of a matrix in L0A, or the columns of one there
 * or in L0B. To turn the matrix, each square is first laid where it belongs and then turned in
 * place. */
#include "runtime/sim/units/cube/cube.h"

typedef struct ImageWindows {
    SimCore *core;
    const Fields *f;
    const Image *image;
    int size;
    int64_t across; /* windows in one row of the image */
    Place dst, src;
    bool turns;
    int64_t band_pitch, step_pitch; /* in L0: between fractals along M or N, and along K */
} ImageWindows;

/* One block of each of several neighbouring windows. */
typedef struct WindowRun {
    int64_t step, row, count; /* in the matrix */
    int64_t group, y, x;      /* of the first, in the image */
} WindowRun;

static int64_t window_count(int64_t padded, int64_t filter, int64_t dilation, int64_t stride) {
    return int_max(floor_div(padded - (filter - 1) * dilation - 1, stride) + 1, 0);
}

/* Where a fractal of the matrix of windows goes. */
static Place fractal_place(const ImageWindows *w, int64_t band, int64_t step) {
    if (!w->turns) {
        return place_plus(w->dst, band * w->band_pitch + step * w->step_pitch);
    }
    const int high = square_height(w->size);
    const int wide = square_width(w->size);
    return place_plus(w->dst, (step / wide * high + band % high) * w->band_pitch +
                                  (band / high * wide + step % wide) * w->step_pitch);
}

static void load_run(const ImageWindows *w, WindowRun run) {
    const Image *image = w->image;
    int64_t stride = w->f->load3d.stride_w;
    int64_t first = int_min(int_max(ceil_div(-run.x, stride), 0), run.count);
    int64_t end = int_max(int_min(ceil_div(image->width - run.x, stride), run.count), first);
    end = run.y >= 0 && run.y < image->height ? end : first;
    Place from = place_plus(w->src, ((run.group * image->height + run.y) * image->width + run.x) *
                                        BLOCK_BYTES);
    bool clean = true;
    if (end > first) {
        Footprint read = footprint_rows(from.at + first * stride * BLOCK_BYTES, BLOCK_BYTES,
                                        end - first, stride * BLOCK_BYTES);
        claim(w->core, from.space, &read, TOUCH_READ);
        clean = space_is_clean_over(from.space, &read);
    }
    for (int64_t i = 0; i < run.count; i++) {
        int64_t row = run.row + i;
        Place to = place_plus(fractal_place(w, row / FRACTAL_ROWS, run.step),
                              row % FRACTAL_ROWS * BLOCK_BYTES);
        if (i < first || i >= end) {
            fill_elements(place_bytes(to), BLOCK_BYTES, image->pad, w->size);
            space_mark(to.space, to.at, BLOCK_BYTES, !image->pad_is_known);
        } else if (clean && stride == 1 && row % FRACTAL_ROWS == 0 && i + FRACTAL_ROWS <= end) {
            copy_fractal(core_kernels(w->core), place_bytes(to),
                         place_bytes(from) + i * BLOCK_BYTES);
            space_mark(to.space, to.at, FRACTAL_BYTES, false);
            i += FRACTAL_ROWS - 1;
        } else {
            move_bytes(w->core, to, place_plus(from, i * stride * BLOCK_BYTES), BLOCK_BYTES, clean);
        }
    }
}

static void load_step(const ImageWindows *w, int64_t step) {
    const Fields *f = w->f;
    int64_t block = f->load3d.k_start * w->size / BLOCK_BYTES + step;
    int64_t taps = f->load3d.filter_h * f->load3d.filter_w;
    int64_t top = block % taps / f->load3d.filter_w * f->load3d.dilation_h - w->image->top;
    int64_t left = block % f->load3d.filter_w * f->load3d.dilation_w - w->image->left;
    for (int64_t row = 0; row < f->load3d.m;) {
        int64_t window = f->load3d.m_start + row;
        WindowRun run = {.step = step,
                         .row = row,
                         .count = int_min(f->load3d.m - row, w->across - window % w->across),
                         .group = block / taps,
                         .y = top + window / w->across * f->load3d.stride_h,
                         .x = left + window % w->across * f->load3d.stride_w};
        load_run(w, run);
        row += run.count;
    }
}

static void turn_squares(const ImageWindows *w, int64_t bands, int64_t steps) {
    const int high = square_height(w->size);
    const int wide = square_width(w->size);
    const bool clean = space_is_clean(w->dst.space, w->dst.at, bands * steps * FRACTAL_BYTES);
    for (int64_t band = 0; band < bands; band += high) {
        for (int64_t step = 0; step < steps; step += wide) {
            const Place square[] = {fractal_place(w, band, step),
                                    fractal_place(w, band + high - 1, step + wide - 1)};
            turn_square(core_kernels(w->core), square, square, w->size, clean);
        }
    }
}

/* What version 1 left unchecked. */
static void check_extent(const ImageWindows *w, int64_t windows) {
    const Fields *f = w->f;
    const int64_t columns = f->load3d.channels * f->load3d.filter_h * f->load3d.filter_w;
    if (f->load3d.channels * w->size % BLOCK_BYTES) {
        fault(w->core, "field out of range", "has channels that are not a multiple of %d",
              BLOCK_BYTES / w->size);
    }
    if (f->load3d.k > 0 && f->load3d.k_start + f->load3d.k > columns) {
        fault(w->core, "field out of range",
              "reaches column %" PRId64 ", but with channels = %" PRId64 " a window has %" PRId64,
              f->load3d.k_start + f->load3d.k - 1, f->load3d.channels, columns);
    }
    if (f->load3d.m % FRACTAL_ROWS && w->size < 4 && f->load3d.m_start + f->load3d.m < windows) {
        fault(w->core, "field out of range",
              "has m = %" PRId64 ", which is not a multiple of 16 and stops before the last window",
              f->load3d.m);
    }
    if (w->turns && w->size == 1 && !arch_has(core_arch(w->core), FEATURE_LOAD_TWO_AXES)) {
        fault(w->core, "illegal instruction", "turns 8-bit elements, which %s cannot",
              core_arch(w->core)->name);
    }
}

/* Returns the number of windows in a row of the image. */
static int64_t check_fields(const ImageWindows *w) {
    SimCore *core = w->core;
    const Fields *f = w->f;
    const Image *image = w->image;
    const int size = w->size;
    if (image->width == 0) {
        fault(core, "illegal instruction", "has no set_image before it");
    }
    if (f->load3d.k * size % BLOCK_BYTES || f->load3d.k_start * size % BLOCK_BYTES) {
        fault(core, "field out of range", "has a k or k_start that is not a multiple of %d",
              BLOCK_BYTES / size);
    }
    int64_t across = window_count(image->left + image->width + image->right, f->load3d.filter_w,
                                  f->load3d.dilation_w, f->load3d.stride_w);
    int64_t down = window_count(image->top + image->height + image->bottom, f->load3d.filter_h,
                                f->load3d.dilation_h, f->load3d.stride_h);
    if (f->load3d.m > 0 && f->load3d.m_start + f->load3d.m > across * down) {
        fault(core, "field out of range", "reaches window %" PRId64 ", but the image has %" PRId64,
              f->load3d.m_start + f->load3d.m - 1, across * down);
    }
    if (core_version(core) > 1) {
        check_extent(w, across * down);
    }
    return across;
}

void run_load3d(SimCore *core, const Fields *f) {
    const Memory memory = core->issue->info->to;
    ImageWindows w = {.core = core,
                      .f = f,
                      .image = &core->settings->image,
                      .size = elem_bytes(core->issue->instr->types[0]),
                      .turns = f->load3d.transpose || memory == MEMORY_L0B};
    w.across = check_fields(&w);
    const int64_t loaded_steps = f->load3d.k * w.size / BLOCK_BYTES;
    const int high = w.turns ? square_height(w.size) : 1;
    const int wide = w.turns ? square_width(w.size) : 1;
    const int64_t steps = round_up(loaded_steps, wide);
    const int64_t bands = round_up(ceil_div(f->load3d.m, FRACTAL_ROWS), high);
    if (steps == 0 || bands == 0) {
        return;
    }
    const int64_t bands_in_l0 = w.turns ? steps / wide * high : bands;
    const bool zz = memory == MEMORY_L0A && !arch_has(core_arch(core), FEATURE_L0A_NZ);
    w.band_pitch = (zz ? bands * steps / bands_in_l0 : 1) * FRACTAL_BYTES;
    w.step_pitch = (zz ? 1 : bands_in_l0) * FRACTAL_BYTES;
    w.dst = locate(core, memory, f->load3d.dst, FRACTAL_BYTES, "dst");
    w.src = locate(core, MEMORY_L1, f->load3d.src, BLOCK_BYTES, "src");
    claim_run(core, w.dst, bands * steps * FRACTAL_BYTES, TOUCH_WRITE);
    spend_budget(core, bands * steps);
    /* The rest of the last fractals is undefined. */
    space_mark(w.dst.space, w.dst.at, bands * steps * FRACTAL_BYTES, true);
    for (int64_t step = 0; step < loaded_steps; step++) {
        load_step(&w, step);
    }
    if (w.turns) {
        turn_squares(&w, bands, steps);
    }
}
