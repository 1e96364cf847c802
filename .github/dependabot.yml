version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      # Each of these families only builds when its crates move together.
      aws:
        patterns: ["aws-config", "aws-credential-types", "aws-sdk-*", "aws-sigv4", "aws-smithy-*"]
      kubernetes:
        patterns: ["kube*", "k8s-openapi", "schemars"]
      others:
        update-types: [minor, patch]

  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    groups:
      actions:
        patterns: ["*"]

  - package-ecosystem: docker
    directory: /
    schedule: {interval: weekly}

  - package-ecosystem: terraform
    directories: [/infra, /infra/examples/*]
    schedule: {interval: weekly}
