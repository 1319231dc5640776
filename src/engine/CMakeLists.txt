drover_library(engine
  USES kube
  SOURCES
    client.cpp control_paths.cpp dialect.cpp load.cpp models.cpp scraping.cpp
    activity.cpp lora.cpp lora_refusal.cpp lora_secrets.cpp peft.cpp
    gguf_files.cpp sleep.cpp)
