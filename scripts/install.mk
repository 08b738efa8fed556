# Installing, and packing the source.

ROOT = $(DESTDIR)$(PREFIX)
PRODUCTS := $(addprefix $(BUILD)/installed/,tolcal libtolcal.a libtolcal.so) \
            $(if $(NVCC),$(BUILD)/tolcal-cuda.so)
INSTALLED_PROFILES = $(sort portable $(PROFILE))
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' scripts/$1.in \
          | install -D -m 644 /dev/stdin '$(ROOT)/$2/$1'

.PHONY: install uninstall dist amalgamation examples

install: $(PRODUCTS) ## under PREFIX= and DESTDIR=; the default profile is PROFILE=, else portable
	install -D $(BUILD)/installed/tolcal '$(ROOT)/bin/tolcal'
	install -D -m 644 -t '$(ROOT)/include' src/include/tolcal.h src/include/tolcal_backend.h
	install -D -m 644 -t '$(ROOT)/include/tolcal' $(INSTALLED_PROFILES:%=gen/tolcal_%.h)
	install -D -m 644 -t '$(ROOT)/lib' $(BUILD)/installed/libtolcal.a
	install $(BUILD)/installed/libtolcal.so '$(ROOT)/lib/libtolcal.so.$(VERSION)'
	ln -sf libtolcal.so.$(VERSION) '$(ROOT)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(ROOT)/lib/libtolcal.so'
	$(if $(NVCC),install -D -t '$(ROOT)/lib/tolcal' $(BUILD)/tolcal-cuda.so)
	@$(call fill_in,tolcal.pc,lib/pkgconfig)
	@$(call fill_in,tolcalConfig.cmake,lib/cmake/tolcal)
	@$(call fill_in,tolcalConfigVersion.cmake,lib/cmake/tolcal)
	install -D -m 644 -t '$(ROOT)/share/tolcal' tables/plan.csv tables/framework-plan.csv
	install -D -m 644 -t '$(ROOT)/share/tolcal/tables/portable' tables/portable/measurements.csv tables/portable/curves.csv
	$< manual man | install -D -m 644 /dev/stdin '$(ROOT)/share/man/man1/tolcal.1'
	$< manual bash | install -D -m 644 /dev/stdin '$(ROOT)/share/bash-completion/completions/tolcal'
	@if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ] && command -v ldconfig >/dev/null; then ldconfig; fi

uninstall: ## remove what install put there
	cd '$(ROOT)' && rm -rf bin/tolcal include/tolcal.h include/tolcal_backend.h include/tolcal \
	    lib/libtolcal.a lib/libtolcal.so lib/$(SONAME) lib/libtolcal.so.$(VERSION) \
	    lib/tolcal lib/pkgconfig/tolcal.pc \
	    lib/cmake/tolcal share/tolcal share/man/man1/tolcal.1 share/bash-completion/completions/tolcal

dist: ## a source tarball of the last commit, in $(BUILD)
	@mkdir -p $(BUILD)
	git archive --prefix=tolcal-$(VERSION)/ -o $(BUILD)/tolcal-$(VERSION).tar.gz HEAD

amalgamation: $(BUILD)/installed/profile_list.h $(MISSING) ## the library as two files, in $(BUILD)/amalgamation; PROFILE=
	scripts/amalgamate.sh $(BUILD)/amalgamation $<

examples: $(addprefix $(BUILD)/examples/,sum softmax block_scaled back_ends) ## build and run the C examples
	@for example in $^; do $$example || exit; done

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(BUILD)/libtolcal.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"; $(LINK) $^ -lm -o $@
