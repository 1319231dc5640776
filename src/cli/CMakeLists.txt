drover_library(flags USES cli11 net SOURCES flags.cpp) # drover-sim uses it too.

drover_program(drover
  SOURCES
    crds.cpp
    drain.cpp
    main.cpp
    route.cpp
    router.cpp
    run.cpp
    up.cpp
  USES agents api discovery flags gateway local)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
