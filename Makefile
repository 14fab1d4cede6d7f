PYTHON ?= python3
BIN := .venv/bin
# Libraries that no executor imports, as tests/test_executor_imports.py checks.
DRIVER_ONLY := deltalake filelock jinja2 matplotlib threadpoolctl
DEMO := build/demo

.PHONY: setup demo test test-spark3 test-services test-cluster cluster-tools lint models pex executor-pex bench bench-commands bench-scale java
.NOTPARALLEL:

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

# Each of the two workers starts its own Spark. A file's tests stay together, since they share fixtures.
test: java lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests that lean most on Spark, on its oldest supported line. TESTS=tests runs them all.
test-spark3: TESTS ?= tests/analysis/incidents tests/connectors/catalog tests/jobs/test_command_line.py \
	tests/jobs/test_ingest.py tests/jobs/test_score.py tests/model/test_scoring.py tests/model/test_training.py \
	tests/tables/test_versions.py
test-spark3: java setup .venv-spark3/installed
	PYTHONPATH=$(CURDIR)/.venv-spark3 $(BIN)/pytest $(TESTS)

.venv-spark3/installed: | setup
	$(BIN)/pip install --quiet --target .venv-spark3 pyspark==3.5.10
	@touch $@

# The tests that need servers of their own, a browser or PyTorch. Their fixtures start and stop the servers.
test-services: java setup .venv/training .venv-bigquery/installed .venv-llama/installed
	$(BIN)/pytest tests/services

# The tests on HDFS, YARN and a standalone master, on Linux. ONLY="-k hdfs" passes options to pytest.
test-cluster: java cluster-tools pex executor-pex
	$(BIN)/pytest tests/cluster $(ONLY)

cluster-tools:
	@for tool in mvn javac ss; do command -v $$tool >/dev/null || { \
	echo "Install $$tool (apt install maven openjdk-17-jdk-headless iproute2)." >&2; exit 1; }; done

.venv/training: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[train]'
	@touch $@

.venv-bigquery/installed: tests/services/install-bigquery
	tests/services/install-bigquery .venv-bigquery
	@touch $@

.venv-llama/installed: tests/services/install-llama | .venv/training
	tests/services/install-llama .venv-llama
	@touch $@

define REQUIREMENTS
import re, sys, tomllib
project, left_out = tomllib.load(open("pyproject.toml", "rb"))["project"], sys.argv[1].split()
extras = project["optional-dependencies"]
for extra in set(sys.argv[2:]) - set(extras): print(f"Warning: threadsift has no extra {extra}.", file=sys.stderr)
needed = sum((extras.get(extra, []) for extra in sys.argv[2:]), project["dependencies"])
print(*(line for line in needed if re.match(r"[\w.-]+", line)[0] not in left_out), sep="\n")
endef
export REQUIREMENTS

# $(call pack,NAME,LIBRARIES LEFT OUT,FOLDERS LEFT OUT) makes build/NAME.pex. Spark brings its own PySpark.
define pack
rm -rf build/lib build/package
$(BIN)/pip install --quiet --no-deps --no-compile --target build/package .
rm -rf $(addprefix build/package/,bin $(3))
$(BIN)/python -c "$$REQUIREMENTS" "pyspark $(2)" $(EXTRAS) > build/requirements.txt
$(BIN)/pex --venv-repository .venv --requirement build/requirements.txt --sources-directory build/package \
	--inherit-path=fallback --output-file build/$(1).pex
endef

# threadsift and its libraries as one file, for machines that lack them. See docs/guides/cluster.md.
pex: EXTRAS ?= alerts bigquery judge papers x
pex: setup
	$(call pack,threadsift)

# Only what executors import. The driver sends them the model.
executor-pex: setup
	$(call pack,executor,$(DRIVER_ONLY) $(if $(filter papers,$(EXTRAS)),,scikit-learn),threadsift/model/bundled)

# Times the jobs beside their rivals. DUMP is any Reddit dump, or a folder of them.
bench: java setup .venv/peers
	$(BIN)/python -m research.benchmarks.speed "$(DUMP)" $(BENCH_OPTIONS)

# Times every command and Python interface. LABELLED is a CSV with the columns text and label.
bench-commands: java setup .venv/peers
	$(BIN)/python -m research.benchmarks.commands "$(DUMP)" --labelled "$(LABELLED)" $(BENCH_OPTIONS)

# Times whole nights, from 1,000 comments to a day of Reddit.
bench-scale: java setup .venv/peers
	$(BIN)/python -m research.benchmarks.scale "$(DUMP)" $(BENCH_OPTIONS)

.venv/peers: .venv/training
	$(BIN)/pip install --quiet --constraint constraints.txt alt-profanity-check psutil
	@touch $@

# Rebuilds the bundled models, and resumes if it was stopped. docs/guides/training.md describes the folder DATA.
models: WORK ?= build/training
models: .venv/training
	$(BIN)/python -m research.training.rebuild "$(DATA)" "$(WORK)"
