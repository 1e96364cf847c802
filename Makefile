# Every target installs the pinned tools that it needs into .tools/.

.DEFAULT_GOAL := help
export PATH := $(CURDIR)/.tools/bin:$(PATH)
TOOLS := python3 scripts/tools.py
# Scenarios mostly wait, so more of them than there are cores can run at once.
TEST_THREADS ?= 6
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

-include packaging/deploy.mk
-include tests/bench/bench.mk

.PHONY: help tools build test test-rust soak chaos lint lint-rust lint-scripts lint-charts demo up generate

help: ## List these targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  make %-12s %s\n", $$1, $$2 }'

tools: ## Install the tools that the Rust tests need
	@$(TOOLS) cluster lambda runner lint alerts

build: ## Build every binary into target/debug
	cargo build --locked --workspace --bins

demo: build ## Play a small workflow on a local cluster, from delivery to pod to done
	@$(TOOLS) cluster lambda runner
	@target/debug/startline-demo play

up: build ## Leave the demo's cluster running, and print how to reach it
	@$(TOOLS) cluster lambda runner
	@target/debug/startline-demo up

test: test-rust test-infra ## Run every test

test-rust: tools build ## Run the Rust tests; ONLY=text picks them by name
	cargo test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) $(ONLY)

soak: ## Simulate a million jobs with every kind of fault, on a virtual clock
	cargo run --locked --release -p startline-simulation -- soak

chaos: tools build ## Run 2,000 jobs while processes are killed and deliveries dropped; SEED=n
	cargo test --locked --workspace --test crowds -- --ignored --nocapture chaos

lint: lint-rust lint-scripts lint-charts lint-infra ## Run every linter

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

lint-scripts: tools
	ruff check $(call sources,'*.py')
	ruff format --check $(call sources,'*.py')
	mypy --strict $(call sources,'*.py')
	shellcheck .ci/run $(call sources,'*.sh')
	actionlint

lint-charts: tools
	helm lint --strict charts/startline --set image.repository=localhost/startline
	helm lint --strict charts/startline-scale-set \
	  --set githubConfigUrl=https://github.com/acme --set githubConfigSecret=github

generate: ## Write the CRDs from the Rust types
	cargo run --locked -p startline-cluster --example crds
