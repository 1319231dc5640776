drover_library(api USES base kube SOURCES
  adapter_record.cpp
  attachments.cpp
  backend_runtime.cpp
  built_in.cpp
  crds.cpp
  dual_pods.cpp
  eval_report.cpp
  fma.cpp
  inference_pool.cpp
  karpenter.cpp
  lm_eval_job.cpp
  model_adapter.cpp
  node_fit.cpp
  open_model.cpp
  playground.cpp
  pod.cpp
  scheduling.cpp
  quality_gate.cpp
  scores.cpp
  crd_install.cpp)
set_source_files_properties(crd_install.cpp PROPERTIES
  COMPILE_DEFINITIONS DROVER_VERSION="${PROJECT_VERSION}")
