/* fi_ratchet_run: starts a program with the MPI layer preloaded. */
#include <elf.h>
#include <getopt.h>
#include <stdlib.h>

#include "util/common/layer.h"
#include "util/common/output.h"
#include "util/common/text.h"

enum {
	/* As a shell has them. */
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static void print_usage(void)
{
	puts("Usage: mpiexec -n N fi_ratchet_run [OPTION]... PROGRAM [ARGUMENT]...\n"
	     "Runs an MPI program with its one-sided communication served by Ratchet.\n\n"
	     "      --report   have rank 0 print what Ratchet did, at MPI_Finalize\n"
	     "      --require  make it an error if a window is left to the MPI library\n"
	     "      --version\n"
	     "  -h, --help\n\n"
	     "Exit status: the program's, or 2 misuse, 126 it cannot be run, 127 it was not found.");
}

/* Frees the value, which may be NULL. */
static void set(const char *name, char *value)
{
	if (value && setenv(name, value, 1))
		fatal(EXIT_MISUSE, "no memory for %s", name);
	free(value);
}

static void preload_layer(void)
{
	struct layer_variables variables = layer_variables();

	set("LD_PRELOAD", variables.preload);
	set("LD_LIBRARY_PATH", variables.library_path);
}

static void add_option(const char *word)
{
	const char *options = getenv("FI_RATCHET_MPI");

	set("FI_RATCHET_MPI", text_format("%s,%s", word, options ? options : ""));
}

/* As execvp would find it. Returns NULL if it would not. */
static FILE *open_program(const char *name)
{
	const char *path = getenv("PATH");
	char *folders = text_format("%s", path ? path : "/bin:/usr/bin");
	FILE *file = strchr(name, '/') ? fopen(name, "re") : NULL;

	for (char *rest = folders; rest && !file && !strchr(name, '/');) {
		const char *folder = strsep(&rest, ":");
		char *whole = text_format("%s/%s", *folder ? folder : ".", name);

		file = access(whole, X_OK) ? NULL : fopen(whole, "re");
		free(whole);
	}
	free(folders);
	return file;
}

/* A program with no interpreter is static, unless it is the dynamic loader itself. */
static bool is_static(const char *name)
{
	FILE *file = open_program(name);
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	bool is_elf = file && fread(&header, sizeof(header), 1, file) == 1 &&
		      !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
		      header.e_ident[EI_CLASS] == ELFCLASS64 &&
		      !fseek(file, (long)header.e_phoff, SEEK_SET);
	bool has_loader = strstr(name, "ld-linux");

	for (size_t i = 0;
	     is_elf && i < header.e_phnum && fread(&segment, sizeof(segment), 1, file) == 1; i++)
		has_loader |= segment.p_type == PT_INTERP;
	if (file)
		fclose(file);
	return is_elf && !has_loader;
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{"report", no_argument, NULL, 'R'},
		{"require", no_argument, NULL, 'Q'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool requires = false;
	int letter;

	while ((letter = getopt_long(argc, argv, "+h", names, NULL)) != -1) {
		if (letter == 'h') {
			output_start();
			print_usage();
			return output_finish(0);
		}
		if (letter == 'V')
			output_version("fi_ratchet_run");
		if (letter == '?')
			fatal(EXIT_MISUSE, "--help lists the options");
		requires |= letter == 'Q';
		add_option(letter == 'Q' ? "require" : "report");
	}
	if (optind == argc)
		fatal(EXIT_MISUSE, "name a program to run; --help says more");
	if (!is_static(argv[optind]))
		preload_layer();
	else if (requires)
		fatal(EXIT_MISUSE, "--require: %s is statically linked, so Ratchet cannot serve it",
		      argv[optind]);
	else
		warnx("%s is statically linked, so it runs without Ratchet", argv[optind]);
	execvp(argv[optind], argv + optind);
	fatal(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", argv[optind],
	      strerror(errno));
}
