# Installing, and packing the source.

ROOT = $(DESTDIR)$(PREFIX)
PRODUCTS := $(addprefix $(BUILD)/installed/,tolcal libtolcal.a libtolcal.so) \
            $(if $(NVCC),$(BUILD)/tolcal-cuda.so)
INSTALLED_PROFILES = $(sort portable $(PROFILE))
FOLDERS := bin include/tolcal lib/pkgconfig lib/cmake/tolcal share/tolcal/tables/portable \
           share/man/man1 share/bash-completion/completions $(if $(NVCC),lib/tolcal)
HEADERS := tolcal.h tolcal.hpp tolcal_backend.h
into = >'$(ROOT)/$1' && chmod 644 '$(ROOT)/$1'
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' scripts/$1.in \
          $(call into,$2/$1)

.PHONY: install uninstall dist amalgamation examples

install: $(PRODUCTS) ## under PREFIX= and DESTDIR=; the default profile is PROFILE=, else portable
	install -d $(FOLDERS:%='$(ROOT)/%')
	install $(BUILD)/installed/tolcal '$(ROOT)/bin'
	install -m 644 $(HEADERS:%=src/include/%) '$(ROOT)/include'
	install -m 644 $(INSTALLED_PROFILES:%=gen/tolcal_%.h) '$(ROOT)/include/tolcal'
	install -m 644 $(BUILD)/installed/libtolcal.a '$(ROOT)/lib'
	install $(BUILD)/installed/libtolcal.so '$(ROOT)/lib/libtolcal.so.$(VERSION)'
	ln -sf libtolcal.so.$(VERSION) '$(ROOT)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(ROOT)/lib/libtolcal.so'
	$(if $(NVCC),install $(BUILD)/tolcal-cuda.so '$(ROOT)/lib/tolcal')
	@$(call fill_in,tolcal.pc,lib/pkgconfig)
	@$(call fill_in,tolcalConfig.cmake,lib/cmake/tolcal)
	@$(call fill_in,tolcalConfigVersion.cmake,lib/cmake/tolcal)
	install -m 644 tables/plan.csv tables/framework-plan.csv '$(ROOT)/share/tolcal'
	install -m 644 tables/portable/measurements.csv tables/portable/curves.csv '$(ROOT)/share/tolcal/tables/portable'
	$< manual man $(call into,share/man/man1/tolcal.1)
	$< manual bash $(call into,share/bash-completion/completions/tolcal)
	@if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ] && command -v ldconfig >/dev/null; then ldconfig; fi

uninstall: ## remove what install put there
	cd '$(ROOT)' && rm -rf bin/tolcal $(HEADERS:%=include/%) include/tolcal \
	    lib/libtolcal.a lib/libtolcal.so lib/$(SONAME) lib/libtolcal.so.$(VERSION) \
	    lib/tolcal lib/pkgconfig/tolcal.pc \
	    lib/cmake/tolcal share/tolcal share/man/man1/tolcal.1 share/bash-completion/completions/tolcal

dist: ## a source tarball of the last commit, in $(BUILD)
	@mkdir -p $(BUILD)
	git archive --prefix=tolcal-$(VERSION)/ -o $(BUILD)/tolcal-$(VERSION).tar.gz HEAD

amalgamation: $(BUILD)/installed/profile_list.h $(MISSING) ## the library as one source file and its headers, in $(BUILD)/amalgamation; PROFILE=
	scripts/amalgamate.sh $(BUILD)/amalgamation $<

examples: $(addprefix $(BUILD)/examples/,sum softmax block_scaled back_ends) ## build and run the C examples
	@for example in $^; do $$example || exit; done

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(BUILD)/libtolcal.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lm -o $@
