drover_program(drover
  SOURCES
    crds.cpp
    drain.cpp
    flags.cpp
    main.cpp
    route.cpp
    router.cpp
    run.cpp
    up.cpp
  USES agents api cli11 discovery gateway local)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
