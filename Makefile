PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench gpu

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The demo on your own class folders: make demo AUDIO=folder
demo: export DEMO_AUDIO := $(or $(value AUDIO),demo/synthetic-songs)
demo: $(INSTALLED)
	@$(if $(value AUDIO),,$(BIN)/python examples/synthetic_songs.py demo/synthetic-songs)
	@$(BIN)/python examples/end_to_end.py "$$DEMO_AUDIO"
	@$(if $(value AUDIO),,echo "These songs are synthetic. For real figures: make demo AUDIO=your/class/folders")

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/python benchmarks/run.py $(ARGS)

gpu: $(INSTALLED)
	$(BIN)/pytest -q tests/test_accelerator.py
	$(BIN)/python benchmarks/gpu.py $(ARGS)
