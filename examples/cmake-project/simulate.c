/* simulate saxpy.tile: compiles the kernel at run time, and runs it on a simulated NPU. */
#include <npucc.h>

#include <stdio.h>

int main(int argc, char **argv) {
    float x[] = {1, 2, 3};
    float y[] = {10, 20, 30};
    const char *options[] = {"-march=dav-3510", NULL};

    npucc_context *context = npucc_context_new(NULL);
    npucc_module *module = NULL;
    npucc_kernel *kernel = NULL;
    npucc_launch *launch = NULL;
    if (!context) {
        return 1;
    }
    bool failed = npucc_load_file(context, argc > 1 ? argv[1] : "saxpy.tile", &module) ||
                  npucc_compile(context, module, options, &kernel) ||
                  npucc_launch_new(context, kernel, NULL, &launch) ||
                  npucc_bind(context, launch, "x", &(npucc_tensor){NPUCC_F32, 1, {3}, x}) ||
                  npucc_bind(context, launch, "y", &(npucc_tensor){NPUCC_F32, 1, {3}, y}) ||
                  npucc_set(context, launch, "a", "2") || npucc_run(context, launch);
    if (failed) {
        fputs(npucc_diagnostics_text(context, NPUCC_PLAIN), stderr);
    } else {
        printf("y = %g %g %g in %.2f us simulated\n", y[0], y[1], y[2], npucc_time_us(launch));
    }
    npucc_launch_free(launch);
    npucc_kernel_free(kernel);
    npucc_module_free(module);
    npucc_context_free(context);
    return failed;
}
