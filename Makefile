PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
WEB := $(BIN)/python -m deploy.lab.web
SIDE_BY_SIDE := --no-print-directory --jobs 2

.PHONY: demo lab-demo lab-pipeline lab-borrowing chaos examples gpu-check vllm-check web web-if-possible chromium screenshots test test-web test-slow lint lint-python lint-web format fuzz fuzz-api bench contracts baseline lock setup

demo: web-if-possible ## Fine-tune, serve and call a model on this machine
	$(BIN)/crossdock demo

lab-demo: web-if-possible ## The same across a real Slurm, Kubernetes and S3 (Debian, as root)
	$(BIN)/python -m deploy.lab.demo

lab-pipeline: $(READY) ## The whole round as a pipeline, on the same labs
	$(BIN)/python -m deploy.lab.pipeline

lab-borrowing: $(READY) ## On the same labs: a fine-tune is preempted on Slurm and finishes on Kubernetes
	$(BIN)/python -m deploy.lab.borrowing

chaos: $(READY) ## On the same labs: work under faults, then a check that nothing was lost; SEED=1 TASKS=1000 ARGS=--help
	$(BIN)/python -m deploy.lab.chaos --seed $(or $(SEED),1) --tasks $(or $(TASKS),1000) $(ARGS)

examples: $(READY) ## Run and check the training examples on two cores; NAMES=qlora picks some
	$(BIN)/python -m deploy.lab.examples $(NAMES)

gpu-check: $(READY) ## On one real GPU: the fine-tune, sampling, running out of memory, and two replicas; ARGS=--help
	$(BIN)/python -m deploy.lab.gpu_check $(ARGS)

vllm-check: $(READY) ## Serve a model and two adapters with a real vLLM, on the CPU
	$(BIN)/pytest -s tests/engines/vllm_check.py

web: $(READY) ## Build the web UI into the gateway's package, if web/ has changed
	$(WEB) build

web-if-possible: $(READY)
	$(WEB) build --if-possible

chromium: $(READY)
	$(BIN)/python -m deploy.lab.browser

screenshots: chromium web ## A picture of every page with real data, light and dark, in screenshots/
	$(BIN)/python -m tests.web.tour screenshots

test-web: $(READY)
	$(WEB) test

test: $(READY)
	$(MAKE) $(SIDE_BY_SIDE) chromium web test-web
	$(PYTEST) -m "not slow"

test-slow: chromium web
	$(PYTEST) -m slow

lint: $(READY)
	$(MAKE) $(SIDE_BY_SIDE) lint-python lint-web

lint-web: $(READY)
	$(WEB) lint

lint-python: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run deploy/lab/*.sh deploy/helm/*.sh deploy/helm/crossdock/*/*.sh deploy/compose/*.sh deploy/packaging/*.sh

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(WEB) format

fuzz: $(READY) ## Fuzz each parser with Atheris; ARGS="--seconds 600 setup" picks the time and the targets
	nice $(BIN)/python -m tests.fuzz $(ARGS)

fuzz-api: $(READY) ## Schemathesis and known bad values on every route, with no network; ARGS=--help
	nice $(BIN)/python -m tests.api.generated --examples 50 $(ARGS)

bench: web ## Measure, and rewrite the figures in docs/benchmarks.md
	$(BIN)/python -m benchmarks

contracts: $(READY) ## Rewrite the OpenAPI, AsyncAPI and JSON Schema files in proto/, and the event catalogue
	$(BIN)/python -m proto.generate

baseline: contracts ## For a release: promise today's contracts to their consumers
	$(BIN)/python -m contract_tools.baseline

lock: $(READY)
	$(BIN)/uv pip compile --quiet pyproject.toml --extra server --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements-dev.txt

setup: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirements requirements-dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@
