drover_library(flags USES cli11 net SOURCES flags.cpp) # drover-sim uses it too.

drover_program(drover
  SOURCES
    crds.cpp
    drain.cpp
    llama.cpp
    main.cpp
    replay.cpp
    up.cpp
    cluster_link.cpp
    epp.cpp
    epp_flags.cpp
    fixed_pool.cpp
    gateway_flags.cpp
    picker_flags.cpp
    route.cpp
    router.cpp
    routing_flags.cpp
    run.cpp
    sidecar.cpp
    capacity_flags.cpp
    install.cpp
    load.cpp
    model_flags.cpp
    plan.cpp
    serve.cpp
    requester.cpp
    launcher.cpp
    driver.cpp
    actuation_flags.cpp
    evaluation_flags.cpp
    console_flags.cpp
    cluster_flags.cpp
    eval.cpp
    uninstall.cpp
    command_tree.cpp
    completion.cpp
    explain.cpp
    reference.cpp
    status.cpp
    view_flags.cpp
    spare_memory.cpp
  USES
    actuation adapters agents capacity config console driver eval evaluation flags gate gateway launcher llama loader local models offline picker pools
    overview replay requester serve sidecar uninstall)
set_source_files_properties(main.cpp router.cpp PROPERTIES
  COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
