#%Module
# For Environment Modules and Lmod. It is PREFIX/share/modulefiles/ratchet/VERSION, and finds the rest
# from there, so the tree can be moved.

module-whatis "Ratchet: a libfabric provider for remote atomics, and a layer for MPI's one-sided calls"

proc ModulesHelp {} {
	puts stderr "Run an MPI program with: mpiexec -n N fi_ratchet_run PROGRAM"
	puts stderr "Other programs select the provider with FI_PROVIDER=ratchet. See fi_ratchet(7)."
}

set prefix [file dirname [file dirname [file dirname [file dirname [file normalize $ModulesCurrentModulefile]]]]]

prepend-path PATH $prefix/bin
prepend-path CPATH $prefix/include
foreach folder [glob -nocomplain -types d -directory $prefix lib lib64 lib/*-linux-*] {
	if {[file exists $folder/libfabric/libratchet-fi.so]} {
		prepend-path FI_PROVIDER_PATH $folder/libfabric
		prepend-path PKG_CONFIG_PATH $folder/pkgconfig
	}
}
