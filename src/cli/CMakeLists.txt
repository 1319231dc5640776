drover_program(drover
  SOURCES
    main.cpp
  USES base cli11)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
