# Generated from crates/cluster by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: scalesets.startline.dev
spec:
  group: startline.dev
  names:
    categories:
    - startline
    kind: ScaleSet
    plural: scalesets
    singular: scaleset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.starting
      name: Starting
      type: integer
    - jsonPath: .status.idle
      name: Idle
      type: integer
    - jsonPath: .status.busy
      name: Busy
      type: integer
    - jsonPath: .spec.maxRunners
      name: Max
      type: integer
    - jsonPath: .status.conditions[?(@.status=='False')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.labels
      name: Labels
      priority: 1
      type: string
    - jsonPath: .spec.githubConfigUrl
      name: GitHub
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.status=='False')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A kind of GitHub Actions runner, of which every queued job gets a fresh one.
        properties:
          spec:
            description: "A kind of runner: whose jobs it takes, and the pod that each of them gets."
            properties:
              additionalGithubConfigSecrets:
                description: More Secrets of that form. Each credential adds its rate budget to the set's.
                items:
                  type: string
                maxItems: 16
                type: array
              allowHttp:
                description: >-
                  The credential may go to GitHub over plain `http`, where anyone on the way can
                  read it.
                type: boolean
              caches:
                description: Folders that earlier jobs have warmed. Every job of the set can read them.
                items:
                  properties:
                    attachTimeout:
                      description: "How long a pod may wait for its volume before one without it takes its place. Default: `2m`."
                      nullable: true
                      type: string
                    maxAge:
                      description: "The age at which a volume or a snapshot is deleted. Default: `168h`."
                      nullable: true
                      type: string
                    maxVolumes:
                      description: "The most volumes at once. Further pods get an empty folder. Default: 20."
                      format: int32
                      maximum: 2147483647
                      minimum: 1.0
                      nullable: true
                      type: integer
                    mode:
                      description: |-
                        Who can write it. With `snapshot`, the default branches of `repositories`. With `reuse`, any
                        job of the set but a fork's.
                      type: string
                    name:
                      description: Up to 30 letters, digits and dashes.
                      type: string
                    path:
                      description: >-
                        The folder in the runner's container. With dind, `/var/lib/docker` is the
                        daemon's.
                      maxLength: 1024
                      type: string
                    repositories:
                      description: "For `snapshot`: each as `owner/name`."
                      items:
                        type: string
                      maxItems: 100
                      type: array
                    size:
                      description: Of each volume, such as `20Gi`.
                      x-kubernetes-preserve-unknown-fields: true
                    storageClassName:
                      description: "Default: the cluster's default class."
                      nullable: true
                      type: string
                    volumeSnapshotClassName:
                      description: "For `snapshot`. Default: the driver's default class."
                      nullable: true
                      type: string
                  required:
                  - mode
                  - name
                  - path
                  - size
                  type: object
                maxItems: 8
                type: array
              containerMode:
                description: "How jobs get containers of their own. Default: they cannot."
                nullable: true
                properties:
                  dind:
                    description: "For `dind`: the Docker daemon's container."
                    nullable: true
                    properties:
                      extraArgs:
                        description: More flags for dockerd, such as `--mtu=1400`.
                        items:
                          type: string
                        type: array
                      image:
                        description: "Default: `docker:dind`."
                        nullable: true
                        type: string
                      registryMirror:
                        description: A mirror of Docker Hub, such as `https://mirror.internal`.
                        nullable: true
                        type: string
                      resources:
                        description: >-
                          Requests and limits of the daemon. On cgroup v2, the containers that a job
                          starts are outside them.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  kubernetesModeWorkVolumeClaim:
                    description: |-
                      For `kubernetes`: the PersistentVolumeClaimSpec of each pod's work folder.
                      Default: 10Gi of the default storage class.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    default: ""
                    description: "`dind`, `kubernetes` (or `k8s`) or `kubernetes-novolume`."
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be dind, kubernetes or kubernetes-novolume
                      rule: >-
                        self.matches('(?i)^[[:space:]]*(dind|(kubernetes|k8s)(-novolume)?)?[[:space:]]*$')
                type: object
              githubApiUrl:
                description: GitHub's REST API, where it is not at the usual place for that host.
                maxLength: 512
                nullable: true
                type: string
              githubConfigSecret:
                description: |-
                  The Secret in this namespace with `github_token`, or with `github_app_id`,
                  `github_app_private_key` and optionally `github_app_installation_id`.
                maxLength: 253
                minLength: 1
                type: string
              githubConfigUrl:
                description: The repository, organization or enterprise, such as `https://github.com/acme`.
                maxLength: 512
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: >-
                    must name an organization, repository or enterprise, like
                    https://github.com/acme
                  rule: self.matches('[^/]/+[^/]') && !self.matches('://[^/]*/*$')
              githubScaleSet:
                description: >-
                  Be a scale set at GitHub too, and listen there for jobs. The set then needs no
                  webhook.
                nullable: true
                properties:
                  name:
                    description: |-
                      Its name at GitHub, which is one more label. One of that name in the runner group is
                      adopted. Default: the ScaleSet's name.
                    maxLength: 255
                    nullable: true
                    type: string
                type: object
              githubServerTLS:
                description: A private CA for GitHub's certificate.
                nullable: true
                properties:
                  certificateFrom:
                    description: Where the CA's PEM is.
                    properties:
                      configMapKeyRef:
                        description: A ConfigMap in this namespace, and the key in it.
                        properties:
                          key:
                            type: string
                          name:
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  runnerMountPath:
                    description: >-
                      The folder in which runners get the CA too, such as
                      `/usr/local/share/ca-certificates/`.
                    nullable: true
                    type: string
                required:
                - certificateFrom
                type: object
              hardened:
                description: >-
                  Make pods that meet the `restricted` Pod Security Standard. Jobs then have no
                  sudo.
                type: boolean
              headroom:
                description: "Keep nodes ready with placeholder pods, which runners push aside. Default: none."
                nullable: true
                properties:
                  lead:
                    description: |-
                      How long before an expected job its placeholder is made: the time that a node and the image
                      take. Default: `90s`.
                    nullable: true
                    type: string
                  max:
                    description: "The most, with those for the jobs that running workflows are expected to add. Default: `min`."
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    nullable: true
                    type: integer
                  min:
                    description: "Placeholders that are always there. Default: 0."
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    nullable: true
                    type: integer
                  nodesStay:
                    description: |-
                      How long your node autoscaler keeps an empty node. For that long, a place that a pod has left
                      needs no placeholder. Set it only if the nodes are this set's alone. Default: `0s`.
                    nullable: true
                    type: string
                type: object
              labels:
                description: The runners' labels. A job matches when all of its `runs-on` labels are here.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: "a label cannot hold a comma: give each its own list item"
                  rule: self.all(label, !label.contains(','))
              maxRunners:
                description: "The most pods at once; further jobs wait their turn. Default: no cap."
                format: int32
                maximum: 2147483647
                minimum: 0.0
                nullable: true
                type: integer
              minRunners:
                description: "Idle runners kept ready. Default: 0."
                format: int32
                maximum: 2147483647
                minimum: 0.0
                nullable: true
                type: integer
              overflow:
                description: >-
                  Another set that starts runners for the jobs that this one has no room or nodes
                  for.
                nullable: true
                properties:
                  after:
                    description: "How long a pod may be unschedulable before its job overflows. Default: `2m`."
                    nullable: true
                    type: string
                  to:
                    description: The name of a ScaleSet in this namespace. It takes only jobs that it matches.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - to
                type: object
              priority:
                description: |-
                  Among matching sets the highest gets the job, and it goes first under the install's cap.
                  Default: 0.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                nullable: true
                type: integer
              proxy:
                description: The proxy through which the agent and the runners reach GitHub.
                nullable: true
                properties:
                  http:
                    description: The proxy for `http://` URLs.
                    nullable: true
                    properties:
                      credentialSecretRef:
                        description: A Secret in this namespace with `username` and `password`.
                        nullable: true
                        type: string
                      url:
                        description: Such as `http://proxy.internal:3128`.
                        type: string
                    required:
                    - url
                    type: object
                  https:
                    description: The proxy for `https://` URLs.
                    nullable: true
                    properties:
                      credentialSecretRef:
                        description: A Secret in this namespace with `username` and `password`.
                        nullable: true
                        type: string
                      url:
                        description: Such as `http://proxy.internal:3128`.
                        type: string
                    required:
                    - url
                    type: object
                  noProxy:
                    description: Hosts, domains and address ranges that are reached directly.
                    items:
                      type: string
                    type: array
                type: object
              repositories:
                description: |-
                  Which repositories' jobs start runners. GitHub may still hand an idle runner any job of its
                  group, so this is not access control.
                nullable: true
                properties:
                  allow:
                    description: Only these repositories' jobs start runners. Empty allows all.
                    items:
                      type: string
                    type: array
                  deny:
                    description: These repositories' jobs start no runners, even if allowed.
                    items:
                      type: string
                    type: array
                  denyPublic:
                    description: |-
                      Public repositories' jobs start no runners, and one that GitHub hands to a runner all the
                      same is stopped before its first step.
                    type: boolean
                type: object
              retry:
                description: "Have the sweeper run a job again whose node was reclaimed or lost. Default: off."
                nullable: true
                properties:
                  excludeWorkflows:
                    description: >-
                      Workflows that are never run again, by name or file, such as `deploy*` or
                      `release.yml`.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 100
                    type: array
                  limit:
                    description: "How often one job of a run may be run again. Default: 1."
                    format: int64
                    maximum: 10.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              runnerGroup:
                description: "The runner group, by name. Default: `Default`."
                maxLength: 256
                nullable: true
                type: string
              scaleDownDelay:
                description: "How long a surplus runner may stay, such as `5m`. Default: `30s`."
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, like 30s or 5m
                  rule: self.matches('^ *(0|[0-9].*[A-Za-z])\\s*$')
              schedules:
                description: Times with other bounds. Where they overlap, the first in the list counts.
                items:
                  properties:
                    end:
                      description: When it ends each time, in the same form.
                      nullable: true
                      type: string
                    from:
                      description: "It does not count before this: `2030-12-24`, `2030-12-24T18:00`, or with an offset."
                      nullable: true
                      type: string
                    maxRunners:
                      description: "The most pods meanwhile. Default: the set's."
                      format: int32
                      maximum: 2147483647
                      minimum: 0.0
                      nullable: true
                      type: integer
                    minRunners:
                      description: "Idle runners kept ready meanwhile. Default: the set's."
                      format: int32
                      maximum: 2147483647
                      minimum: 0.0
                      nullable: true
                      type: integer
                    start:
                      description: "When it begins each time, as five cron fields: `0 8 * * MON-FRI`."
                      nullable: true
                      type: string
                    timeZone:
                      description: Such as `Europe/Berlin` or `UTC`, or a fixed offset such as `+09:00`.
                      type: string
                    until:
                      description: >-
                        It no longer counts from this moment on. A date alone means the start of that
                        day.
                      nullable: true
                      type: string
                  required:
                  - timeZone
                  type: object
                maxItems: 64
                type: array
              sizes:
                description: >-
                  Let a job choose its pod with a label such as `linux/large`. It needs the
                  webhook.
                nullable: true
                properties:
                  max:
                    description: |-
                      The most that a label such as `linux/cpu=8/memory=32Gi` may ask for. It can set only what is
                      given here.
                    nullable: true
                    properties:
                      cpu:
                        description: Cores, such as `8` or `500m`.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage, such as `100Gi`.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Such as `32Gi`.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  named:
                    additionalProperties:
                      description: What the runner's container requests, and is limited to.
                      properties:
                        cpu:
                          description: Cores, such as `8` or `500m`.
                          x-kubernetes-preserve-unknown-fields: true
                        disk:
                          description: Ephemeral storage, such as `100Gi`.
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Such as `32Gi`.
                          x-kubernetes-preserve-unknown-fields: true
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Added to the template's, whose values it replaces.
                          type: object
                        resources:
                          additionalProperties:
                            description: Text or a number. Kubernetes' own type for that would refuse `0.5`.
                            x-kubernetes-preserve-unknown-fields: true
                          description: "Extended resources, such as `nvidia.com/gpu: 1`."
                          type: object
                        tolerations:
                          description: Added to the template's.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    description: >-
                      By the name that follows one of the set's labels, as `large` does in
                      `linux/large`.
                    maxProperties: 100
                    type: object
                type: object
              suspend:
                description: Start no runners and retire the idle ones. Running jobs finish.
                type: boolean
              template:
                description: A PodTemplateSpec. The container named `runner` is the runner.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              waitForNetwork:
                description: >-
                  Start the runner only once the network answers, for meshes whose sidecar comes
                  up late.
                nullable: true
                properties:
                  timeout:
                    description: "After this long the runner starts all the same. Default: `1m`."
                    nullable: true
                    type: string
                  url:
                    description: "What must answer with a status below 500. Default: GitHub's API."
                    nullable: true
                    type: string
                type: object
            required:
            - githubConfigSecret
            - githubConfigUrl
            - labels
            type: object
            x-kubernetes-validations:
            - message: minRunners must not be above maxRunners
              rule: "!has(self.minRunners) || !has(self.maxRunners) || self.minRunners <= self.maxRunners"
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              busy:
                default: 0
                description: Runners that have taken a job.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              busyFor:
                additionalProperties:
                  format: int32
                  maximum: 2147483647
                  minimum: 0.0
                  type: integer
                description: >-
                  How many of the busy runners GitHub gave to other sets' jobs, by the name of
                  that set.
                type: object
              caches:
                description: What each cache has, until the last of it is deleted.
                items:
                  properties:
                    free:
                      default: 0
                      description: Volumes that wait for a pod.
                      format: int32
                      maximum: 2147483647
                      minimum: 0.0
                      type: integer
                    inUse:
                      default: 0
                      description: Volumes that a pod has, or has just had.
                      format: int32
                      maximum: 2147483647
                      minimum: 0.0
                      type: integer
                    name:
                      default: ""
                      type: string
                    snapshots:
                      default: 0
                      format: int32
                      maximum: 2147483647
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              conditions:
                default: []
                description: "`Ready`, `Scaling`, and warnings. A false one names the cause and the fix."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              githubScaleSet:
                description: What the listener knows. Only with `spec.githubScaleSet`.
                nullable: true
                properties:
                  atCapacity:
                    default: false
                    description: >-
                      The scale set has as many jobs as `maxRunners`, so GitHub need not tell of
                      further ones.
                    type: boolean
                  id:
                    description: GitHub's id of the scale set.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  session:
                    description: >-
                      The id of the last message session, which a new leader ends. It is no
                      credential.
                    nullable: true
                    type: string
                  webhookHeard:
                    description: >-
                      The hour in which the webhook last told of one of the set's jobs, for up to a
                      day.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              groupRepositories:
                description: |-
                  The repositories that its runner group admits, or `*`. Only in a namespace that is limited
                  to runner groups, which hears of no other repository's jobs.
                items:
                  type: string
                nullable: true
                type: array
              headroom:
                description: Its placeholders, and the runs that they are for. Only with `spec.headroom`.
                nullable: true
                properties:
                  held:
                    default: 0
                    description: Placeholders that run, so that their node has the image.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Placeholders that wait for a node or for the image.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  runs:
                    default: []
                    description: The runs that expect the most jobs.
                    items:
                      properties:
                        jobs:
                          default: 0
                          format: int32
                          maximum: 2147483647
                          minimum: 0.0
                          type: integer
                        repository:
                          default: ""
                          type: string
                        runId:
                          default: 0
                          format: int64
                          minimum: 0.0
                          type: integer
                        size:
                          default: ""
                          description: Empty for the template's own.
                          type: string
                        workflow:
                          default: ""
                          type: string
                      type: object
                    type: array
                  wanted:
                    default: 0
                    description: "`min` and the expected jobs, within `max` and `maxRunners`."
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              idle:
                default: 0
                description: Runners that are free for a job.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              idleTime:
                description: Running totals of the time for which its pods had a node and no job.
                nullable: true
                properties:
                  cpuMilliSeconds:
                    default: 0
                    description: Those seconds times the pods' CPU requests, in thousandths of a core.
                    format: int64
                    type: integer
                  memoryMibSeconds:
                    default: 0
                    description: Those seconds times the pods' memory requests.
                    format: int64
                    type: integer
                  podSeconds:
                    default: 0
                    format: int64
                    type: integer
                  until:
                    description: Up to when they are counted.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              key:
                description: >-
                  The idempotency key, which is also the `startline.dev/key` label of the set's
                  pods.
                nullable: true
                type: string
              keySince:
                description: >-
                  Since when the set has had that key. Of two teams' sets for a job, the earlier
                  one gets it.
                format: date-time
                nullable: true
                type: string
              movedTo:
                description: |-
                  The new URL of a repository that was renamed or transferred, while GitHub redirects to it.
                  Jobs under that name count as this set's.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              retiring:
                default: 0
                description: Pods without a job that are being deleted.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              runners:
                default: 0
                description: "Live pods: starting, idle, busy and retiring together."
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              stalled:
                default: 0
                description: Those of them that idle, online runners have passed over.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              starting:
                default: 0
                description: Pods whose runner does not run yet.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
              waiting:
                default: 0
                description: Jobs that need a runner.
                format: int32
                maximum: 2147483647
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ScaleSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
