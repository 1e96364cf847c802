data "aws_service_principal" "events" {
  service_name = "events"
}

resource "aws_cloudwatch_event_rule" "sweep" {
  name                = "${var.name}-sweep"
  description         = "Runs Startline's sweeper"
  schedule_expression = "rate(1 minute)"
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "sweep" {
  rule      = aws_cloudwatch_event_rule.sweep.name
  target_id = "sweeper"
  arn       = aws_lambda_function.this["sweeper"].arn
}

resource "aws_lambda_permission" "sweep" {
  statement_id  = "Schedule"
  function_name = aws_lambda_function.this["sweeper"].function_name
  action        = "lambda:InvokeFunction"
  principal     = data.aws_service_principal.events.name
  source_arn    = aws_cloudwatch_event_rule.sweep.arn
}

# The next pass is the retry. Lambda's own would overlap it.
resource "aws_lambda_function_event_invoke_config" "sweep" {
  function_name                = aws_lambda_function.this["sweeper"].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}
