# Where GitHub calls the webhook: a Function URL, or else a load balancer.

locals {
  load_balancers = length(var.load_balancer[*])

  # AWS wants each range by its first address.
  source_cidrs = distinct([
    for cidr in flatten(var.load_balancer[*].source_cidrs) : cidrsubnet(trimspace(cidr), 0, 0)
  ])

  webhook_url = one(concat(
    aws_lambda_function_url.webhook[*].function_url,
    [for hostname in var.load_balancer[*].hostname : "https://${trim(lower(trimspace(hostname)), "./")}/"],
  ))
}

# GitHub cannot sign for AWS. The function checks GitHub's own signature instead.
resource "aws_lambda_function_url" "webhook" {
  count = 1 - local.load_balancers

  function_name      = aws_lambda_function.this["webhook"].function_name
  authorization_type = "NONE"
}

moved {
  from = aws_lambda_function_url.webhook
  to   = aws_lambda_function_url.webhook[0]
}

data "aws_subnet" "load_balancer" {
  count = local.load_balancers

  id = var.load_balancer.subnet_ids[0]
}

data "aws_service_principal" "load_balancer" {
  service_name = "elasticloadbalancing"
}

# It has no egress rule, since a function is invoked through Lambda's API.
resource "aws_security_group" "load_balancer" {
  count = local.load_balancers

  name_prefix = "${var.name}-webhook-"
  description = "Who may call the Startline webhook"
  vpc_id      = data.aws_subnet.load_balancer[0].vpc_id
  tags        = var.tags

  ingress {
    protocol         = "tcp"
    from_port        = 443
    to_port          = 443
    cidr_blocks      = [for cidr in local.source_cidrs : cidr if !strcontains(cidr, ":")]
    ipv6_cidr_blocks = [for cidr in local.source_cidrs : cidr if strcontains(cidr, ":")]
  }
}

resource "aws_lb" "webhook" {
  count = local.load_balancers

  # Its name may have neither an underscore nor the length of ours.
  name_prefix                = "hook-"
  internal                   = var.load_balancer.internal
  subnets                    = var.load_balancer.subnet_ids
  security_groups            = aws_security_group.load_balancer[*].id
  drop_invalid_header_fields = true
  tags                       = merge({ Name = "${var.name}-webhook" }, var.tags)
}

resource "aws_lb_listener" "webhook" {
  count = local.load_balancers

  load_balancer_arn = aws_lb.webhook[0].arn
  protocol          = "HTTPS"
  port              = 443
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  certificate_arn   = trimspace(var.load_balancer.certificate_arn)
  tags              = var.tags

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.webhook[0].arn
  }
}

resource "aws_lb_target_group" "webhook" {
  count = local.load_balancers

  name_prefix = "hook-"
  target_type = "lambda"
  tags        = merge({ Name = "${var.name}-webhook" }, var.tags)
}

resource "aws_lambda_permission" "load_balancer" {
  count = local.load_balancers

  statement_id  = "LoadBalancer"
  function_name = aws_lambda_function.this["webhook"].function_name
  action        = "lambda:InvokeFunction"
  principal     = data.aws_service_principal.load_balancer.name
  source_arn    = aws_lb_target_group.webhook[0].arn
}

resource "aws_lb_target_group_attachment" "webhook" {
  count = local.load_balancers

  target_group_arn = aws_lb_target_group.webhook[0].arn
  target_id        = aws_lambda_function.this["webhook"].arn

  # AWS refuses a function that the group may not invoke.
  depends_on = [aws_lambda_permission.load_balancer]
}
