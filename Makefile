PYTHON ?= python3
BIN := .venv/bin
REQUEST ?= Check my last five trades for compliance
# Many tests wait on a server or a timer, so three processes keep two cores busy.
IN_PARALLEL := --numprocesses 3 --dist loadfile

export LANGSMITH_TRACING ?= false
export LANGGRAPH_CLI_NO_ANALYTICS := 1
export LANGGRAPH_NO_VERSION_CHECK := true
# Or each of the hundreds of processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-lowest test-model lint studio cluster bench docs notebooks installs

run: .venv/.run
	@$(BIN)/retinue run "$(REQUEST)"

test: .venv/.dev
	$(BIN)/pytest $(IN_PARALLEL)

# The tests that lean most on libraries, with the oldest version of each that pyproject.toml allows.
LOWEST := .venv/lowest
LOWEST_TESTS := a2a_server approvals cases chart documents files graph internals mcp_protocol memory openai_apis prices \
	python routing_examples server sql stores tables time_travel tools wire
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[all]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) jsonschema pypdf pytest pytest-asyncio \
		pytest-timeout pytest-xdist python-docx python-pptx xlwt
	$(LOWEST)/bin/pytest $(IN_PARALLEL) $(wildcard $(LOWEST_TESTS:%=tests/*/test_%.py)) tests/test_teamfile.py

# Calls a real model, with your key. As in: make test-model MODEL=openai:gpt-6.1-terra [API=chat]
test-model: .venv/.dev
	$(if $(MODEL),,$(error Name a model, as in: make test-model MODEL=provider:NAME))
	$(BIN)/pytest tests/models/test_model_suite.py --model="$(MODEL)" $(if $(API),--api="$(API)")

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# With a store, `retinue runs` and `retinue trace` find what is run in Studio.
studio: .venv/.dev
	RETINUE_STORE="$${RETINUE_STORE:-.retinue}" $(BIN)/langgraph dev

# As in: make cluster ARGS="--team team.yaml --workers 3"
cluster: .venv/.dev
	@exec $(BIN)/python scripts/cluster.py $(ARGS)

bench: .venv/.dev
	$(BIN)/python benchmarks/peers/run.py $(ARGS)

docs: .venv/.dev
	$(BIN)/python scripts/reference.py
	$(BIN)/retinue schema > docs/team.schema.json

notebooks: .venv/.dev
	$(BIN)/python scripts/notebooks.py

# As in: make installs ARGS="--python python3.11 python3.14 --installer pip uv"
installs: .venv/.dev
	$(BIN)/python scripts/installs.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[local,routing]"
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ .venv/.run
