#include "runtime/sim/units/repeats/strided.h"

void select_add(Selection *selection, int first, int count) {
    int last = selection->run_count - 1;
    if (last >= 0 && selection->runs[last].first + selection->runs[last].count == first) {
        selection->runs[last].count += count;
        return;
    }
    selection->runs[selection->run_count].first = (uint8_t)first;
    selection->runs[selection->run_count++].count = (uint8_t)count;
}

static void select_nothing(Selection *out, int64_t first, int64_t repeats, int lanes,
                           bool is_last) {
    out->first = first;
    out->repeats = repeats;
    out->lanes = lanes;
    out->is_last = is_last;
    out->run_count = 0;
}

void select_prefix(Selection *out, const Selection *like, int lanes, int count) {
    select_nothing(out, like->first, like->repeats, lanes, like->is_last);
    if (count > 0) {
        select_add(out, 0, count);
    }
}

/* Only the mask with every bit on may reach past the lanes that a type has. */
static void check_spare_bits(SimCore *core, const VectorMask *mask, int lanes) {
    bool full = mask->bits[0] == UINT64_MAX && mask->bits[1] == UINT64_MAX;
    if (!full && core_version(core) > 1 && lanes < MASK_LANES &&
        bits_find(mask->bits, (Range){lanes, MASK_LANES}, true) < MASK_LANES) {
        fault(core, "illegal mask", "has %d lanes, but bits past them are on in the mask", lanes);
    }
}

int select_by_mask(SimCore *core, int64_t repeat, int lanes, Selection selections[2]) {
    const VectorMask *mask = &core->settings->mask;
    if (mask->counter < 0) {
        check_spare_bits(core, mask, lanes);
        select_nothing(selections, 0, repeat, lanes, true);
        if (mask->bits[0] == UINT64_MAX && (lanes == 64 || mask->bits[1] == UINT64_MAX)) {
            select_add(selections, 0, lanes);
            return repeat > 0;
        }
        for (int64_t at = bits_find(mask->bits, (Range){0, lanes}, true); at < lanes;) {
            int64_t end = bits_find(mask->bits, (Range){at, lanes}, false);
            select_add(selections, (int)at, (int)(end - at));
            at = bits_find(mask->bits, (Range){end, lanes}, true);
        }
        return repeat > 0 && selections->run_count > 0;
    }
    int64_t whole = mask->counter / lanes;
    int rest = (int)(mask->counter % lanes);
    int count = 0;
    spend_budget(core, whole / MAX_REPEATS > 4 ? whole : 0);
    if (whole > 0) {
        select_nothing(&selections[count], 0, whole, lanes, rest == 0);
        select_add(&selections[count++], 0, lanes);
    }
    if (rest > 0) {
        select_nothing(&selections[count], whole, 1, lanes, true);
        select_add(&selections[count++], 0, rest);
    }
    return count;
}

static unsigned blocks_of(int start, int end) {
    return (2U << ((end - 1) / BLOCK_BYTES)) - (1U << (start / BLOCK_BYTES));
}

static void cut_pieces(Strided *operand, const Selection *selection) {
    const StridedFields *fields = &operand->fields;
    operand->piece_count = 0;
    operand->blocks = 0;
    for (int i = 0; i < selection->run_count; i++) {
        int at = selection->runs[i].first * fields->size;
        int end = at + selection->runs[i].count * fields->size;
        operand->blocks |= blocks_of(at, end);
        while (at < end) {
            int stop =
                strided_is_flat(operand) ? end : (int)int_min(end, (at | (BLOCK_BYTES - 1)) + 1);
            operand->pieces[operand->piece_count++] =
                (Piece){at, stop - at, at / BLOCK_BYTES * fields->block_pitch + at % BLOCK_BYTES};
            at = stop;
        }
    }
}

/* Evenly spaced pieces of one length share a footprint. */
static void find_footprints(Strided *operand, const Selection *selection) {
    const Piece *pieces = operand->pieces;
    int64_t repeat_pitch = operand->fields.repeat_pitch;
    int64_t base = operand->place.at + selection->first * repeat_pitch;
    operand->footprint_count = 0;
    for (int i = 0, count = 1; i < operand->piece_count; i += count) {
        int64_t pitch =
            i + 1 < operand->piece_count ? int_max(0, pieces[i + 1].offset - pieces[i].offset) : 0;
        count = 1;
        while (i + count < operand->piece_count && pieces[i + count].length == pieces[i].length &&
               pieces[i + count].offset == pieces[i].offset + count * pitch) {
            count++;
        }
        operand->footprints[operand->footprint_count++] =
            footprint_grid(base + pieces[i].offset, pieces[i].length, count, pitch,
                           selection->repeats, repeat_pitch);
    }
}

void strided_open(SimCore *core, Strided *operand, StridedStorage *storage,
                  const StridedFields *fields, const Selection *selection, TouchKind kind) {
    operand->pieces = storage->pieces;
    operand->footprints = storage->footprints;
    operand->fields = *fields;
    operand->place = locate(core, MEMORY_UB, fields->address, fields->alignment, fields->name);
    operand->repeat_bytes = selection->lanes * fields->size;
    cut_pieces(operand, selection);
    if (kind == TOUCH_WRITE && fields->block_pitch == 0 &&
        (operand->blocks & (operand->blocks - 1))) {
        fault(core, "illegal operand overlap", "has a destination block stride of 0");
    }
    find_footprints(operand, selection);
    operand->hull = (Range){operand->place.at, operand->place.at};
    for (int i = 0; i < operand->footprint_count; i++) {
        operand->hull = range_hull(operand->hull, operand->footprints[i].bounds);
    }
    strided_claim(core, operand, kind);
}

void strided_claim(SimCore *core, Strided *operand, TouchKind kind) {
    operand->place.space = memory_space(core, MEMORY_UB);
    for (int i = 0; i < operand->footprint_count; i++) {
        claim(core, operand->place.space, &operand->footprints[i], kind);
    }
    operand->clean = kind == TOUCH_READ && strided_is_clean(operand);
}

bool strided_is_clean(const Strided *operand) {
    for (int i = 0; i < operand->footprint_count; i++) {
        if (!space_is_clean_over(operand->place.space, &operand->footprints[i])) {
            return false;
        }
    }
    return true;
}

void strided_mark_clean(const Strided *operand) {
    for (int i = 0; i < operand->footprint_count; i++) {
        space_mark_over(operand->place.space, &operand->footprints[i], false);
    }
}

static const uint8_t *read_poison(const Strided *operand, int64_t repeat, Vector *buffer) {
    int64_t base = operand->place.at + repeat * operand->fields.repeat_pitch;
    const uint8_t *poison = NULL;
    for (int i = 0; !operand->clean && i < operand->piece_count; i++) {
        const Piece *piece = &operand->pieces[i];
        if (!space_is_clean(operand->place.space, base + piece->offset, piece->length)) {
            poison = poison ? poison : memset(buffer->poison, 0, VECTOR_BYTES);
            space_get_poison(operand->place.space, base + piece->offset, piece->length,
                             buffer->poison + piece->lane_offset);
        }
    }
    return poison;
}

Lanes strided_copy(const Strided *operand, int64_t repeat, Vector *buffer) {
    const uint8_t *base = strided_bytes(operand, repeat);
    for (int i = 0; i < operand->piece_count; i++) {
        const Piece *piece = &operand->pieces[i];
        move_few(buffer->bytes + piece->lane_offset, base + piece->offset, piece->length);
    }
    return (Lanes){buffer->bytes, read_poison(operand, repeat, buffer)};
}

Lanes strided_read(const Strided *operand, int64_t repeat, Vector *buffer) {
    if (!strided_is_flat(operand)) {
        return strided_copy(operand, repeat, buffer);
    }
    return (Lanes){strided_bytes(operand, repeat),
                   operand->clean ? NULL : read_poison(operand, repeat, buffer)};
}

void strided_write(const Strided *operand, int64_t repeat, Lanes lanes) {
    Place base = place_plus(operand->place, repeat * operand->fields.repeat_pitch);
    for (int i = 0; i < operand->piece_count; i++) {
        const Piece *piece = &operand->pieces[i];
        move_few(place_bytes(base) + piece->offset, lanes.bytes + piece->lane_offset,
                 piece->length);
        if (!operand->clean) {
            space_set_poison(base.space, base.at + piece->offset, piece->length,
                             lanes.poison ? lanes.poison + piece->lane_offset : NULL);
        }
    }
}

bool read_gather_offset(SimCore *core, Place offsets, int64_t index, int64_t *offset) {
    uint32_t bits = 0;
    Place entry = place_plus(offsets, index * (int64_t)sizeof bits);
    if (!space_is_clean(entry.space, entry.at, sizeof bits)) {
        if (core->block->machine->steering) {
            return false;
        }
        fault_steered(core, "a gather",
                      arena_printf(core_arena(core), "takes offset %" PRId64, index));
    }
    memcpy(&bits, place_bytes(entry), sizeof bits);
    *offset = core_version(core) == 1 ? (int32_t)bits : (int64_t)bits;
    return true;
}

/* Before a partial last repeat, every lane is on. */
static unsigned blocks_in(const Strided *operand, const Selection *selection, int64_t repeat) {
    return repeat < selection->first ? blocks_of(0, operand->repeat_bytes) : operand->blocks;
}

static int64_t block_number(const Strided *operand, int64_t repeat, unsigned blocks) {
    return (operand->place.at + repeat * operand->fields.repeat_pitch +
            __builtin_ctz(blocks) * operand->fields.block_pitch) /
           BLOCK_BYTES;
}

/* Version 1 also let a narrower result lie over the start of its source. */
static bool is_in_place(const SimCore *core, const Strided *dst, const Strided *src, int64_t repeat,
                        unsigned blocks) {
    return strided_bytes(dst, repeat) == strided_bytes(src, repeat) &&
           (core_version(core) == 1 ? dst->repeat_bytes <= src->repeat_bytes
                                    : dst->repeat_bytes == src->repeat_bytes) &&
           (dst->fields.block_pitch == src->fields.block_pitch || blocks == 1);
}

/* With equal repeat pitches and no repeat reaching into the next, all repeats are alike. */
static bool repeats_are_alike(const Selection *selection, const Strided *dst, const Strided *src) {
    int64_t pitch = dst->fields.repeat_pitch;
    Range both = range_hull(dst->hull, src->hull);
    return selection->first == 0 && pitch == src->fields.repeat_pitch &&
           both.end - both.start <= selection->repeats * pitch;
}

static _Noreturn void fault_overlap(SimCore *core, const Strided *src, int64_t block,
                                    int64_t repeat, int64_t writer) {
    const char *bytes = describe_bytes(core_arena(core), core_site(core), src->place.space,
                                       (Range){block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES});
    if (writer == repeat) {
        fault(core, "illegal operand overlap",
              "has dst and %s partly overlapping in repeat %" PRId64 ", at %s", src->fields.name,
              repeat, bytes);
    }
    fault(core, "illegal operand overlap",
          "reads %s as %s in repeat %" PRId64 ", which its repeat %" PRId64 " wrote", bytes,
          src->fields.name, repeat, writer);
}

/* The manual wants any overlap to be total, yet hand-written kernels reduce in place. */
static bool forgives_overlap(SimCore *core, const Strided *dst, const Strided *src) {
    Feed *feed = core_feed(core);
    if (!feed || !isa_has_trait(core->issue->info, INSTR_REDUCES) ||
        dst->place.at != src->place.at) {
        return false;
    }
    feed->warn(feed, core_kind(core->position), core->issue->index,
               "reduces in place, which the vendor's manual does not promise to work");
    return true;
}

void check_overlap(SimCore *core, const Selection *selection, const Strided *dst,
                   const Strided *src, bool accumulates) {
    int64_t repeats = selection->first + selection->repeats;
    if (!selection->is_last || (selection->first == 0 && !ranges_meet(dst->hull, src->hull))) {
        return;
    }
    if (repeats_are_alike(selection, dst, src)) {
        if (is_in_place(core, dst, src, 0, dst->blocks)) {
            return;
        }
        repeats = 1;
    }
    /* For each block, 1 + the first repeat that writes it, and likewise the latest. */
    typedef struct {
        uint32_t first, latest;
    } Writers;
    int64_t low = dst->place.at / BLOCK_BYTES;
    int64_t high = ceil_div(selection->first ? dst->place.space->size : dst->hull.end, BLOCK_BYTES);
    size_t bytes = (size_t)(high - low) * sizeof(Writers);
    Writers *writers = memset(worker_temporary(core->block->worker, TEMPORARY_A, bytes), 0, bytes);
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        unsigned written = blocks_in(dst, selection, repeat);
        for (unsigned left = written; left; left &= left - 1) {
            Writers *block = &writers[block_number(dst, repeat, left) - low];
            block->latest = (uint32_t)repeat + 1;
            block->first = block->first ? block->first : block->latest;
        }
        for (unsigned left = blocks_in(src, selection, repeat); left; left &= left - 1) {
            int64_t number = block_number(src, repeat, left);
            Writers block =
                number >= low && number < high ? writers[number - low] : (Writers){0, 0};
            if (block.first && block.first <= repeat && !accumulates) {
                fault_overlap(core, src, number, repeat, block.first - 1);
            }
            if (block.latest == repeat + 1 && !is_in_place(core, dst, src, repeat, written) &&
                !forgives_overlap(core, dst, src)) {
                fault_overlap(core, src, number, repeat, repeat);
            }
        }
    }
}
