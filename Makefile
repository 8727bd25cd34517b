PYTHON ?= python3
BIN := .venv/bin
SIZE ?= tiny

.PHONY: demo test lint bench accuracy parity

demo: .venv/ready
	$(BIN)/terraflow demo

test: .venv/ready
	$(BIN)/pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready .venv-peer/ready
	$(BIN)/python -m benchmarks.encoder
	$(BIN)/python -m benchmarks.mapping --peer .venv-peer/bin/python
	$(BIN)/python -m benchmarks.pixels
	$(BIN)/python -m benchmarks.inspection

accuracy: .venv/ready
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.crops

# make parity SIZE=base CHECKPOINT=TerraMind_v1_base.pt
parity: .venv/ready .venv-peer/ready
	mkdir -p out
	.venv-peer/bin/python tools/parity.py record out/parity.npz --size $(SIZE) $(if $(CHECKPOINT),--checkpoint "$(CHECKPOINT)")
	$(BIN)/python tools/parity.py check out/parity.npz $(if $(CHECKPOINT),--checkpoint "$(CHECKPOINT)")

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[all,dev]'
	touch $@

# TerraTorch, the oracle and the peer, needs another torch than ours.
.venv-peer/ready:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install torch==2.14.1 torchvision==0.29.1 terratorch==1.2.11
	touch $@
