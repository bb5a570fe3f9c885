PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --quiet
# The versions that the image ships are the ones that are tested.
INSTALL := $(UV) pip install --python $(BIN)/python --constraints deploy/constraints.txt
SOURCES := $(shell find app agents models -name '*.py')
# mypy and import-linter cannot follow an editable install, so they read links laid out as the wheel is.
TREE := .cache/installed-tree
PROGRAMS := prometheus promtool prometheus-node-exporter prometheus-alertmanager chromium \
	etcd kube-apiserver kubectl helm docker-compose actionlint bwrap

# Without bytecode, every process would spend seconds compiling its imports.
unexport PYTHONDONTWRITEBYTECODE

.DELETE_ON_ERROR:
.PHONY: help demo test lint programs chaos benchmark kafka generated pins uplot

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: .venv/.compiled ## Watch a simulated fleet, on an embedded broker
	@exec $(BIN)/offkilter demo $(ARGS)

# System tests spend much of their time waiting, so three processes suit two cores.
test: .venv/.test ## Run the linters and the tests, installing all they need
	$(MAKE) --jobs 3 --no-print-directory lint .venv/.compiled programs
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m 'not chaos' $(ARGS)

lint: .venv/.test ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@mkdir -p $(TREE)/offkilter
	@for part in app agents models app/offkilter/__init__.py; do ln -sf ../../../$$part $(TREE)/offkilter/; done
	$(BIN)/mypy
	PYTHONPATH=$(TREE) $(BIN)/lint-imports

chaos: .venv/.test .venv/.compiled ## Run the long tests that kill workers and brokers
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m chaos $(ARGS)

benchmark: .venv/.test .venv/.compiled ## Measure Offkilter and its peers; ARGS=--help lists the rows
	$(BIN)/python -m benchmarks $(ARGS)

kafka: ## Run Apache Kafka on localhost:9092 until Ctrl-C
	@exec $(PYTHON) -m deploy.kafka $(ARGS)

generated: .venv/.test ## Write the reference pages, the dashboards and the chart's schema from their sources
	$(BIN)/python -m docs.reference.build
	$(BIN)/python -m deploy.grafana.build
	$(BIN)/python -m deploy.chart.build

pins: $(BIN)/uv ## Pin the dependencies anew; ARGS=--upgrade takes the newest
	$(UV) pip compile pyproject.toml --extra test --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make pins' --output-file deploy/constraints.txt $(ARGS)

uplot: ## Take the chart library anew from npm; ARGS=1.6.32 names a release
	mkdir -p .cache
	tar -xzf ".cache/$$(npm pack --silent --pack-destination .cache uplot@$(or $(ARGS),latest))" -C .cache
	cd .cache/package && cp LICENSE dist/uPlot.iife.min.js dist/uPlot.min.css ../../app/charts/uplot/

programs: ## Install the outside programs that the tests run, such as Helm and Prometheus
	@$(PYTHON) -m deploy.programs $(PROGRAMS) >/dev/null

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml deploy/constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.test: .venv/.product
	$(INSTALL) --editable '.[test]'
	@touch $@

.venv/.compiled: .venv/.product $(SOURCES)
	$(BIN)/offkilter precompile
	@touch $@
