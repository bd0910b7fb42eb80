/* What the compiler assumes about a host CPU. */
#include "backend/host/host.h"

#include <unistd.h>

bool host_describe(const char *cpu, HostMachine *machine, Diagnostics *diags) {
    (void)diags;
    *machine = (HostMachine){cpu ? cpu : "native",
                             16,
                             16,
                             32 << 10,
                             512 << 10,
                             8 << 20,
                             (int)sysconf(_SC_NPROCESSORS_ONLN)};
    return true;
}
