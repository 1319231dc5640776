# Dual pods. It creates their token, and reads Secrets by name to keep them out of quoted logs.
cluster:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gpu-map], verbs: [list, watch]}
  - apiGroups: [fma.llm-d.ai]
    resources: [inferenceserverconfigs, launcherconfigs, launcherpopulationpolicies]
    verbs: [get, list, watch]
  - apiGroups: [fma.llm-d.ai]
    resources: [inferenceserverconfigs/status, launcherconfigs/status, launcherpopulationpolicies/status]
    verbs: [patch]
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover-actuation], verbs: [get, update]}
