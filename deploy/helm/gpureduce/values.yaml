image:
  # Build the project's Dockerfile, push it, and name it here.
  repository: gpureduce
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# cuda: each replica asks for one GPU, and exits rather than serve without it. cpu: no GPU.
backend: cuda
# Ignored with autoscaling. On GPUs, a rollout without a gap in service needs at least 2.
replicas: 1

gpu:
  # The device plugin's name for a GPU, or for a MIG slice such as nvidia.com/mig-1g.10gb.
  resource: nvidia.com/gpu
  # For clusters where the NVIDIA runtime is not the default; usually "nvidia".
  runtimeClassName: ""
  kernelMode: persistent

# Each replica's CPU request, and the threads of the cpu backend. There is no CPU limit, because
# throttling would show as tail latency.
cpus: 2

# The server's flags of the same names. The container's memory request and limit follow from them.
# The state and the streams are below the server's own defaults, so that a pod fits a small node.
limits:
  maxQueueBytes: 128MiB
  maxStateBytes: 512MiB
  maxMessageBytes: 8MiB
  maxStreams: 64
  # Uploads and cached files: GPU memory with cuda, and part of the container's memory with cpu.
  # Empty means most of the GPU's memory with cuda, and 1GiB with cpu.
  maxDatasetBytes: ""

# Files that any replica serves as datasets.
data:
  # A PersistentVolumeClaim of this namespace, mounted read-only. Empty means no files.
  claimName: ""
  # The directory in it to serve. Empty means all of it.
  subPath: ""

# Buckets that any replica serves as datasets. With neither secretName nor roleArn, access is
# anonymous.
s3:
  # Each as NAME: s3://BUCKET/PREFIX.
  buckets: {}
  # Empty means us-east-1.
  region: ""
  # Such as https://s3.example.org. Empty means Amazon's.
  endpoint: ""
  # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secretName: ""
  # Or a role that trusts the pods' service account as a web identity.
  roleArn: ""
# An existing one. Empty means the namespace's default.
serviceAccountName: ""

# Where accumulators are kept. With neither of these they are off, so that no total is split among
# replicas or lost with a pod.
accumulators:
  # A Secret whose key `uri` holds a postgresql:// address. Any replica then serves any accumulator.
  secretName: ""
  # Or a PersistentVolumeClaim for a SQLite file. It is used only with one replica and no autoscaling.
  claimName: ""

# A Unix socket with shared memory, for clients on the same node. Either of the first two turns it on.
socket:
  # Your own containers, as Kubernetes writes them, to run in each pod with the server as their sidecar.
  # Each gets the socket, and GPUREDUCE_SERVER.
  containers: []
  # A directory on each node, where other pods find gpureduce.sock. User 65532 must be able to write
  # there. Each node then has at most one replica, and the pods need the privileged Pod Security level.
  hostPath: ""
  # It adds to the server's memory. A Python client takes up to 256MiB while it sends a large array.
  maxSharedBytes: 512MiB

# IPv4 or IPv6: the family of a pod's first address, which it listens on and advertises to clients.
ipFamily: IPv4

# After SIGTERM a replica reports not ready but serves for delaySeconds, while it leaves DNS, and
# then gives accepted jobs graceSeconds to finish. The pod's termination grace period covers both.
drain:
  delaySeconds: 5
  graceSeconds: 20

# Connections end at about this age. Clients then look the Service up again and find new replicas.
maxConnectionAgeSeconds: 300

log:
  format: json
  level: info

# Secrets are mounted as directories, so the server sees a renewed one without a restart.
tls:
  # A kubernetes.io/tls Secret, with tls.crt and tls.key. Empty means plaintext.
  secretName: ""
  # A Secret with ca.crt. Clients must then present a certificate that it signed.
  clientCaSecretName: ""
tokens:
  # A Secret whose key `tokens` holds the accepted bearer tokens, one a line.
  secretName: ""
callers:
  # A Secret whose key `callers` holds lines of NAME TOKEN, with `operator` as an optional third word.
  secretName: ""
  # What one caller may hold of the limits of the same names. Empty or 0 means all of it.
  maxDatasetBytes: ""
  maxStateBytes: ""
  maxStreams: 0

# More flags for the server, such as ["--progress-timeout=60s"].
extraArgs: []
# More variables for the server's container, as Kubernetes writes them: a name, and a value or a
# valueFrom. Flags win over GPUREDUCE_* variables, so these may not stand for one that the chart sets.
extraEnv: []

podAnnotations: {}
podLabels: {}
# Where the platform assigns IDs, as OpenShift does, set these to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
priorityClassName: ""
nodeSelector: {}
affinity: {}
# A pod that asks for a GPU also tolerates the taint named after gpu.resource.
tolerations: []

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the custom metrics that deploy/prometheus/adapter-values.yaml defines. Each target is a
# fraction, averaged over the replicas; 0 turns it off.
autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 4
  # The time that the engine has work. A resident kernel makes GPU utilisation meaningless.
  engineBusy: 0.7
  # The input that waits for the engine, over limits.maxQueueBytes.
  queueFill: 0

# Admits only these peers, and lets the server open no other connection. An empty list admits nobody.
networkPolicy:
  enabled: false
  # To the gRPC port. By default, the pods of this namespace.
  clients:
    - podSelector: {}
  # To the metrics port. By default, the pods of any namespace.
  scrapers:
    - namespaceSelector: {}
  # Egress rules, as Kubernetes writes them. PostgreSQL needs some for itself and for DNS.
  egress: []

# These two need the Prometheus Operator; `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
  intervalSeconds: 15
prometheusRule:
  enabled: false
  labels: {}
  # Replaces the number that ends an alert's expression, such as {GpureduceSlow: 0.05}.
  thresholds: {}
  # Names of alerts to leave out.
  disabled: []

# A ConfigMap for Grafana's dashboard sidecar. One release's copy shows every release.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
