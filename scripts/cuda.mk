# The CUDA back end, built if there is an nvcc. `make NVCC=` leaves it out.

# cudaLaunchKernelEx and fp8 came with CUDA 11.8.
ifneq ($(NVCC),)
NVCC_RELEASE := $(shell $(NVCC) --version 2>/dev/null | sed -n 's/.*release \([0-9.]*\).*/\1/p')
ifneq ($(shell printf '11.8\n%s\n' '$(NVCC_RELEASE)' | sort -V | head -n 1),11.8)
ifeq ($(MAKELEVEL),0)
$(info Leaving out the CUDA back end: it needs nvcc 11.8, and $(NVCC) is $(or $(NVCC_RELEASE),of no known release).)
endif
override NVCC :=
endif
endif
NVCC_FOLDER := $(dir $(realpath $(if $(NVCC),$(shell command -v $(firstword $(NVCC))))))

# Machine code for each generation that this nvcc knows, and PTX for those that come later. Code
# for sm_80 runs on every sm_8x, and so on. CUDA_ARCH='sm_90' or CUDA_ARCH='80 90' overrides.
CUDA_ARCH ?= $(filter $(patsubst compute_%,%,$(shell $(NVCC) --list-gpu-arch)),75 80 90 100 110 120)
ARCHES = $(patsubst compute_%,%,$(CUDA_ARCH:sm_%=%))
GENCODE = $(foreach a,$(ARCHES),-gencode arch=compute_$a,code=sm_$a) \
          $(foreach a,$(sort $(firstword $(ARCHES)) $(lastword $(ARCHES))),-gencode arch=compute_$a,code=compute_$a)

# The CPU repeats the GPU's arithmetic bit for bit only under these.
CUDA_ARITHMETIC := -fmad=false -ftz=false -prec-div=true -prec-sqrt=true
NVCC_FLAGS := -std=c++17 -O2 $(CUDA_ARITHMETIC) $(INCLUDES) $(if $(WERROR),-Werror all-warnings) \
              -DNVCC_FOLDER=\"$(NVCC_FOLDER)\" -Xcompiler -fPIC,-fvisibility=hidden,-ffp-contract=off

CUDA_SOURCES := $(wildcard kernels/*.cu src/backend/cuda/*.cu)
CUDA_C_SOURCES := src/backend/builtin.c src/core/words.c src/core/ops.c

ifneq ($(NVCC),)
all: $(BUILD)/tolcal-cuda.so $(BUILD)/examples/device-check $(BUILD)/examples/device-kernel

$(BUILD)/examples/device-kernel: examples/device_kernel.cu src/include/tolcal.hpp $(BUILD)/libtolcal.a $(BUILD)/nvcc.flags
	@mkdir -p $(@D)
	@echo "  NVCC  $<"; $(NVCC) $(NVCC_FLAGS) $(GENCODE) $< $(BUILD)/libtolcal.a -o $@ \
	    $(if $(STATIC),-Xcompiler -static-libstdc++$(comma)-static-libgcc)

$(BUILD)/examples/device-check: examples/header-only/device_check.cu gen/tolcal_portable.h $(BUILD)/nvcc.flags
	@mkdir -p $(@D)
	@echo "  NVCC  $<"; $(NVCC) $(NVCC_FLAGS) $(GENCODE) -Igen $< -o $@ \
	    $(if $(STATIC),-Xcompiler -static-libstdc++$(comma)-static-libgcc)

$(BUILD)/nvcc.flags: FORCE
	$(call refresh,echo '$(NVCC) $(NVCC_FLAGS) $(GENCODE)')

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/nvcc.flags
	@mkdir -p $(@D)
	@echo "  NVCC  $<"; $(NVCC) $(NVCC_FLAGS) $(GENCODE) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.ptx: %.cu $(BUILD)/obj/%.cu.o
	@$(NVCC) $(NVCC_FLAGS) -arch=compute_$(firstword $(ARCHES)) -ptx $< -o $@

# NVIDIA's runtime is linked in, so the driver is all that a GPU node needs.
$(BUILD)/tolcal-cuda.so: $(CUDA_SOURCES:%=$(BUILD)/obj/%.o) $(call objects,$(CUDA_C_SOURCES)) \
                         $(BUILD)/link.flags
	@echo "  LINK  $@"; $(NVCC) -shared -cudart static $(GENCODE) $(filter %.o,$^) -ldl \
	    $(if $(STATIC),-Xcompiler -static-libstdc++$(comma)-static-libgcc) \
	    -Xlinker --exclude-libs,ALL -o $@
endif

comma := ,

# A STATIC=1 build that was copied to a GPU node is used as it is: nothing there could rebuild it.
COPIED = $(shell test -x $(BUILD)/tolcal && grep -qs Bstatic $(BUILD)/link.flags && \
                 ! CC='$(CC)' scripts/deps.sh require build 2>/dev/null && echo yes)

.PHONY: check-gpu gpu-report
check-gpu: ## on a GPU: the bit-for-bit suite, then the promise
	@$(if $(COPIED),:,$(MAKE) $(REMAKE) all)
	@tests/check-gpu.sh $(BUILD)/tolcal

REPORT ?= $(BUILD)/gpu-report
gpu-report: ## on a GPU: the tests, calibrations and benchmarks, into the folder REPORT=; STEPS= picks some
	@$(if $(COPIED),:,$(MAKE) $(REMAKE) all python)
	@PYTHON='$(PYTHON)' scripts/gpu-report.sh $(BUILD)/tolcal '$(REPORT)' $(STEPS)
