---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "small-runner"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/instance: acme
    app.kubernetes.io/name: startline-scale-set
  annotations:
    helm.sh/resource-policy: keep
---
apiVersion: v1
kind: Secret
metadata:
  name: "small-github"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/instance: acme
    app.kubernetes.io/name: startline-scale-set
data:
  github_token: "dA=="
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "small-runner"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/instance: acme
    app.kubernetes.io/name: startline-scale-set
  annotations:
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "small-runner"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/instance: acme
    app.kubernetes.io/name: startline-scale-set
  annotations:
    helm.sh/resource-policy: keep
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "small-runner"}
subjects:
  - kind: ServiceAccount
    name: "small-runner"
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: startline.dev/v1alpha1
kind: ScaleSet
metadata:
  name: "small"
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/instance: acme
    app.kubernetes.io/name: startline-scale-set
spec:
  containerMode:
    type: kubernetes
  githubConfigSecret: small-github
  githubConfigUrl: https://github.com/acme
  labels:
  - small
  template:
    spec:
      serviceAccountName: small-runner
