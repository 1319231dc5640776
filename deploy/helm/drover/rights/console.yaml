# The console changes nothing. Like every process of Drover's, it clears away dead routers' Leases.
cluster:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list]}
  - {apiGroups: [inference.llmaz.io], resources: [playgrounds, services], verbs: [list]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [list]}
  - {apiGroups: [model.aibrix.ai], resources: [modeladapters], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list]}
  - {apiGroups: [trustyai.opendatahub.io], resources: [lmevaljobs], verbs: [list]}
  - {apiGroups: [drover.dev], resources: [qualitygates], verbs: [list]}
home:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, delete]}
