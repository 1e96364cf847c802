output "webhook_url" {
  description = "Where GitHub should send `workflow_job` events."
  value       = module.startline.webhook_url
}
