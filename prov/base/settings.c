/* Parses the settings. Case, and spaces around values and list items, do not matter. */
#include "prov/base/settings.h"

#include <ctype.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "prov/base/clock.h"
#include "prov/base/log.h"
#include "prov/base/number.h"

#define PREFIX "FI_RATCHET_"
#define DEFAULT_TIMEOUT (60 * RT_SECOND)
#define TIMEOUT_MIN (100 * RT_MILLISECOND)
#define TIMEOUT_MAX (1000000 * RT_SECOND)

enum {
	/* Of a name or a value, in a message. */
	SHOWN = 100,
	/* Letters added, dropped or changed, in a name that is close to another. */
	TYPOS_MAX = 2,
};

/* Part of a setting's value; not terminated. */
struct text {
	const char *start;
	size_t length;
};

struct choice {
	const char *word;
	int value;
};

struct setting {
	const char *name;
	const char *variable;
	const char *choices;
	const char *help;
	/* Ends with a null word, whose value is the default. */
	const struct choice *words;
};

static const struct setting rails_setting = {
	"rails",
	"FI_RATCHET_RAILS",
	"auto, or a list of local and up to 8 of PROVIDER[:DOMAIN], such as local,tcp:eth0,verbs:mlx5_0",
	"The transports to use. Without local, peers on one node use the network (default: auto)",
	NULL,
};

static const struct setting route_setting = {
	"route",
	"FI_RATCHET_ROUTE",
	"cpu, nic or auto",
	"What performs atomics in the default domain. With auto, a NIC does if one passes its self-test and the hints ask for FI_PROGRESS_AUTO (default: auto)",
	(const struct choice[]){{"cpu", RT_ROUTE_CPU},
				{"nic", RT_ROUTE_NIC},
				{"auto", RT_ROUTE_AUTO},
				{NULL, RT_ROUTE_AUTO}},
};

static const struct setting progress_setting = {
	"progress",
	"FI_RATCHET_PROGRESS",
	"auto or manual",
	"Whether a thread serves requests (default: as the hints ask, else manual)",
	(const struct choice[]){{"auto", RT_PROGRESS_AUTO},
				{"manual", RT_PROGRESS_MANUAL},
				{NULL, RT_PROGRESS_UNSET}},
};

static const struct setting profile_setting = {
	"profile",
	"FI_RATCHET_PROFILE",
	"mpich or none",
	"With mpich, the default windows of MPICH use the provider's atomics, and a thread serves its other requests (default: none)",
	(const struct choice[]){
		{"mpich", RT_PROFILE_MPICH}, {"none", RT_PROFILE_NONE}, {NULL, RT_PROFILE_NONE}},
};

static const struct setting timeout_setting = {
	"timeout",
	"FI_RATCHET_TIMEOUT",
	"seconds from 0.1 to 1000000, or 0 for never",
	"How long a peer may be unreachable before it counts as lost (default: 60)",
	NULL,
};

static const struct setting stats_setting = {
	"stats",
	"FI_RATCHET_STATS",
	"1 or 0 (also yes, no, on, off, true, false)",
	"Print a line of statistics to stderr when an endpoint closes, or at exit (default: 0)",
	(const struct choice[]){{"1", true},
				{"yes", true},
				{"on", true},
				{"true", true},
				{"0", false},
				{"no", false},
				{"off", false},
				{"false", false},
				{NULL, false}},
};

static const struct setting copies_setting = {
	"local_copies",
	"FI_RATCHET_LOCAL_COPIES",
	"1 or 2",
	"With 1, peers on a node copy large payloads straight between their buffers where the kernel allows it. With 2, always through shared memory (default: 1)",
	(const struct choice[]){{"1", 1}, {"2", 2}, {NULL, 1}},
};

static const struct setting trace_setting = {
	"trace",
	"FI_RATCHET_TRACE",
	"a folder's path, of under 1024 bytes",
	"Where each endpoint, and each rank under the MPI layer, writes a trace for fi_ratchet_trace (default: none)",
	NULL,
};

/* util/mpi reads it. */
static const struct setting mpi_setting = {
	"mpi",
	"FI_RATCHET_MPI",
	"a list of report and require",
	"The options of fi_ratchet_run, for a program that gets the MPI layer in another way (default: none)",
	NULL,
};

static const struct setting *const all_settings[] = {
	&rails_setting, &route_setting,	 &progress_setting, &profile_setting, &timeout_setting,
	&stats_setting, &copies_setting, &trace_setting,    &mpi_setting,
};

/* The Levenshtein distance, in any case. `name` has at most SHOWN letters. */
static size_t count_typos(const char *name, const char *variable)
{
	size_t length = strlen(name), row[SHOWN + 1];

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *variable; variable++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t changed = diagonal + (strncasecmp(&name[i - 1], variable, 1) != 0);

			diagonal = row[i];
			row[i] = rt_min(changed, rt_min(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

static bool has_prefix(const char *name)
{
	return strncasecmp(name, PREFIX, strlen(PREFIX)) == 0;
}

/* As TRACE_DIR has TRACE, and LOCAL_COPIES has COPIES. */
static bool shares_word(const char *name, const struct setting *setting)
{
	const char *word = has_prefix(name) ? name + strlen(PREFIX) : "";

	return strlen(word) > TYPOS_MAX &&
	       (strcasestr(word, setting->name) || strcasestr(setting->name, word));
}

/* Returns NULL if none is close. */
static const char *nearest_variable(const char *name)
{
	const char *nearest = NULL;
	size_t fewest = SIZE_MAX;

	for (size_t i = 0; i < RT_COUNT(all_settings); i++) {
		size_t typos = count_typos(name, all_settings[i]->variable);

		if (typos < fewest && (typos <= TYPOS_MAX || shares_word(name, all_settings[i]))) {
			nearest = all_settings[i]->variable;
			fewest = typos;
		}
	}
	return nearest;
}

static void check_spelling(const char *entry)
{
	size_t length = rt_min(strcspn(entry, "="), SHOWN);
	char name[SHOWN + 1];
	const char *nearest;

	for (size_t i = 0; i < length; i++)
		name[i] = iscntrl((unsigned char)entry[i]) ? '?' : entry[i];
	name[length] = '\0';
	nearest = nearest_variable(name);
	if (nearest && strcmp(name, nearest) != 0)
		rt_tell_user("%s is not a setting, and is ignored; did you mean %s?", name,
			     nearest);
	else if (!nearest && has_prefix(name))
		rt_tell_user("%s is not a setting, and is ignored; fi_info -e lists them", name);
}

void rt_settings_define(void)
{
	/* libfabric calls a provider's entry point for each folder that has it, under its lock. */
	static bool is_checked;

	for (size_t i = 0; i < RT_COUNT(all_settings); i++)
		fi_param_define(&rt_provider, all_settings[i]->name, FI_PARAM_STRING,
				"%s. Values: %s.", all_settings[i]->help, all_settings[i]->choices);
	for (char **entry = environ; !is_checked && entry && *entry; entry++)
		check_spelling(*entry);
	is_checked = true;
}

static struct text trim(struct text text)
{
	while (text.length && isspace((unsigned char)text.start[0])) {
		text.start++;
		text.length--;
	}
	while (text.length && isspace((unsigned char)text.start[text.length - 1]))
		text.length--;
	return text;
}

/* Returns what precedes the first separator, and leaves what follows it in `rest`. */
static struct text split(struct text *rest, char separator)
{
	const char *found = memchr(rest->start, separator, rest->length);
	struct text first = {rest->start, found ? (size_t)(found - rest->start) : rest->length};
	size_t used = first.length + (found ? 1 : 0);

	*rest = trim((struct text){rest->start + used, rest->length - used});
	return trim(first);
}

static bool is_word(struct text text, const char *word)
{
	return text.length == strlen(word) && strncasecmp(text.start, word, text.length) == 0;
}

static struct text value_of(const struct setting *setting)
{
	char *value = NULL;

	if (fi_param_get_str(&rt_provider, setting->name, &value) || !value)
		return (struct text){"", 0};
	return trim((struct text){value, strlen(value)});
}

static int refuse(const struct setting *setting, const char *problem)
{
	struct text value = value_of(setting);

	rt_tell_user("%s=\"%.*s\" %s; use %s", setting->variable,
		     value.length < SHOWN ? (int)value.length : SHOWN, value.start, problem,
		     setting->choices);
	return -FI_EINVAL;
}

/* Returns the chosen word's value, or a negative error. */
static int read_word(const struct setting *setting)
{
	struct text value = value_of(setting);
	const struct choice *choice = setting->words;

	while (choice->word && !is_word(value, choice->word))
		choice++;
	if (!choice->word && value.length)
		return refuse(setting, "is not a known value");
	return choice->value;
}

static bool copy_name(char name[RT_RAIL_NAME_SIZE], struct text text)
{
	if (text.length >= RT_RAIL_NAME_SIZE)
		return false;
	for (size_t i = 0; i < text.length; i++) {
		if (!isgraph((unsigned char)text.start[i]) || text.start[i] == ';')
			return false;
		name[i] = (char)tolower((unsigned char)text.start[i]);
	}
	name[text.length] = '\0';
	return true;
}

static int add_rail(struct rt_rail_choice *rails, struct text item)
{
	struct text type = split(&item, ':'), provider = split(&type, '/');
	struct rt_rail_name *name = &rails->names[rails->count];

	if (is_word(provider, "local") && !type.length) {
		rails->local = true;
		return item.length ? refuse(&rails_setting, "gives the local rail a domain") : 0;
	}
	if (is_word(provider, "auto"))
		return refuse(&rails_setting, "has auto inside a list");
	if (rails->count == RT_NETWORK_RAILS_MAX)
		return refuse(&rails_setting, "names too many network rails");
	if (!provider.length || is_word(provider, rt_provider.name) ||
	    (type.length && !is_word(type, "rdm")) || !copy_name(name->provider, provider) ||
	    !copy_name(name->domain, item))
		return refuse(&rails_setting, "has an item that is not a rail's name");
	name->connectionless = type.length;
	rails->count++;
	return 0;
}

static int read_rails(struct rt_rail_choice *rails)
{
	struct text rest = value_of(&rails_setting);

	if (!rest.length || is_word(rest, "auto")) {
		*rails = (struct rt_rail_choice){.local = true, .automatic = true};
		return 0;
	}

	*rails = (struct rt_rail_choice){0};
	while (rest.length) {
		struct text item = split(&rest, ',');

		if (item.length && add_rail(rails, item))
			return -FI_EINVAL;
	}
	if (!rails->local && !rails->count)
		return refuse(&rails_setting, "names no rail");
	return 0;
}

/* Not with strtod, whose decimal point depends on the application's locale. */
static bool parse_seconds(struct text text, uint64_t *time)
{
	struct text fraction = text, whole = split(&fraction, '.');
	uint64_t unit = RT_SECOND;

	*time = 0;
	for (size_t i = 0; i < whole.length; i++) {
		if (!isdigit((unsigned char)whole.start[i]) || *time > TIMEOUT_MAX)
			return false;
		*time = *time * 10 + (uint64_t)(whole.start[i] - '0') * unit;
	}
	for (size_t i = 0; i < fraction.length; i++) {
		if (!isdigit((unsigned char)fraction.start[i]))
			return false;
		unit = unit >= 10 ? unit / 10 : 1;
		*time += (uint64_t)(fraction.start[i] - '0') * unit;
	}
	return whole.length || fraction.length;
}

static int read_timeout(uint64_t *timeout)
{
	struct text value = value_of(&timeout_setting);

	*timeout = DEFAULT_TIMEOUT;
	if (!value.length)
		return 0;
	if (tolower((unsigned char)value.start[value.length - 1]) == 's')
		value.length--;
	if (!parse_seconds(value, timeout))
		return refuse(&timeout_setting, "is not a number of seconds");
	if (*timeout && (*timeout < TIMEOUT_MIN || *timeout > TIMEOUT_MAX))
		return refuse(&timeout_setting, "is out of range");
	return 0;
}

static int read_folder(char folder[RT_FOLDER_SIZE])
{
	struct text value = value_of(&trace_setting);

	if (value.length >= RT_FOLDER_SIZE)
		return refuse(&trace_setting, "is too long");
	memcpy(folder, value.start, value.length);
	folder[value.length] = '\0';
	return 0;
}

int rt_settings_read(struct rt_settings *settings)
{
	int route = read_word(&route_setting);
	int progress = read_word(&progress_setting);
	int profile = read_word(&profile_setting);
	int stats = read_word(&stats_setting);
	int copies = read_word(&copies_setting);

	if (read_rails(&settings->rails) || read_timeout(&settings->timeout) ||
	    read_folder(settings->trace_folder) || route < 0 || progress < 0 || profile < 0 ||
	    stats < 0 || copies < 0)
		return -FI_EINVAL;
	settings->route = (enum rt_route_setting)route;
	settings->progress = (enum rt_progress_setting)progress;
	settings->profile = (enum rt_profile)profile;
	settings->stats = stats;
	settings->single_copy = copies == 1;
	return 0;
}
