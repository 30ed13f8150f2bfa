# Every target sets up what it needs in .venv.
# LiteRT has no build for Python 3.15 yet. Where the version in .python-version is missing, as on Debian, python3 serves.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
BIN := .venv/bin
HOME_ASSISTANT := build/home-assistant

.PHONY: demo test lint deb lock test-systemd test-arm64 test-home-assistant

demo: .venv/installed
	$(BIN)/sim replay --report demo.html
	@echo "The same, with charts: demo.html"

test: .venv/installed-test
	$(BIN)/pytest -n auto

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy systemd/build.py
	$(BIN)/lint-imports

# All four packages, into dist/. For one: make deb ONLY='--debian 13 --arch arm64'
deb: | $(BIN)/pip
	$(BIN)/python systemd/build.py deb $(ONLY)

lock: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/python systemd/build.py lock

# The slow checks, which `make test` leaves out. docs/packaging.md says what each needs.
test-systemd test-arm64: test-%: deb .venv/installed-test
	$(BIN)/pytest -m system tests/system/test_$*.py

test-home-assistant: .venv/installed-test $(HOME_ASSISTANT)/installed
	$(BIN)/pytest -m system tests/system/test_home_assistant.py

$(HOME_ASSISTANT)/installed: tests/system/home-assistant.txt
	micromamba create --quiet --yes --prefix $(abspath $(HOME_ASSISTANT)) --channel conda-forge python=3.14 uv
	$(HOME_ASSISTANT)/bin/uv pip install --quiet --python $(HOME_ASSISTANT)/bin/python --requirement $<
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ .venv/installed
