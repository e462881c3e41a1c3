# Benchmarks. Pass options through ARGS: make bench ARGS="flowers --rounds 5".
.PHONY: bench bench-extra bench-scale bench-storage bench-gpu timm-sweep ffcv

PEERS := .venv-peers/installed

$(PEERS): benchmarks/requirements-peers.txt benchmarks/requirements-peers-no-deps.txt | setup
	.venv/bin/python -m venv .venv-peers
	.venv-peers/bin/pip install -r benchmarks/requirements-peers.txt
	.venv-peers/bin/pip install --no-deps -r benchmarks/requirements-peers-no-deps.txt
	touch $@

# Makes the target's folder an environment on top of .venv's, so that torch is not installed again.
SITE := -c "import site; print(site.getsitepackages()[0])"
define LAYER
.venv/bin/python -m venv $(@D)
.venv/bin/python $(SITE) > "$$($(@D)/bin/python $(SITE))/shared.pth"
endef

# The peers that read from S3 pin libraries apart, so each has an environment of its own.
S3_PEERS := $(patsubst %,.venv-peers/s3/%/installed,webdataset mosaicml-streaming litdata s3torchconnector)

.venv-peers/s3/%/installed: benchmarks/storage/constraints.txt | setup
	$(LAYER)
	$(@D)/bin/pip install --quiet --no-warn-conflicts --constraint $< $*
	touch $@

# FFCV is compiled against C libraries from conda-forge, and finds them again by their path. They
# need a newer libstdc++ than the system's, which torch would load first.
FFCV := .venv-peers/ffcv/installed
FFCV_LIBRARIES := $(CURDIR)/.venv-peers/ffcv-libraries

$(FFCV): benchmarks/requirements-ffcv.txt
	test -x "$(FFCV_LIBRARIES)/bin/pkg-config" || micromamba create --quiet --yes \
		--prefix "$(FFCV_LIBRARIES)" -c conda-forge 'libopencv=4.*=headless*' libjpeg-turbo pkg-config
	$(LAYER)
	$(@D)/bin/pip install --quiet --no-warn-conflicts -r $<
	PATH="$(FFCV_LIBRARIES)/bin:$$PATH" \
		LDFLAGS="-Wl,--as-needed,-rpath,$(FFCV_LIBRARIES)/lib" \
		$(@D)/bin/pip install --quiet --no-deps --no-build-isolation --no-cache-dir ffcv==1.0.2
	LD_PRELOAD="$(FFCV_LIBRARIES)/lib/libstdc++.so.6" $(@D)/bin/python -c "import ffcv"
	touch $@

ffcv: setup
	@$(MAKE) --no-print-directory $(FFCV) \
		|| echo "FFCV could not be built, so it will be left out. It needs micromamba and a C++ compiler."

bench: setup $(PEERS) ffcv
	.venv/bin/python -m benchmarks.loaders $(ARGS)

bench-extra: setup $(PEERS)
	.venv/bin/python -m benchmarks.extra $(ARGS)

bench-scale: setup
	.venv/bin/python -m benchmarks.scale $(ARGS)

bench-storage: setup seaweedfs $(PEERS) $(S3_PEERS)
	.venv/bin/python -m benchmarks.storage $(ARGS)

bench-gpu: setup $(PEERS)
	.venv/bin/python -m benchmarks.gpu $(ARGS)

timm-sweep: setup
	.venv/bin/python -m benchmarks.timm_sweep $(ARGS)
