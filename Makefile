PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The folder of public evaluation data: see docs/benchmarks.md.
DATA ?= data

.PHONY: install demo test check lock docs browser vendor typescript adk alerts faults crashes stored packaging compose clusters chaos bench

install: $(VENV)/.server

demo: install
	$(BIN)/mnemolog up --detach
	$(BIN)/mnemolog demo

test: $(VENV)/.dev
	$(BIN)/pytest tests/unit tests/integration

check: $(VENV)/.dev build/package
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/package $(BIN)/lint-imports

# mypy and import-linter cannot follow the package's map of folders, so they get the same tree as links.
FOLDERS := $(shell sed -n 's/^"mnemolog\.[a-z_]*" = "\(.*\)"$$/\1/p' pyproject.toml)
build/package: pyproject.toml
	rm -rf $@ && mkdir -p $@/mnemolog
	ln -s $(addprefix ../../../,$(wildcard src/mnemolog/*.*) $(FOLDERS)) $@/mnemolog

faults: $(VENV)/.dev
	$(BIN)/pytest tests/faults

# The part of `faults` that CI runs.
crashes: $(VENV)/.dev
	$(BIN)/pytest -m "not not_in_ci" tests/faults/test_erasure_crashes.py tests/faults/test_recovery.py

# These two need git, and the first needs the repository's history.
stored: $(VENV)/.dev
	$(BIN)/pytest tests/stored

packaging: $(VENV)/.dev
	$(BIN)/pytest tests/packaging

# Installs docker-compose from conda-forge into the cache. It needs no Docker.
compose: $(VENV)/.dev
	$(BIN)/pytest tests/compose

clusters: $(VENV)/.dev
	$(BIN)/pytest tests/clusters

chaos: $(VENV)/.dev
	$(BIN)/pytest -s -x tests/chaos

# Needs uv and micromamba, and no running stack.
bench: install
	$(BIN)/python -m benchmarks.peers $(DATA) --plot docs/images/peers.svg
	$(BIN)/python -m benchmarks.clients $(DATA)
	$(BIN)/python -m benchmarks.flood $(DATA)
	$(BIN)/python -m benchmarks.users $(DATA) --plot docs/images/users.svg
	$(BIN)/python -m benchmarks.healing
	$(BIN)/python -m benchmarks.load $(DATA)

# Needs Chromium and Node.js.
NODE_MODULES := tests/browser/node_modules
browser: $(VENV)/.dev $(NODE_MODULES)
	$(NODE_MODULES)/.bin/eslint --config tests/browser/eslint.config.js service/console
	$(MAKE) --silent vendor VENDOR=build/vendor && diff -rq build/vendor $(VENDOR)
	$(BIN)/pytest tests/browser

# Copies the locked Preact and htm into the console. A browser cannot resolve the bare name "preact".
VENDOR := service/console/vendor
vendor: $(NODE_MODULES)
	mkdir -p $(VENDOR)
	sed '/sourceMappingURL/d' $</preact/dist/preact.module.js > $(VENDOR)/preact.js
	sed '/sourceMappingURL/d; s|from"preact"|from"./preact.js"|' $</preact/hooks/dist/hooks.module.js > $(VENDOR)/hooks.js
	cp $</htm/dist/htm.module.js $(VENDOR)/htm.js
	for name in preact htm; do cp $</$$name/LICENSE $(VENDOR)/$$name.LICENSE; done

$(NODE_MODULES): tests/browser/package-lock.json
	cd tests/browser && npm ci --loglevel=error
	@touch $@

# Needs Node.js.
typescript: $(VENV)/.dev
	cd clients/typescript && npm ci --loglevel=error && npm run --silent check
	$(BIN)/python -m tests.with_stack npm --prefix clients/typescript test

# Google ADK needs older versions of OpenTelemetry and websockets than the others, so it is installed apart.
ADK := build/adk
adk: $(VENV)/.dev build/package
	$(MAKE) VENV=$(ADK) $(ADK)/.adk
	MYPYPATH=build/package $(BIN)/mypy --config-file= --strict --python-executable $(ADK)/bin/python \
		--follow-imports=silent --cache-dir $(ADK)/mypy -m mnemolog.producers.frameworks.google_adk
	$(BIN)/python -m tests.with_stack $(ADK)/bin/pytest tests/adk

# Needs promtool.
alerts:
	promtool check config infra/monitoring/prometheus.yml
	promtool test rules tests/alerts/firing.yml

docs: $(VENV)/.server
	$(BIN)/python -m mnemolog.cli.reference

# Needs uv.
lock:
	uv pip compile -q pyproject.toml --extra server $(LOCKING) -o requirements/server.txt
	uv pip compile -q pyproject.toml $(DEV_EXTRAS) -c requirements/server.txt $(LOCKING) -o requirements/dev.txt
	uv pip compile -q pyproject.toml --extra s3 --extra otel -c requirements/dev.txt $(LOCKING) -o requirements/extras.txt
	printf 'pytest\npytest-timeout\n' | uv pip compile -q pyproject.toml - --extra adk $(LOCKING) -o requirements/adk.txt
DEV_EXTRAS := $(addprefix --extra=,server langgraph openai-agents s3 otel dev)
LOCKING := --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

$(BIN)/python:
	@$(PYTHON) requirements/check_platform.py
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --require-hashes --no-deps -r $<
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps -e .
	@touch $@
