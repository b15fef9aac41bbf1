/*
 * What hosts have beside their links: mapped regions, the tokens in their locks, and nudges. This
 * takes the place of atomics/token.c and prov/rail/nudge.c, so no run opens a socket.
 */
#include <sys/mman.h>

#include "fabtests/sim/simulator.h"
#include "prov/mapped/arena.h"
#include "prov/mapped/key.h"

/* Any other token is the time at which its holder dies. */
#define OWN_TOKEN UINT64_MAX
#define NUDGE_PORT 2

_Atomic uint64_t rt_own_token = OWN_TOKEN;

uint64_t rt_token_make(void)
{
	return OWN_TOKEN;
}

bool rt_token_is_alive(uint64_t token)
{
	return simulator.now < token;
}

void node_hold_stripe(const struct rt_mapped_region *region, size_t stripe, uint64_t until)
{
	region->header->locks[stripe].holder = until;
}

static void *map_shared(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (memory == MAP_FAILED)
		fatal(EXIT_FAILURE, "cannot map shared memory");
	return memory;
}

static void open_arena(struct host *host)
{
	if (rt_arena_open(&host->arena))
		fatal(EXIT_FAILURE, "cannot open an arena");
	host->file = map_shared(rt_arena_file(host->arena), sizeof(*host->file));
	host->presence = map_shared(-1, sizeof(*host->presence));
}

const struct rt_mapped_region *node_allocate(struct host *host, size_t length, unsigned int rights)
{
	size_t i = 0;

	if (!host->arena)
		open_arena(host);
	while (i < MAPPED_MAX && host->mapped[i])
		i++;
	if (i == MAPPED_MAX ||
	    rt_arena_allocate(host->arena, length, rights, false, &host->mapped[i]))
		fatal(EXIT_FAILURE, "cannot allocate a mapped region");
	rt_arena_publish(host->mapped[i]);
	return host->mapped[i];
}

void node_free(struct host *host, const struct rt_mapped_region *region)
{
	for (size_t i = 0; i < MAPPED_MAX; i++)
		if (host->mapped[i] == region)
			host->mapped[i] = NULL;
	rt_arena_free(host->arena, region);
}

struct rt_region node_describe(const struct rt_mapped_region *mapped)
{
	return (struct rt_region){.key = mapped->key,
				  .start = mapped->start,
				  .length = mapped->length,
				  .rights = mapped->rights,
				  .mapped = mapped};
}

void node_note_end(struct host *host)
{
	if (host->presence)
		host->presence->thread = FUTEX_OWNER_DIED;
}

void node_close(struct host *host)
{
	if (!host->arena)
		return;
	for (size_t i = 0; i < MAPPED_MAX; i++)
		if (host->mapped[i])
			node_free(host, host->mapped[i]);
	rt_arena_close(host->arena);
	munmap(host->file, sizeof(*host->file));
	munmap(host->presence, sizeof(*host->presence));
}

void rt_nudge_sockets_init(struct rt_nudge_sockets *sockets)
{
	sockets->port = 0;
}

void rt_nudge_sockets_close(struct rt_nudge_sockets *sockets)
{
	sockets->port = 0;
}

void rt_nudge_listen_at(struct rt_nudge_sockets *sockets, const union rt_sockaddr *host)
{
	(void)host;
	sockets->port = NUDGE_PORT;
}

/* As a datagram may be, it is lost in a cut, and sometimes for no reason. */
void rt_nudge_send_to(struct rt_nudge_sockets *sockets, const union rt_sockaddr *name,
		      uint16_t port, const struct rt_secret *secret)
{
	uint32_t address = ntohl(name->v4.sin_addr.s_addr);
	unsigned int plane = (uint8_t)(address >> 16), index = (uint8_t)address;
	struct host *from = rt_container(sockets, struct host, engine.nudge_sockets);
	struct host *to = index < simulator.host_count ? &simulator.hosts[index] : NULL;

	if (!to || plane >= simulator.plane_count || port != NUDGE_PORT ||
	    (!to->is_halted && !to->engine.nudge_sockets.port) ||
	    memcmp(secret, &to->engine.address.secret, sizeof(*secret)) != 0) {
		simulator.stray_nudges++;
		return;
	}
	simulator_trace("host %u nudges %u", from->index, to->index);
	simulator.nudges++;
	if (simulator.now >= rt_max(from->cut_until[plane], to->cut_until[plane]) && !one_in(8))
		to->thread_due = rt_min(to->thread_due, simulator.now + simulator.delays[plane]);
}

/* Every simulated rail is a network's. */
void rt_nudge_listen_locally(struct rt_nudge_sockets *sockets, uint64_t identity)
{
	(void)sockets, (void)identity;
}

void rt_nudge_send_locally(struct rt_nudge_sockets *sockets, uint64_t identity,
			   const struct rt_secret *secret)
{
	(void)sockets, (void)identity, (void)secret;
	simulator.stray_nudges++;
}
