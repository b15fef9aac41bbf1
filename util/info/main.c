/* fi_ratchet_info: the command line. */
#include <getopt.h>
#include <stdio.h>

#include "util/common/fatal.h"
#include "util/common/output.h"
#include "util/common/provider.h"
#include "util/common/text.h"
#include "util/info/mpi.h"
#include "util/info/survey.h"

static void print_usage(void)
{
	puts("Usage: fi_ratchet_info [OPTION]...\n"
	     "Shows the rails that Ratchet would use here, its domains, who performs each atomic,\n"
	     "and why, and tries its mapped regions and strided operations.\n"
	     "It follows the FI_RATCHET_* settings and the processors that it is bound to.\n\n"
	     "  -D, --device cuda  choose rails as for an application with memory on a GPU\n"
	     "      --mpi LIBRARY  print the settings for mpich, openmpi or intel instead, for eval;\n"
	     "                     openmpi4 and openmpi5 name a version other than the first in PATH,\n"
	     "                     and auto the library of the mpiexec in PATH\n"
	     "      --format NAME  print those for sh, csh, a tcl or lua modulefile, or as json\n"
	     "      --json         print JSON\n"
	     "      --version\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 shown, 1 an application would get no domain, 2 misuse or a failed write.");
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{"device", required_argument, NULL, 'D'},
		{"mpi", required_argument, NULL, 'M'},
		{"format", required_argument, NULL, 'F'},
		{"json", no_argument, NULL, 'J'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	static struct survey survey;
	bool json = false, cuda = false;
	char *mpi = NULL, *format = NULL;
	int letter;

	output_start();
	while ((letter = getopt_long(argc, argv, "D:h", names, NULL)) != -1) {
		switch (letter) {
		case 'D':
			cuda = text_names_cuda(optarg);
			break;
		case 'M':
			mpi = optarg;
			break;
		case 'F':
			format = text_trim(optarg);
			break;
		case 'J':
			json = true;
			break;
		case 'V':
			output_version("fi_ratchet_info");
		case 'h':
			print_usage();
			return output_finish(0);
		default:
			fatal(EXIT_MISUSE, "--help lists the options");
		}
	}
	if (optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	if (format && (!mpi || json))
		fatal(EXIT_MISUSE, "--format goes with --mpi, and in place of --json");
	if (mpi) {
		mpi_print_settings(text_trim(mpi), syntax_named(format ? format
								: json ? "json"
								       : "sh"));
		return output_finish(0);
	}

	provider_prepare();
	survey_take(&survey, cuda);
	if (json)
		survey_print_json(&survey);
	else
		survey_print(&survey);
	return output_finish(!survey.defaults[0].domain[0]);
}
