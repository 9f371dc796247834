PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

.PHONY: check lint unit

$(VENV)/ready: requirements.txt requirements-dev.txt
	$(PYTHON) -m venv "$(VENV)"
	"$(VENV)/bin/pip" install --quiet -r requirements-dev.txt
	collection="$$("$(VENV)/bin/python" -c 'import site; print(site.getsitepackages()[0])')/ansible_collections/baremetal/kmod"; \
	mkdir -p "$$collection" && for part in galaxy.yml meta playbooks plugins roles; do ln -sfn "$(CURDIR)/$$part" "$$collection/$$part"; done
	touch "$@"

lint: $(VENV)/ready
	ruff check .
	ruff format --check .
	mypy
	ansible-lint --profile production --offline

unit: $(VENV)/ready
	pytest -q -n 2 tests/unit

check: lint unit
