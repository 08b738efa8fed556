# The tests, the benchmarks and the fuzzers.

ifeq ($(origin CXX),default)
CXX := $(if $(findstring clang,$(CC)),clang++,g++)
endif

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_SUPPORT := $(call objects,$(wildcard tests/support/*.c))
TESTED := $(filter-out %/main.o,$(CLI)) $(BUILD)/tools.a $(BUILD)/libtolcal.a

.PHONY: check check-programs check-packaging lint have-test-deps bench thresholds fuzz vectors

have-test-deps: $(AFTER_DEPS)
	@$(DEPS) require test

$(BUILD)/obj/tests/%.o $(BUILD)/obj/bench/%.o: OWN_FLAGS = -Itests -Igen $(OPENMP)
$(call objects,$(wildcard tests/unit/*.c)): | have-test-deps $(PROFILES:%=gen/tolcal_%.h)

$(BUILD)/tested.a: $(filter %.o,$(TESTED))
	@rm -f $@; $(AR) qcs $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(TEST_SUPPORT) $(BUILD)/tested.a $(filter %.a,$(TESTED))
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lcmocka $(TOOL_LIBS) -o $@

$(BUILD)/tests/dump: $(BUILD)/obj/tests/cli/dump.o $(TEST_SUPPORT) $(BUILD)/libtolcal.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lm -o $@

$(BUILD)/tests/write-vectors: $(BUILD)/obj/tests/vectors/write.o $(TEST_SUPPORT) $(BUILD)/libtolcal.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lm -o $@

vectors: $(BUILD)/tests/write-vectors ## write tests/vectors/ again, after a change to src/lib/noise/
	$< tests/vectors

# ---- The unchanged CUDA sources, on the CPU, under ASan and UBSan ----

# The stand-in's libraries give opaque handles a type of their own, as NVIDIA's do, which clang's check
# of calls through pointers would refuse. cublas_abi_check.cu holds the declarations against NVIDIA's.
STANDIN_COMPILE = $(CXX) -std=c++17 -Itests/cuda $(INCLUDES) $(WARNINGS) $(if $(WERROR),-Werror) \
                  -O1 -g $(SANITIZERS) $(if $(findstring clang,$(CXX)),-fno-sanitize=function) \
                  $(ARITHMETIC) -fPIC -fvisibility=hidden
STANDIN_OBJECTS := $(patsubst %,$(BUILD)/obj/standin/%.o,$(CUDA_SOURCES) $(wildcard tests/cuda/*.cpp)) \
                   $(call objects,$(CUDA_C_SOURCES) src/core/tensor_core.c tests/cuda/core.c)

$(BUILD)/obj/standin/%.o: % $(BUILD)/compile.flags | have-deps have-test-deps
	@mkdir -p $(@D)
	@echo "  CXX   $<"; $(STANDIN_COMPILE) -MMD -MP -x c++ -c $< -o $@

$(BUILD)/tests/standin.so: $(STANDIN_OBJECTS)
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(CXX) -shared $(SANITIZERS) $^ -lgslcblas -o $@

$(BUILD)/tests/standin-device-check: examples/header-only/device_check.cu gen/tolcal_portable.h \
                                     $(filter %/memory.cpp.o %/threads.cpp.o,$(STANDIN_OBJECTS))
	@mkdir -p $(@D)
	@echo "  CXX   $<"; $(STANDIN_COMPILE) -Wno-sign-conversion -Igen -x c++ $< -x none $(filter %.o,$^) -o $@

$(BUILD)/tests/standin-device-kernel: examples/device_kernel.cu src/include/tolcal.hpp $(BUILD)/libtolcal.a \
                                      $(filter %/memory.cpp.o %/threads.cpp.o,$(STANDIN_OBJECTS))
	@mkdir -p $(@D)
	@echo "  CXX   $<"; $(STANDIN_COMPILE) -x c++ $< -x none $(filter %.o %.a,$^) -o $@

# The same, with one bug planted in one file.
PLANT_no-barrier := /__syncthreads/d
PLANT_overrun := s/row < job.rows/row <= job.rows/
PLANTED := $(BUILD)/tests/standin-no-barrier.so $(BUILD)/tests/standin-overrun.so
$(BUILD)/tests/standin-no-barrier.so: kernels/counts.cu
$(BUILD)/tests/standin-overrun.so: kernels/sums.cu

$(PLANTED): $(BUILD)/tests/standin-%.so: $(STANDIN_OBJECTS)
	@mkdir -p $(@D)
	@echo "  CXX   $@"; sed '$(PLANT_$*)' $(filter %.cu,$^) | $(STANDIN_COMPILE) -shared -x c++ - -x none \
	    $(filter-out %/$(filter %.cu,$^).o,$(STANDIN_OBJECTS)) -lgslcblas -o $@

# A sanitized back end loads only into a program that has the sanitizers' runtime.
$(BUILD)/tests/tolcal-sanitized: $(CLI) $(filter-out $(CLI),$(TESTED))
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(CXX) $(SANITIZERS) $(LDFLAGS) $^ -Wl,--no-as-needed -lstdc++ $(TOOL_LIBS) -o $@

PTX := $(if $(NVCC),$(BUILD)/obj/kernels/sums.ptx $(BUILD)/obj/kernels/wmma.ptx)

check-programs: all $(UNIT_TESTS) $(PTX) $(PLANTED) $(BUILD)/tolcal-emit \
                $(addprefix $(BUILD)/tests/,standin.so standin-device-check standin-device-kernel) \
                $(addprefix $(BUILD)/tests/,tolcal-sanitized dump write-vectors) \
                $(addprefix $(BUILD)/examples/,sum softmax block_scaled back_ends)

RUN_TESTS = BUILD='$(BUILD)' CC='$(CC)' CXX='$(CXX)' NVCC='$(NVCC)' SANITIZERS='$(EXTRA)' tests/run.sh

check: $(AFTER_DEPS) ## all tests
	@$(MAKE) $(REMAKE) check-programs
	@$(RUN_TESTS) $(wildcard tests/cli/test_*.sh) $(UNIT_TESTS)

# ---- Installing, other builds, and the manual's examples ----

$(BUILD)/tests/digest: $(BUILD)/obj/tests/packaging/digest.o $(KERNELS) $(CORE)
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lm -o $@

check-packaging: ## install, pkg-config, CMake, pytest, arm64, and the manual's examples
	@rm -rf $(BUILD)/stage
	@$(MAKE) $(REMAKE) -s all install $(BUILD)/tolcal-emit $(BUILD)/tests/digest \
	    amalgamation python $(UNIT_TESTS) DESTDIR=$(BUILD)/stage PREFIX=/opt/t
	@$(RUN_TESTS) $(wildcard tests/packaging/test_*.sh)

lint: $(BUILD)/profile_list.h | have-deps ## clang-format, clang-tidy, ruff and mypy
	scripts/lint.sh $(BUILD) $(INCLUDES)

# ---- Benchmarks ----

$(BUILD)/bench/scoreboard: $(call objects,$(wildcard bench/score*.c)) $(TEST_SUPPORT) $(BUILD)/libtolcal.a
$(BUILD)/bench/check_speed: $(BUILD)/obj/bench/check_speed.o $(TEST_SUPPORT) $(BUILD)/libtolcal.a
$(BUILD)/bench/diagnosis: $(call objects,bench/diagnosis.c $(wildcard bench/causes/*.c)) \
                          $(TEST_SUPPORT) $(BUILD)/libtolcal.a
BENCHES := $(addprefix $(BUILD)/bench/,scoreboard diagnosis check_speed)
$(BENCHES):
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ $(OPENMP_LIBS) -lm -o $@

bench: all python $(BENCHES) ## the scoreboards, and speed beside NumPy and PyTorch; PYTHON=
	$(BUILD)/bench/scoreboard
	$(BUILD)/bench/diagnosis
	$(PYTHON) bench/instructions.py $(BUILD)
	$(PYTHON) bench/speed.py $(BUILD)
	@if $(PYTHON) -c 'import numpy' 2>/dev/null; then $(WITH_PACKAGE) bench/function_speed.py $(BUILD); \
	else echo 'SKIP  the sweep of a function: $(PYTHON) lacks NumPy'; fi
	@if $(PYTHON) -c 'import torch' 2>/dev/null; then $(WITH_PACKAGE) bench/framework_speed.py $(BUILD) && \
	    $(WITH_PACKAGE) bench/fused_tables.py $(BUILD); \
	else echo 'SKIP  the rate and the tables of torch:cpu: $(PYTHON) lacks PyTorch'; fi
	@if $(PYTHON) -c 'import torch, expecttest' 2>/dev/null; then status=0; \
	    for bench in fused_speed kernel_speed false_alarms false_verdicts op_database fused_scoreboard \
	                 outside_scoreboard blind_scoreboard varied_scoreboard model_scoreboard \
	                 fresh_seeds audit_cost audited_suite; do \
	        $(WITH_PACKAGE) bench/$$bench.py || status=1; done; \
	    $(WITH_PACKAGE) bench/outside_scoreboard.py --vary || status=1; exit $$status; \
	else echo 'SKIP  the fused benchmarks: $(PYTHON) lacks PyTorch or expecttest'; fi

thresholds: ## move each measured constant of the kernels' judge, and count the mistakes; ARGS= names some
	$(PYTHON) bench/thresholds.py $(ARGS)

# ---- Fuzzing, which needs clang ----

FUZZERS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
FUZZ_SECONDS ?= 300

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/tested.a $(filter %.a,$(TESTED))
	@echo "  LINK  $@"; $(LINK) -fsanitize=fuzzer $^ $(TOOL_LIBS) -o $@

fuzz: ## libFuzzer on the CSV, .npy and graph entry points; FUZZ_SECONDS= each
	@$(MAKE) $(REMAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 NVCC= \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(FUZZERS:%=$(BUILD)/fuzz/fuzz_%)
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)
