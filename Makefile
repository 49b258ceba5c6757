BIN := .venv/bin
READY := .venv/.installed

.PHONY: run setup test lint demo bench test-agents flows lock

# Starts the proxy. With MODEL=file.gguf it starts llama-server too. ARGS goes to the command, here and below.
run: $(READY)
	$(BIN)/mnemonic serve $(if $(MODEL),--model "$${MODEL}") $(ARGS)

setup: $(READY)

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(READY)
	$(BIN)/mnemonic demo $(ARGS)

bench: $(READY)
	$(BIN)/python -m tests.bench $(ARGS)

test-agents: $(READY)
	scripts/install-tools llama-server agents
	$(BIN)/pytest tests/agents -m "" -s $(ARGS)

flows: $(READY)
	$(BIN)/python -m tests.flows.record $(ARGS)

# Keeps the locked versions that still fit pyproject.toml; ARGS=--upgrade takes the newest.
lock: $(READY)
	$(BIN)/uv pip compile pyproject.toml --extra mcp --group dev --universal --python-version 3.12 \
		--no-annotate --custom-compile-command "make lock" --quiet -o requirements.lock $(ARGS)

$(READY): pyproject.toml requirements.lock
	@scripts/make-venv
	@touch $@
