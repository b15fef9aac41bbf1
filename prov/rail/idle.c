/* A provider that offers nothing gives no reason, so this looks for one in sysfs. */
#include "prov/rail/idle.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/rail/discovery.h"

#define SAY(nic, ...) snprintf((nic)->reason, sizeof((nic)->reason), __VA_ARGS__)
#define ADVICE "see fi_ratchet_info, or set FI_RATCHET_RAILS"

struct device {
	const struct rt_core_provider *provider;
	const char *name;
	char folder[128];
};

/* Returns false if nothing below the device's folder matches. Otherwise, free with globfree. */
static bool list(const struct device *device, const char *pattern, glob_t *found)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", device->folder, pattern);
	if (!glob(path, 0, NULL, found))
		return true;
	globfree(found);
	return false;
}

static bool file_holds(const char *path, const char *word)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";
	bool holds;

	if (fd < 0)
		return false;
	holds = read(fd, text, sizeof(text) - 1) > 0 && strstr(text, word);
	close(fd);
	return holds;
}

static bool any_file_holds(const struct device *device, const char *pattern, const char *word)
{
	bool holds = false;
	glob_t files;

	if (!list(device, pattern, &files))
		return false;
	for (size_t i = 0; i < files.gl_pathc; i++)
		holds |= file_holds(files.gl_pathv[i], word);
	globfree(&files);
	return holds;
}

/* Those of class cxi list no ports, and their provider reports the link. */
static bool is_down(const struct device *device)
{
	return any_file_holds(device, "ports/*/state", ":") &&
	       !any_file_holds(device, "ports/*/state", "ACTIVE");
}

/* Soft-RoCE and Soft-iWARP have no hardware, and so no driver. */
static bool has_providers_driver(const struct device *device)
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "%s/device/driver", device->folder);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       (!device->provider->driver || !strcmp(basename(target), device->provider->driver));
}

static bool has_ip_address(const struct device *device)
{
	struct ifaddrs *addresses;
	bool found = false;

	if (getifaddrs(&addresses))
		return true;
	for (const struct ifaddrs *one = addresses; one && !found; one = one->ifa_next) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/device/net/%s", device->folder, one->ifa_name);
		found = one->ifa_addr &&
			(one->ifa_addr->sa_family == AF_INET ||
			 one->ifa_addr->sa_family == AF_INET6) &&
			!access(path, F_OK);
	}
	freeifaddrs(addresses);
	return found;
}

/* Returns false if it has none, as when the kernel's module for user space is not loaded. */
static bool find_device_file(const struct device *device, char *path, size_t size)
{
	glob_t found;

	if (strcmp(device->provider->device_class, "infiniband") != 0) {
		snprintf(path, size, "/dev/%s", device->name);
		return true;
	}
	if (!list(device, "device/infiniband_verbs/uverbs*", &found))
		return false;
	snprintf(path, size, "/dev/infiniband/%s", basename(found.gl_pathv[0]));
	globfree(&found);
	return true;
}

static void explain(const struct device *device, struct rt_idle_nic *nic)
{
	const char *provider = device->provider->name;
	char file[64];

	snprintf(nic->name, sizeof(nic->name), "%s:%s", provider, device->name);
	if (is_down(device))
		SAY(nic, "its link is down");
	else if (!find_device_file(device, file, sizeof(file)))
		SAY(nic, "it has no device file; load the module ib_uverbs");
	else if (access(file, R_OK | W_OK))
		SAY(nic, "%s cannot be opened: %s", file, strerror(errno));
	else if (!rt_discover_provider(provider))
		SAY(nic, "libfabric was built without the %s provider, or that did not start",
		    provider);
	else if (device->provider->needs_ip && !has_ip_address(device))
		SAY(nic, "it has no IP address, which %s needs in order to connect%s", provider,
		    any_file_holds(device, "ports/*/link_layer", "InfiniBand") ? "; set up IPoIB"
									       : "");
	else
		SAY(nic, "the %s provider offers no endpoint that fits; FI_LOG_LEVEL=info says why",
		    provider);
}

/* A domain's name need not be its device's, so a provider's candidates stand for all its NICs. */
static bool is_listed(const struct rt_plan *plan, const struct device *device)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->candidates[i].provider == device->provider)
			return true;
	return false;
}

/* A device belongs to the first provider in the table that can drive it. */
static bool find_provider(struct device *device, const char *device_class)
{
	for (device->provider = rt_core_providers; device->provider->name; device->provider++)
		if (device->provider->device_class &&
		    !strcmp(device->provider->device_class, device_class) &&
		    has_providers_driver(device))
			return true;
	return false;
}

static void add_class(struct rt_plan *plan, const char *device_class)
{
	struct device all;
	glob_t found;

	snprintf(all.folder, sizeof(all.folder), "/sys/class/%s", device_class);
	if (!list(&all, "*", &found))
		return;
	for (size_t i = 0; i < found.gl_pathc && plan->idle_count < RT_IDLE_NICS_MAX; i++) {
		struct device device = {.name = basename(found.gl_pathv[i])};

		snprintf(device.folder, sizeof(device.folder), "%s", found.gl_pathv[i]);
		if (!find_provider(&device, device_class) || is_listed(plan, &device))
			continue;
		/* Many servers have an Ethernet port with RDMA that was never meant to be used. */
		if (!is_down(&device) || !any_file_holds(&device, "ports/*/link_layer", "Ethernet"))
			explain(&device, &plan->idle[plan->idle_count++]);
	}
	globfree(&found);
}

void rt_idle_find(struct rt_plan *plan)
{
	add_class(plan, "cxi");
	add_class(plan, "infiniband");
}

/* A child of a fork inherits the mark, and its parent has said it. */
static bool is_first_to_tell(void)
{
	static atomic_flag has_told = ATOMIC_FLAG_INIT;

	return !atomic_flag_test_and_set(&has_told);
}

void rt_idle_tell(const struct rt_plan *plan)
{
	const struct rt_candidate *unused = NULL;

	for (size_t i = plan->count; i--;) {
		const struct rt_candidate *one = &plan->candidates[i];

		if (one->is_hardware && one->role == RT_ROLE_ACTIVE)
			return;
		if (one->is_hardware)
			unused = one;
	}
	if (!plan->automatic || !(unused || plan->idle_count) || !is_first_to_tell())
		return;
	if (unused)
		rt_tell_user("using tcp, and not the NIC %s:%s: %s; " ADVICE,
			     unused->provider->name, unused->info->domain_attr->name,
			     unused->reason);
	else
		rt_tell_user("using tcp, and not the NIC %s: %s; " ADVICE, plan->idle[0].name,
			     plan->idle[0].reason);
}

void rt_idle_tell_failure(const struct rt_plan *plan, const struct rt_candidate *nic, int error)
{
	if (plan->automatic && nic->is_hardware && is_first_to_tell())
		rt_tell_user("not using the NIC %s:%s: it cannot be opened: %s; " ADVICE,
			     nic->provider->name, nic->info->domain_attr->name,
			     fi_strerror(-error));
}
