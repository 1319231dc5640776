# The gateway and the picker. They write nothing but Leases.
cluster:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [list, watch]}
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [list, watch]
  - apiGroups: [inference.networking.x-k8s.io]
    resources: [inferencepools, inferencemodels]
    verbs: [list, watch]
  - apiGroups: [gateway.inference.networking.x-k8s.io]
    resources: [llmserverpools, llmservices]
    verbs: [list, watch]
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters], verbs: [list, watch]}
home:
  # A replica's Lease has a random name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover-model-names], verbs: [get, update]}
