# `make install`, `uninstall`, `dist`, `deb` and `rpm`. docs/install.md lists the variables.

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
# make's functions work on words, and "/home/a /usr" would be two.
IS_SHARED = $(and $(filter 1,$(words <$(PREFIX)>)),$(filter $(SHARED_PREFIXES),$(abspath $(PREFIX))))
PROVIDERDIR ?= $(if $(IS_SHARED),$(SEARCHED),$(LIBDIR)/libfabric)

PKG_CONFIG_FILE := $(BUILD)/ratchet.pc
MODULEFILE := $(BUILD)/modulefile/$(VERSION)

define newline


endef
install uninstall $(PKG_CONFIG_FILE): export RATCHET_NEWLINE := $(newline)

# Text as one word for a shell. In a recipe, make would end the command at a line break.
quoted = '$(subst ','\'',$(1))'
argument = $(subst $(newline),'"$$RATCHET_NEWLINE"',$(call quoted,$(1)))
staged = $(call argument,$(DESTDIR)$(1))

# $(call each_folder,ACTION,PROGRAMS) calls ACTION with a mode, files, and their folder.
define each_folder
$(call $(1),755,$(2),$(BINDIR))
$(call $(1),644,$(PROVIDER),$(PROVIDERDIR))
$(call $(1),644,$(LAYER),$(LIBDIR))
$(call $(1),644,prov/include/rdma/fi_ext_ratchet.h,$(INCLUDEDIR)/rdma)
$(call $(1),644,$(PKG_CONFIG_FILE),$(LIBDIR)/pkgconfig)
$(call $(1),644,$(MODULEFILE),$(DATADIR)/modulefiles/ratchet)
$(call $(1),644,$(wildcard docs/man/*.1),$(MANDIR)/man1)
$(call $(1),644,$(wildcard docs/man/*.3),$(MANDIR)/man3)
$(call $(1),644,$(wildcard docs/man/*.7),$(MANDIR)/man7)
$(call $(1),644,LICENSE README.md SECURITY.md,$(DATADIR)/doc/ratchet)
$(call $(1),644,$(wildcard docs/*.md docs/*.svg docs/*.png),$(DATADIR)/doc/ratchet/docs)
$(call $(1),644,$(wildcard docs/examples/*.[ch]),$(DATADIR)/doc/ratchet/docs/examples)
$(call $(1),644,$(wildcard fabtests/upstream/*),$(DATADIR)/ratchet)
endef

put_files = $(INSTALL) -D -m $(1) -t $(call staged,$(3)) $(2)
remove_files = for file in $(notdir $(2)); do rm -f -- $(call staged,$(3))/$$file || exit; done

# $(call for_pkg_config,TEXT,SED_SCRIPT). Nothing in its files can stand for a line break.
for_pkg_config = $$(printf %s $(call argument,$(1)) | LC_ALL=C sed -z -e 's/[\r\n]/?/g' -e $(2))
# A variable can escape only a #. An empty variable keeps a ${, a backslash or a last space as text.
AS_VARIABLE := 's/\$${/$$$${empty}{/g; s/\\/&$${empty}/g; s/\#/\\&/g; s/\s$$/&$${empty}/'
AS_FLAG := 's|[^[:alnum:]/_.+-]|\\&|g'

.PHONY: install uninstall dist deb rpm $(PKG_CONFIG_FILE)

install: all $(PKG_CONFIG_FILE) $(MODULEFILE)
	$(call each_folder,put_files,$(PROGRAMS))
	@[ $(call argument,$(PROVIDERDIR)) = $(call argument,$(SEARCHED)) ] || \
		printf 'libfabric does not look there by itself: export FI_PROVIDER_PATH=%s\n' \
			$(call argument,$(call quoted,$(PROVIDERDIR)))

uninstall:
	$(call each_folder,remove_files,$(COMMANDS) $(MPI_CHECK))
	for folder in doc/ratchet/docs/examples doc/ratchet/docs doc/ratchet ratchet modulefiles/ratchet; do \
		[ ! -d $(call staged,$(DATADIR))/$$folder ] || \
			rmdir --ignore-fail-on-non-empty -- $(call staged,$(DATADIR))/$$folder; \
	done

# Programs link only libfabric. Removed first, since an install as root may have written it.
$(PKG_CONFIG_FILE):
	@mkdir -p $(@D) && rm -f $@
	@printf '%s\n' "empty=" "prefix=$(call for_pkg_config,$(PREFIX),$(AS_VARIABLE))" \
		"includedir=$(call for_pkg_config,$(INCLUDEDIR),$(AS_VARIABLE))" \
		"providerdir=$(call for_pkg_config,$(PROVIDERDIR),$(AS_VARIABLE))" "" \
		"Name: Ratchet" "Description: A libfabric provider for remote atomics" \
		"Version: $(VERSION)" "Requires: libfabric >= 1.17" \
		"Cflags: -I$(call for_pkg_config,$(INCLUDEDIR),$(AS_FLAG))" >$@

$(MODULEFILE): scripts/make/modulefile.tcl
	$(INSTALL) -D -m 644 $< $@

dist:
	@mkdir -p $(BUILD)
	tar --create --gzip --file $(BUILD)/$(RELEASE).tar.gz --sort=name --owner=0 --group=0 \
		--numeric-owner --transform 's,^,$(RELEASE)/,S' --exclude '*~' --exclude '*.btr' \
		Makefile README.md SECURITY.md LICENSE .ci .clang-format .clang-tidy .gitignore \
		atomics docs fabtests prov scripts util

# Both are without the checker for MPI, which belongs to one MPI library.
deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/ratchet PREFIX=/usr LIBDIR=$(FABRIC_LIBDIR) MPICC=
	scripts/make/pack-deb $(BUILD)/deb $(VERSION) $(BUILD)

rpm: all
	rm -rf $(BUILD)/rpm
	$(MAKE) install DESTDIR=$(BUILD)/rpm/tree PREFIX=/usr LIBDIR=$(FABRIC_LIBDIR) MPICC=
	scripts/make/pack-rpm $(BUILD)/rpm $(VERSION) $(BUILD)
