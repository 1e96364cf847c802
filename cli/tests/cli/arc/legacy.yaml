apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata:
  name: build
  namespace: ci
spec:
  template:
    metadata:
      labels: {team: web}
    spec:
      organization: acme
      labels: [build]
      image: summerwind/actions-runner:latest
      githubAPICredentialsFrom:
        secretRef: {name: github}
      dockerMTU: 1400
      dockerRegistryMirror: https://mirror.example.com
      dockerdContainerResources:
        limits: {memory: 4Gi}
      dockerEnv:
        - {name: DOCKER_BUILDKIT, value: "1"}
      workDir: /work
      nodeSelector:
        kubernetes.io/arch: arm64
      resources:
        requests: {cpu: 500m}
      env:
        - {name: CI_POOL, value: build}
---
# Scales the deployment above.
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata:
  name: build-autoscaler
  namespace: ci
spec:
  scaleTargetRef: {name: build}
  minReplicas: 2
  maxReplicas: 30
  scaleDownDelaySecondsAfterScaleOut: 300
  metrics:
    - {type: PercentageRunnersBusy, scaleUpThreshold: "0.75"}
  scheduledOverrides:
    - startTime: "2030-12-24T00:00:00+01:00"
      endTime: "2030-12-26T23:59:59+01:00"
      minReplicas: 1
    - startTime: "2030-01-05T00:00:00+01:00"
      endTime: "2030-01-07T00:00:00+01:00"
      recurrenceRule: {frequency: Weekly}
      minReplicas: 0
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerSet
metadata:
  name: cached
  namespace: ci
spec:
  replicas: 3
  repository: acme/api
  ephemeral: false
  dockerEnabled: false
  serviceName: cached
  selector:
    matchLabels: {app: cached}
  template:
    spec:
      containers:
        - name: runner
          volumeMounts:
            - {name: cache, mountPath: /cache}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
