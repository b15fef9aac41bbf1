/*
 * FI_PROVIDER and FI_PROVIDER_PATH steer the MPI library's messages, and may name anything. So the
 * layer loads the provider that came with it and calls its entry point, as libfabric would.
 */
#include "util/mpi/transport/network.h"

#include <dlfcn.h>
#include <glob.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/provider.h"

#define API_VERSION FI_VERSION(1, 17)
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

struct known_name {
	struct name name;
	fi_addr_t address;
};

struct network network;

static struct fid_fabric *fabric;
static struct fid_av *av;
static void *known_names;
static char failure[256];

/* Those of the libfabric that the provider is bound to. */
static __typeof__(fi_getinfo) *get_info;
static __typeof__(fi_freeinfo) *free_info;
static __typeof__(fi_strerror) *error_text;

const char *network_error_text(int error)
{
	return error_text(-error);
}

static struct fi_provider *load_provider(void)
{
	static const char *const paths[] = {
		"$ORIGIN/" PROVIDER_FILE, "$ORIGIN/libfabric/" PROVIDER_FILE,
		FABRIC_LIBDIR "/libfabric/" PROVIDER_FILE, PROVIDER_FILE};
	struct fi_provider *(*enter)(void), *provider;
	struct fi_info *names = NULL;
	void *library = NULL;

	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths) && !library; i++) {
		const char *error;

		library = dlopen(paths[i], RTLD_NOW);
		error = library ? NULL : dlerror();
		if (error && (!i || !strstr(error, PROVIDER_FILE ": cannot open")))
			snprintf(failure, sizeof(failure), "%s", error);
	}
	if (!library)
		return NULL;
	enter = dlsym(library, "fi_prov_ini");
	get_info = dlsym(library, "fi_getinfo");
	free_info = dlsym(library, "fi_freeinfo");
	error_text = dlsym(library, "fi_strerror");
	/* libfabric starts up in its first call. */
	get_info(API_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &names);
	free_info(names);
	provider = enter();
	/*
	 * libfabric may not know it, and would then unload its rails at exit under its running
	 * thread.
	 */
	provider->cleanup();
	return provider;
}

/* A NIC is slow on long integer vectors, so only FI_RATCHET_ROUTE=nic offers the mode it needs. */
static int find_info(struct fi_provider *provider, struct fi_info **info)
{
	const char *route = getenv("FI_RATCHET_ROUTE");
	struct fi_fabric_attr fabric_attr = {.prov_name = (char *)provider->name};
	struct fi_domain_attr domain_attr = {
		.threading = FI_THREAD_SAFE,
		.data_progress = FI_PROGRESS_AUTO,
		.mr_mode =
			FI_MR_PROV_KEY | (route && strcasestr(route, "nic") ? FI_MR_ALLOCATED : 0),
	};
	struct fi_ep_attr ep_attr = {.type = FI_EP_RDM};
	struct fi_tx_attr tx_attr = {0};
	struct fi_rx_attr rx_attr = {0};
	struct fi_info hints = {.caps = FI_RMA | FI_ATOMIC,
				.tx_attr = &tx_attr,
				.rx_attr = &rx_attr,
				.ep_attr = &ep_attr,
				.domain_attr = &domain_attr,
				.fabric_attr = &fabric_attr};

	return provider->getinfo(API_VERSION, NULL, NULL, 0, &hints, info);
}

static int open_endpoint(struct fi_provider *provider, struct fi_info *info)
{
	size_t size = sizeof(network.name);
	int ret = provider->fabric(info->fabric_attr, &fabric, NULL);

	if (ret)
		return ret;
	fabric->api_version = API_VERSION;
	/* Ratchet has cleared this mode, which it does not need. But regions would share key 0. */
	info->domain_attr->mr_mode |= FI_MR_PROV_KEY;
	ret = fi_domain(fabric, info, &network.domain, NULL);
	if (!ret)
		ret = fi_av_open(network.domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av,
				 NULL);
	if (!ret)
		ret = fi_cq_open(network.domain,
				 &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT,
						      .size = info->tx_attr->size},
				 &network.cq, NULL);
	if (!ret)
		ret = fi_endpoint(network.domain, info, &network.ep, NULL);
	if (!ret)
		ret = fi_ep_bind(network.ep, &av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(network.ep, &network.cq->fid, FI_TRANSMIT);
	if (!ret)
		ret = fi_enable(network.ep);
	network.inject_size = info->tx_attr->inject_size;
	return ret ? ret : fi_getname(&network.ep->fid, &network.name, &size);
}

static int open_extensions(void)
{
	struct fid *fid = &network.domain->fid;
	int ret = fi_open_ops(fid, FI_RATCHET_QUERY_OPS, 0, (void **)&network.query, NULL);

	if (!ret)
		ret = fi_open_ops(fid, FI_RATCHET_STRIDED_OPS, 0, (void **)&network.strided, NULL);
	return ret ? ret
		   : fi_open_ops(fid, FI_RATCHET_MAPPED_OPS, 0, (void **)&network.mapped, NULL);
}

static void survey_datatypes(void)
{
	for (enum fi_datatype datatype = FI_INT8; datatype <= FI_LONG_DOUBLE_COMPLEX; datatype++) {
		struct fi_ratchet_question question = {sizeof(question), datatype, FI_SUM, 0, 1};
		struct fi_ratchet_answer answer = {.size = sizeof(answer)};

		if (network.query->memory(network.domain, FI_HMEM_SYSTEM, 0, &question, &answer))
			continue;
		network.datatypes |= 1U << datatype;
		if (answer.actor == FI_RATCHET_ACTOR_NIC)
			network.nic_datatypes |= 1U << datatype;
		else
			network.is_automatic = answer.properties & FI_RATCHET_PASSIVE_TARGET;
	}
}

const char *network_open(void)
{
	struct fi_provider *provider;
	struct fi_info *info = NULL;
	int ret;

	if (network.ep || *failure)
		return network.ep ? NULL : failure;
	provider = load_provider();
	if (!provider)
		return failure;
	ret = find_info(provider, &info);
	if (!ret)
		ret = open_endpoint(provider, info);
	if (!ret)
		ret = open_extensions();
	free_info(info);
	if (ret) {
		network_close();
		snprintf(failure, sizeof(failure), "%s; fi_ratchet_info says more",
			 network_error_text(ret));
		return failure;
	}
	survey_datatypes();
	return NULL;
}

/* The domain outlives this if windows were never freed, and so does their memory. */
void network_close(void)
{
	CLOSE(network.ep);
	CLOSE(network.cq);
	CLOSE(av);
	CLOSE(network.domain);
	CLOSE(fabric);
	tdestroy(known_names, free);
	network = (struct network){0};
	known_names = NULL;
	av = NULL;
	fabric = NULL;
}

static int compare_names(const void *first, const void *second)
{
	return memcmp(first, second, sizeof(struct name));
}

int network_address_of(const struct name *name, fi_addr_t *address)
{
	struct known_name **found = tfind(name, &known_names, compare_names), *known;

	if (found) {
		*address = (*found)->address;
		return 0;
	}
	if (fi_av_insert(av, name, 1, address, 0, NULL) != 1)
		return -FI_EADDRNOTAVAIL;
	known = malloc(sizeof(*known));
	if (!known)
		return -FI_ENOMEM;
	*known = (struct known_name){*name, *address};
	if (tsearch(known, &known_names, compare_names))
		return 0;
	free(known);
	return -FI_ENOMEM;
}

void network_list_rails(char *text, size_t size)
{
	struct fi_ratchet_rail rail = {.size = offsetof(struct fi_ratchet_rail, self_test)};
	size_t used = 0;

	*text = '\0';
	for (size_t i = 0; used < size && !network.query->rail(network.domain, i, &rail) &&
			   rail.role == FI_RATCHET_ROLE_ACTIVE;
	     i++)
		used += (size_t)snprintf(text + used, size - used, "%s%s", i ? ", " : "",
					 rail.name);
}

static bool says_active(const char *path)
{
	FILE *file = fopen(path, "re");
	char state[16] = "";

	if (!file)
		return false;
	if (fscanf(file, "%*d: %15s", state) != 1)
		*state = '\0';
	fclose(file);
	return !strcmp(state, "ACTIVE");
}

static bool has_active_device(void)
{
	bool is_active = false;
	glob_t paths;

	if (!glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &paths))
		for (size_t i = 0; i < paths.gl_pathc; i++)
			is_active |= says_active(paths.gl_pathv[i]);
	globfree(&paths);
	is_active |= !glob("/sys/class/cxi/cxi*", 0, NULL, &paths);
	globfree(&paths);
	return is_active;
}

static bool has_only_sockets(void)
{
	struct fi_ratchet_rail rail = {.size = offsetof(struct fi_ratchet_rail, self_test)};

	for (size_t i = 0;
	     !network.query->rail(network.domain, i, &rail) && rail.role == FI_RATCHET_ROLE_ACTIVE;
	     i++)
		if (strcmp(rail.name, "local") != 0 && strncmp(rail.name, "tcp:", 4) != 0 &&
		    strncmp(rail.name, "net:", 4) != 0)
			return false;
	return true;
}

bool network_misses_device(void)
{
	static bool is_known, misses;
	const char *rails = getenv("FI_RATCHET_RAILS");

	if (!is_known)
		misses = !(rails && *rails) && has_active_device() && has_only_sockets();
	is_known = true;
	return misses;
}
