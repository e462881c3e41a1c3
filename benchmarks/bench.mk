# Benchmarks. Pass options through ARGS: make bench ARGS="flowers --rounds 5".
.PHONY: bench bench-extra bench-scale bench-storage bench-gpu timm-sweep

PEERS := .venv-peers/installed

$(PEERS): benchmarks/requirements-peers.txt benchmarks/requirements-peers-no-deps.txt | setup
	.venv/bin/python -m venv .venv-peers
	.venv-peers/bin/pip install -r benchmarks/requirements-peers.txt
	.venv-peers/bin/pip install --no-deps -r benchmarks/requirements-peers-no-deps.txt
	touch $@

# The peers that read from S3 pin libraries apart, so each has an environment on top of .venv's.
S3_PEERS := $(patsubst %,.venv-peers/s3/%/installed,webdataset mosaicml-streaming litdata s3torchconnector)
SITE := -c "import site; print(site.getsitepackages()[0])"

.venv-peers/s3/%/installed: benchmarks/storage/constraints.txt | setup
	.venv/bin/python -m venv $(@D)
	.venv/bin/python $(SITE) > "$$($(@D)/bin/python $(SITE))/shared.pth"
	$(@D)/bin/pip install --quiet --no-warn-conflicts --constraint $< $*
	touch $@

bench: setup $(PEERS)
	.venv/bin/python -m benchmarks.loaders $(ARGS)

bench-extra: setup $(PEERS)
	.venv/bin/python -m benchmarks.extra $(ARGS)

bench-scale: setup
	.venv/bin/python -m benchmarks.scale $(ARGS)

bench-storage: setup seaweedfs $(PEERS) $(S3_PEERS)
	.venv/bin/python -m benchmarks.storage $(ARGS)

bench-gpu: setup
	.venv/bin/python -m benchmarks.gpu $(ARGS)

timm-sweep: setup
	.venv/bin/python -m benchmarks.timm_sweep $(ARGS)
