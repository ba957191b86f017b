PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Benchmarks that need a Spark session of their own
ALONE := cluster iceberg comet
CHOSEN := $(or $(ONLY),$(ALONE))

.PHONY: help demo test test-ci test-all test-hadoop lint dist bench java clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: java $(READY) ## Run the main job on a few days of an invented table
	$(BIN)/zipper-spark demo

test: java $(READY) ## The quick tests
	$(BIN)/pytest -q -m "not ci and not slow and not hadoop"

test-ci: java $(READY) ## What CI runs beyond `make test`
	$(BIN)/pytest -q -m "ci and not slow"

test-all: java $(READY) ## Every test on local disks, with kills, clusters, Spark 3.5 and Airflow (hours)
	$(BIN)/pytest -q -m "not hadoop"

test-hadoop: java $(READY) ## On real HDFS, YARN, S3, Hive, Trino, PostgreSQL and MySQL, which it fetches and starts
	$(BIN)/pytest -q -m hadoop

lint: $(READY) ## ruff on all code; mypy and the direction of imports on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: java $(READY) ## Time us against the baselines; ONLY="hive delta" picks some
ifneq ($(filter-out $(ALONE),$(or $(ONLY),all)),)
	$(BIN)/pip install -q --no-deps mack==0.5.0
	$(BIN)/python -m benchmarks $(filter-out $(ALONE),$(ONLY))
endif
ifneq ($(filter cluster,$(CHOSEN)),)
	$(BIN)/python -m benchmarks cluster
endif
ifneq ($(filter iceberg comet,$(CHOSEN)),)
	$(PYTHON) -m venv build/spark-4.1
	build/spark-4.1/bin/pip install -q -e ".[iceberg]"
	set -e; for name in $(filter iceberg comet,$(CHOSEN)); do build/spark-4.1/bin/python -m benchmarks $$name; done
endif

# The dependencies are chosen for the oldest Python that a cluster may have, and lose their compiled parts.
dist: $(READY) ## Build dist/zipper_spark.zip for spark-submit --py-files
	rm -rf build/zip dist/zipper_spark.zip
	$(BIN)/pip install -q --no-compile --target build/zip --python-version 3.9 --only-binary :all: \
		click Jinja2 PyYAML rich tzdata
	cp -R zipper_spark build/zip/
	rm -rf build/zip/bin
	find build/zip \( -name '*.so' -o -name '*.c' -o -name __pycache__ \) -prune -exec rm -rf {} +
	mkdir -p dist
	cd build/zip && ../../$(BIN)/python -m zipfile -c ../../dist/zipper_spark.zip *

clean: ## Remove what the other targets made
	rm -rf .venv build dist *.egg-info

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
		echo "Spark needs Java. Install Java 17 (apt install openjdk-17-jre-headless, or brew install openjdk@17)," \
			"or point JAVA_HOME at it." >&2; exit 2; }

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
