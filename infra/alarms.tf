locals {
  # Each alarm fires once its metric is above `limit` for `minutes` in a row.
  # One failed sweep or redrive is made up for by the next; a failed delivery is not.
  patience_minutes = { webhook = 1, redrive = 5, sweeper = 5 }

  function_alarms = merge([
    for function, minutes in local.patience_minutes : {
      "${function}-errors" = {
        description = "The ${function} function fails or times out. Its log group says why."
        namespace   = "AWS/Lambda"
        metric      = "Errors"
        dimensions  = { FunctionName = aws_lambda_function.this[function].function_name }
        statistic   = "Sum"
        limit       = 0
        minutes     = minutes
      }
      "${function}-throttles" = {
        description = "Lambda refuses to run the ${function} function. Raise its concurrency or the account's."
        namespace   = "AWS/Lambda"
        metric      = "Throttles"
        dimensions  = { FunctionName = aws_lambda_function.this[function].function_name }
        statistic   = "Sum"
        limit       = 0
        minutes     = minutes
      }
    }
  ]...)

  delivery_alarms = {
    # To Lambda, a 503 is a successful invocation.
    webhook-failed = {
      description = "The webhook answers 503, so jobs wait for the sweeper. GitHub's delivery log shows the cause."
      namespace   = "Startline"
      metric      = "Failed"
      dimensions  = { FunctionName = aws_lambda_function.this["webhook"].function_name }
      statistic   = "Sum"
      limit       = 0
      minutes     = 1
    }
    spool-age = {
      description = "Events have waited for the cluster for over 5 minutes. The redrive function's log says why."
      namespace   = "AWS/SQS"
      metric      = "ApproximateAgeOfOldestMessage"
      dimensions  = { QueueName = aws_sqs_queue.spool.name }
      statistic   = "Maximum"
      limit       = 300
      minutes     = 1
    }
    # SQS leaves a message that has failed three times out of the age. It is in flight between tries.
    spool-stuck = {
      description = "Spooled events have failed to be stored for 10 minutes. The redrive function's log says why."
      namespace   = "AWS/SQS"
      metric      = "ApproximateNumberOfMessagesNotVisible"
      dimensions  = { QueueName = aws_sqs_queue.spool.name }
      statistic   = "Maximum"
      limit       = 0
      minutes     = 10
    }
    dead-letters = {
      description = "Events could not be stored for a day. Fix the cause, then redrive or purge the queue."
      namespace   = "AWS/SQS"
      metric      = "ApproximateNumberOfMessagesVisible"
      dimensions  = { QueueName = aws_sqs_queue.dead_letters.name }
      statistic   = "Maximum"
      limit       = 0
      minutes     = 1
    }
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = merge(local.function_alarms, local.delivery_alarms)

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.limit
  period              = 60
  evaluation_periods  = each.value.minutes
  treat_missing_data  = "notBreaching"
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = var.tags
}
