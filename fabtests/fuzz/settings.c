/* Any text in any setting. What is accepted is within its limits, in any case and among spaces. */
#include <ctype.h>

#include "fabtests/fuzz/fuzz.h"

static const char *const variables[] = {"FI_RATCHET_RAILS",    "FI_RATCHET_ROUTE",
					"FI_RATCHET_PROGRESS", "FI_RATCHET_PROFILE",
					"FI_RATCHET_TIMEOUT",  "FI_RATCHET_STATS"};

/* Not with setenv, which keeps every value for good. */
static int read_with(const char *variable, const char *format, const char *value,
		     struct rt_settings *settings)
{
	char *entry;
	int ret;

	must_hold(asprintf(&entry, "%s=%s%s%s", variable, format, value, format) > 0);
	putenv(entry);
	memset(settings, 0, sizeof(*settings));
	ret = rt_settings_read(settings);
	unsetenv(variable);
	free(entry);
	return ret;
}

static void compare(const struct rt_settings *one, const struct rt_settings *other)
{
	must_hold(one->rails.count <= RT_NETWORK_RAILS_MAX &&
		  (one->rails.count || one->rails.local));
	must_hold(!one->timeout ||
		  (one->timeout >= RT_SECOND / 10 && one->timeout <= 1000000 * RT_SECOND));
	must_hold(one->route == other->route && one->progress == other->progress);
	must_hold(one->profile == other->profile && one->stats == other->stats);
	must_hold(one->timeout == other->timeout && one->rails.count == other->rails.count);
	for (size_t i = 0; i < one->rails.count; i++) {
		must_hold(strcmp(one->rails.names[i].provider, other->rails.names[i].provider) ==
			  0);
		must_hold(strcmp(one->rails.names[i].domain, other->rails.names[i].domain) == 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static bool is_defined;
	struct input input = {bytes, size};
	const char *variable = variables[take_byte(&input) % RT_COUNT(variables)];
	char *value = strndup((const char *)input.bytes, input.size);
	struct rt_settings plain, shouted;
	int ret;

	if (!is_defined)
		rt_settings_define();
	is_defined = true;
	must_hold(value);
	ret = read_with(variable, "", value, &plain);
	for (char *letter = value; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	must_hold(read_with(variable, " \r\n", value, &shouted) == ret);
	if (!ret)
		compare(&plain, &shouted);
	free(value);
	return 0;
}
