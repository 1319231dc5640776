apiVersion: v2
name: drover
description: Serves language models on Kubernetes, with routing, adapters, sleep, capacity and evaluation
type: application
# Both follow the project's version in CMakeLists.txt.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [llm, inference, gateway, lora, gpu]
