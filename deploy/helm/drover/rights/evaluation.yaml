# LMEvalJobs, their Workloads in Kueue, and QualityGates.
cluster:
  - {apiGroups: [trustyai.opendatahub.io], resources: [lmevaljobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [trustyai.opendatahub.io], resources: [lmevaljobs/status], verbs: [patch]}
  - {apiGroups: [trustyai.opendatahub.io], resources: [lmevaljobs/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # To say that one which a job names is missing, before the job takes quota.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  # TrustyAI's operator keeps this one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [b7e9931f.trustyai.opendatahub.io]
    verbs: [list, watch]
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [drover.dev], resources: [qualitygates], verbs: [get, list, watch]}
  - {apiGroups: [drover.dev], resources: [qualitygates/status], verbs: [patch]}
  - {apiGroups: [drover.dev], resources: [qualitygates/finalizers], verbs: [update]}
  - {apiGroups: [llm-d.ai], resources: [inferencemodelrewrites], verbs: [list, watch, create, patch, delete]}
  # What a served model's name stands for.
  - {apiGroups: [inference.networking.x-k8s.io], resources: [inferencemodelrewrites], verbs: [list, watch]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [list, watch]}
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters], verbs: [list, watch]}
  - {apiGroups: [llmaz.io], resources: [openmodels], verbs: [list, watch]}
  - {apiGroups: [inference.llmaz.io], resources: [playgrounds, services], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drover-evaluation, drover-gates], verbs: [get, update]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [trustyai-service-operator-config, trustyai-dsc-config]
    verbs: [list, watch]
