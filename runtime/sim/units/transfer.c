/* DMA: bursts with gaps, padded loads, ND2NZ and fills. */
#include "runtime/sim/check/access.h"

enum { MAX_ND2NZ_MATRIX_PITCH = 16384 }; /* in elements */

typedef struct Bursts {
    Place dst, src;
    int64_t count, length;
    int64_t dst_pitch, src_pitch;
} Bursts;

/* The two lengths are what each burst covers on its side, padding included. */
static bool claim_bursts(SimCore *core, const Bursts *bursts, int64_t dst_length,
                         int64_t src_length) {
    Footprint from = footprint_rows(bursts->src.at, src_length, bursts->count, bursts->src_pitch);
    Footprint to = footprint_rows(bursts->dst.at, dst_length, bursts->count, bursts->dst_pitch);
    if (src_length > 0) {
        claim(core, bursts->src.space, &from, TOUCH_READ);
    }
    claim(core, bursts->dst.space, &to, write_kind(core, bursts->dst.space));
    if (bursts->src.space == bursts->dst.space && memcmp(&from, &to, sizeof to) != 0) {
        forbid_overlap(core, bursts->dst.space, &from, &to);
    }
    return space_is_clean_over(bursts->src.space, &from);
}

/* On chip, no write is atomic and none makes an output. */
static void move_clean_bursts(const Bursts *bursts) {
    const Bursts b = *bursts;
    uint8_t *dst = place_bytes(b.dst);
    const uint8_t *src = place_bytes(b.src);
    for (int64_t i = 0; i < b.count; i++) {
        move_few(dst + i * b.dst_pitch, src + i * b.src_pitch, b.length);
    }
    const Footprint to = footprint_rows(b.dst.at, b.length, b.count, b.dst_pitch);
    space_mark_over(b.dst.space, &to, false);
}

static void move_bursts(SimCore *core, const Bursts *bursts, bool clean) {
    if (bursts->dst_pitch == bursts->length && bursts->src_pitch == bursts->length) {
        move_bytes(core, bursts->dst, bursts->src, bursts->count * bursts->length, clean);
        return;
    }
    if (clean && bursts->dst.space->memory != MEMORY_GM) {
        move_clean_bursts(bursts);
        return;
    }
    for (int64_t i = 0; i < bursts->count; i++) {
        move_bytes(core, place_plus(bursts->dst, i * bursts->dst_pitch),
                   place_plus(bursts->src, i * bursts->src_pitch), bursts->length, clean);
    }
}

static int check_whole_elements(SimCore *core, int64_t length) {
    int size = elem_bytes(core->issue->instr->types[0]);
    if (length % size) {
        fault(core, "field out of range", "has length %" PRId64 ", not whole elements of %d bytes",
              length, size);
    }
    return size;
}

static void check_gm_gap(SimCore *core, const char *field, int64_t gap, int64_t length) {
    const Arch *arch = core_arch(core);
    const FieldRange range = isa_gm_gap_range(arch, core->issue->instr->opcode, length);
    if (gap < range.min || gap > range.max) {
        fault(core, "field out of range",
              "has %s %" PRId64 ", outside %" PRId64 "..%" PRId64 " on %s", field, gap, range.min,
              range.max, arch->name);
    }
}

static void write_padding(Place place, int64_t length, uint64_t bits, int size, bool poisoned) {
    if (size <= (int)sizeof(uint32_t)) {
        fill_elements(place_bytes(place), (size_t)length, (uint32_t)bits, size);
    }
    for (int64_t at = 0; size > (int)sizeof(uint32_t) && at < length; at += size) {
        memcpy(place_bytes(place) + at, &bits, sizeof bits);
    }
    space_mark(place.space, place.at, length, poisoned);
}

static void expect_next_load(SimCore *core, const Bursts *bursts) {
    const Space *tensor = bursts->src.space;
    if (tensor->param && tensor->bytes &&
        (bursts->count == 1 || bursts->src_pitch == bursts->length)) {
        lookahead_note(&core->block->worker->ahead,
                       (size_t)(tensor - core->block->machine->tensors), tensor->bytes,
                       tensor->size, bursts->src.at, bursts->count * bursts->length);
    }
}

static void copy_in(SimCore *core, const Fields *f) {
    int64_t length = f->copy_in.length;
    int size = check_whole_elements(core, length);
    int64_t left = f->copy_in.left * size;
    int64_t right = f->copy_in.right * size;
    if (left > BLOCK_BYTES || right > BLOCK_BYTES) {
        fault(core, "field out of range",
              "pads with %" PRId64 " bytes, but a side takes at most %d", int_max(left, right),
              BLOCK_BYTES);
    }
    check_gm_gap(core, "src_gap", f->copy_in.src_gap, length);
    if (size > (int)sizeof(uint32_t) && left + right > 0 && core->settings->pad != 0) {
        fault(core, "field out of range", "pads 64-bit elements with something other than 0");
    }
    if (length == 0 || f->copy_in.bursts == 0) {
        return;
    }
    int64_t padded = round_up(left + length + right, BLOCK_BYTES);
    Bursts bursts = {locate(core, MEMORY_UB, f->copy_in.dst, BLOCK_BYTES, "dst"),
                     locate(core, MEMORY_GM, f->copy_in.src, 1, "src"),
                     f->copy_in.bursts,
                     length,
                     padded + f->copy_in.dst_gap * BLOCK_BYTES,
                     length + f->copy_in.src_gap};
    bool clean = claim_bursts(core, &bursts, padded, length);
    expect_next_load(core, &bursts);
    if (padded == length) {
        move_bursts(core, &bursts, clean);
        return;
    }
    for (int64_t i = 0; i < bursts.count; i++) {
        Place dst = place_plus(bursts.dst, i * bursts.dst_pitch);
        Place src = place_plus(bursts.src, i * bursts.src_pitch);
        uint64_t filler = core->settings->pad;
        bool poisoned = !core->settings->pad_is_set;
        if (left + right == 0) {
            poisoned = !clean && !space_is_clean(src.space, src.at, size);
            if (!poisoned) {
                memcpy(&filler, place_bytes(src), (size_t)size);
            }
        }
        if (clean && !poisoned) {
            space_mark(dst.space, dst.at, padded, false);
        }
        write_padding(dst, left, filler, size, poisoned);
        move_bytes(core, place_plus(dst, left), src, length, clean);
        write_padding(place_plus(dst, left + length), padded - left - length, filler, size,
                      poisoned);
    }
}

static void copy_out(SimCore *core, const Fields *f) {
    int64_t length = f->copy_out.length;
    check_whole_elements(core, length);
    check_gm_gap(core, "dst_gap", f->copy_out.dst_gap, length);
    if (length == 0 || f->copy_out.bursts == 0) {
        return;
    }
    int64_t padded = round_up(length, BLOCK_BYTES);
    Bursts bursts = {locate(core, MEMORY_GM, f->copy_out.dst, 1, "dst"),
                     locate(core, MEMORY_UB, f->copy_out.src, BLOCK_BYTES, "src"),
                     f->copy_out.bursts,
                     length,
                     length + f->copy_out.dst_gap,
                     padded + f->copy_out.src_gap * BLOCK_BYTES};
    move_bursts(core, &bursts, claim_bursts(core, &bursts, length, padded));
}

/* In GM, an untyped copy starts at one of its tensor's elements. */
static Place locate_blocks(SimCore *core, Memory memory, int64_t address, const char *field) {
    int64_t alignment = memory == MEMORY_GM ? 1 : core_arch(core)->memories[memory].alignment;
    Place place = locate(core, memory, address, alignment, field);
    const Param *param = place.space->param;
    if (param && place.at % elem_bytes(param->elem)) {
        fault_misaligned(core, place.space, place.at, elem_bytes(param->elem), field);
    }
    return place;
}

static void copy_blocks(SimCore *core, const Fields *f) {
    const InstrInfo *info = core->issue->info;
    const int64_t unit = copy_unit_bytes(core_version(core), core_arch(core), info->to);
    int64_t length = f->copy.blocks * unit;
    const bool joins_cores = memory_core(info->from) != CORE_ANY &&
                             memory_core(info->to) != CORE_ANY &&
                             memory_core(info->from) != memory_core(info->to);
    if (core_version(core) > 1 && joins_cores && (length == 0 || f->copy.bursts == 0)) {
        fault(core, "field out of range", "moves nothing, but between UB and L1 counts start at 1");
    }
    if (core_version(core) > 1 && info->to == MEMORY_BT && length % (2 * BLOCK_BYTES)) {
        fault(core, "field out of range", "has blocks = %" PRId64 ", which must be even",
              f->copy.blocks);
    }
    if (length == 0 || f->copy.bursts == 0) {
        return;
    }
    Bursts bursts = {locate_blocks(core, core->issue->info->to, f->copy.dst, "dst"),
                     locate_blocks(core, core->issue->info->from, f->copy.src, "src"),
                     f->copy.bursts,
                     length,
                     length + f->copy.dst_gap * unit,
                     length + f->copy.src_gap * BLOCK_BYTES};
    move_bursts(core, &bursts, claim_bursts(core, &bursts, length, length));
}

static void scatter_row(uint8_t *dst, int64_t group_pitch, const uint8_t *src, int64_t length) {
    for (; length >= BLOCK_BYTES; length -= BLOCK_BYTES, src += BLOCK_BYTES, dst += group_pitch) {
        memcpy(dst, src, BLOCK_BYTES);
    }
    if (length > 0) {
        memset(dst, 0, BLOCK_BYTES);
        memcpy(dst, src, (size_t)length);
    }
}

/* Clean rows of whole blocks, a few at a time, so that each write fills the host's cache lines. */
static void gather_column_groups(const Bursts *rows, int64_t group_pitch) {
    enum { BAND = 8 };
    const Bursts b = *rows;
    for (int64_t first = 0; first < b.count; first += BAND) {
        const int64_t count = int_min(BAND, b.count - first);
        const int64_t ahead = first + 2 * BAND <= b.count ? BAND * b.src_pitch : 0;
        const uint8_t *src = place_bytes(b.src) + first * b.src_pitch;
        uint8_t *dst = place_bytes(b.dst) + first * BLOCK_BYTES;
        for (int64_t at = 0; at < b.length; at += BLOCK_BYTES, dst += group_pitch) {
            for (int64_t row = 0; row < count; row++) {
                __builtin_prefetch(src + row * b.src_pitch + at + ahead);
                memcpy(dst + row * BLOCK_BYTES, src + row * b.src_pitch + at, BLOCK_BYTES);
            }
        }
    }
}

static void matrix_to_fractals(SimCore *core, const Fields *f, Place dst, Place src, int size) {
    enum { ROWS_AHEAD = 8 };
    int64_t length = f->nd2nz.columns * size;
    int64_t src_pitch = f->nd2nz.src_pitch * size;
    int64_t row_pitch = f->nd2nz.row_pitch * BLOCK_BYTES;
    int64_t group_pitch = f->nd2nz.group_pitch * BLOCK_BYTES;
    Footprint from = footprint_rows(src.at, length, f->nd2nz.rows, src_pitch);
    Footprint to = footprint_grid(dst.at, BLOCK_BYTES, f->nd2nz.rows, row_pitch,
                                  ceil_div(length, BLOCK_BYTES), group_pitch);
    claim(core, src.space, &from, TOUCH_READ);
    claim(core, dst.space, &to, TOUCH_WRITE);
    space_mark_over(dst.space, &to, false);
    const bool clean = space_is_clean_over(src.space, &from);
    const Bursts rows = {dst, src, f->nd2nz.rows, length, row_pitch, src_pitch};
    expect_next_load(core, &rows);
    if (clean && length % BLOCK_BYTES == 0 && row_pitch == BLOCK_BYTES &&
        group_pitch >= rows.count * BLOCK_BYTES) {
        gather_column_groups(&rows, group_pitch);
        return;
    }
    for (int64_t row = 0; row < f->nd2nz.rows; row++) {
        Place line = place_plus(src, row * src_pitch);
        for (int64_t at = 0; row + ROWS_AHEAD < f->nd2nz.rows && at < length;
             at += CACHE_LINE_BYTES) {
            __builtin_prefetch(place_bytes(line) + ROWS_AHEAD * src_pitch + at);
        }
        scatter_row(place_bytes(dst) + row * row_pitch, group_pitch, place_bytes(line), length);
        if (clean || space_is_clean(line.space, line.at, length)) {
            continue;
        }
        for (int64_t at = 0; at < length; at += BLOCK_BYTES) {
            move_bytes(core, place_plus(dst, row * row_pitch + at / BLOCK_BYTES * group_pitch),
                       place_plus(line, at), int_min(BLOCK_BYTES, length - at), false);
        }
    }
}

static void nd2nz(SimCore *core, const Fields *f) {
    if (f->nd2nz.rows == 0 || f->nd2nz.columns == 0 || f->nd2nz.matrices == 0) {
        return;
    }
    int size = elem_bytes(core->issue->instr->types[0]);
    const int64_t matrix_pitch = f->nd2nz.dst_matrix_pitch * BLOCK_BYTES / size;
    if (core_version(core) > 1 && matrix_pitch > MAX_ND2NZ_MATRIX_PITCH) {
        fault(core, "field out of range", "has a dst_matrix_pitch of %" PRId64 " elements, past %d",
              matrix_pitch, MAX_ND2NZ_MATRIX_PITCH);
    }
    Place dst = locate(core, MEMORY_L1, f->nd2nz.dst, BLOCK_BYTES, "dst");
    Place src = locate(core, MEMORY_GM, f->nd2nz.src, size, "src");
    /* Only rows that overwrite each other can move more than L1 holds. */
    int64_t bytes =
        f->nd2nz.matrices * f->nd2nz.rows * round_up(f->nd2nz.columns * size, BLOCK_BYTES);
    spend_budget(core, int_max(0, bytes - dst.space->size) / BLOCK_BYTES);
    for (int64_t i = 0; i < f->nd2nz.matrices; i++) {
        matrix_to_fractals(core, f, place_plus(dst, i * f->nd2nz.dst_matrix_pitch * BLOCK_BYTES),
                           place_plus(src, i * f->nd2nz.src_matrix_pitch * size), size);
    }
}

static void fill_l1(SimCore *core, const Fields *f) {
    int64_t length = f->fill_l1.blocks * BLOCK_BYTES;
    if (length == 0 || f->fill_l1.bursts == 0) {
        return;
    }
    Elem type = core->issue->instr->types[0];
    Place dst = locate(core, MEMORY_L1, f->fill_l1.dst, BLOCK_BYTES, "dst");
    Footprint to = footprint_rows(dst.at, length, f->fill_l1.bursts,
                                  length + f->fill_l1.dst_gap * BLOCK_BYTES);
    claim(core, dst.space, &to, TOUCH_WRITE);
    FOR_EACH_RUN(at, &to) {
        write_padding((Place){dst.space, at}, to.length, element_bits(type, f->fill_l1.value),
                      elem_bytes(type), core->issue->unknown != 0);
    }
}

void run_transfer(SimCore *core) {
    const Fields *f = &core->issue->fields;
    switch (core->issue->instr->opcode) {
    case ISA_COPY_GM_UB: copy_in(core, f); break;
    case ISA_COPY_UB_GM: copy_out(core, f); break;
    case ISA_ND2NZ: nd2nz(core, f); break;
    case ISA_FILL_L1: fill_l1(core, f); break;
    case ISA_INVALIDATE_ND:
    case ISA_COPY_ND: run_nd_dma(core); break;
    case ISA_COPY_UB_UB:
    case ISA_COPY_GM_L1:
    case ISA_COPY_L1_GM:
    case ISA_COPY_UB_L1:
    case ISA_COPY_L1_UB:
    case ISA_COPY_L1_BT: copy_blocks(core, f); break;
    default: UNEXPECTED_OPCODE(core_arena(core), core->issue->instr->opcode);
    }
}
