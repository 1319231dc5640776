# docs/install.md describes these values, and values.schema.json checks them.

image:
  # Where you pushed the image of `./dev package`. A released chart names its own.
  repository: ""
  # By default the chart's appVersion, and in a released chart its digest too.
  tag: ""
  # sha256:..., which outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For Drover's own pods, as [{name: NAME}].
imagePullSecrets: []

# Replaces the release's name in the names of objects.
fullnameOverride: ""

# The first two run in the router, and the others in the controller. One that is off has no rights.
components:
  gateway: true
  picker: true
  pools: true
  models: true
  adapters: true
  actuation: true
  evaluation: true
  capacity: false
  console: true

crds:
  # Installs those that are missing, and upgrades those that Drover installed.
  install: true
  # API groups whose own project will install them later, such as llmaz.io.
  skipGroups: []

logLevel: info

router:
  replicas: 2
  # How long a stopping replica still takes connections, while proxies learn that it is leaving.
  drainDelaySeconds: 10
  # How long its requests may then take: a wake of 10 minutes, and 10 more for the answer.
  drainTimeoutSeconds: 1200
  # Further flags of `drover run`, such as --flow-control.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Request bodies may take 1Gi (--max-buffered).
    limits: {memory: 1536Mi}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  # By default replicas prefer different nodes and zones.
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

controller:
  # Each component but pools and the console elects one of them.
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  topologySpreadConstraints: []
  # The job that installs CRDs takes these three too.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

# On OpenShift, which assigns them, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

gateway:
  # Namespaces whose models also answer without `namespace::` in front, or "*" for all.
  bareNames: [default]
  # A Secret in the release's namespace, one of whose keys clients must send.
  apiKeysSecret: ""
  # A kubernetes.io/tls Secret there, to serve HTTPS.
  tlsSecret: ""
  # Where evaluations and the console reach the gateway. By default its Service.
  url: ""
  # For the Ingress and the HTTPRoute. A request can be held for an hour while its model wakes.
  timeoutSeconds: 7200
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  ingress:
    enabled: false
    className: ""
    hosts: []
    tls: []
    annotations: {}
  httpRoute:
    enabled: false
    parentRefs: []
    hostnames: []
    annotations: {}

picker:
  # A kubernetes.io/tls Secret. By default the certificate is self-signed.
  tlsSecret: ""

models:
  # On each node. Empty means no cache.
  cacheDir: /var/cache/drover/models
  cacheSize: 100Gi

capacity:
  # Instance types and prices: --set-file capacity.catalog=catalog.json
  catalog: ""
  # Or a ConfigMap in the release's namespace, with the key catalog.json.
  catalogConfigMap: ""

evaluation:
  # An image with lm-evaluation-harness. By default the one that Drover pins.
  image: ""
  allowOnline: false
  allowCode: false

console:
  # A Secret with the key `token`. With it the console has a Service, and without it only loopback.
  tokenSecret: ""

networkPolicies:
  # In these namespaces, only Drover reaches pods that can be put to sleep or given adapters.
  namespaces: []
  # Those pods, by a name for each policy. Add your own, or set one to null.
  podSelectors:
    adapters:
      matchLabels: {drover.dev/lora: "true"}
    providers:
      matchExpressions: [{key: dual-pods.llm-d.ai/sleeping, operator: Exists}]
    bound:
      matchExpressions: [{key: dual-pods.llm-d.ai/dual, operator: Exists}]
  # NetworkPolicy peers that may reach `enginePorts` too, such as Envoy or Prometheus.
  allowFrom: []
  enginePorts: [8080]

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    namespace: ""
    labels: {grafana_dashboard: "1"}
