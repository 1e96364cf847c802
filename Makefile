# Every target installs the pinned tools that it needs into .tools/.

.DEFAULT_GOAL := help
export PATH := $(CURDIR)/.tools/bin:$(PATH)
TOOLS := python3 scripts/tools.py
# Scenarios mostly wait, so more of them than there are cores can run at once.
TEST_THREADS ?= 6
RUNS ?= 10
QUICK_TEST := cargo test --locked --workspace --no-fail-fast --quiet
# The code that may not sleep. Chaos and the deletions of `make e2e` act at random times on purpose.
TEST_CODE = '*/tests/*.rs' tests/scenarios tests/e2e/src tests/bench/src/measures tests/harness/src/world \
  ':!tests/scenarios/crowds/chaos.rs' ':!tests/e2e/src/deletions.rs'
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

-include packaging/deploy.mk
-include tests/bench/bench.mk

.PHONY: help tools build check check-unit check-integration test test-rust flakes soak chaos demo up generate
.PHONY: lint lint-rust lint-dependencies lint-scripts lint-charts audit

help: ## List these targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  make %-12s %s\n", $$1, $$2 }'

tools: ## Install the tools that the Rust tests need
	@$(TOOLS) cluster lambda runner clock lint alerts postgres

build: ## Build every binary into target/debug
	cargo build --locked --workspace --bins

demo: build ## Play a small workflow on a local cluster, from delivery to pod to done
	@$(TOOLS) cluster lambda runner
	@target/debug/startline-demo play

up: build ## Leave the demo's cluster running, and print how to reach it; SAMPLES=1 adds a month of jobs
	@$(TOOLS) cluster lambda runner
	@target/debug/startline-demo up $(if $(filter-out 0 no false,$(SAMPLES)),--samples)

# The unit tests compute and the integration tests wait, so they run side by side.
check: ## Check the format, run clippy, and run the tests that need no cluster or tool
	@$(MAKE) --no-print-directory --jobs --keep-going --output-sync lint-rust check-unit check-integration

check-unit:
	$(QUICK_TEST) --lib --bins -- --test-threads=$(TEST_THREADS)

check-integration:
	tests=$$(python3 scripts/quick_tests.py) && $(QUICK_TEST) $$tests -- --test-threads=$(TEST_THREADS)

test: test-rust test-infra ## Run every test

test-rust: tools build ## Run the Rust tests; ONLY=text picks them by name
	cargo test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) $(ONLY)

flakes: tools build ## Run the scenarios RUNS times under load, and sum up the failures; ONLY=text
	cargo test --locked --workspace --test everyday --test crowds --no-run
	scripts/flakes.sh $(RUNS) cargo test --locked --workspace --test everyday --test crowds \
	  --no-fail-fast -- --test-threads=$(TEST_THREADS) $(ONLY)

soak: ## Simulate a million jobs with every kind of fault, on a virtual clock
	cargo build --locked --workspace --release --bin startline-simulation
	target/release/startline-simulation soak

chaos: tools build ## Run 2,000 jobs while processes are killed and deliveries dropped; SEED=n
	cargo test --locked --workspace --test crowds -- --ignored --nocapture chaos

lint: lint-rust lint-dependencies lint-scripts lint-charts lint-infra ## Run every linter

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	@if git --no-pager grep --untracked -nE '\bsleep(_until)?\(' -- $(TEST_CODE); then \
	  echo 'A test may not sleep: wait with `eventually` or `throughout`.' >&2; exit 1; fi

lint-dependencies:
	@$(TOOLS) deny
	cargo-deny --locked --workspace check --deny warnings bans licenses sources

audit: ## Look up the dependencies in the RustSec advisory database (needs the network)
	@$(TOOLS) deny
	cargo-deny --locked --workspace check advisories

lint-scripts: tools
	scripts/import_cycles.py crates/planner/src functions/sweeper/src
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
