# Release files, and the tests of what is deployed. The root Makefile includes this.

# PROFILE=dev is quicker to build. Its files are large, and go to target/dist/dev.
PROFILE ?= release
DIST = $(if $(filter dev,$(PROFILE)),target/dist/dev,dist)
PACKAGE = python3 packaging/package.py --out $(DIST)
PROGRAMS = $(addprefix --bin startline-,agent webhook redrive sweeper history)
PROGRAM_OPTIONS = --programs $(if $(filter dev,$(PROFILE)),target/debug --any-glibc,target/release)
LAST_RELEASE = 7efe9c364807411225e33735f5a4cbf8664a73cf
LAST_DIST = target/release-$(LAST_RELEASE)
LAST_SOURCE = target/last-release
TERRAFORM_ENV = CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE=.tools/infra/terraformrc

.PHONY: package package-programs package-charts package-cli release lint-infra infra-docs
.PHONY: test-infra test-infra-apply test-infra-checks e2e

package: package-programs package-charts ## Build the Lambda zips, the image and the charts into dist/

package-programs:
	cargo build --locked --workspace --profile $(PROFILE) $(PROGRAMS)
	$(PACKAGE) $(PROGRAM_OPTIONS) zips image

package-charts:
	@$(TOOLS) cluster
	$(PACKAGE) charts

package-cli:
	cargo build --locked --workspace --profile $(PROFILE) --bin startline
	$(PACKAGE) $(PROGRAM_OPTIONS) cli

release: ## Push the image and the charts of the parts in dist/ to REGISTRY, and write dist/release/
	@$(TOOLS) cluster release
	python3 packaging/release.py "$$REGISTRY"

lint-infra:
	@$(TOOLS) infra lint
	$(TERRAFORM_ENV) terraform fmt -check -diff -recursive infra
	tflint --chdir infra --recursive --config "$(CURDIR)/infra/.tflint.hcl"
	python3 tests/infra/tables.py

infra-docs: ## Write the input and output tables of infra/README.md
	python3 tests/infra/tables.py --write

test-infra: lint-infra ## Test the packaging, and apply the Terraform module against moto
	@$(TOOLS) cluster lambda release registry
	@# Side by side, since the apply mostly waits.
	$(MAKE) --jobs=2 --output-sync test-infra-apply test-infra-checks PROFILE=dev

test-infra-apply:
	cargo build --locked --workspace $(PROGRAMS) --bin startline
	$(PACKAGE) $(PROGRAM_OPTIONS) --image localhost/startline zips terraform
	cargo test --locked --workspace --test infra -- --ignored --nocapture

test-infra-checks:
	python3 -m unittest discover --start-directory packaging
	tests/infra/validate.sh terraform
	tests/infra/validate.sh tofu

# Built once, by its own Makefile, from the repository's history.
$(LAST_DIST):
	@$(TOOLS) cluster
	mkdir -p $(LAST_SOURCE)
	git archive $(LAST_RELEASE) | tar -x -C $(LAST_SOURCE)
	ln -sfn "$(CURDIR)/.tools" $(LAST_SOURCE)/.tools
	$(MAKE) -C $(LAST_SOURCE) package PROFILE=dev TOOLS=true
	mv $(LAST_SOURCE)/target/dist/dev $@
	rm -rf $(LAST_SOURCE)

e2e: $(LAST_DIST) ## Run GitHub's runner in real pods on a real kubelet (needs root); ONLY=text picks steps
	@tests/e2e/node/prepare.sh
	@$(TOOLS) cluster lambda node runner
	$(MAKE) package
	python3 packaging/e2e_images.py target/dist/e2e
	cargo build --locked --workspace --bin startline-e2e --bin startline
	tests/e2e/node/isolate.sh target/debug/startline-e2e $(DIST) $(LAST_DIST) target/dist/e2e "$(ONLY)"
