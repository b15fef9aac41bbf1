# `make install`, `uninstall`, `dist` and `deb`. docs/install.md lists the variables.

VERSION := $(shell sed -n 's/.*RT_PROVIDER_VERSION FI_VERSION(\(.*\), \(.*\))/\1.\2/p' prov/api/limits.h)
RELEASE := ratchet-$(VERSION)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
INSTALL ?= install

# libfabric searches one folder by itself. A private prefix leaves that folder alone.
SEARCHED = $(or $(FABRIC_LIBDIR),$(error pkg-config does not find libfabric; set PKG_CONFIG_PATH))/libfabric
SHARED_PREFIXES := /usr /usr/local $(abspath $(shell $(PKG_CONFIG) --variable=prefix libfabric))
PROVIDERDIR ?= $(if $(filter $(SHARED_PREFIXES),$(abspath $(PREFIX))),$(SEARCHED),$(LIBDIR)/libfabric)

PKG_CONFIG_FILE := $(BUILD)/ratchet.pc

# $(call each_folder,ACTION,PROGRAMS) calls ACTION with a mode, files, and their folder.
define each_folder
$(call $(1),755,$(2),$(BINDIR))
$(call $(1),644,$(PROVIDER),$(PROVIDERDIR))
$(call $(1),644,prov/include/rdma/fi_ext_ratchet.h,$(INCLUDEDIR)/rdma)
$(call $(1),644,$(PKG_CONFIG_FILE),$(LIBDIR)/pkgconfig)
$(call $(1),644,$(wildcard docs/man/*.1),$(MANDIR)/man1)
$(call $(1),644,$(wildcard docs/man/*.3),$(MANDIR)/man3)
$(call $(1),644,$(wildcard docs/man/*.7),$(MANDIR)/man7)
$(call $(1),644,LICENSE README.md,$(DATADIR)/doc/ratchet)
$(call $(1),644,$(wildcard docs/*.md docs/*.svg),$(DATADIR)/doc/ratchet/docs)
$(call $(1),644,$(wildcard docs/examples/*.[ch]),$(DATADIR)/doc/ratchet/docs/examples)
$(call $(1),644,$(wildcard fabtests/upstream/*),$(DATADIR)/ratchet)
endef

put_files = $(INSTALL) -D -m $(1) -t "$(DESTDIR)$(3)" $(2)
remove_files = for file in $(notdir $(2)); do rm -f "$(DESTDIR)$(3)/$$file" || exit; done

.PHONY: install uninstall dist deb $(PKG_CONFIG_FILE)

install: all $(PKG_CONFIG_FILE)
	$(call each_folder,put_files,$(PROGRAMS))
	@[ "$(PROVIDERDIR)" = "$(SEARCHED)" ] || \
		echo "libfabric does not look there by itself: export FI_PROVIDER_PATH='$(PROVIDERDIR)'"

uninstall:
	$(call each_folder,remove_files,$(COMMANDS) $(MPI_CHECK))
	for folder in doc/ratchet/docs/examples doc/ratchet/docs doc/ratchet ratchet; do \
		[ ! -d "$(DESTDIR)$(DATADIR)/$$folder" ] || \
			rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(DATADIR)/$$folder"; \
	done

# Programs link only libfabric. Removed first, since an install as root may have written it.
$(PKG_CONFIG_FILE):
	@mkdir -p $(@D) && rm -f $@
	@printf '%s\n' "prefix=$(PREFIX)" "includedir=$(INCLUDEDIR)" "providerdir=$(PROVIDERDIR)" "" \
		"Name: Ratchet" "Description: A libfabric provider for remote atomics" \
		"Version: $(VERSION)" "Requires: libfabric >= 1.17" 'Cflags: -I"$${includedir}"' >$@

dist:
	@mkdir -p $(BUILD)
	tar --create --gzip --file $(BUILD)/$(RELEASE).tar.gz --sort=name --owner=0 --group=0 \
		--numeric-owner --transform 's,^,$(RELEASE)/,S' --exclude '*~' --exclude '*.btr' \
		Makefile README.md LICENSE .ci .clang-format .clang-tidy .gitignore \
		atomics docs fabtests prov scripts util

# Without the checker for MPI, which belongs to one MPI library.
deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/ratchet PREFIX=/usr LIBDIR=$(FABRIC_LIBDIR) MPICC=
	scripts/pack-deb $(BUILD)/deb $(VERSION) $(BUILD)
