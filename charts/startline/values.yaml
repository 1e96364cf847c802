# One release serves the ScaleSets of its own namespace, and those of its teams.

image:
  # Required. `docker build` builds the image; push it to your registry and name it here.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:... Used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For Startline's own pods. A runner's pull secrets go in its ScaleSet's template.
imagePullSecrets: []

# Where runner pods run. Default: the release's namespace. A separate one keeps
# GitHub credentials out of reach of jobs that may use the Kubernetes API.
runnerNamespace: ""
# Create that namespace. It stays after `helm uninstall`, since jobs may still run in it.
createRunnerNamespace: false
# The Pod Security level of the runner namespaces that the chart creates: restricted or baseline.
runnerPodSecurity: ""

# Teams: more namespaces to serve, which must exist. See docs/teams.md.
namespaces: []
# - name: team-a                              # holds its ScaleSets and credentials
#   runnerNamespace: team-a-jobs              # default: the same
#   createRunnerNamespace: true
#   githubScopes: [https://github.com/acme]   # the URLs, or those below them, that its sets may name
#   runnerGroups: [team-a]                    # the groups that its sets may name
#   githubApiUrls: []                         # with githubScopes: APIs that are not at the usual place
#   maxRunners: 50
#   editors: [{kind: Group, name: team-a-leads}]   # may write its ScaleSets
#   viewers: [{kind: Group, name: team-a}]         # may run `startline explain`

# Who may run `startline explain` in the release's own namespace, as the subjects of a RoleBinding.
viewers: []

# The most runner pods over all ScaleSets together. Default: only each set's own cap.
maxRunners: null

# Stop a set that would send its credential over plain http, unless it has `allowHttp`.
# Otherwise it only gets a warning.
requireTls: false

# Give each set a PodDisruptionBudget that keeps drains away from its running jobs.
runnerDisruptionBudgets: true

headroom:
  # Make the PriorityClass startline-headroom, which sets with spec.headroom need. A cluster has
  # one, so turn this on in only one of its installs.
  createPriorityClass: false

caches:
  # Let the agent manage VolumeSnapshots in the runner namespaces, for caches in the mode `snapshot`.
  snapshots: false

# Lets runners reach DNS and the internet, and nothing reach them. It covers every pod in a
# runner namespace of their own, and needs a network plugin that enforces such policies.
networkPolicy:
  enabled: false
  # Where your pods, nodes and API server are. The clouds' metadata addresses are always blocked.
  blockedCidrs: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7"]
  # The addresses in `kubectl get endpointslices kubernetes -n default`, and that Service's own.
  # They are blocked too, but for runners in a kubernetes container mode.
  apiServerCidrs: []
  dns:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
        # NodeLocal DNSCache.
        - ipBlock: {cidr: 169.254.20.10/32}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  # More egress rules, as for GitHub Enterprise Server, a proxy or a registry in your own network.
  extraEgress: []

crds:
  # Helm installs CRDs, but never upgrades them. This hook does, with a ClusterRole for these two
  # CRDs that exists only meanwhile. Argo CD and Flux need no hook.
  upgrade: false

# A tracing filter, such as `debug` or `info,startline_agent=debug`.
logLevel: info

agent:
  # One acts; the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    annotations: {}
  podAnnotations: {}
  timing:
    # How often runners are compared with GitHub's list.
    auditInterval: 1m
    # How long idle runners may pass over a job before it counts as stalled.
    stallAfter: 5m
    # How long an idle runner may be offline at GitHub before it is replaced.
    offlineAfter: 2m
    # How long a retiring runner has to stop by itself, and a deleted pod to go, before the agent steps in.
    exitWait: 5s
    # How long a pod that an earlier agent created may lack its runner config.
    configWait: 1m
    # How long a pod may keep running after its job completed.
    completedWait: 5m
    # How long a completed job is remembered, so that a late event cannot revive it.
    keepCompleted: 15m
    # How long a standby waits for a silent leader.
    leaseDuration: 15s

# Before `helm uninstall` removes the agent, a hook retires and deregisters idle
# runners. Busy ones finish their jobs.
drain:
  enabled: true
  # The hook gives up on GitHub after 150 s. Keep this above that, and below
  # Helm's --timeout, which is 5 minutes by default.
  deadlineSeconds: 240

functions:
  # The Kubernetes group of the Lambda functions: the Terraform module's
  # `kubernetes_group`. Set it to "" if you run none.
  group: startline-functions

# The webhook as a Deployment, for clusters that do not use Lambda.
webhook:
  enabled: false
  # The existing Secret that holds the webhook's secret.
  secret:
    name: ""
    key: webhook_secret
  # Secrets that are good for one organization each. With these, the one above may be left out.
  organizationSecrets: []
  # - {url: https://github.com/acme, name: acme-webhook, key: webhook_secret}
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  serviceAccount:
    annotations: {}
  podAnnotations: {}
  service:
    type: ClusterIP
    port: 80
    # Default: PreferDualStack, and for a LoadBalancer the cluster's first family alone.
    ipFamilyPolicy: ""
    annotations: {}
  ingress:
    enabled: false
    className: ""
    host: ""
    path: /
    # The Secret with the host's certificate. Leave empty if TLS ends elsewhere.
    tlsSecretName: ""
    annotations: {}

# The sweeper as a CronJob, for clusters that do not use Lambda. It finds the
# jobs whose deliveries were lost.
sweeper:
  enabled: false
  # Existing Secrets with GitHub credentials, one for each organization.
  githubSecrets: []
  schedule: "* * * * *"
  # The share of each credential's rate limit that the sweeper may spend.
  budgetPercent: 20
  deadlineSeconds: 300
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  serviceAccount:
    annotations: {}
  podAnnotations: {}

# Keeps a row for each job, for `startline jobs`, `usage` and `ui`. See docs/history.md.
history:
  enabled: false
  retentionDays: 90
  # What a core and a GiB that a pod requests cost you for an hour, in dollars.
  prices: {coreHour: 0.031611, gibHour: 0.004237}
  # Runners report each job's peak memory, for advice on sizes. That adds a last step to its log.
  measurePeaks: true
  # Who may use it, as the subjects of a RoleBinding. They see the jobs of every team.
  viewers: []
  # For SQLite. The claim stays after `helm uninstall`. A million jobs take about 0.3 GiB.
  volume:
    size: 10Gi
    storageClassName: ""
    existingClaim: ""
    # 0 where the platform chooses the group, as OpenShift does.
    fsGroup: 65532
  # For PostgreSQL in place of SQLite: an existing Secret with a postgres:// URL.
  database:
    secretName: ""
    secretKey: url
  # Give each install that shares a database a name of its own.
  cluster: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    annotations: {}
  podAnnotations: {}

# The agent always serves /metrics. See docs/metrics.md.
metrics:
  # These two need the Prometheus Operator. Give them the labels that it selects by.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    without: []
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# The rest applies to all of Startline's own pods, and not to runners.
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: a Deployment's replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
# These two meet the "restricted" Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
