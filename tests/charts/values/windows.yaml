githubConfigUrl: https://github.com/acme
githubConfigSecret: github
template:
  spec:
    os: {name: windows}
    containers:
      - name: runner
        image: registry.test/windows-runner:2.336.0
        command: [cmd.exe, /c, 'C:\runner\run.cmd']
