/*
 * Rails that behave as connected ones do. A link keeps its order, and links do not. What a cut
 * link holds arrives when it is restored, even if its sender has closed it long since.
 */
#include <rdma/fi_errno.h>
#include <stdio.h>

#include "fabtests/sim/simulator.h"
#include "prov/rail/ofi/open.h"

enum kind {
	KIND_OFFER,
	KIND_ANSWER,
	KIND_FRAME,
	KIND_RDMA,
	KIND_END,
	/* Its own host's news, which no cut holds up. */
	KIND_RESET,
};

struct packet {
	struct rt_list node;
	enum kind kind;
	uint64_t arrival;
	/* Of an end: why a link that was not up has failed. */
	int error;
	struct rt_rdma rdma;
	struct rt_rail_work *work;
	size_t size;
	uint64_t bytes[];
};

/* One end of a link. It lasts as long as the run does. */
struct end {
	struct rt_link link;
	struct end *other;
	struct host *host;
	unsigned int plane;
	bool is_owned;
	bool is_up;
	bool is_down;
	bool is_closed;
	/* On their way to this end. Its own RDMA transfers are here too. */
	struct rt_list packets;
	size_t frame_count;
	uint64_t stalled_until;
	struct rt_list node;
	struct rt_list rail_node;
	/* Reserved, and lent to the engine. */
	struct packet *draft;
};

struct registration {
	struct fid_mr mr;
	struct rt_list node;
	char *memory;
	size_t size;
};

struct rail {
	struct rt_rail rail;
	struct host *host;
	unsigned int plane;
	struct rt_list ends;
	struct rt_list registrations;
	/* RDMA transfers whose links are closed, and which fail at their `arrival`. */
	struct rt_list strays;
};

static struct rt_list all_ends = {&all_ends, &all_ends};

static struct rail *rail_of(const struct host *host, unsigned int plane)
{
	return rt_container(host->rails[plane], struct rail, rail);
}

static struct end *end_of(struct rt_link *link)
{
	return rt_container(link, struct end, link);
}

static void enqueue(struct end *to, struct packet *packet)
{
	uint64_t delay = simulator.delays[to->plane];

	if (to->is_closed) {
		free(packet);
		return;
	}
	packet->arrival = simulator.now + delay + roll(one_in(50) ? 20 * delay : delay);
	to->frame_count += packet->kind == KIND_FRAME;
	rt_list_append(&to->packets, &packet->node);
}

static struct packet *packet_new(enum kind kind, const void *bytes, size_t size)
{
	struct packet *packet = simulator_allocate(sizeof(*packet) + size);

	packet->kind = kind;
	packet->size = size;
	if (bytes)
		memcpy(packet->bytes, bytes, size);
	return packet;
}

static void send_end(struct end *to, int error)
{
	struct packet *packet = packet_new(KIND_END, NULL, 0);

	packet->error = error;
	enqueue(to, packet);
}

static uint64_t restored_at(const struct end *end)
{
	return rt_max(
		rt_max(end->host->cut_until[end->plane], end->other->host->cut_until[end->plane]),
		rt_max(end->stalled_until, end->other->stalled_until));
}

static uint64_t next_arrival(const struct end *end)
{
	const struct packet *first = rt_list_first(&end->packets, struct packet, node);

	if (rt_list_empty(&end->packets))
		return RT_NEVER;
	return end->is_down || first->kind == KIND_RESET ? first->arrival
							 : rt_max(first->arrival, restored_at(end));
}

uint64_t network_next_arrival(const struct host *host)
{
	uint64_t soonest = RT_NEVER;

	for (unsigned int plane = 0; plane < simulator.plane_count; plane++) {
		rt_list_each(node, &rail_of(host, plane)->ends)
			soonest = rt_min(soonest,
					 next_arrival(rt_container(node, struct end, rail_node)));
		rt_list_each(node, &rail_of(host, plane)->strays)
			soonest = rt_min(soonest, rt_container(node, struct packet, node)->arrival);
	}
	return soonest;
}

static struct end *end_new(struct host *host, unsigned int plane)
{
	struct end *end = simulator_allocate(sizeof(*end));

	*end = (struct end){.link.rail = host->rails[plane], .host = host, .plane = plane};
	rt_list_init(&end->packets);
	rt_list_init(&end->rail_node);
	rt_list_append(&all_ends, &end->node);
	end->is_closed = host->is_killed || !host->rails[plane];
	if (!end->is_closed)
		rt_list_append(&rail_of(host, plane)->ends, &end->rail_node);
	return end;
}

/* A link to a host that is near carries frames as any other does, and shows its memory too. */
static void join(struct end *end, struct end *other)
{
	end->other = other;
	if (!other->host->is_near[end->host->index])
		return;
	end->link.peer_presence = other->host->presence;
	end->link.peer_regions = other->host->file;
}

static int sim_connect(struct rt_rail *base, const struct rt_rail_contact *contact,
		       const struct rt_cm_data *cm_data, struct rt_link **link)
{
	struct rail *rail = rt_container(base, struct rail, rail);
	uint32_t address = ntohl(contact->name.ip.v4.sin_addr.s_addr);
	struct end *near, *far;
	bool is_unreachable;

	if (rail->host->is_killed || (uint8_t)(address >> 16) != rail->plane ||
	    (uint8_t)address >= simulator.host_count)
		return -FI_EHOSTUNREACH;
	is_unreachable =
		simulator.now < rt_max(rail->host->unreachable_until,
				       simulator.hosts[(uint8_t)address].unreachable_until);
	simulator.failed_calls += is_unreachable;
	if (is_unreachable && one_in(2))
		return -FI_ENETUNREACH;
	near = end_new(rail->host, rail->plane);
	far = end_new(&simulator.hosts[(uint8_t)address], rail->plane);
	join(near, far);
	join(far, near);
	near->is_owned = true;
	base->link_count++;
	if (is_unreachable) {
		far->is_closed = true;
		rt_list_remove(&far->rail_node);
	}
	enqueue(far, packet_new(KIND_OFFER, cm_data, sizeof(*cm_data)));
	if (far->is_closed)
		send_end(near, is_unreachable ? -FI_EHOSTUNREACH : -FI_ECONNREFUSED);
	simulator_trace("host %u connects to %u on plane %u", rail->host->index, far->host->index,
			rail->plane);
	*link = &near->link;
	return 0;
}

static size_t fail_strays(struct rail *rail, uint64_t time)
{
	size_t count = 0;

	rt_list_each(node, &rail->strays) {
		struct packet *packet = rt_container(node, struct packet, node);

		if (packet->arrival > time)
			continue;
		rt_list_remove(node);
		packet->work->done(packet->work, -FI_ECONNRESET, 0);
		free(packet);
		count++;
	}
	return count;
}

static void sim_abandon(struct rt_rail *rail)
{
	fail_strays(rt_container(rail, struct rail, rail), RT_NEVER);
}

/* Its RDMA transfers go to `strays`, unless that is NULL. */
static void drop_packets(struct end *end, struct rt_list *strays)
{
	while (!rt_list_empty(&end->packets)) {
		struct packet *packet =
			rt_container(rt_list_pop(&end->packets), struct packet, node);

		packet->arrival = simulator.now + simulator.rdma_afterlife;
		if (packet->work && strays)
			rt_list_append(strays, &packet->node);
		else
			free(packet);
	}
}

static void close_end(struct end *end)
{
	if (!end->is_closed)
		send_end(end->other, -FI_ECONNRESET);
	end->is_closed = true;
	rt_list_remove(&end->rail_node);
}

static void sim_disconnect(struct rt_link *link)
{
	struct end *end = end_of(link);

	simulator_trace("host %u closes a link to %u on plane %u", end->host->index,
			end->other->host->index, end->plane);
	close_end(end);
	drop_packets(end, &rail_of(end->host, end->plane)->strays);
	fail_strays(rail_of(end->host, end->plane), simulator.now);
	link->rail->link_count--;
	/* Whoever uses it from now on fails at once. */
	memset(link, 0, sizeof(*link));
}

static void *sim_reserve(struct rt_link *link, size_t size, size_t *room)
{
	struct end *end = end_of(link);

	if (!end->is_up || end->is_down || end->other->frame_count >= simulator.link_depth)
		return NULL;
	*room = rt_min(size + roll(4096), RT_FRAME_MAX);
	free(end->draft);
	end->draft = packet_new(KIND_FRAME, NULL, *room);
	return end->draft->bytes;
}

static void frame_fault(struct packet *packet)
{
	struct rt_record record;
	char *records = (char *)packet->bytes + sizeof(struct rt_frame_header);

	if (packet->size == sizeof(struct rt_frame_header) ||
	    !rt_record_parse_as(RT_RECORD_ATOMIC, records,
				packet->size - sizeof(struct rt_frame_header), &record) ||
	    record.head.op != FI_SUM || record.head.length == sizeof(uint64_t))
		return;
	if (simulator.frame_fault == FRAME_FAULT_LOSE)
		packet->size = sizeof(struct rt_frame_header);
	else
		memset(records + ((const char *)record.payload - records), 0, sizeof(uint64_t));
	simulator.frame_fault = FRAME_FAULT_NONE;
}

static void sim_commit(struct rt_link *link, size_t size)
{
	struct end *end = end_of(link);
	struct packet *packet = end->draft;

	end->draft = NULL;
	packet->size = size;
	if (simulator.frame_fault)
		frame_fault(packet);
	if (end->is_down || end->is_closed)
		free(packet);
	else
		enqueue(end->other, packet);
}

static int close_registration(struct fid *fid)
{
	struct registration *registration = rt_container(fid, struct registration, mr.fid);

	rt_list_remove(&registration->node);
	free(registration);
	return 0;
}

static int sim_register(struct rt_rail *rail, void *memory, size_t size, uint64_t access,
			struct rt_registration *result)
{
	static struct fi_ops ops = {.close = close_registration};
	struct registration *registration;

	(void)access;
	if (simulator.registration_odds && one_in(simulator.registration_odds)) {
		simulator.failed_registrations++;
		return -FI_ENOMEM;
	}
	registration = simulator_allocate(sizeof(*registration));
	*registration = (struct registration){
		.mr = {.fid.ops = &ops, .key = roll(UINT64_MAX)}, .memory = memory, .size = size};
	rt_list_append(&rt_container(rail, struct rail, rail)->registrations, &registration->node);
	*result = (struct rt_registration){.mr = &registration->mr, .key = registration->mr.key};
	return 0;
}

/* Copies the first `length` bytes. Returns false if the other side has no such memory. */
static bool copy(struct end *end, const struct rt_rdma *rdma, size_t length)
{
	if (end->other->is_closed)
		return false;
	if (!rdma->reads && rdma->flushes != simulator.writes_end_early)
		length = 0;
	rt_list_each(node, &rail_of(end->other->host, end->plane)->registrations) {
		struct registration *registration = rt_container(node, struct registration, node);
		char *remote;

		if (registration->mr.key != rdma->key || rdma->address > registration->size ||
		    rdma->length > registration->size - rdma->address)
			continue;
		remote = registration->memory + rdma->address;
		memcpy(rdma->reads ? rdma->memory : remote, rdma->reads ? remote : rdma->memory,
		       length);
		return true;
	}
	return false;
}

/* Half is done at once, so that a link can fail in the middle. */
static int sim_rdma(struct rt_link *link, const struct rt_rdma *rdma, struct rt_rail_work *work)
{
	struct end *end = end_of(link);
	struct packet *packet;

	if (end->is_down)
		return -FI_ECONNRESET;
	if (one_in(16))
		return -FI_EAGAIN;
	if (restored_at(end) <= simulator.now)
		copy(end, rdma, rdma->length / 2);
	packet = packet_new(KIND_RDMA, NULL, 0);
	packet->rdma = *rdma;
	packet->work = work;
	enqueue(end, packet);
	return 0;
}

static void go_down(struct end *end, int error)
{
	struct rt_rail *rail = end->link.rail;

	if (!end->is_owned)
		close_end(end);
	else if (!end->is_down)
		rail->events->down(rail->owner, &end->link, end->is_up ? -FI_ECONNRESET : error);
	end->is_down = true;
}

static void take_offer(struct end *end, const struct rt_cm_data *offer)
{
	struct rt_rail *rail = end->link.rail;
	struct rt_cm_data answer;
	int rejection = rail->events->offered(rail->owner, &end->link, offer, &answer);

	if (rejection) {
		send_end(end->other, rejection);
		close_end(end);
		return;
	}
	enqueue(end->other, packet_new(KIND_ANSWER, &answer, sizeof(answer)));
	end->is_owned = end->is_up = true;
	rail->link_count++;
	rail->events->up(rail->owner, &end->link, NULL);
}

static void deliver(struct end *end, struct packet *packet)
{
	struct rt_rail *rail = end->link.rail;
	const struct rt_frame_header *header = (const void *)packet->bytes;

	simulator.digest =
		random_scramble(simulator.digest ^ simulator.now) + packet->size + packet->kind;
	if (packet->kind == KIND_OFFER) {
		take_offer(end, (const void *)packet->bytes);
	} else if (packet->kind == KIND_ANSWER) {
		end->is_up = true;
		rail->events->up(rail->owner, &end->link, (const void *)packet->bytes);
	} else if (packet->kind == KIND_FRAME) {
		simulator_trace(
			"%u -> %u plane %u: %zu bytes, sequence %u ack %u served %u flags %#x",
			end->other->host->index, end->host->index, end->plane, packet->size,
			header->sequence, header->ack, header->served, header->flags);
		end->frame_count--;
		rail->events->frame(rail->owner, &end->link, packet->bytes, packet->size);
	} else if (packet->kind != KIND_RDMA) {
		go_down(end, packet->error);
	} else if (!end->is_down && copy(end, &packet->rdma, packet->rdma.length)) {
		packet->work->done(packet->work, 0, 0);
	} else {
		go_down(end, -FI_ECONNRESET);
		packet->work->done(packet->work, -FI_ECONNRESET, 0);
	}
	free(packet);
}

static size_t sim_poll(struct rt_rail *base)
{
	struct rail *rail = rt_container(base, struct rail, rail);
	size_t count = fail_strays(rail, simulator.now);

	rail->host->is_armed = false;
	if (rail->host->presence)
		rail->host->presence->pulse++;
	rt_list_each(node, &rail->ends) {
		struct end *end = rt_container(node, struct end, rail_node);

		for (uint64_t limit = 1 + roll(4);
		     limit-- && !end->is_closed && next_arrival(end) <= simulator.now; count++)
			deliver(end, rt_container(rt_list_pop(&end->packets), struct packet, node));
	}
	return count;
}

static bool sim_arm(struct rt_rail *rail)
{
	struct host *host = rt_container(rail, struct rail, rail)->host;

	host->is_armed = network_next_arrival(host) > simulator.now;
	return host->is_armed;
}

static size_t sim_housekeep(struct rt_rail *rail)
{
	(void)rail;
	return 0;
}

static void sim_close(struct rt_rail *base)
{
	struct rail *rail = rt_container(base, struct rail, rail);

	rt_list_each(node, &rail->ends)
		close_end(rt_container(node, struct end, rail_node));
	rail->host->rails[rail->plane] = NULL;
	free(rail);
}

int rt_ofi_open(const struct rt_candidate *candidate, const union rt_sockaddr *source,
		struct rt_rail **result)
{
	static const struct rt_rail_ops ops = {
		.connect = sim_connect,
		.disconnect = sim_disconnect,
		.reserve = sim_reserve,
		.commit = sim_commit,
		.poll = sim_poll,
		.arm = sim_arm,
		.housekeep = sim_housekeep,
		.close = sim_close,
		.register_memory = sim_register,
		.rdma = sim_rdma,
		.abandon = sim_abandon,
	};
	struct rail *rail = simulator_allocate(sizeof(*rail));

	(void)source;
	rail->host = &simulator.hosts[simulator.host_count - 1];
	rail->plane = (unsigned int)(candidate - rail->host->plan.candidates);
	rail->rail = (struct rt_rail){
		.ops = &ops,
		.name = "sim",
		.contact = {.is_ip = true,
			    .name.ip.v4 = {.sin_family = AF_INET, .sin_port = htons(1)}},
		.rdma_limit = simulator.has_rdma ? RT_ZCOPY_MAX : 0,
		.batch_size = 1024,
		.is_network = true,
		.sending_disarms = true,
		.next_housekeeping = RT_NEVER,
	};
	rail->rail.contact.name.ip.v4.sin_addr.s_addr =
		htonl(10U << 24 | rail->plane << 16 | rail->host->index);
	rt_list_init(&rail->ends);
	rt_list_init(&rail->registrations);
	rt_list_init(&rail->strays);
	*result = rail->host->rails[rail->plane] = &rail->rail;
	return 0;
}

static bool works(const struct end *end)
{
	return end->is_up && !end->is_down && !end->is_closed && end->link.is_up;
}

bool network_connects(const struct host *first, const struct host *second, unsigned int plane)
{
	rt_list_each(node, &rail_of(first, plane)->ends) {
		const struct end *end = rt_container(node, struct end, rail_node);

		if (end->other->host == second && works(end) && works(end->other) &&
		    restored_at(end) <= simulator.now)
			return true;
	}
	return false;
}

struct rt_link *network_link(const struct host *host, unsigned int plane)
{
	rt_list_each(node, &rail_of(host, plane)->ends)
		if (rt_container(node, struct end, rail_node)->is_owned)
			return &rt_container(node, struct end, rail_node)->link;
	return NULL;
}

/* The news comes at a random place among the packets. No frame behind it arrives. */
static void reset_end(struct end *end)
{
	struct packet *reset = packet_new(KIND_RESET, NULL, 0);
	bool is_lost = restored_at(end) > simulator.now;

	if (end->is_closed) {
		free(reset);
		return;
	}
	reset->arrival = simulator.now;
	reset->error = -FI_ECONNRESET;
	rt_list_init(&reset->node);
	rt_list_each(node, &end->packets) {
		is_lost |= one_in(3);
		if (is_lost && !rt_list_linked(&reset->node))
			rt_list_append(node, &reset->node);
		if (is_lost && rt_container(node, struct packet, node)->kind != KIND_RDMA) {
			rt_list_remove(node);
			free(rt_container(node, struct packet, node));
		}
	}
	rt_list_append_once(&end->packets, &reset->node);
	/* Nothing more is taken for it. */
	end->frame_count = SIZE_MAX / 2;
}

void network_reset(struct host *first, struct host *second, unsigned int plane)
{
	rt_list_each(node, &rail_of(first, plane)->ends) {
		struct end *end = rt_container(node, struct end, rail_node);

		if (end->other->host != second || !end->is_up || !end->other->is_up)
			continue;
		reset_end(end);
		reset_end(end->other);
	}
}

/* A caller without an answer has sent nothing, so all that is on its way may go. */
static void break_call(struct end *caller)
{
	struct end *callee = caller->other;

	drop_packets(caller, NULL);
	if (!callee->is_owned)
		drop_packets(callee, NULL);
	reset_end(caller);
	reset_end(callee);
	simulator.failed_calls++;
}

void network_break_calls(struct host *host)
{
	rt_list_each(node, &all_ends) {
		struct end *end = rt_container(node, struct end, node);

		if ((end->host == host || end->other->host == host) && end->is_owned &&
		    !end->is_up && !end->is_down && !end->is_closed)
			break_call(end);
	}
}

void network_stall(struct host *host, unsigned int plane, uint64_t until)
{
	rt_list_each(node, &rail_of(host, plane)->ends)
		if (one_in(3))
			rt_container(node, struct end, rail_node)->stalled_until = until;
}

void network_kill(struct host *host)
{
	host->is_halted = host->is_killed = true;
	node_note_end(host);
	for (unsigned int plane = 0; plane < simulator.plane_count; plane++)
		rt_list_each(node, &rail_of(host, plane)->ends)
			close_end(rt_container(node, struct end, rail_node));
}

void network_end(void)
{
	while (!rt_list_empty(&all_ends)) {
		struct end *end = rt_container(rt_list_pop(&all_ends), struct end, node);

		drop_packets(end, NULL);
		free(end->draft);
		free(end);
	}
}
