# LoRA adapters. Secrets are read by name, for downloads and for engines' API keys.
cluster:
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters], verbs: [list, watch, patch]}
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters/status], verbs: [patch]}
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover-adapters], verbs: [get, update]}
