# `make help` lists the targets. Everything built goes to $(BUILD).

CFLAGS ?= -O3 -g
CXXFLAGS ?= -O2 -g
NVCC ?= $(shell command -v nvcc || ls /usr/local/cuda/bin/nvcc 2>/dev/null)
PREFIX ?= /usr/local
BUILD ?= build
NAME ?= local
MODE ?= short
BACKEND ?= auto

VERSION := $(shell sed -n 's/^.define TOLCAL_VERSION "\(.*\)"/\1/p' src/include/tolcal.h)
# Structs grow from one release to the next, so each has a soname of its own.
SONAME := libtolcal.so.$(basename $(VERSION))

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
OPENMP := -fopenmp
OPENMP_LIBS := -fopenmp
NAME_FLAG := -soname,$(SONAME)
ifneq ($(findstring darwin,$(MACHINE))$(findstring macos,$(MACHINE)),)
# Homebrew has the libraries. Without its OpenMP, the command runs on one thread.
BREW := $(shell brew --prefix 2>/dev/null)
LIBOMP := $(if $(BREW),$(wildcard $(BREW)/opt/libomp))
OPENMP := $(if $(LIBOMP),-Xpreprocessor -fopenmp -I$(LIBOMP)/include,-fopenmp-simd)
OPENMP_LIBS := $(if $(LIBOMP),-L$(LIBOMP)/lib -lomp)
ICONV_LIBS := -liconv
NAME_FLAG := -install_name,@rpath/$(SONAME)
override CPPFLAGS += -D_DARWIN_C_SOURCE $(if $(BREW),-isystem $(BREW)/include)
override LDFLAGS += $(if $(BREW),-L$(BREW)/lib)
endif

# Results depend on these, so they stay out of CFLAGS: no fused operation that the source does not
# ask for. The other two change no result, and let sqrt and selects vectorise.
ARITHMETIC := -ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math
INCLUDES := -Isrc -Isrc/include -Ikernels -D_XOPEN_SOURCE=700
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Wvla -Werror=switch
# `omp simd` is only a hint, and clang would warn wherever it declines.
C_WARNINGS := $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror) \
              $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),-Wno-pass-failed)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
EXTRA := $(if $(SANITIZE),$(SANITIZERS))
LIBRARY_ASSERTIONS := $(if $(ASSERT)$(SANITIZE),,-DNDEBUG)
COMPILE = $(CC) -std=c11 $(INCLUDES) $(CPPFLAGS) $(C_WARNINGS) $(CFLAGS) $(EXTRA) $(ARITHMETIC) \
          -fPIC -fvisibility=hidden -MMD -MP
LINK = $(CC) $(CFLAGS) $(EXTRA) $(LDFLAGS)

TOOL_LIBS := -lgsl -lgslcblas -lcsv $(OPENMP_LIBS) $(ICONV_LIBS) -ldl -lm
ifdef STATIC # all but libc, which loading the CUDA back end needs
TOOL_LIBS := -Wl,-Bstatic -lgsl -lgslcblas -lcsv $(shell gcc -print-file-name=libgomp.a) \
             -Wl,-Bdynamic -pthread -ldl -lm
endif

sources = $(sort $(shell find $1 -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
X86 := $(findstring x86_64,$(MACHINE))
CORE := $(call objects,$(wildcard src/core/*.c))
LIBRARY := $(CORE) $(call objects,$(filter-out src/lib/profiles.c,$(call sources,src/lib)))
KERNELS := $(call objects,$(filter-out $(if $(X86),,%_avx2.c %_avx512.c),$(wildcard kernels/*.c)))
TOOLS := $(KERNELS) $(call objects,$(call sources,src/io src/backend src/calibrate))
CLI := $(call objects,$(filter-out src/cli/bootstrap.c,$(wildcard src/cli/*.c)))

.PHONY: all lib deps have-deps calibrate gen clean help FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/tolcal lib ## the command, the library, and the CUDA back end if nvcc is there
lib: $(BUILD)/libtolcal.a $(BUILD)/libtolcal.so ## the library alone, which needs no GSL or libcsv

DEPS = CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/deps.sh

deps: ## install the system packages that are missing
	@$(DEPS) install

# `make -j deps check` must install before it builds.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

have-deps: $(AFTER_DEPS)
	@$(DEPS) require build

# Replaces the target with a command's output only if that differs, so that only then is anything
# rebuilt.
refresh = @mkdir -p $(@D); $1 > $@.new || exit; if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(BUILD)/compile.flags: FORCE | $(AFTER_DEPS)
	$(call refresh,echo '$(COMPILE) $(LIBRARY_ASSERTIONS)')
$(BUILD)/link.flags: FORCE
	$(call refresh,echo '$(LINK) $(TOOL_LIBS)')

$(BUILD)/obj/%.o: %.c $(BUILD)/compile.flags
	@mkdir -p $(@D)
	@echo "  CC    $<"; $(COMPILE) $(OWN_FLAGS) -c $< -o $@

$(LIBRARY): OWN_FLAGS := -fopenmp-simd $(LIBRARY_ASSERTIONS)
AVX2 := -mavx2 -mfma -mf16c
AVX512 := $(AVX2) -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512
$(TOOLS) $(CLI): OWN_FLAGS = $(OPENMP) $(if $(findstring _avx2,$<),$(AVX2)) \
                             $(if $(findstring _avx512,$<),$(AVX512))
$(filter-out $(KERNELS),$(TOOLS)) $(CLI): | have-deps

# ---- Profiles: tables/NAME/curves.csv -> gen/tolcal_NAME.h -> the library ----

PROFILES := $(sort portable $(patsubst tables/%/curves.csv,%,$(wildcard tables/*/curves.csv)) \
                   $(patsubst gen/tolcal_%.h,%,$(wildcard gen/tolcal_*.h)))
DEFAULT := $(firstword $(PROFILE) \
                       $(filter $(PROFILES),$(shell cat $(BUILD)/default-profile 2>/dev/null)) portable)

$(BUILD)/tools.a: $(TOOLS) $(call objects,$(BUILD)/embedded.c)
	@rm -f $@; $(AR) rcs $@ $^

$(BUILD)/tolcal-emit: $(call objects,$(addprefix src/cli/,bootstrap.c emit.c options.c)) \
                      $(BUILD)/tools.a $(CORE)
	@echo "  LINK  $@"; $(LINK) $^ $(TOOL_LIBS) -o $@

# Only a missing header is made here, so that building the library never needs the emitter.
MISSING := $(filter-out $(wildcard gen/*.h),$(PROFILES:%=gen/tolcal_%.h))
$(MISSING): gen/tolcal_%.h: | $(BUILD)/tolcal-emit
	$(BUILD)/tolcal-emit tables/$* -o $@
lib: $(MISSING)

gen: $(BUILD)/tolcal-emit ## emit every header in gen/ again, from tables/
	@for folder in $(dir $(wildcard tables/*/curves.csv)); do \
	    $< $$folder -o gen/tolcal_$$(basename $$folder).h || exit; done

# The products in $(BUILD) have every profile. Those in $(BUILD)/installed leave out `local`, and
# default to PROFILE or portable.
UNKNOWN := $(filter-out $(PROFILES),$(PROFILE))
require_profile = $(if $(UNKNOWN),$(error There is no profile $(UNKNOWN). PROFILE= takes: $(PROFILES)))
$(BUILD)/profile_list.h: FORCE
	$(require_profile)
	$(call refresh,scripts/profile-list.sh $(DEFAULT) $(filter-out $(DEFAULT),$(PROFILES)))
$(BUILD)/installed/profile_list.h: FORCE
	$(require_profile)
	$(call refresh,scripts/profile-list.sh $(or $(PROFILE),portable) \
	    $(filter-out local $(or $(PROFILE),portable),$(PROFILES)))

%/profiles.o: src/lib/profiles.c %/profile_list.h $(PROFILES:%=gen/tolcal_%.h) $(BUILD)/compile.flags
	@echo "  CC    $<"; $(COMPILE) -I$* -Igen -c $< -o $@

%/libtolcal.a: $(LIBRARY) %/profiles.o
	@echo "  AR    $@"; rm -f $@; $(AR) qcs $@ $^

%/libtolcal.so: $(LIBRARY) %/profiles.o
	@echo "  LINK  $@"; $(LINK) -shared -Wl,$(NAME_FLAG) $^ -lm -o $@
	@ln -sf libtolcal.so $*/$(SONAME)

EMBEDDED := builtin_plan tables/plan.csv framework_plan tables/framework-plan.csv \
            shared_limits src/calibrate/emit/limits.h.in find_functions src/calibrate/emit/find.h.in
$(BUILD)/embedded.c: $(filter %.csv %.in,$(EMBEDDED)) scripts/embed.sh
	@mkdir -p $(@D); scripts/embed.sh $(EMBEDDED) > $@

$(BUILD)/tolcal $(BUILD)/installed/tolcal: %/tolcal: $(CLI) $(BUILD)/tools.a %/libtolcal.a \
                                         $(BUILD)/link.flags
	@echo "  LINK  $@"; $(LINK) $(filter-out %.flags,$^) $(TOOL_LIBS) -o $@

# The README's commands build on every core without being asked to.
REMAKE = --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$$(getconf _NPROCESSORS_ONLN))

calibrate: $(AFTER_DEPS) ## measure, fit, emit, and make that profile the default; NAME=, MODE=, BACKEND=
	@$(MAKE) $(REMAKE) all python
	PYTHON='$(PYTHON)' $(BUILD)/tolcal calibrate --name '$(NAME)' --mode '$(MODE)' --backend '$(BACKEND)' $(ARGS)
	@echo '$(NAME)' > $(BUILD)/default-profile
	@$(MAKE) $(REMAKE) all python
	@echo "$(BUILD)/tolcal and $(BUILD)/libtolcal.* now default to the profile $(NAME)."

clean: ## remove $(BUILD)
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile scripts/*.mk tests/*.mk | expand -t 17

include scripts/python.mk scripts/cuda.mk scripts/install.mk tests/tests.mk
-include $(shell find $(BUILD)/obj $(BUILD)/*.d $(BUILD)/installed -name '*.d' 2>/dev/null)
