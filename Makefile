PYTHON ?= python3
BIN := .venv/bin
EXTRAS ?= bigquery careful papers
DEMO := build/demo

.PHONY: setup demo test test-services lint model careful-model pex bench bench-scale java

setup: .venv/installed

.venv/installed: pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Install Python 3.11 or later, or name it: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

java:
	@version=$$("$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p'); \
	[ "$${version:-0}" -ge 17 ] || { \
	echo "Install Java 17 or later (apt install openjdk-17-jre-headless, or brew install openjdk@17)." >&2; exit 1; }

demo: java setup
	@rm -rf $(DEMO)
	$(BIN)/threadsift run docs/sample --warehouse $(DEMO)
	$(BIN)/threadsift report --warehouse $(DEMO) --out $(DEMO)/report.html
	@printf '\nThe top flagged comments, from made-up threads:\n\n'
	@$(BIN)/threadsift sql --warehouse $(DEMO) "SELECT score, community, text, parent_text AS in_reply_to \
	FROM flagged_comments ORDER BY score DESC LIMIT 8"
	@printf '\nFor the incidents and the review queue, open $(DEMO)/report.html in a browser.\n'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: java lint
	$(BIN)/pytest

# The tests that need servers of their own, a browser or PyTorch. Their fixtures start and stop the servers.
test-services: java setup pex .venv/training .venv-bigquery/installed
	$(BIN)/pytest tests/services

.venv/training: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[train]'
	@touch $@

.venv-bigquery/installed: tests/services/install-bigquery
	tests/services/install-bigquery .venv-bigquery
	@touch $@

define REQUIREMENTS
import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
needed = sum((project["optional-dependencies"][extra] for extra in sys.argv[1:]), project["dependencies"])
print(*(line for line in needed if line != "pyspark"), sep="\n")
endef
export REQUIREMENTS

# One file with threadsift and all that it needs but PySpark, for executors that lack them. See docs/guides/cluster.md.
pex: setup
	rm -rf build/lib build/package
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/package .
	$(BIN)/python -c "$$REQUIREMENTS" $(EXTRAS) > build/requirements.txt
	$(BIN)/pex --venv-repository .venv --requirement build/requirements.txt --sources-directory build/package \
		--inherit-path=fallback --no-compress --output-file build/threadsift.pex

# Times the jobs beside their rivals. DUMP is any Reddit dump, or a folder of them.
bench: java setup .venv/peers
	$(BIN)/python -m research.benchmarks.speed "$(DUMP)" $(BENCH_OPTIONS)

# Times whole commands, from 1,000 comments to a day of Reddit.
bench-scale: java setup .venv/peers
	$(BIN)/python -m research.benchmarks.scale "$(DUMP)" $(BENCH_OPTIONS)

.venv/peers: .venv/training
	$(BIN)/pip install --quiet --constraint constraints.txt alt-profanity-check psutil
	@touch $@

# Each rebuilds a bundled model. DATA is the folder of public sets that docs/guides/training.md describes.
careful-model: .venv/training
	$(BIN)/python -m research.training.careful "$(DATA)"

model: .venv/training
	$(BIN)/python -m research.training.fast "$(DATA)"
