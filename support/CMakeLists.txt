npucc_component(support m)
