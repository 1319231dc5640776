# The status of objectives and rewrites, and the Services of pickers.
cluster:
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [get, list, watch]}
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [list, watch]
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
    resources: [inferenceobjectives/status, inferencemodelrewrites/status]
    verbs: [patch]
  - apiGroups: [inference.networking.x-k8s.io]
    resources: [inferencepools, inferencemodels]
    verbs: [get, list, watch]
  - {apiGroups: [inference.networking.x-k8s.io], resources: [inferencemodels/status], verbs: [patch]}
  - apiGroups: [gateway.inference.networking.x-k8s.io]
    resources: [llmserverpools, llmservices]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, delete]}
