variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

variable "webhook_secret_arn" {
  description = "Secrets Manager secret with the webhook's secret."
  type        = string
}

variable "github_secret_arn" {
  description = "Secrets Manager secret with the GitHub credential, as a JSON object."
  type        = string
}

variable "package_dir" {
  description = "Folder with the Lambda zips."
  type        = string
  default     = "../../../dist"
}
