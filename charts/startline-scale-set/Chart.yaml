apiVersion: v2
name: startline-scale-set
description: One Startline ScaleSet, from the values of ARC's gha-runner-scale-set chart
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [github-actions, runners, autoscaling]
annotations:
  licenses: Apache-2.0
