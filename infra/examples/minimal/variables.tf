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
  description = "Folder with the Lambda zips, if they are not the module's own."
  type        = string
  default     = null
}

variable "webhook_concurrency" {
  description = "The most webhook calls at a time, which caps what a flood can cost. Set null in an account whose Lambda quota is under 200."
  type        = number
  default     = 100
}
