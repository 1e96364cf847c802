# The benchmark. The root Makefile includes this.

.PHONY: bench bench-long bench-programs

bench: bench-programs ## Measure release binaries beside a bare client; ONLY=name picks measures
	@target/release/startline-bench $(ONLY)

bench-long: bench-programs ## Run 20,000 jobs in a row, and show that memory and objects level off
	@target/release/startline-bench long

bench-programs:
	@$(TOOLS) cluster lambda postgres
	cargo build --locked --workspace --release --bin startline \
	  $(addprefix --bin startline-,agent webhook redrive sweeper history bench floor)
