# Needs only Python 3.11 or later, and make. Each target installs what it needs, at the versions in
# uv.lock, into .venv and .tools. ARGS goes on to pytest or the benchmarks: make test ARGS="-k shell"

# One before 3.15 is preferred, since `when` conditions need it.
IF_BELOW = -c 'import sys; (3, 11) <= sys.version_info < (3, int(sys.argv[1])) and print(sys.executable)'
ifndef PYTHON
PYTHON := $(shell for minor in 15 99; do for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name $(IF_BELOW) $$minor 2>/dev/null | grep . && break 2; done; done)
endif
ifeq ($(PYTHON),)
$(error hookbus needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python)
endif

OWN_UV := .tools/bin/uv
UV := $(OWN_UV)
BIN := .venv/bin
SYNC := UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --frozen --inexact --quiet $(if $(wildcard $(BIN)/python),,--python "$(PYTHON)")
PYTEST := PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python -m pytest
# Tests start hundreds of processes, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint faults servers agents browser slow suites matrix all bench clean setup server chromium
.NOTPARALLEL:

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "  make %-8s %s\n", $$1, $$2}'

demo: $(filter $(OWN_UV),$(UV)) ## Show the main job, on a throwaway server
	@$(SYNC) --no-default-groups --extra embedded
	@$(BIN)/hookbus demo

test: server ## Run the tests
	$(PYTEST) -n 3 $(ARGS)

lint: setup ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: server ## Kill processes and cut links under load
	$(PYTEST) -m "faults and not long" $(ARGS)

servers: server ## Test on Redis 7.0 and 8, Valkey 9, TLS, Sentinel and a Cluster
	$(PYTEST) -m "servers and not long" $(ARGS)

agents: server ## Drive real agent frameworks and coding agents
	$(PYTEST) -m "agents and not long" $(ARGS)

browser: server chromium ## Test the console in Chromium
	$(PYTEST) -m "browser and not long" $(ARGS)

slow: server ## Build and install the wheel, fuzz, and fill a large bus
	$(PYTEST) -m "slow and not long" $(ARGS)

suites: server chromium ## Run those five suites side by side
	$(PYTEST) -n 4 --dist loadfile -m "(faults or servers or agents or browser or slow) and not long" $(ARGS)

matrix: server ## Run the bus's tests on each server, protocol and topology
	for server in $$($(BIN)/python -m tests.support.matrix); do \
		$(PYTEST) -n 3 --server $$server tests/bus tests/producer tests/worker $(ARGS) || exit; \
	done

all: lint test suites matrix ## Run every check, the long runs too
	$(PYTEST) -m long $(ARGS)

bench: server ## Measure hookbus beside the bare Redis commands and its peers
	@$(SYNC) --extra all --group peers
	$(BIN)/python -m benchmarks $(ARGS)

clean: ## Remove all that these targets installed or built
	rm -rf .venv .tools build dist *.egg-info

setup: $(filter $(OWN_UV),$(UV)) ## Install hookbus and the tools for working on it into .venv
	@echo "Installing into .venv"
	@$(SYNC) --extra all

server: setup
	@$(BIN)/python -c 'from hookbus.embedded.server import find_server; print("Server:", find_server())'

chromium: setup
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy chromium; } || \
		$(BIN)/playwright install chromium

$(OWN_UV): uv.lock
	@"$(PYTHON)" scripts/get_uv.py $@
