# Scores the model of playground.yaml on three sums, and needs no permission.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sums
data:
  sums.csv: |
    prompt,answer
    What is 2+3? Give only the number.,5
    What is 10+7? Give only the number.,17
    What is 21+21? Give only the number.,42
---
apiVersion: trustyai.opendatahub.io/v1alpha1
kind: LMEvalJob
metadata:
  name: sums
  # labels: {kueue.x-k8s.io/queue-name: evals} # Waits for quota in Kueue.
  annotations:
    drover.dev/datasets: sums
    drover.dev/timeout: 30m
spec:
  model: local-chat-completions
  modelArgs:
    - {name: model, value: qwen} # With no base_url, it is reached through the gateway.
  taskList:
    taskNames: [sums]
