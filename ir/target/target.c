#include "ir/target/target.h"

#include "ir/target/costs.h"
#include "support/arena.h"

#include <string.h>
#include <strings.h>

#define KB ((int64_t)1024)
#define BIT(pipe) (1U << PIPE_##pipe)

static const PathInfo paths_2201[] = {
    {MEMORY_GM, MEMORY_UB, PIPE_MTE2, 0},    {MEMORY_UB, MEMORY_GM, PIPE_MTE3, 0},
    {MEMORY_UB, MEMORY_UB, PIPE_V, 256},     {MEMORY_GM, MEMORY_L1, PIPE_MTE2, 0},
    {MEMORY_L1, MEMORY_GM, PIPE_MTE3, 0},    {MEMORY_L1, MEMORY_L0A, PIPE_MTE1, 256},
    {MEMORY_L1, MEMORY_L0B, PIPE_MTE1, 128}, {MEMORY_L1, MEMORY_BT, PIPE_MTE1, 32},
    {MEMORY_L0C, MEMORY_GM, PIPE_FIX, 0},    {MEMORY_L0C, MEMORY_L1, PIPE_FIX, 128},
};

static const PathInfo paths_3510[] = {
    {MEMORY_GM, MEMORY_UB, PIPE_MTE2, 0},    {MEMORY_UB, MEMORY_GM, PIPE_MTE3, 0},
    {MEMORY_UB, MEMORY_UB, PIPE_V, 256},     {MEMORY_GM, MEMORY_L1, PIPE_MTE2, 0},
    {MEMORY_L1, MEMORY_L0A, PIPE_MTE1, 256}, {MEMORY_L1, MEMORY_L0B, PIPE_MTE1, 256},
    {MEMORY_L1, MEMORY_BT, PIPE_MTE1, 32},   {MEMORY_L0C, MEMORY_GM, PIPE_FIX, 0},
    {MEMORY_L0C, MEMORY_L1, PIPE_FIX, 128},  {MEMORY_L0C, MEMORY_UB, PIPE_FIX, 128},
    {MEMORY_UB, MEMORY_L1, PIPE_MTE3, 128},  {MEMORY_L1, MEMORY_UB, PIPE_MTE1, 128},
};

#define AIV_FLAG_PARTNERS                                                                          \
    {[PIPE_S] = BIT(V) | BIT(MTE2) | BIT(MTE3),                                                    \
     [PIPE_V] = BIT(S) | BIT(MTE2) | BIT(MTE3),                                                    \
     [PIPE_MTE2] = BIT(S) | BIT(V) | BIT(MTE3),                                                    \
     [PIPE_MTE3] = BIT(S) | BIT(V) | BIT(MTE2)}

static const Arch dav_2201 = {
    .name = "dav-2201",
    .alias = "220x",
    .features = FEATURE_VECTOR_REPEATS | FEATURE_FIXPIPE_SHIFT,
    .memories = {[MEMORY_GM] = {0, 0, 512},
                 [MEMORY_UB] = {192 * KB, 188160, 32},
                 [MEMORY_L1] = {512 * KB, 512 * KB - 256, 32},
                 [MEMORY_L0A] = {64 * KB, 64 * KB, 512},
                 [MEMORY_L0B] = {64 * KB, 64 * KB, 512},
                 [MEMORY_L0C] = {128 * KB, 128 * KB, 1024},
                 [MEMORY_BT] = {KB, KB, 64}},
    .paths = paths_2201,
    .path_count = COUNT_OF(paths_2201),
    .gm_gap_limit = UINT32_MAX,
    .bias_unit_bytes = 64,
    .banks = {.groups = 16, .interleaved_banks = 16, .slab_bytes = 64 * KB, .reads_per_group = 1},
    .flag_partners = {[CORE_AIV] = AIV_FLAG_PARTNERS,
                      [CORE_AIC] = {[PIPE_M] = BIT(MTE1) | BIT(MTE2) | BIT(FIX),
                                    [PIPE_MTE1] = BIT(M) | BIT(MTE2) | BIT(MTE3) | BIT(FIX),
                                    [PIPE_MTE2] = BIT(M) | BIT(MTE1) | BIT(MTE3) | BIT(FIX),
                                    [PIPE_MTE3] = BIT(MTE1) | BIT(MTE2),
                                    [PIPE_FIX] = BIT(M) | BIT(MTE1) | BIT(MTE2) | BIT(MTE3)}},
    .event_ids = 8,
    .usable_event_ids = 6,
    .cross_ids = 16,
    .usable_cross_ids = 11,
    .cross_counter_limit = 15,
    .costs = &costs_2201,
};

static const Arch dav_3510 = {
    .name = "dav-3510",
    .alias = "351x",
    .features = FEATURE_VECTOR_REGISTERS | FEATURE_LOAD_TWO_AXES | FEATURE_L0A_NZ |
                FEATURE_GEMV_SWITCH | FEATURE_CROSS_WAIT_BY_PIPE | FEATURE_CROSS_SINGLE_AIV |
                FEATURE_ORDERED_VECTOR_PIPE | FEATURE_FP8 | FEATURE_ND_DMA | FEATURE_SCALAR_SQRT |
                FEATURE_SCALAR_ATOMICS | FEATURE_OVERLAPPING_BURSTS | FEATURE_FIXPIPE_SCALES_FLOATS,
    .memories = {[MEMORY_GM] = {0, 0, 512},
                 [MEMORY_UB] = {256 * KB, 253952, 32},
                 [MEMORY_L1] = {512 * KB, 512 * KB, 32},
                 [MEMORY_L0A] = {64 * KB, 64 * KB, 512},
                 [MEMORY_L0B] = {64 * KB, 64 * KB, 512},
                 [MEMORY_L0C] = {256 * KB, 256 * KB, 1024},
                 [MEMORY_BT] = {4 * KB, 4 * KB, 64}},
    .paths = paths_3510,
    .path_count = COUNT_OF(paths_3510),
    .gm_gap_limit = ((int64_t)1 << 40) - 1,
    .bias_unit_bytes = 32,
    .banks = {.groups = 8, .interleaved_banks = 16, .slab_bytes = 256 * KB, .reads_per_group = 2},
    .flag_partners = {[CORE_AIV] = AIV_FLAG_PARTNERS,
                      [CORE_AIC] = {[PIPE_M] = BIT(MTE1) | BIT(MTE2) | BIT(FIX),
                                    [PIPE_MTE1] = BIT(M) | BIT(MTE2) | BIT(FIX),
                                    [PIPE_MTE2] = BIT(M) | BIT(MTE1) | BIT(FIX),
                                    [PIPE_FIX] = BIT(M) | BIT(MTE1) | BIT(MTE2)}},
    .event_ids = 8,
    .usable_event_ids = 6,
    .cross_ids = 16,
    .usable_cross_ids = 11,
    .cross_counter_limit = 15,
    .single_cross_ids = 11,
    .vector_registers = VECTOR_REGISTERS,
    .mask_registers = MASK_REGISTERS,
    .hardware_loop_depth = HARDWARE_LOOP_DEPTH,
    .costs = &costs_3510,
};

static const Arch *const archs[] = {&dav_2201, &dav_3510};

/* Each architecture's first part is its default. */
static const Part parts[] = {
    {"910B1", &dav_2201, 24, 1850, 192, 64, 1800},
    {"910B2", &dav_2201, 24, 1800, 192, 64, 1800},
    {"910B3", &dav_2201, 20, 1800, 192, 64, 1800},
    {"910B4", &dav_2201, 20, 1500, 96, 32, 1800},
    {"A3-9391", &dav_2201, 24, 1850, 192, 64, 1800},
    {"A3-9392", &dav_2201, 24, 1850, 192, 64, 1800},
    {"A3-9381", &dav_2201, 24, 1800, 192, 64, 1800},
    {"A3-9382", &dav_2201, 24, 1800, 192, 64, 1800},
    {"A3-9372", &dav_2201, 20, 1800, 192, 64, 1800},
    {"A3-9362", &dav_2201, 20, 1500, 168, 64, 1800},
    {"950PR", &dav_3510, 32, 1650, 128, 128, 1600},
    {"950PR-9579", &dav_3510, 28, 1650, 128, 128, 1600},
    {"950PR-9589", &dav_3510, 32, 1650, 128, 128, 1600},
    {"950PR-9599", &dav_3510, 36, 1800, 128, 128, 1600},
    {"950DT", &dav_3510, 32, 1650, 128, 144, 4000},
    {"950DT-9571", &dav_3510, 28, 1650, 128, 144, 4000},
    {"950DT-9581", &dav_3510, 32, 1650, 128, 144, 4000},
    {"950DT-9591", &dav_3510, 36, 1800, 128, 144, 4000},
};

const Arch *arch_at(size_t index) {
    return index < COUNT_OF(archs) ? archs[index] : NULL;
}

const Part *part_at(size_t index) {
    return index < COUNT_OF(parts) ? &parts[index] : NULL;
}

const Arch *arch_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(archs); i++) {
        if (strcmp(name, archs[i]->name) == 0 || strcmp(name, archs[i]->alias) == 0) {
            return archs[i];
        }
    }
    return NULL;
}

const Part *part_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strcasecmp(name, parts[i].name) == 0) {
            return &parts[i];
        }
    }
    return NULL;
}

const Part *arch_default_part(const Arch *arch) {
    const Part *part = parts;
    while (part->arch != arch) {
        part++;
    }
    return part;
}

const PathInfo *arch_path(const Arch *arch, Memory from, Memory to) {
    for (size_t i = 0; i < arch->path_count; i++) {
        if (arch->paths[i].from == from && arch->paths[i].to == to) {
            return &arch->paths[i];
        }
    }
    return NULL;
}

bool arch_has_pipe(const Arch *arch, Core core, Pipe pipe) {
    return pipe == PIPE_S || (pipe < PIPE_COUNT && arch->flag_partners[core][pipe] != 0);
}

bool arch_allows_flag(const Arch *arch, Core core, Pipe source, Pipe destination) {
    return source < PIPE_COUNT && (arch->flag_partners[core][source] >> destination & 1U) != 0;
}

int arch_bank_group(const Arch *arch, int64_t address) {
    return (int)(address / BLOCK_BYTES % arch->banks.groups);
}

int arch_bank(const Arch *arch, int64_t address) {
    const BankInfo *banks = &arch->banks;
    address %= arch->memories[MEMORY_UB].bytes;
    return (int)(address / banks->slab_bytes * banks->interleaved_banks +
                 address / BLOCK_BYTES % banks->interleaved_banks);
}

const char *memory_name(Memory memory) {
    static const char *const names[MEMORY_COUNT] = {"none", "GM",  "UB",  "L1",
                                                    "L0A",  "L0B", "L0C", "BT"};
    return names[memory];
}

const char *pipe_name(Pipe pipe) {
    static const char *const names[PIPE_COUNT + 1] = {"S",    "V",    "M",   "MTE1",
                                                      "MTE2", "MTE3", "FIX", "ALL"};
    return names[pipe];
}

const char *core_name(Core core) {
    static const char *const names[CORE_COUNT] = {"any", "aiv", "aic"};
    return names[core];
}

Core memory_core(Memory memory) {
    if (memory == MEMORY_NONE || memory == MEMORY_GM) {
        return CORE_ANY;
    }
    return memory == MEMORY_UB ? CORE_AIV : CORE_AIC;
}
