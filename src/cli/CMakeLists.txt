drover_program(drover
  SOURCES
    crds.cpp
    main.cpp
    up.cpp
  USES api base cli11 local)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
