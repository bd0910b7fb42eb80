npucc_component(ir npucc_support)
