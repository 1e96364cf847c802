# Credentials and region come from the environment.
provider "aws" {}

module "startline" {
  source = "../.."

  cluster_name       = var.cluster_name
  package_dir        = var.package_dir
  webhook_secret_arn = var.webhook_secret_arn
  github_secret_arns = [var.github_secret_arn]

  webhook_concurrency = var.webhook_concurrency
}
