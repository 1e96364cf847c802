# Install this into a namespace that a `startline` release serves, once for each
# kind of runner. docs/scale-sets.md describes every value. The first part has the
# names and meanings of ARC's gha-runner-scale-set chart.

# Required: a repository, organization or enterprise.
githubConfigUrl: ""

# Required: the name of a Secret, which this chart never touches,
# githubConfigSecret: github
# or its content: a token,
# githubConfigSecret:
#   github_token: <token>
# or an App, whose key --set-file can read from its .pem file.
# githubConfigSecret:
#   github_app_id: 123456
#   github_app_private_key: <PEM>

# What `runs-on` names. Default: the release's name.
runnerScaleSetName: ""
# More labels for `runs-on`.
scaleSetLabels: []
# runnerGroup: Default

# minRunners: 0
# maxRunners: 100

# containerMode:
#   type: dind  # or kubernetes, kubernetes-novolume or none

# A PodTemplateSpec. The container named `runner` is the runner.
# template:
#   spec:
#     containers:
#       - name: runner
#         image: ghcr.io/actions/actions-runner:latest
#         resources:
#           requests: {cpu: "2", memory: 4Gi}
#           limits: {memory: 4Gi}

# proxy:
#   https: {url: "http://proxy.internal:3128", credentialSecretRef: proxy-auth}
#   noProxy: [.internal]

# githubServerTLS:
#   certificateFrom:
#     configMapKeyRef: {name: github-ca, key: ca.crt}
#   runnerMountPath: /usr/local/share/ca-certificates/

# For this chart's objects. Runner pods get the labels too.
labels: {}
annotations: {}
namespaceOverride: ""

# The rest is Startline's own.

# The name of the ScaleSet, and the start of the other objects' names. Default:
# runnerScaleSetName, followed by the release's name if another release has that.
# Argo CD and `helm template` cannot see other releases: with them, set this.
fullnameOverride: ""

# The `runnerNamespace` that the startline release gives this namespace.
# The runners' service account is created there.
runnerNamespace: ""

# Be a scale set at GitHub too, as with ARC, and listen there for jobs. The set then needs no
# webhook. Its `name` is runnerScaleSetName by default, and one of that name is adopted.
# githubScaleSet: {}

# Pods that meet the `restricted` Pod Security Standard. Jobs then have no sudo, and no dind.
# hardened: true

# githubApiUrl: https://api.github.com
# allowHttp: false
# additionalGithubConfigSecrets: [github-second-app]
# scaleDownDelay: 30s
# schedules:
#   - {timeZone: Europe/Berlin, start: "0 8 * * MON-FRI", end: "0 18 * * MON-FRI", minRunners: 5}
# priority: 0
# overflow: {to: on-demand, after: 2m}
# repositories: {allow: [web-*], deny: [web-legacy], denyPublic: true}
# retry: {limit: 1, excludeWorkflows: [deploy*]}
# headroom: {min: 0, max: 40}
# sizes:
#   named:
#     large: {cpu: 8, memory: 32Gi}
#   max: {cpu: 16, memory: 64Gi}
# caches:
#   - {name: npm, path: /home/runner/.npm, size: 10Gi, mode: reuse}
# suspend: false
# waitForNetwork: {timeout: 1m}
