# Two priorities for the pool of llama-cpp.yaml. A request asks for one with the header
#   x-llm-d-inference-objective: batch
apiVersion: llm-d.ai/v1alpha2
kind: InferenceObjective
metadata:
  name: interactive
spec:
  poolRef: {name: chat}
  priority: 10
---
apiVersion: llm-d.ai/v1alpha2
kind: InferenceObjective
metadata:
  name: batch
spec:
  poolRef: {name: chat}
  priority: -1 # Below 0, so it gets 429 while the pool is saturated.
