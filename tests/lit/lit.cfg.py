"""RUN lines may use npucc, FileCheck, not, split-file, `exits STATUS COMMAND`, and the
substitutions below. Folders named Inputs hold no tests."""

import os
import platform

import lit.formats

config.name = "npucc"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".tile", ".npuir", ".npuasm", ".test"]
config.excludes = ["Inputs", "tools"]
config.test_source_root = os.path.join(config.source_dir, "tests", "lit")
config.test_exec_root = os.path.join(config.build_dir, "tests", "lit")

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(config.build_dir, "bin"),
        os.path.join(config.test_source_root, "tools"),
        config.llvm_tools,
        os.environ["PATH"],
    ]
)
config.substitutions += [
    ("%examples", os.path.join(config.source_dir, "examples")),
    ("%hard-cases", os.path.join(config.source_dir, "tests", "hard-cases")),
    ("%python", config.python),
    ("%cc", config.c_compiler),
]

config.available_features.add(platform.machine())
if config.sanitizers:
    config.available_features.add("sanitizers")
