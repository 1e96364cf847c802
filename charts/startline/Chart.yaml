apiVersion: v2
name: startline
description: Gives every queued GitHub Actions job a fresh runner pod, driven by webhooks
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [github-actions, runners, autoscaling]
annotations:
  licenses: Apache-2.0
