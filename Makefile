# A sourced ROS 2 is built for the system's Python.
PYTHON ?= $(if $(ROS_DISTRO),python3,$(shell command -v python$$(cat .python-version) || echo python3))
SOURCE ?= sim
BIN := .venv/bin

.PHONY: setup demo test lint

setup: .venv/.ready

.venv/.ready: setup.py tools/setup_venv.py
	$(PYTHON) tools/setup_venv.py
	touch $@ .venv/.runs

# Without torch, which the demo does not need.
.venv/.runs: setup.py tools/setup_venv.py
	$(PYTHON) tools/setup_venv.py --plain
	touch $@

# It runs without the encoder too, so a model hub that is out of reach does not stop it.
# Through the environment, so that the shell reads no part of the path.
demo: export DC_ROS_SOURCE := $(value SOURCE)
demo: .venv/.runs
	-$(BIN)/python -m dc_ros prepare
	$(BIN)/python -m dc_ros demo -- "$$DC_ROS_SOURCE"

test: setup
	$(BIN)/python -m dc_ros prepare
	$(BIN)/python -m pytest -n 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy dc_ros
	$(BIN)/lint-imports
unexport SOURCE
