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
