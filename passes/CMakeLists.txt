npucc_component(passes npucc_ir m)
