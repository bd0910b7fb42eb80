/* Vector instructions over UB that move blocks, or runs of any length: vgatherb, the two that pack
 * chosen elements, and vcopy in counter mode. */
#include "runtime/sim/units/repeats/repeats.h"

/* An operand whose repeats are each `bytes` long, in strided blocks. */
typedef struct BlockRuns {
    Place place;
    int64_t bytes, repeats;
    int64_t block_pitch, repeat_pitch;
} BlockRuns;

static BlockRuns locate_runs(SimCore *core, const char *name, int64_t address, int64_t bytes,
                             int64_t repeats, int64_t block_stride, int64_t repeat_stride) {
    return (BlockRuns){locate(core, MEMORY_UB, address, BLOCK_BYTES, name), bytes, repeats,
                       block_stride * BLOCK_BYTES, repeat_stride * BLOCK_BYTES};
}

static Place run_byte(const BlockRuns *runs, int64_t repeat, int64_t byte) {
    return place_plus(runs->place, repeat * runs->repeat_pitch +
                                       byte / BLOCK_BYTES * runs->block_pitch + byte % BLOCK_BYTES);
}

/* Every block that it touches. */
static Footprint runs_footprint(const BlockRuns *runs) {
    return footprint_grid(runs->place.at, BLOCK_BYTES, ceil_div(runs->bytes, BLOCK_BYTES),
                          runs->block_pitch, runs->repeats, runs->repeat_pitch);
}

static void claim_runs(SimCore *core, const BlockRuns *runs, TouchKind kind) {
    BlockRuns whole = *runs;
    int64_t rest = runs->bytes % BLOCK_BYTES;
    whole.bytes -= rest;
    if (whole.bytes > 0) {
        Footprint blocks = runs_footprint(&whole);
        claim(core, runs->place.space, &blocks, kind);
    }
    if (rest > 0) {
        Footprint ends = footprint_rows(run_byte(runs, 0, whole.bytes).at, rest, runs->repeats,
                                        runs->repeat_pitch);
        claim(core, runs->place.space, &ends, kind);
    }
}

/* With strides of 0, runs may be far longer than UB. */
static void charge_runs(SimCore *core, const BlockRuns *runs) {
    int64_t bytes = runs->bytes * runs->repeats;
    spend_budget(core, bytes > runs->place.space->size ? bytes / BLOCK_BYTES : 0);
}

void run_counted_copy(SimCore *core) {
    const Fields *f = &core->issue->fields;
    int64_t bytes = core->settings->mask.counter * elem_bytes(core->issue->instr->types[0]);
    if (bytes == 0 || f->unary.repeat == 0) {
        return;
    }
    BlockRuns src = locate_runs(core, "src", f->unary.src, bytes, f->unary.repeat,
                                f->unary.src_block, f->unary.src_repeat);
    BlockRuns dst = locate_runs(core, "dst", f->unary.dst, bytes, f->unary.repeat,
                                f->unary.dst_block, f->unary.dst_repeat);
    if (dst.block_pitch == 0 && bytes > BLOCK_BYTES) {
        fault(core, "illegal operand overlap", "has a destination block stride of 0");
    }
    claim_runs(core, &src, TOUCH_READ);
    claim_runs(core, &dst, TOUCH_WRITE);
    charge_runs(core, &dst);
    if (memcmp(&src, &dst, sizeof src) == 0) {
        return;
    }
    Footprint read = runs_footprint(&src);
    Footprint written = runs_footprint(&dst);
    forbid_overlap(core, dst.place.space, &written, &read);
    bool flat = src.block_pitch == BLOCK_BYTES && dst.block_pitch == BLOCK_BYTES;
    int64_t piece = flat ? bytes : BLOCK_BYTES;
    for (int64_t repeat = 0; repeat < dst.repeats; repeat++) {
        for (int64_t done = 0; done < bytes; done += piece) {
            move_bytes(core, run_byte(&dst, repeat, done), run_byte(&src, repeat, done),
                       int_min(piece, bytes - done), false);
        }
    }
}

void run_block_gather(SimCore *core) {
    const Fields *f = &core->issue->fields;
    int64_t blocks = f->block_gather.repeat * BLOCKS_PER_REPEAT;
    if (blocks == 0) {
        return;
    }
    Place src = locate(core, MEMORY_UB, f->block_gather.src, BLOCK_BYTES, "src");
    Place offsets = locate(core, MEMORY_UB, f->block_gather.offsets, BLOCK_BYTES, "offsets");
    /* The hardware takes a block stride of 0 for 1. */
    BlockRuns dst =
        locate_runs(core, "dst", f->block_gather.dst, VECTOR_BYTES, f->block_gather.repeat,
                    int_max(f->block_gather.dst_block, 1), f->block_gather.dst_repeat);
    Footprint table = footprint_run(offsets.at, blocks * (int64_t)sizeof(uint32_t));
    Footprint written = runs_footprint(&dst);
    claim(core, src.space, &table, TOUCH_READ);
    claim(core, src.space, &written, TOUCH_WRITE);
    forbid_overlap(core, src.space, &written, &table);
    for (int64_t i = 0; i < blocks; i++) {
        Place to = run_byte(&dst, i / BLOCKS_PER_REPEAT, i % BLOCKS_PER_REPEAT * BLOCK_BYTES);
        int64_t offset = 0;
        if (!read_gather_offset(core, offsets, i, &offset)) {
            space_mark(to.space, to.at, BLOCK_BYTES, true);
            continue;
        }
        Footprint block = footprint_run(src.at + offset, BLOCK_BYTES);
        if (block.bounds.start < 0 || block.bounds.end > src.space->size) {
            fault_outside(core, src.space, block.bounds, TOUCH_READ);
        }
        if (offset % BLOCK_BYTES != 0) {
            fault_misaligned(core, src.space, block.bounds.start, BLOCK_BYTES, "a block");
        }
        claim(core, src.space, &block, TOUCH_READ);
        forbid_overlap(core, src.space, &written, &block);
        move_bytes(core, to, place_plus(src, offset), BLOCK_BYTES, false);
    }
}

typedef struct Compression {
    int size;
    int64_t count; /* of elements in a repeat */
    BlockRuns src;
    BlockRuns bits; /* of no bytes, if the pattern is a fixed one */
    uint8_t fixed;  /* ...which is this byte again and again */
} Compression;

static uint8_t fixed_pattern(int64_t pattern) {
    if (pattern == KEEP_ALL) {
        return 0xff;
    }
    return (uint8_t)(pattern < KEEP_OF_FOUR ? 0x55U << (pattern - KEEP_OF_TWO)
                                            : 0x11U << (pattern - KEEP_OF_FOUR));
}

/* For the eight elements from `first`. */
static unsigned pattern_byte(SimCore *core, const Compression *c, int64_t repeat, int64_t first) {
    unsigned wanted = (1U << int_min(c->count - first, 8)) - 1;
    if (c->bits.bytes == 0) {
        return c->fixed & wanted;
    }
    Place byte = run_byte(&c->bits, repeat, first / 8);
    uint8_t poison = 0;
    space_get_poison(byte.space, byte.at, 1, &poison);
    if (poison & wanted) {
        fault_steered(core, "which elements are kept", "takes its pattern");
    }
    return *place_bytes(byte) & wanted;
}

/* Returns how many bytes were kept, or that number once it passes `room`. `poison` is NULL if the
 * source has none. */
static int64_t pack_elements(SimCore *core, const Compression *c, uint8_t *bytes, uint8_t *poison,
                             int64_t room) {
    int64_t kept = 0;
    for (int64_t repeat = 0; repeat < c->src.repeats; repeat++) {
        for (int64_t first = 0; first < c->count; first += 8) {
            for (unsigned left = pattern_byte(core, c, repeat, first); left; left &= left - 1) {
                if (kept + c->size > room) {
                    return kept + c->size;
                }
                Place element = run_byte(&c->src, repeat, (first + __builtin_ctz(left)) * c->size);
                move_few(bytes + kept, place_bytes(element), c->size);
                if (poison) {
                    space_get_poison(element.space, element.at, c->size, poison + kept);
                }
                kept += c->size;
            }
        }
    }
    return kept;
}

void run_compress(SimCore *core) {
    const Fields *f = &core->issue->fields;
    int64_t counter = core->settings->mask.counter;
    int64_t repeats = f->compress.repeat;
    if (repeats == 0) {
        return;
    }
    if (counter == 0) {
        fault(core, "illegal mask", "needs a count of at least 1 in counter mode");
    }
    Compression c = {.size = elem_bytes(core->issue->instr->types[0])};
    c.count = counter < 0 ? VECTOR_BYTES / c.size : counter;
    c.src = locate_runs(core, "src", f->compress.src, c.count * c.size, repeats,
                        f->compress.src_block, f->compress.src_repeat);
    claim_runs(core, &c.src, TOUCH_READ);
    charge_runs(core, &c.src);
    if (core->issue->instr->opcode == ISA_VGATHERBITS) {
        c.bits = locate_runs(core, "bits", f->compress_bits.bits, ceil_div(c.count, 8), repeats, 1,
                             f->compress_bits.bits_repeat);
        claim_runs(core, &c.bits, TOUCH_READ);
    } else {
        c.fixed = fixed_pattern(f->compress.pattern);
    }
    Place dst = locate(core, MEMORY_UB, f->compress.dst, BLOCK_BYTES, "dst");
    int64_t room = dst.space->size - dst.at;
    uint8_t *bytes = worker_temporary(core->block->worker, TEMPORARY_A, 2 * (size_t)room + 1);
    const Footprint source = runs_footprint(&c.src);
    uint8_t *poison = space_is_clean_over(c.src.place.space, &source) ? NULL : bytes + room;
    int64_t kept = pack_elements(core, &c, bytes, poison, room);
    if (kept == 0) {
        return;
    }
    Footprint written = footprint_run(dst.at, round_up(kept, BLOCK_BYTES));
    claim(core, dst.space, &written, TOUCH_WRITE);
    /* In place, each element is read before it is overwritten, if the repeats move forward. */
    bool in_place = dst.at == c.src.place.at && c.src.block_pitch == BLOCK_BYTES &&
                    (repeats == 1 || c.src.repeat_pitch >= c.src.bytes);
    const BlockRuns *const inputs[] = {&c.bits, &c.src};
    for (size_t i = c.bits.bytes == 0; i < COUNT_OF(inputs) - in_place; i++) {
        Footprint read = runs_footprint(inputs[i]);
        forbid_overlap(core, dst.space, &written, &read);
    }
    memcpy(place_bytes(dst), bytes, (size_t)kept);
    space_set_poison(dst.space, dst.at, kept,
                     poison && any_poison(poison, (size_t)kept) ? poison : NULL);
    if (kept < written.length) {
        space_mark(dst.space, dst.at + kept, written.length - kept, true);
    }
}
