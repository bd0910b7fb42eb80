/* The plug-in's entry points: optimise, make an object file, and link it into this process. */
#include "backend/host/llvm/translate.h"
#include "backend/host/plugin.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The code is vectorised, fused and unrolled already: only tidying is left to do. */
static const char passes[] =
    "function(mem2reg,simplifycfg,early-cse,loop-mssa(licm),early-cse,dce)";

/* libgomp installs no header for it. */
void GOMP_parallel(void (*run)(void *), void *data, unsigned threads, unsigned flags);
/* From omp.h, which need not be libgomp's. */
int omp_pause_resource_all(int kind);
int omp_get_max_threads(void);

typedef struct Compilation {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
    Text *error;
} Compilation;

static void initialise_llvm(void) {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
}

/* Takes the message. */
static bool succeeded(LLVMBool failed, char *message, Text *error) {
    if (failed && message) {
        text_put(error, message);
    }
    LLVMDisposeMessage(message);
    return !failed;
}

static bool no_error(LLVMErrorRef outcome, Text *error) {
    if (outcome) {
        char *message = LLVMGetErrorMessage(outcome);
        text_put(error, message);
        LLVMDisposeErrorMessage(message);
    }
    return !outcome;
}

/* The name of a vector unit's level does not imply them. */
static const char *dot_features(const HostCpu *cpu) {
    if (!cpu->dots) {
        return "";
    }
    if (cpu->family == FAMILY_AARCH64) {
        return "+dotprod";
    }
    if (cpu->amx) {
        return "+avx512vnni,+avx512bf16,+amx-tile,+amx-int8,+amx-bf16";
    }
    return cpu->dots & DOTS_BF16     ? "+avx512vnni,+avx512bf16"
           : cpu->lanes == MAX_LANES ? "+avx512vnni"
                                     : "+avxvnni";
}

static bool make_machine(Compilation *c, const HostCpu *cpu) {
    char *own_triple = LLVMGetDefaultTargetTriple();
    const char *triple = !cpu->llvm_name                 ? own_triple
                         : cpu->family == FAMILY_AARCH64 ? "aarch64-unknown-linux-gnu"
                                                         : "x86_64-pc-linux-gnu";
    LLVMTargetRef target = NULL;
    char *message = NULL;
    LLVMBool failed = LLVMGetTargetFromTriple(triple, &target, &message);
    if (succeeded(failed, message, c->error)) {
        char *own_name = LLVMGetHostCPUName();
        char *own_features = LLVMGetHostCPUFeatures();
        const char *name = cpu->llvm_name ? cpu->llvm_name : own_name;
        const char *features = cpu->llvm_name ? dot_features(cpu) : own_features;
        c->machine = LLVMCreateTargetMachine(target, triple, name, features, LLVMCodeGenLevelLess,
                                             LLVMRelocPIC, LLVMCodeModelSmall);
        LLVMSetTarget(c->module, triple);
        LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(c->machine);
        LLVMSetModuleDataLayout(c->module, layout);
        LLVMDisposeTargetData(layout);
        LLVMDisposeMessage(own_name);
        LLVMDisposeMessage(own_features);
    }
    LLVMDisposeMessage(own_triple);
    return c->machine != NULL;
}

static bool optimise(const Compilation *c) {
    char *message = NULL;
    LLVMBool failed = LLVMVerifyModule(c->module, LLVMReturnStatusAction, &message);
    if (!succeeded(failed, message, c->error)) {
        return false;
    }
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool ok = no_error(LLVMRunPasses(c->module, passes, c->machine, options), c->error);
    LLVMDisposePassBuilderOptions(options);
    return ok;
}

/* end_compilation must follow, whatever this returns. */
static bool begin_compilation(Compilation *c, const LoopModule *loops, const HostCpu *cpu,
                              bool keep_names) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise_llvm);
    c->context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(c->context, !keep_names);
    c->module = LLVMModuleCreateWithNameInContext(VEC_LAST(&loops->routines)->name, c->context);
    if (!make_machine(c, cpu)) {
        return false;
    }
    llvm_translate(loops, cpu, c->module);
    return optimise(c);
}

static void end_compilation(const Compilation *c) {
    if (c->machine) {
        LLVMDisposeTargetMachine(c->machine);
    }
    LLVMDisposeModule(c->module);
    LLVMContextDispose(c->context);
}

static LLVMMemoryBufferRef make_object(const LoopModule *loops, const HostCpu *cpu, Text *error) {
    Compilation c = {.error = error};
    LLVMMemoryBufferRef object = NULL;
    if (begin_compilation(&c, loops, cpu, false)) {
        char *message = NULL;
        LLVMBool failed = LLVMTargetMachineEmitToMemoryBuffer(c.machine, c.module, LLVMObjectFile,
                                                              &message, &object);
        object = succeeded(failed, message, error) ? object : NULL;
    }
    end_compilation(&c);
    return object;
}

/* So that the text means the same to llc or clang as it does here. */
static void record_cpu(const Compilation *c) {
    char *name = LLVMGetTargetMachineCPU(c->machine);
    char *features = LLVMGetTargetMachineFeatureString(c->machine);
    for (LLVMValueRef f = LLVMGetFirstFunction(c->module); f; f = LLVMGetNextFunction(f)) {
        if (!LLVMIsDeclaration(f)) {
            LLVMAddTargetDependentFunctionAttr(f, "target-cpu", name);
            LLVMAddTargetDependentFunctionAttr(f, "target-features", features);
        }
    }
    LLVMDisposeMessage(name);
    LLVMDisposeMessage(features);
}

static bool emit_text(const LoopModule *loops, const HostCpu *cpu, Text *out, Text *error) {
    Compilation c = {.error = error};
    bool ok = begin_compilation(&c, loops, cpu, true);
    if (ok) {
        record_cpu(&c);
        char *text = LLVMPrintModuleToString(c.module);
        text_put(out, text);
        LLVMDisposeMessage(text);
    }
    end_compilation(&c);
    return ok;
}

static bool emit(const LoopModule *loops, const HostCpu *cpu, bool as_text, Text *out,
                 Text *error) {
    if (as_text) {
        return emit_text(loops, cpu, out, error);
    }
    LLVMMemoryBufferRef object = make_object(loops, cpu, error);
    if (object) {
        text_append(out, LLVMGetBufferStart(object), LLVMGetBufferSize(object));
        LLVMDisposeMemoryBuffer(object);
    }
    return object != NULL;
}

/* The plug-in is loaded locally, so a search of the process would not find what it links. */
static bool define_imports(LLVMOrcLLJITRef jit, HostPrint *print, Text *error) {
    const struct {
        const char *name;
        uintptr_t address;
    } imports[] = {
        {HOST_PRINT_NAME, (uintptr_t)print},
        {"GOMP_parallel", (uintptr_t)GOMP_parallel},
        {HOST_THREADS_NAME, (uintptr_t)omp_get_max_threads},
        {"aligned_alloc", (uintptr_t)aligned_alloc},
        {"free", (uintptr_t)free},
        {"sched_yield", (uintptr_t)sched_yield},
        {"syscall", (uintptr_t)syscall},
        {"snprintf", (uintptr_t)snprintf},
        {"memcpy", (uintptr_t)memcpy},
        {"memset", (uintptr_t)memset},
        {"fmodf", (uintptr_t)fmodf},
        {"powf", (uintptr_t)powf},
        {"sqrtf", (uintptr_t)sqrtf},
    };
    LLVMOrcCSymbolMapPair symbols[COUNT_OF(imports)];
    for (size_t i = 0; i < COUNT_OF(imports); i++) {
        symbols[i] = (LLVMOrcCSymbolMapPair){
            LLVMOrcLLJITMangleAndIntern(jit, imports[i].name),
            {imports[i].address,
             {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0}}};
    }
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols, COUNT_OF(symbols));
    bool ok = no_error(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), unit), error);
    if (!ok) {
        LLVMOrcDisposeMaterializationUnit(unit);
    }
    return ok;
}

static void unload(JitCode *code) {
    LLVMErrorRef outcome = LLVMOrcDisposeLLJIT((LLVMOrcLLJITRef)code);
    if (outcome) {
        LLVMConsumeError(outcome);
    }
}

/* The child of a fork would wait for ever for the threads of its parent's team. So the team is
 * sent home before each fork, and either process starts another when it needs one. */
static void dismiss_team(void) {
    enum { OMP_PAUSE_SOFT = 1 };
    omp_pause_resource_all(OMP_PAUSE_SOFT);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(dismiss_team, NULL, NULL);
}

static JitCode *load(const LoopModule *loops, const HostCpu *cpu, HostPrint *print,
                     HostEntry **entry, Text *error) {
    LLVMMemoryBufferRef object = make_object(loops, cpu, error);
    if (!object) {
        return NULL;
    }
    LLVMOrcLLJITRef jit = NULL;
    if (!no_error(LLVMOrcCreateLLJIT(&jit, NULL), error)) {
        LLVMDisposeMemoryBuffer(object);
        return NULL;
    }
    LLVMOrcExecutorAddress address = 0;
    if (no_error(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object), error) &&
        define_imports(jit, print, error) &&
        no_error(LLVMOrcLLJITLookup(jit, &address, HOST_ENTRY_NAME), error)) {
        *entry = (HostEntry *)(uintptr_t)address;
        return (JitCode *)jit;
    }
    unload((JitCode *)jit);
    return NULL;
}

__attribute__((visibility("default")))
const HostPlugin npucc_llvm_plugin = {NPUCC_VERSION, emit, load, unload};
