/* fi_ext_ratchet.h's queries. Each describes its target, and give() makes the answer. */
#include "prov/api/call/tables.h"

#include "prov/api/extensions.h"
#include "prov/api/info/survey.h"
#include "prov/api/pairs.h"
#include "prov/device/nic.h"
#include "prov/engine/progress.h"
#include "prov/mapped/attachment.h"
#include "prov/proto/offload.h"
#include "prov/proto/rkey.h"
#include "prov/wireup/peers.h"

struct target {
	enum fi_ratchet_actor actor;
	/* The NIC's device, or the GPU's ordinal and datatypes. */
	const char *nic;
	int gpu;
	uint32_t gpu_datatypes;
	bool nic_is_native;
	bool is_passive;
	bool is_mapped;
	uint64_t orders;
};

static int check(struct rt_pairs pairs, const struct fi_ratchet_question *question,
		 const struct fi_ratchet_answer *answer)
{
	enum rt_call call;

	if (question->size < RT_FIRST_SIZE(fi_ratchet_question, count) ||
	    answer->size < RT_FIRST_SIZE(fi_ratchet_answer, actor_name) || !question->count)
		return -FI_EINVAL;
	if (rt_has_unknown_fields(question, question->size, sizeof(*question)))
		return -FI_E2BIG;
	if (!rt_call_of(question->flags, &call))
		return -FI_EBADFLAGS;
	return rt_pair_offered(pairs, call, question->datatype, question->op) ? 0 : -FI_EOPNOTSUPP;
}

static int give(const struct target *target, const struct fi_ratchet_question *question,
		struct fi_ratchet_answer *given)
{
	struct fi_ratchet_answer answer = {
		.size = rt_min(given->size, sizeof(answer)),
		.actor = target->actor,
		.properties = target->is_passive ? FI_RATCHET_PASSIVE_TARGET : 0,
		.msg_order = target->orders,
	};
	bool is_native = target->nic_is_native;

	if (target->actor == FI_RATCHET_ACTOR_GPU) {
		if (!(target->gpu_datatypes & (1U << question->datatype)))
			return -FI_EOPNOTSUPP;
		is_native = rt_gpu_is_native(question->datatype, question->op);
		answer.properties |= FI_RATCHET_DEVICE_COHERENT;
		RT_PRINT(answer.actor_name, "cuda-%d", target->gpu);
	} else if (target->actor == FI_RATCHET_ACTOR_NIC) {
		RT_PRINT(answer.actor_name, RT_NIC_PREFIX "%s", target->nic);
	} else {
		if (question->count == 1 &&
		    rt_datatypes[question->datatype].size <= sizeof(uint64_t))
			answer.properties |= FI_RATCHET_HOST_COHERENT;
		if (target->is_mapped)
			answer.properties |= FI_RATCHET_MAPPED;
		RT_PRINT(answer.actor_name, RT_DOMAIN_NAME);
	}
	answer.method = target->actor == FI_RATCHET_ACTOR_CPU ? FI_RATCHET_METHOD_SOFTWARE
			: is_native			      ? FI_RATCHET_METHOD_NATIVE
							      : FI_RATCHET_METHOD_EMULATED;
	memcpy(given, &answer, answer.size);
	return 0;
}

/* `gpu` is NULL for host memory. */
static int ask_domain(const struct rt_domain *domain, unsigned int rights, bool is_mapped,
		      const struct rt_gpu_device *gpu, int ordinal,
		      const struct fi_ratchet_question *question, struct fi_ratchet_answer *answer)
{
	const struct rt_nic *nic = domain->nic ? rt_nic_test(domain->nic) : NULL;
	struct target target = {.actor = FI_RATCHET_ACTOR_CPU,
				.is_passive = domain->background == RT_APPLY_ALL,
				.is_mapped = is_mapped && domain->plan->local,
				.orders = RT_ORDERS_ALWAYS};
	int ret = check(rt_pairs_choose(domain, false), question, answer);

	if (ret)
		return ret;
	if (gpu) {
		target.actor = FI_RATCHET_ACTOR_GPU;
		target.gpu = ordinal;
		target.gpu_datatypes = gpu->datatypes;
	} else if (nic && (nic->datatypes & (1U << question->datatype))) {
		target.actor = FI_RATCHET_ACTOR_NIC;
		target.nic = nic->name;
		target.nic_is_native =
			rt_nic_is_native(nic->native_ops, question->datatype, question->op);
		target.is_passive |= rights == RT_BOTH_RIGHTS;
	}
	return give(&target, question, answer);
}

static int query_memory(struct fid_domain *fid, enum fi_hmem_iface iface, int device,
			const struct fi_ratchet_question *question,
			struct fi_ratchet_answer *answer)
{
	const struct rt_domain *domain = rt_object(domain, fid);
	const struct rt_gpu_driver *driver;
	struct rt_gpu_device gpu;

	if (iface == FI_HMEM_SYSTEM)
		return ask_domain(domain, RT_BOTH_RIGHTS, false, NULL, 0, question, answer);
	driver = iface == FI_HMEM_CUDA && domain->has_hmem ? rt_gpu_driver_start() : NULL;
	if (!driver || driver->describe(device, &gpu))
		return -FI_ENODEV;
	return ask_domain(domain, RT_BOTH_RIGHTS, false, &gpu, device, question, answer);
}

static int query_region(struct fid_mr *fid, const struct fi_ratchet_question *question,
			struct fi_ratchet_answer *answer)
{
	const struct rt_mr *mr = rt_object(mr, fid);
	const struct rt_gpu *gpu;

	/* Origins do not go straight to the NIC for a region whose requests are counted. */
	if (!mr->region.place)
		return ask_domain(mr->domain,
				  mr->cntr || mr->region.is_single_use ? 0 : mr->region.rights,
				  mr->region.mapped, NULL, 0, question, answer);
	gpu = mr->domain->regions.gpus.contexts[mr->region.place - 1];
	return ask_domain(mr->domain, mr->region.rights, false, &gpu->device, gpu->context.device,
			  question, answer);
}

static int describe_peer(struct rt_peer *peer, uint64_t key,
			 const struct fi_ratchet_question *question, struct target *target)
{
	struct rt_region_facts facts = {.kind = RT_REGION_NIC};
	enum rt_path path;

	if (peer->state > RT_PEER_UP)
		return peer->error;
	if (!(peer->session.nic_datatypes & (1U << question->datatype)) &&
	    !rt_attachment_find(peer, key)) {
		target->is_mapped = target->is_passive = true;
		return 0;
	}
	if (!rt_peer_is_open(peer) || (peer->session.nic_datatypes && !peer->links.has_listed))
		return -FI_EAGAIN;
	path = rt_offload_path(peer, question->datatype);
	if (path == RT_PATH_UNKNOWN)
		return -FI_EAGAIN;

	if (key != FI_KEY_NOTAVAIL) {
		const struct rt_region_facts *known = rt_rkeys_look_up(peer, key);

		if (!known || known->kind == RT_REGION_NONE)
			return known ? -FI_EKEYREJECTED : -FI_EAGAIN;
		facts = *known;
	}
	target->is_passive = peer->session.hello_flags & RT_HELLO_AUTOMATIC;
	if (facts.kind == RT_REGION_GPU) {
		target->actor = FI_RATCHET_ACTOR_GPU;
		target->gpu = facts.gpu;
		target->gpu_datatypes = facts.gpu_datatypes;
	} else if (peer->session.nic_datatypes & (1U << question->datatype)) {
		if (!peer->offload)
			return -FI_ENOMEM;
		target->actor = FI_RATCHET_ACTOR_NIC;
		target->nic = peer->offload->name;
		target->nic_is_native =
			rt_offload_is_native(peer->offload, path, question->datatype, question->op);
		target->is_passive |= path == RT_PATH_NIC && facts.kind == RT_REGION_NIC;
	}
	return 0;
}

static int query_peer(struct fid_ep *ep, fi_addr_t address, uint64_t key,
		      const struct fi_ratchet_question *question, struct fi_ratchet_answer *answer)
{
	struct rt_engine *engine = &rt_object(endpoint, ep)->engine;
	struct target target = {.actor = FI_RATCHET_ACTOR_CPU,
				.orders = RT_ORDERS_ALWAYS |
					  (engine->options.one_lane ? RT_ORDERS_ON_REQUEST : 0)};
	int ret = check(rt_object(endpoint, ep)->pairs, question, answer);
	struct rt_peer *peer;

	if (ret)
		return ret;
	rt_lock(&engine->lock);
	ret = engine->started ? rt_peer_at(engine, address, &peer) : -FI_EOPBADSTATE;
	if (!ret)
		ret = describe_peer(peer, key, question, &target);
	if (!ret)
		ret = give(&target, question, answer);
	if (ret == -FI_EAGAIN)
		rt_progress_locked(engine);
	rt_unlock(&engine->lock);
	return ret;
}

struct fi_ratchet_query_ops rt_query_ops = {
	.size = sizeof(struct fi_ratchet_query_ops),
	.memory = query_memory,
	.region = query_region,
	.peer = query_peer,
	.rail = rt_query_rail,
	.explain_route = rt_explain_route,
};
