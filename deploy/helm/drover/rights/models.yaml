# llmaz's kinds, their workloads, and scaling to zero. The only pods that it deletes are sleepers.
cluster:
  - {apiGroups: [llmaz.io], resources: [openmodels], verbs: [get, list, watch, patch]}
  - {apiGroups: [llmaz.io], resources: [openmodels/status], verbs: [patch]}
  - {apiGroups: [inference.llmaz.io], resources: [backendruntimes, playgrounds], verbs: [get, list, watch, patch]}
  - {apiGroups: [inference.llmaz.io], resources: [services], verbs: [get, list, watch, create, patch]}
  - apiGroups: [inference.llmaz.io]
    resources: [backendruntimes/status, playgrounds/status, services/status]
    verbs: [patch]
  - {apiGroups: [inference.llmaz.io], resources: [playgrounds/finalizers, services/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [llmaz-global-config], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover-models], verbs: [get, update]}
