githubConfigUrl: https://github.com/acme
githubConfigSecret: github
containerMode:
  type: kubernetes-novolume
  kubernetesModeWorkVolumeClaim:
  kubernetesModeServiceAccount:
    annotations:
