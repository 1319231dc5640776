drover_test(engine USES engine SOURCES dialects_test.cpp doze_test.cpp lora_test.cpp peft_test.cpp)
