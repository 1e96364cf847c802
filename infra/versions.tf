terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source = "hashicorp/aws"
      # A public Function URL needs two permissions. This version adds both.
      version = ">= 6.46"
    }
  }
}
