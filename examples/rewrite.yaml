# A second name for the model of llama-cpp.yaml. Answers carry the name that the client sent.
apiVersion: llm-d.ai/v1alpha2
kind: InferenceModelRewrite
metadata:
  name: assistant
spec:
  poolRef: {name: chat}
  rules:
    - matches:
        - model: {value: assistant}
      targets:
        - {modelRewrite: chat, weight: 9}
        # To try an adapter or a newer model on a tenth of the requests:
        # - {modelRewrite: chat-v2, weight: 1}
