# drover epp --config-file examples/picker-config.yaml --endpoints 127.0.0.1:8000,127.0.0.1:8001
#
# llm-d's default scorers, with a bound on how far a popular prefix can load one endpoint, a
# fallback for the proxy to retry on, and queues that take turns between tenants.
apiVersion: llm-d.ai/v1alpha1
kind: EndpointPickerConfig
featureGates:
  - flowControl
plugins:
  - type: load-bound-filter # Drover's own.
  - type: queue-scorer
  - type: kv-cache-utilization-scorer
  - type: prefix-cache-scorer
  - type: max-score-picker
    parameters:
      maxNumOfEndpoints: 2
  - type: round-robin-fairness-policy
schedulingProfiles:
  - name: default
    plugins:
      - pluginRef: load-bound-filter
      - pluginRef: queue-scorer
        weight: 2
      - pluginRef: kv-cache-utilization-scorer
        weight: 2
      - pluginRef: prefix-cache-scorer
        weight: 3
      - pluginRef: max-score-picker
flowControl:
  maxRequests: 2000
  defaultRequestTTL: 30s
  defaultPriorityBand:
    fairnessPolicyRef: round-robin-fairness-policy
