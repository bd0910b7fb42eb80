find_package(OpenMP REQUIRED COMPONENTS C)
npucc_find_library(JANSSON jansson libjansson-dev)

npucc_component(runtime npucc_ir OpenMP::OpenMP_C PkgConfig::JANSSON)
