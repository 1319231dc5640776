drover_program(drover
  SOURCES
    main.cpp
    up.cpp
  USES base cli11 local)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
