# Every field that ARC does not have.
githubConfigUrl: https://github.com/acme
githubConfigSecret: github
githubApiUrl: https://api.github.test
additionalGithubConfigSecrets: [second]
scaleDownDelay: 5m
schedules:
  - {timeZone: Europe/Berlin, start: "0 8 * * MON-FRI", end: "0 18 * * MON-FRI", minRunners: 5}
  - {timeZone: UTC, from: 2030-12-24, until: 2030-12-27, maxRunners: 0}
priority: -1
overflow: {to: on-demand, after: 3m}
repositories: {allow: [web-*], deny: [web-legacy]}
retry: {limit: 2, excludeWorkflows: [deploy*]}
headroom: {min: 1, max: 20, lead: 2m, nodesStay: 10m}
sizes:
  named:
    gpu: {cpu: 0.5, memory: 16Gi, resources: {nvidia.com/gpu: 1}, nodeSelector: {pool: gpu}, tolerations: [{operator: Exists}]}
  max: {cpu: 16, memory: 64Gi, disk: 100Gi}
caches:
  - {name: npm, path: /home/runner/.npm, size: 10Gi, mode: reuse, maxVolumes: 5, maxAge: 48h, attachTimeout: 1m}
  - {name: docker, path: /var/lib/docker, size: 50Gi, mode: snapshot, repositories: [acme/web], storageClassName: gp3, volumeSnapshotClassName: ebs}
suspend: true
waitForNetwork: {}
githubScaleSet: {name: builders}
containerMode:
  type: dind
  dind:
    image: registry.test/docker:dind
    resources: {limits: {memory: 8Gi}}
    registryMirror: https://mirror.test
    extraArgs: [--mtu=1400]
