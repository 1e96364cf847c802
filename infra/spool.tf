# Events wait here while the cluster cannot be written.
resource "aws_sqs_queue" "spool" {
  name                       = "${var.name}-spool"
  message_retention_seconds  = 4 * 24 * 3600
  visibility_timeout_seconds = 6 * local.functions.redrive.timeout_seconds
  sqs_managed_sse_enabled    = true
  tags                       = var.tags

  lifecycle {
    # The next resource owns it.
    ignore_changes = [redrive_policy]
  }
}

resource "aws_sqs_queue_redrive_policy" "spool" {
  queue_url = aws_sqs_queue.spool.url

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters.arn
    # Tries for 25 hours, which outlasts the 24 that GitHub lets a job wait.
    maxReceiveCount = 1000
  })
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${var.name}-dead-letters"
  message_retention_seconds = 14 * 24 * 3600
  sqs_managed_sse_enabled   = true
  tags                      = var.tags
}

resource "aws_lambda_event_source_mapping" "redrive" {
  event_source_arn        = aws_sqs_queue.spool.arn
  function_name           = aws_lambda_function.this["redrive"].arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = var.tags

  # A backlog must not flatten an API server that has just come back.
  scaling_config {
    maximum_concurrency = 5
  }
}
