PYTHON ?= python3
BIN := .venv/bin
SIZE ?= tiny

.PHONY: demo test lint bench accuracy parity ecosystem

demo: .venv/ready
	$(BIN)/terraflow demo

test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready .venv-peer/ready
	$(BIN)/python -m benchmarks.encoder
	$(BIN)/python -m benchmarks.mapping --peer .venv-peer/bin/python
	$(BIN)/python -m benchmarks.mapping --peer .venv-peer/bin/python --size base --side 600 --windows 224 --rounds 1
	$(BIN)/python -m benchmarks.costs --side 600
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.finetuning --peer .venv-peer/bin/python
	$(BIN)/python -m benchmarks.verbs
	$(BIN)/python -m benchmarks.pixels
	$(BIN)/python -m benchmarks.inspection
	$(BIN)/python -m benchmarks.large_maps
	$(BIN)/python -m benchmarks.pretraining_speed

accuracy: .venv/ready
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.accuracy --network paper --seeds 0 --datasets floods --epochs 6
	$(BIN)/python -m benchmarks.accuracy --network paper --seeds 0 --datasets slovenia
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.seams out/accuracy/floods-default-0/model
	$(BIN)/python -m benchmarks.crops
	$(BIN)/python -m benchmarks.risk_and_values
	$(BIN)/python -m benchmarks.ablations
	$(BIN)/python -m benchmarks.pretraining

# make parity SIZE=base CHECKPOINT=TerraMind_v1_base.pt
parity: .venv/ready .venv-peer/ready
	mkdir -p out
	.venv-peer/bin/python tools/parity.py record out/parity.npz --size $(SIZE) $(if $(CHECKPOINT),--checkpoint "$(CHECKPOINT)")
	$(BIN)/python tools/parity.py check out/parity.npz $(if $(CHECKPOINT),--checkpoint "$(CHECKPOINT)")
	for part in tiny base S2L2A LULC; do \
		.venv-peer/bin/python -m tools.pretraining_parity record out/parity.npz --part $$part && \
		$(BIN)/python -m tools.pretraining_parity check out/parity.npz || exit 1; \
	done

ecosystem: .venv-peer/ready
	.venv-peer/bin/pip install --editable . pytest
	.venv-peer/bin/pytest tests/test_terratorch.py

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.[all,dev]'
	touch $@

# TerraTorch, the oracle and the peer, needs another torch than ours.
.venv-peer/ready:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install torch==2.14.1 torchvision==0.29.1 terratorch==1.2.11
	touch $@
