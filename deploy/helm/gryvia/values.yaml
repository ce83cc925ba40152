image:
  repository: gryvia
  # The chart's appVersion if empty. To pin a digest, write 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry-login}].
imagePullSecrets: []

# The namespaces whose jobs are served. They must exist. Empty serves all.
namespaces: []
clusterDomain: cluster.local

crds:
  # Install and upgrade the CRDs. An uninstall leaves them, and so all jobs and usage records.
  install: true
policies:
  # The admission policies that keep users from editing their way past a quota.
  enabled: true
credentials:
  # Make the passwords and the certificate, and keep them through upgrades. Keeping them takes a
  # look at the cluster, which `helm template` and Argo CD do not allow: there, set this to false.
  generate: true

events:
  retentionHours: 168
  # In Mi, Gi or Ti. The oldest events go first.
  retentionSize: 1Gi

fairShare:
  # After how long GPU time counts half towards a team's place in line.
  halfLifeHours: 24
  # A job of one GPU or less takes its turn as if its team had used this many times less.
  singleGpuBoost: 100

preemption:
  # How long an attempt is safe from it.
  minRunSeconds: 600

reservations:
  # How long a job that needs several nodes waits before it gets one.
  gangAfterSeconds: 60
  # How long any other job waits, while no job of its shape starts.
  afterSeconds: 86400

budgets:
  # How much run time a job without a timeout commits against a blocking budget.
  horizonHours: 1

# What `network: rdma` grants each pod of a job.
rdma:
  # The device plugin's resource, such as rdma/hca.
  resource: ""
  capability: IPC_LOCK

# HAMi's resource names, for `gpuShare`. A count named nvidia.com/gpu is recognised as well.
hami:
  count: nvidia.com/vgpu
  cores: nvidia.com/gpucores
  memory: nvidia.com/gpumem
  memoryPercent: nvidia.com/gpumem-percentage

# For all five services. Each one's own section may override any of these.
services:
  # One leads, and the others stand by.
  replicas: 1
  logLevel: INFO
  # How long a standby waits for a silent leader.
  leaseSeconds: 15
  # How often a service checks its view of the jobs against Kubernetes.
  rebuildSeconds: 300
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {cpu: "1", memory: 512Mi}
  # Variables other than Gryvia's own settings, as in a container's `env`.
  extraEnv: []

aiOperator:
  # Honour GryviaCheckpointGuards. If false, the checkpoint-guard is not deployed.
  checkpointGuard: true
  # Enforce budgets that say `block` or `hold`. If false, they only report.
  admissionGate: false
  # How long a pod may find its planned node taken before the gang is placed again.
  unschedulableSeconds: 15
  # How long a missing image, Secret or volume may keep an attempt's GPUs idle.
  startFailureSeconds: 60
  # How long a gang may take to start for any other reason.
  startTimeoutSeconds: 300
  # How long it may take while an image is being pulled.
  imagePullSeconds: 3600
  # How long a node may be silent before an unguarded job leaves it.
  nodeLossSeconds: 50
  # How long a failed job counts against its node.
  nodeFaultSeconds: 3600
  # How long a new durable subscription has to acknowledge an event, and may go without a pull.
  subscriptionAckSeconds: 30
  subscriptionExpiryHours: 336
  # It and the priority-controller hold every pod of the cluster in memory.
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 2Gi}
priorityController:
  resources:
    limits: {memory: 2Gi}
quotaOperator: {}
checkpointGuard: {}
costMeter:
  # How often the usage records of running pods are brought up to date.
  meterSeconds: 60
  # How long changed records wait to be copied out of their namespace.
  backupSeconds: 300
  # How long a record is kept by job, before it is rolled up.
  recordDays: 35

# Runs PyTorchJobs and DDPJobs that are applied to the cluster, each as a GryviaAIJob.
jobAdapter:
  enabled: false
  # Whoever has the role gryvia-user may create these kinds. Leave out one whose own operator runs.
  kinds: [PyTorchJob, DDPJob]
  # Install a small CRD for each of them that the cluster lacks.
  installCrds: true
  # Leave a kind alone while a Deployment looks like its own operator.
  standAside: true

# Hands jobs that name a LocalQueue to Kueue, which you install yourself: docs/operators/kueue.md.
kueue:
  enabled: false

# Lets jobs run in other Gryvia clusters, each of which a GryviaColony names.
colonies:
  enabled: false
  # The Secrets of this namespace that hold their kubeconfigs. The ai-operator may read no other.
  secrets: [gryvia-colonies]
  # How often each is checked, and how often at most a job's logs are copied from it.
  pollSeconds: 3

autoscaling:
  # The pools that your autoscaler can add nodes to: docs/operators/autoscaling.md.
  pools: []
  # How long a job waits for room before it asks one.
  askAfterSeconds: 10
  # The pause after a request came to nothing. It doubles, up to 30 times this.
  retrySeconds: 60
  # For the pods that stand in for a waiting job. It needs `sh` and `sleep`.
  placeholderImage: busybox:1.37

# The web console for a team, each member with their own rights in Kubernetes.
console:
  enabled: false
  # Where browsers find it, such as https://gryvia.example.com. Lead that to the Service
  # gryvia-console. Without it, the console answers only through `kubectl port-forward`.
  url: ""
  # Who may connect to it, as a NetworkPolicy's `from`: your ingress controller or proxy.
  from: []
  # Viewers bring their Kubernetes tokens, unless a proxy names them and the console impersonates.
  proxy:
    # A Secret whose key `secret`, of 32 characters or more, the proxy sends to prove itself.
    existingSecret: ""
    userHeader: X-Forwarded-User
    groupsHeader: X-Forwarded-Groups
    # Whom the console may impersonate. ["*"] is any user, the cluster's administrators included.
    users: []
    # The groups that it may claim for them.
    groups: []
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {cpu: "1", memory: 1Gi}

checkpoints:
  # How often a running trainer's step is written to its job's status.
  progressSeconds: 30

nats:
  # How many servers hold each event: 1 or 3. A change starts a new, empty stream.
  replicas: 1
  # Your own servers, such as [tls://nats.example.com:4222]. The chart then runs none.
  externalServers: []
  # How laptops reach NATS, such as tls://bus.example.com:4222. Without it, the CLI outside the
  # cluster works through the Kubernetes API.
  busUrl: ""
  tls:
    enabled: true
    # A Secret with tls.crt and tls.key, in place of the generated certificate.
    existingSecret: ""
    # The PEM of the CA behind a certificate that the chart does not make. If empty, it is the
    # Secret's ca.crt or, for your own servers, the system's trust store.
    ca: ""
    # More host names and addresses for the generated certificate. busUrl's is in it already.
    extraNames: []
  service:
    type: ClusterIP
    annotations: {}
    loadBalancerSourceRanges: []
    # Kubernetes picks one if 0.
    nodePort: 0
  persistence:
    # If false, the stream is lost with the pod, and refilled from the jobs that still exist.
    enabled: true
    # In Mi, Gi or Ti; at least twice events.retentionSize.
    size: 5Gi
    # The cluster's default if empty.
    storageClass: ""
  image:
    repository: nats
    tag: 2.11-alpine
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: "2", memory: 1Gi}
  # The sidecar that turns credentials into NATS accounts.
  keeper:
    resources:
      requests: {cpu: 10m, memory: 128Mi}
      limits: {cpu: "1", memory: 256Mi}

# For every pod. NATS may have its own nats.nodeSelector, nats.tolerations and nats.affinity.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Set each to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

networkPolicy:
  enabled: true
  # Who may read the services' metrics, as a NetworkPolicy's `from`. Empty allows nobody.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Who may connect to NATS besides the services. Empty allows everyone, in the cluster and outside.
  busFrom: []
  # A policy cannot name the API server, only its port: `kubectl get endpointslice kubernetes`.
  # The colonies' ports must be among these too.
  apiServerPorts: [443, 6443, 8443, 16443]

monitoring:
  # Where `gryvia profile` and `gryvia health gpu` find DCGM's metrics, as users' machines reach
  # it, and its CA as PEM if that is private. Every user may read both, so no password goes here.
  prometheus:
    url: ""
    ca: ""
  # These two need the Prometheus Operator. Their labels are for your Prometheus's selectors.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
