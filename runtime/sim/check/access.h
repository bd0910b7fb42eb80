/* How an instruction reaches memory. Every byte that it touches is claimed first, which checks the
 * bounds and looks for races within the block. */
#ifndef NPUCC_RUNTIME_SIM_CHECK_ACCESS_H
#define NPUCC_RUNTIME_SIM_CHECK_ACCESS_H

#include "runtime/sim/check/fault.h"

typedef struct Place {
    Space *space;
    int64_t at; /* at most the size of the space */
} Place;

static inline uint8_t *place_bytes(Place place) {
    return place.space->bytes + place.at;
}

static inline Place place_plus(Place place, int64_t bytes) {
    return (Place){place.space, place.at + bytes};
}

/* UB is the core's own, or for the AIC that of the first AIV. */
Space *memory_space(SimCore *core, Memory memory);
Space *unified_buffer(SimCore *core, int sub_block);
/* Resolves an address, which must be a multiple of `alignment`. */
Place locate(SimCore *core, Memory memory, int64_t address, int64_t alignment, const char *field);
_Noreturn void fault_misaligned(SimCore *core, const Space *space, int64_t at, int64_t alignment,
                                const char *field);
_Noreturn void fault_outside(SimCore *core, const Space *space, Range bytes, TouchKind kind);
/* Faults if what an instruction reads and what it writes, in either order, share a byte. */
void forbid_overlap(SimCore *core, const Space *space, const Footprint *a, const Footprint *b);

/* For an access that a cache may have made as early as `clock`. */
void claim_as_of(SimCore *core, Space *space, const Footprint *footprint, TouchKind kind,
                 const Clock *clock);

static inline void claim(SimCore *core, Space *space, const Footprint *footprint, TouchKind kind) {
    claim_as_of(core, space, footprint, kind, core->clock);
}

static inline void claim_run(SimCore *core, Place place, int64_t length, TouchKind kind) {
    Footprint run = footprint_run(place.at, length);
    claim(core, place.space, &run, kind);
}

/* The two halves of a claim, for accesses that the scalar cache moves in time. */
Touch touch_now(const SimCore *core, const Footprint *footprint, TouchKind kind);
void claim_touch(SimCore *core, Space *space, const Touch *touch, const Clock *clock);

/* The tick of S up to which its stores to UB have landed, as the pipe in focus knows at `clock`. */
uint32_t stores_seen(const SimCore *core, const Clock *clock);

/* How the instruction writes `space`: the sticky atomic mode applies to MTE3 and FIX in GM. */
TouchKind write_kind(const SimCore *core, const Space *space);

typedef struct Payload {
    const uint8_t *bytes, *poison;
    int64_t length;
    Place origin; /* for messages; may have no space */
} Payload;

/* Writes claimed bytes, atomically if that is the write's kind. Poison may not reach an output. */
void deliver(SimCore *core, Place target, const Payload *payload);
/* The same, from another memory. `clean` says that the source is known to hold no poison. */
void move_bytes(SimCore *core, Place target, Place source, int64_t length, bool clean);

/* Carries out the block's atomic updates, once it is their turn. */
void apply_updates(SimBlock *block);

/* A `value` field as the bits of an element of up to 32. */
static inline uint32_t element_bits(Elem type, int64_t value) {
    return (uint32_t)wide_element_bits(type, value);
}

/* As memmove, with no call for the length of an element or of a block. */
static inline void move_few(void *to, const void *from, int64_t length) {
    switch (length) {
    case 1: memmove(to, from, 1); break;
    case 2: memmove(to, from, 2); break;
    case 4: memmove(to, from, 4); break;
    case BLOCK_BYTES: {
        uint8_t block[BLOCK_BYTES];
        memcpy(to, memcpy(block, from, sizeof block), sizeof block);
        break;
    }
    default: memmove(to, from, (size_t)length); break;
    }
}

/* Repeats an element of `size` bytes. */
static inline void fill_elements(uint8_t *bytes, size_t length, uint32_t bits, int size) {
    uint32_t word = size == 1 ? (bits & 0xffU) * 0x01010101U
                              : (size == 2 ? (bits & 0xffffU) * 0x00010001U : bits);
    const uint32_t words[4] = {word, word, word, word};
    size_t done = 0;
    for (; done + sizeof words <= length; done += sizeof words) {
        memcpy(bytes + done, words, sizeof words);
    }
    if (done < length) {
        memcpy(bytes + done, words, length - done);
    }
}

#endif
