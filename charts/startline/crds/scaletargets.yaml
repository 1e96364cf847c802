# Generated from crates/cluster by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: scaletargets.startline.dev
spec:
  group: startline.dev
  names:
    categories:
    - startline
    kind: ScaleTarget
    plural: scaletargets
    singular: scaletarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.*.repository
      name: Repository
      type: string
    - jsonPath: .spec.*.name
      name: Job
      type: string
    - jsonPath: .spec['queued','gated','assigned','started'].labels
      name: Labels
      type: string
    - jsonPath: .spec.queued.at
      name: Queued
      type: date
    - jsonPath: .spec.*.runner
      name: Runner
      type: string
    - jsonPath: .spec.completed.conclusion
      name: Conclusion
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.*.workflow
      name: Workflow
      priority: 1
      type: string
    - jsonPath: .spec.gated.at
      name: Gated
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One GitHub Actions job's demand for a runner.
        properties:
          spec:
            description: >-
              One job's demand for a runner. The functions write it, and the agent deletes it
              in the end.
            properties:
              assigned:
                description: The job started on a named runner.
                nullable: true
                properties:
                  at:
                    description: When GitHub says that it happened.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  conclusion:
                    description: How the job ended.
                    nullable: true
                    type: string
                  enterprise:
                    description: The enterprise's slug, when the delivery named one.
                    nullable: true
                    type: string
                  labels:
                    default: []
                    description: The labels that the job asks for.
                    items:
                      type: string
                    type: array
                  name:
                    description: The job's name.
                    nullable: true
                    type: string
                  public:
                    description: The repository is public. Recorded only where a set refuses such jobs.
                    type: boolean
                  repository:
                    description: As `owner/name`.
                    type: string
                  runId:
                    description: The workflow run that the job belongs to.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runner:
                    description: The runner that took the job.
                    nullable: true
                    type: string
                  workflow:
                    description: The workflow's name.
                    nullable: true
                    type: string
                required:
                - repository
                type: object
                x-kubernetes-map-type: atomic
              completed:
                description: The job ended.
                nullable: true
                properties:
                  at:
                    description: When GitHub says that it happened.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  conclusion:
                    description: How the job ended.
                    nullable: true
                    type: string
                  enterprise:
                    description: The enterprise's slug, when the delivery named one.
                    nullable: true
                    type: string
                  labels:
                    default: []
                    description: The labels that the job asks for.
                    items:
                      type: string
                    type: array
                  name:
                    description: The job's name.
                    nullable: true
                    type: string
                  public:
                    description: The repository is public. Recorded only where a set refuses such jobs.
                    type: boolean
                  repository:
                    description: As `owner/name`.
                    type: string
                  runId:
                    description: The workflow run that the job belongs to.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runner:
                    description: The runner that took the job.
                    nullable: true
                    type: string
                  workflow:
                    description: The workflow's name.
                    nullable: true
                    type: string
                required:
                - repository
                type: object
                x-kubernetes-map-type: atomic
              gated:
                description: The job was held back, usually for an environment's approval.
                nullable: true
                properties:
                  at:
                    description: When GitHub says that it happened.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  conclusion:
                    description: How the job ended.
                    nullable: true
                    type: string
                  enterprise:
                    description: The enterprise's slug, when the delivery named one.
                    nullable: true
                    type: string
                  labels:
                    default: []
                    description: The labels that the job asks for.
                    items:
                      type: string
                    type: array
                  name:
                    description: The job's name.
                    nullable: true
                    type: string
                  public:
                    description: The repository is public. Recorded only where a set refuses such jobs.
                    type: boolean
                  repository:
                    description: As `owner/name`.
                    type: string
                  runId:
                    description: The workflow run that the job belongs to.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runner:
                    description: The runner that took the job.
                    nullable: true
                    type: string
                  workflow:
                    description: The workflow's name.
                    nullable: true
                    type: string
                required:
                - repository
                type: object
                x-kubernetes-map-type: atomic
              host:
                description: The GitHub host, such as `github.com`.
                type: string
              jobId:
                description: The job's id on that host.
                format: int64
                minimum: 0.0
                type: integer
              pod:
                description: The pod that ran the job. The agent writes this once the runner has ended.
                nullable: true
                properties:
                  busy:
                    description: From when its time counts as the job's, and no longer as idle.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  cause:
                    description: What cut the runner short, if anything did.
                    nullable: true
                    type: string
                  cpuMillis:
                    default: 0
                    description: What all of its containers requested, in thousandths of a core.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  created:
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  detail:
                    description: Kubernetes' own words for that.
                    nullable: true
                    type: string
                  ended:
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  measured:
                    description: What the job says that it used. It could lie, so this is only for advice.
                    nullable: true
                    properties:
                      cpuSeconds:
                        default: 0
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
                      peakMib:
                        default: 0
                        description: The most memory that the runner's container held, page cache included.
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
                      requestedMib:
                        default: 0
                        description: What that container requested.
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
                    type: object
                  memoryLimitMib:
                    description: Of the container that ran out of memory, or else of the runner's.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    nullable: true
                    type: integer
                  memoryMib:
                    default: 0
                    description: What all of its containers requested.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  name:
                    default: ""
                    description: The pod's name, which is its runner's.
                    type: string
                  node:
                    nullable: true
                    type: string
                  retry:
                    default: false
                    description: >-
                      Its node went, and its set has `spec.retry`, so the target stays for the
                      sweeper.
                    type: boolean
                  scheduled:
                    description: When it got its node.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  set:
                    default: ""
                    description: The ScaleSet that it belonged to.
                    type: string
                  started:
                    description: When the runner's container started.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              queued:
                description: The job was ready for a runner.
                nullable: true
                properties:
                  at:
                    description: When GitHub says that it happened.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  conclusion:
                    description: How the job ended.
                    nullable: true
                    type: string
                  enterprise:
                    description: The enterprise's slug, when the delivery named one.
                    nullable: true
                    type: string
                  labels:
                    default: []
                    description: The labels that the job asks for.
                    items:
                      type: string
                    type: array
                  name:
                    description: The job's name.
                    nullable: true
                    type: string
                  public:
                    description: The repository is public. Recorded only where a set refuses such jobs.
                    type: boolean
                  repository:
                    description: As `owner/name`.
                    type: string
                  runId:
                    description: The workflow run that the job belongs to.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runner:
                    description: The runner that took the job.
                    nullable: true
                    type: string
                  workflow:
                    description: The workflow's name.
                    nullable: true
                    type: string
                required:
                - repository
                type: object
                x-kubernetes-map-type: atomic
              reading:
                description: What GitHub answered when the sweeper last asked about the job.
                nullable: true
                properties:
                  at:
                    description: When the sweeper asked.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  status:
                    description: |-
                      The job's status, such as `queued` or `waiting`. After a comma may follow a sign that the
                      job is over, which a later reading has to confirm.
                    type: string
                required:
                - at
                - status
                type: object
                x-kubernetes-map-type: atomic
              rerun:
                description: What became of running a lost job again.
                nullable: true
                properties:
                  at:
                    description: When the sweeper found that.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  attempt:
                    description: The attempt of the run in which the job runs again.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    nullable: true
                    type: integer
                  message:
                    description: The same in words, with the reason.
                    type: string
                  state:
                    description: "`Waiting`, `Refused`, `Started` or `Skipped`."
                    type: string
                required:
                - at
                - message
                - state
                type: object
                x-kubernetes-map-type: atomic
              started:
                description: The job started, on a runner that GitHub did not name.
                nullable: true
                properties:
                  at:
                    description: When GitHub says that it happened.
                    format: date-time
                    not:
                      pattern: ^9999-12-(29|3)
                    nullable: true
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  conclusion:
                    description: How the job ended.
                    nullable: true
                    type: string
                  enterprise:
                    description: The enterprise's slug, when the delivery named one.
                    nullable: true
                    type: string
                  labels:
                    default: []
                    description: The labels that the job asks for.
                    items:
                      type: string
                    type: array
                  name:
                    description: The job's name.
                    nullable: true
                    type: string
                  public:
                    description: The repository is public. Recorded only where a set refuses such jobs.
                    type: boolean
                  repository:
                    description: As `owner/name`.
                    type: string
                  runId:
                    description: The workflow run that the job belongs to.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runner:
                    description: The runner that took the job.
                    nullable: true
                    type: string
                  workflow:
                    description: The workflow's name.
                    nullable: true
                    type: string
                required:
                - repository
                type: object
                x-kubernetes-map-type: atomic
            required:
            - host
            - jobId
            type: object
        required:
        - spec
        title: ScaleTarget
        type: object
    served: true
    storage: true
