# As written for ARC: an App, Docker, a private image, and settings for ARC's own pods.
githubConfigUrl: "https://github.com/acme/"
githubConfigSecret:
  github_token: ""
  github_app_id: 12345678
  github_app_installation_id: "987654321"
  github_app_private_key: |
    first line
    second line
runnerScaleSetName: Linux_Docker
scaleSetLabels: [self-hosted, x64]
runnerGroup: "builders: all"
minRunners: 0
maxRunners: 1000000
labels:
  team: 1234567
  argocd.argoproj.io/instance: runners
annotations:
  owner: platform
containerMode:
  type: "dind"
proxy:
  http:
  https:
    url: http://proxy.test:3128
    credentialSecretRef: proxy-auth
  noProxy:
    - .internal
githubServerTLS:
  certificateFrom:
    configMapKeyRef:
      name: github-ca
      key: ca.pem
  runnerMountPath: /usr/local/share/ca-certificates/
template:
  metadata:
    annotations:
      karpenter.sh/do-not-disrupt: true
  spec:
    imagePullSecrets:
      - name: registry
    containers:
      - name: runner
        image: registry.test/runner:2.336.0
        command: ["/home/runner/run.sh"]
        env:
          - name: TEMPLATE_LIKE
            value: "{{ .Release.Name }}"
        resources:
          requests: {cpu: 2, memory: 4Gi}
        volumeMounts:
          - {name: cache, mountPath: /cache}
    volumes:
      - name: cache
        ephemeral:
          volumeClaimTemplate:
            spec:
              accessModes: [ReadWriteOnce]
              resources:
                requests: {storage: 20Gi}
listenerTemplate:
  spec:
    containers:
      - name: listener
controllerServiceAccount:
  namespace: arc-systems
  name: arc-gha-rs-controller
resourceMeta:
  githubConfigSecret:
    annotations:
      rotated-by: hand
  noPermissionServiceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/runner
  managerRole:
    labels:
      team: platform
