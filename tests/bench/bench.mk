# The benchmark. The root Makefile includes this.

.PHONY: bench bench-wait bench-long bench-programs

bench: bench-programs ## Measure release binaries beside a bare client; ONLY=name picks measures
	@target/release/startline-bench $(ONLY)

bench-wait: ## Simulate the wait for nodes and its cost, with headroom and with fixed pools
	cargo build --locked --workspace --release --bin startline-simulation
	@target/release/startline-simulation waits

bench-long: bench-programs ## Run 20,000 jobs in a row, and show that memory and objects level off
	@target/release/startline-bench long

bench-programs:
	@$(TOOLS) cluster lambda postgres
	cargo build --locked --workspace --release --bin startline \
	  $(addprefix --bin startline-,agent webhook redrive sweeper history bench floor)
