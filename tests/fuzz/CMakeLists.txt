set(parsers actuation adapters capacity config console dataset driver evaluation gateway launcher llama
  loader local offline overview picker replay serve sidecar workload)
list(TRANSFORM parsers PREPEND drover_)
add_library(drover_fuzz_targets STATIC
  files.cpp heads.cpp models.cpp output.cpp target.cpp tenants.cpp text.cpp wire.cpp others.cpp)
target_link_libraries(drover_fuzz_targets PUBLIC drover_common ${parsers})
target_precompile_headers(drover_fuzz_targets REUSE_FROM drover_test_pch)

drover_test(parsers USES fuzz_targets SOURCES mutation_test.cpp)

# It finds its way only under the preset `fuzz`.
add_executable(drover-fuzz main.cpp)
file(GLOB libfuzzer "$ENV{CONDA_PREFIX}/lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main-x86_64.a")
target_link_libraries(drover-fuzz PRIVATE drover_fuzz_targets ${libfuzzer})
target_link_options(drover-fuzz PRIVATE LINKER:--wrap=__sanitizer_cov_trace_pc)
