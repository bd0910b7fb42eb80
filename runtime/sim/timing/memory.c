/* L2 is one write-back cache with least-recently-used replacement, which starts empty. Reads, from
 * L2 or GM, and writes to GM stand in one queue, first come, first served; writes to L2 in another.
 * A real memory is many queues, some of which are long while others are idle. So a read also waits
 * a time that grows with the recent load, even if this one queue is empty. */
#include "runtime/sim/timing/memory.h"

#include "runtime/sim/units/scalar.h"
#include "support/numeric.h"

#include <math.h>

enum { PAGE_LINES = 512, GENERATION_LINES = 256, QUARTER_BYTES = L2_LINE_BYTES / 4 };
enum { LINES_AHEAD = 32 }; /* whose records the host fetches early */
enum { WHOLE_LINE = 15, FETCHED_ONCE = 16 };
enum { LOAD_WINDOW_CYCLES = 4096 }; /* how far back the recent load looks */

typedef struct L2Line {
    uint32_t generation; /* resident unless it is older than the oldest */
    uint8_t valid;       /* a bit per quarter, and FETCHED_ONCE */
    bool dirty;
    uint8_t last_bypasser; /* a core's number plus 1 */
    int64_t arrives;       /* when the latest read of it from GM ends */
} L2Line;

struct GmRegion {
    int64_t bytes;
    L2Line **pages;
};

/* What one transfer asks of the port, L2 and GM. */
typedef struct Demand {
    const Transfer *transfer;
    int64_t start;
    double queue; /* when its turn comes */
    Core kind;
    uint8_t core;
    double burst_cycles; /* that the port takes for each burst, unless misses hold it up */
    double port_cycles;
    int64_t l2_bytes, gm_read_bytes, gm_charged_bytes, gm_written_bytes;
    int64_t arrives; /* the last of the lines that other transfers are fetching */
} Demand;

void memory_start(MemorySystem *memory, Arena *arena, const Program *program,
                  const Argument *arguments, int blocks) {
    const Part *part = program->part;
    size_t params = program->signature.params.count;
    *memory = (MemorySystem){.arena = arena,
                             .costs = part->arch->costs,
                             .gm_rate = costs_gm_rate(part),
                             .gm_byte_cycles = 1 / costs_gm_rate(part),
                             .l2_rate = costs_l2_rate(part),
                             .regions = NEW_ARRAY(arena, GmRegion, params + 2),
                             .region_count = params + 2,
                             .oldest = 1,
                             .capacity_lines = ((int64_t)part->l2_megabytes << 20) / L2_LINE_BYTES};
    for (size_t i = 0; i < params; i++) {
        const Param *param = &program->signature.params.items[i];
        int64_t shape[MAX_TENSOR_RANK];
        int64_t bytes = 0;
        int64_t strides[MAX_TENSOR_RANK];
        int64_t *extent = &memory->regions[i + 1].bytes;
        if (param_is_tensor(param) && param_shape(param, arguments, shape, &bytes) &&
            param_layout(&program->signature, i, arguments, shape, strides, extent)) {
            bytes = int_min(bytes, *extent);
            memory->tensor_bytes += bytes;
            memory->output_bytes += param->kind == PARAM_IN ? 0 : bytes;
        }
    }
    memory->regions[params + 1].bytes = scratch_pitch(program) * blocks;
    VEC_PUSH(arena, &memory->generations, (Generation){0});
    VEC_PUSH(arena, &memory->generations, (Generation){0});
}

static int64_t region_offset(int64_t address) {
    return address & (((int64_t)1 << GM_REGION_SHIFT) - 1);
}

bool memory_contains(const MemorySystem *memory, const Transfer *transfer) {
    uint64_t region = (uint64_t)transfer->address >> GM_REGION_SHIFT;
    int64_t span = (transfer->planes - 1) * transfer->plane_pitch +
                   (transfer->bursts - 1) * transfer->pitch + transfer->length;
    for (int i = 0; i < transfer->outer_count; i++) {
        span += (transfer->outer[i].count - 1) * transfer->outer[i].pitch;
    }
    return region < memory->region_count &&
           region_offset(transfer->address) + span <= memory->regions[region].bytes;
}

static L2Line *line_at(MemorySystem *memory, GmRegion *region, uint64_t offset) {
    uint64_t number = offset / L2_LINE_BYTES;
    L2Line **page = &region->pages[number / PAGE_LINES];
    if (!*page) {
        int64_t left = region->bytes / L2_LINE_BYTES + 1 - (int64_t)(number - number % PAGE_LINES);
        *page = NEW_ARRAY(memory->arena, L2Line, (size_t)int_min(left, PAGE_LINES));
    }
    return &(*page)[number % PAGE_LINES];
}

/* Makes the line resident and the most recently used. */
SPECIALISED void touch(MemorySystem *memory, L2Line *line, Demand *demand) {
    uint32_t newest = (uint32_t)memory->generations.count - 1;
    if (line->generation == newest) {
        return;
    }
    if (VEC_LAST(&memory->generations).lines >= GENERATION_LINES) {
        VEC_PUSH(memory->arena, &memory->generations, (Generation){0});
        newest++;
    }
    Generation *generations = memory->generations.items;
    if (line->generation >= memory->oldest) {
        generations[line->generation].lines--;
        generations[line->generation].dirty -= line->dirty;
    } else {
        line->valid = 0;
        line->dirty = false;
        memory->resident_lines++;
    }
    line->generation = newest;
    generations[newest].lines++;
    generations[newest].dirty += line->dirty;
    while (memory->resident_lines > memory->capacity_lines) {
        const Generation *evicted = &generations[memory->oldest++];
        memory->resident_lines -= evicted->lines;
        demand->gm_written_bytes += (int64_t)evicted->dirty * L2_LINE_BYTES;
    }
}

static unsigned quarters(int first, int end) {
    return (2U << (end - 1) / QUARTER_BYTES) - (1U << first / QUARTER_BYTES);
}

static int quarter_bytes(unsigned set) {
    return (int)((set & 1U) + (set >> 1 & 1U) + (set >> 2 & 1U) + (set >> 3)) * QUARTER_BYTES;
}

/* Reads bytes `first` to `end` of a line; returns how many bytes it fetches from GM. */
SPECIALISED int read_line(MemorySystem *memory, L2Line *line, int first, int end, Demand *demand) {
    const SharedCosts *shared = &memory->costs->shared;
    unsigned wanted = quarters(first, end);
    bool cached = line->generation >= memory->oldest && (line->valid & wanted) == wanted;
    if (!demand->transfer->bypasses) {
        touch(memory, line, demand);
    }
    if (cached) {
        demand->l2_bytes += quarter_bytes(wanted);
        demand->arrives = int_max(demand->arrives, line->arrives);
        memory->hit_bytes += end - first;
        return 0;
    }
    int least = shared->least_request_bytes[demand->kind];
    unsigned fetched = wanted;
    if (demand->transfer->bypasses) {
        bool crowded = line->arrives > demand->start && line->last_bypasser != demand->core;
        least = (int)int_max(least, crowded ? shared->crowded_bytes[demand->kind] : 0);
        line->last_bypasser = demand->core;
    } else {
        fetched =
            shared->sector_bytes == L2_LINE_BYTES ? WHOLE_LINE : wanted & ~(unsigned)line->valid;
        bool ragged = shared->ragged_refetch && !line->valid && (first | end) % BLOCK_BYTES != 0;
        line->valid |= (uint8_t)(ragged ? FETCHED_ONCE : fetched);
    }
    demand->gm_read_bytes += quarter_bytes(fetched);
    demand->gm_charged_bytes += int_max(quarter_bytes(fetched), least);
    const double served = demand->queue + (double)demand->gm_charged_bytes * memory->gm_byte_cycles;
    line->arrives = int_max((int64_t)served, demand->start + (int64_t)demand->port_cycles) +
                    memory->costs->port.miss_latency;
    return quarter_bytes(fetched);
}

SPECIALISED void write_line(MemorySystem *memory, L2Line *line, int first, int end,
                            Demand *demand) {
    unsigned written = quarters(first, end);
    if (demand->transfer->atomic) {
        read_line(memory, line, first, end, demand);
    }
    if (demand->transfer->bypasses) {
        demand->gm_written_bytes += quarter_bytes(written);
        line->valid &= (uint8_t)~written;
        return;
    }
    touch(memory, line, demand);
    VEC_LAST(&memory->generations).dirty += !line->dirty;
    line->dirty = true;
    line->valid |= (uint8_t)written;
    demand->l2_bytes += quarter_bytes(written);
}

SPECIALISED int serve_line(MemorySystem *memory, L2Line *line, int first, int end, Demand *demand) {
    if (demand->transfer->writes) {
        write_line(memory, line, first, end, demand);
        return 0;
    }
    return read_line(memory, line, first, end, demand);
}

/* Whole lines that L2 holds, and that were last used together, move to the newest generation as
 * one. Returns how many of the first `most` it has served. */
static int serve_resident_lines(MemorySystem *memory, L2Line *lines, int most, Demand *demand) {
    const L2Line like = lines[0];
    const bool writes = demand->transfer->writes;
    const uint32_t newest = (uint32_t)memory->generations.count - 1;
    Generation *generations = memory->generations.items;
    if (demand->transfer->bypasses || demand->transfer->atomic ||
        like.generation < memory->oldest || (like.valid & WHOLE_LINE) != WHOLE_LINE) {
        return 0;
    }
    if (like.generation != newest) {
        most = (int)int_min(most, GENERATION_LINES - generations[newest].lines);
    }
    int count = 0;
    int64_t arrives = 0;
    for (L2Line *line = lines; count < most && line->generation == like.generation &&
                               line->valid == like.valid && line->dirty == like.dirty;
         line++, count++) {
        __builtin_prefetch(line + LINES_AHEAD, 1);
        arrives = int_max(arrives, line->arrives);
        line->generation = newest;
        line->dirty = like.dirty || writes;
    }
    generations[like.generation].lines -= count;
    generations[like.generation].dirty -= like.dirty ? count : 0;
    generations[newest].lines += count;
    generations[newest].dirty += like.dirty || writes ? count : 0;
    demand->l2_bytes += (int64_t)count * L2_LINE_BYTES;
    if (!writes) {
        demand->arrives = int_max(demand->arrives, arrives);
        memory->hit_bytes += (int64_t)count * L2_LINE_BYTES;
    }
    return count;
}

/* The whole lines of a burst that L2 lacks go to GM as one request, and each part of a line as one
 * of its own. So short bursts, and those that are off the lines, come slowly. */
SPECIALISED void serve_burst(MemorySystem *memory, GmRegion *region, int64_t offset,
                             Demand *demand) {
    int64_t whole_bytes = 0;
    int part_bytes = 0;
    int parts = 0;
    int first = (int)(offset % L2_LINE_BYTES);
    for (int left = demand->transfer->length; left > 0; first = 0, offset += L2_LINE_BYTES) {
        int end = (int)int_min(first + left, L2_LINE_BYTES);
        L2Line *line = line_at(memory, region, (uint64_t)offset);
        const int in_page = PAGE_LINES - (int)(offset / L2_LINE_BYTES % PAGE_LINES);
        const int whole = first == 0 ? (int)int_min(left / L2_LINE_BYTES, in_page) : 0;
        const int served = whole > 1 ? serve_resident_lines(memory, line, whole, demand) : 0;
        if (served > 0) {
            left -= served * L2_LINE_BYTES;
            offset += (int64_t)(served - 1) * L2_LINE_BYTES;
            continue;
        }
        __builtin_prefetch(line + LINES_AHEAD, 1);
        if (end - first == L2_LINE_BYTES) {
            whole_bytes += serve_line(memory, line, 0, L2_LINE_BYTES, demand);
        } else {
            const int missed = serve_line(memory, line, first, end, demand);
            part_bytes += missed;
            parts += missed > 0;
        }
        left -= end - first;
    }
    double cycles = 0;
    if (whole_bytes + part_bytes > 0) {
        const PortCosts *port = &memory->costs->port;
        cycles = (double)(whole_bytes + part_bytes) / port->miss_rate +
                 (parts + (whole_bytes > 0)) * port->miss_request;
    }
    demand->port_cycles += cycles > demand->burst_cycles ? cycles : demand->burst_cycles;
}

static int64_t plane_offset(const Transfer *transfer, int64_t plane) {
    if (transfer->outer_count == 0) {
        return plane * transfer->plane_pitch;
    }
    int64_t offset = plane % transfer->planes * transfer->plane_pitch;
    plane /= transfer->planes;
    for (int i = 0; i < transfer->outer_count; i++) {
        offset += plane % transfer->outer[i].count * transfer->outer[i].pitch;
        plane /= transfer->outer[i].count;
    }
    return offset;
}

static double reserve(double *free, int64_t start, double cycles) {
    if (cycles == 0) {
        return 0;
    }
    *free = fmax(*free, (double)start) + cycles;
    return *free;
}

static double burst_cycles(const PortCosts *port, const Transfer *transfer, Core kind) {
    const double cycles = transfer->writes
                              ? fmax(transfer->length, QUARTER_BYTES) / port->write_rate
                              : port->burst + transfer->length / port->read_rate;
    const int64_t starts = transfer->address | (transfer->bursts > 1 ? transfer->pitch : 0) |
                           (transfer->planes > 1 ? transfer->plane_pitch : 0);
    return kind == CORE_AIC && starts % BLOCK_BYTES != 0
               ? fmax(cycles, transfer->length / port->ragged_rate)
               : cycles;
}

/* Adds a transfer's cycles to a load. Returns the load just before it, which is at most 1. */
static double add_load(RecentLoad *load, int64_t start, double cycles) {
    const double fading = (double)(start - load->time) / LOAD_WINDOW_CYCLES;
    const double share = load->share / (1 + fmax(fading, 0));
    *load = (RecentLoad){share + cycles / LOAD_WINDOW_CYCLES, start};
    return fmin(share, 1);
}

/* What a transfer waits for other cores' traffic, whatever its own place in the queue. */
static int64_t crowd_wait(MemorySystem *memory, const Demand *demand, double gm_cycles,
                          double l2_cycles) {
    const SharedCosts *shared = &memory->costs->shared;
    const double gm = add_load(&memory->gm_load, demand->start, gm_cycles);
    const double l2 = add_load(&memory->l2_load, demand->start, l2_cycles);
    const double writing = add_load(&memory->write_load, demand->start,
                                    (double)demand->gm_written_bytes * memory->gm_byte_cycles);
    if (demand->transfer->writes) {
        const bool full = memory->oldest > 1;
        return (int64_t)((demand->queue - (double)demand->start) *
                         (full ? shared->evicting_store_wait : shared->store_wait));
    }
    const double for_gm = gm * (gm * shared->loaded_miss_wait + writing * shared->turnaround_wait);
    return (int64_t)fmax(l2 * shared->loaded_hit_wait, demand->gm_read_bytes ? for_gm : 0);
}

Served memory_serve(MemorySystem *memory, const Transfer *transfer, int64_t start, Core kind,
                    int core) {
    const Costs *costs = memory->costs;
    const PortCosts *port = &costs->port;
    GmRegion *region = &memory->regions[transfer->address >> GM_REGION_SHIFT];
    if (!region->pages) {
        size_t pages = (size_t)(region->bytes / L2_LINE_BYTES / PAGE_LINES + 1);
        region->pages = NEW_ARRAY(memory->arena, L2Line *, pages);
    }
    Demand demand = {.transfer = transfer,
                     .start = start,
                     .queue = fmax(memory->queue_free, (double)start),
                     .kind = kind,
                     .core = (uint8_t)(core + 1),
                     .burst_cycles = burst_cycles(port, transfer, kind)};
    const int64_t bursts = transfer_bursts(transfer);
    for (int64_t plane = 0; plane * transfer->bursts < bursts; plane++) {
        const int64_t offset = region_offset(transfer->address) + plane_offset(transfer, plane);
        for (int burst = 0; burst < transfer->bursts; burst++) {
            serve_burst(memory, region, offset + burst * transfer->pitch, &demand);
        }
    }
    double port_cycles = fmax(demand.port_cycles, port->least_interval);
    double gm_cycles = ((double)demand.gm_charged_bytes +
                        (double)demand.gm_written_bytes * costs->shared.write_weight) /
                       memory->gm_rate;
    double l2_cycles = (double)demand.l2_bytes / memory->l2_rate;
    double queued = gm_cycles + (transfer->writes ? 0 : l2_cycles);
    int64_t shared_end =
        (int64_t)fmax(reserve(&memory->queue_free, start, queued),
                      reserve(&memory->writes_free, start, transfer->writes ? l2_cycles : 0));
    memory->gm_cycles += gm_cycles;
    *(transfer->writes ? &memory->l2_write_cycles : &memory->l2_read_cycles) += l2_cycles;
    memory->gm_read_bytes += demand.gm_read_bytes;
    memory->gm_written_bytes += demand.gm_written_bytes;
    memory->bursts += bursts;
    memory->written_bytes += transfer->writes ? bursts * transfer->length : 0;
    memory->read_bytes += !transfer->writes || transfer->atomic ? bursts * transfer->length : 0;

    int latency = demand.gm_read_bytes ? port->miss_latency
                  : transfer->writes   ? port->write_latency
                                       : port->hit_latency;
    Served served = {.port_cycles = (int64_t)(port_cycles + 0.5)};
    const int64_t wait = crowd_wait(memory, &demand, gm_cycles, l2_cycles);
    served.done =
        int_max(int_max(start + served.port_cycles + wait, shared_end) + latency, demand.arrives);
    /* Requests stay in flight, so the engine may run a little ahead of the memory. */
    served.free =
        int_max(start + served.port_cycles,
                int_max(shared_end, demand.arrives - port->miss_latency) - port->hit_latency);
    return served;
}
