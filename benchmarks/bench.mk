# Benchmarks. Pass options through ARGS: make bench ARGS="flowers --rounds 5".
.PHONY: bench bench-extra bench-scale bench-gpu timm-sweep

PEERS := .venv-peers/installed

$(PEERS): benchmarks/requirements-peers.txt benchmarks/requirements-peers-no-deps.txt | setup
	.venv/bin/python -m venv .venv-peers
	.venv-peers/bin/pip install -r benchmarks/requirements-peers.txt
	.venv-peers/bin/pip install --no-deps -r benchmarks/requirements-peers-no-deps.txt
	touch $@

bench: setup $(PEERS)
	.venv/bin/python -m benchmarks.loaders $(ARGS)

bench-extra: setup $(PEERS)
	.venv/bin/python -m benchmarks.extra $(ARGS)

bench-scale: setup
	.venv/bin/python -m benchmarks.scale $(ARGS)

bench-gpu: setup
	.venv/bin/python -m benchmarks.gpu $(ARGS)

timm-sweep: setup
	.venv/bin/python -m benchmarks.timm_sweep $(ARGS)
