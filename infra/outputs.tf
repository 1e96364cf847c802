output "webhook_url" {
  description = "Where GitHub should send `workflow_job` events."
  value       = local.webhook_url

  # Whoever registers the URL should find the function able to store events.
  depends_on = [aws_eks_access_entry.function, aws_lb_listener.webhook, aws_lb_target_group_attachment.webhook]
}

output "load_balancer" {
  description = "With `load_balancer`: its `dns_name` and `zone_id`, at which you point `hostname`."
  value       = one([for it in aws_lb.webhook : { dns_name = it.dns_name, zone_id = it.zone_id }])
}

output "kubernetes_group" {
  description = "The value for the chart's `functions.group`."
  value       = var.kubernetes_group
}

output "function_names" {
  description = "Lambda function names, keyed by `webhook`, `redrive` and `sweeper`."
  value       = { for key, function in aws_lambda_function.this : key => function.function_name }
}

output "role_arns" {
  description = "The functions' roles, with the same keys."
  value       = { for key, role in aws_iam_role.function : key => role.arn }
}

output "log_group_names" {
  description = "The functions' log groups, with the same keys."
  value       = { for key, group in aws_cloudwatch_log_group.function : key => group.name }
}

output "spool_queue_url" {
  description = "The queue in which events wait while the cluster is away."
  value       = aws_sqs_queue.spool.url
}

output "dead_letter_queue_url" {
  description = "The queue of events that could not be stored for a day."
  value       = aws_sqs_queue.dead_letters.url
}

output "alarm_arns" {
  description = "The CloudWatch alarms, keyed by what they watch."
  value       = { for key, alarm in aws_cloudwatch_metric_alarm.this : key => alarm.arn }
}
