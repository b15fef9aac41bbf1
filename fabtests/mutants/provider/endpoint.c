/* Opens, binds, enables and closes endpoints. */
#include "fabtests/mutants/provider/mutant.h"

#include <sys/random.h>

static int bind_queue(struct endpoint *endpoint, struct queue *queue, uint64_t flags)
{
	if ((flags & FI_TRANSMIT && endpoint->transmit_queue) ||
	    (flags & FI_RECV && endpoint->receive_queue))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT) {
		endpoint->transmit_queue = queue;
		endpoint->selective = flags & FI_SELECTIVE_COMPLETION;
		queue->users++;
	}
	if (flags & FI_RECV) {
		endpoint->receive_queue = queue;
		if (variant(RECEIVE_BIND_RESETS_SELECTIVE))
			endpoint->selective = flags & FI_SELECTIVE_COMPLETION;
		queue->users++;
	}
	return 0;
}

static int bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
	static const uint64_t kinds[COUNTED_KINDS] = {FI_READ, FI_WRITE, FI_REMOTE_READ,
						      FI_REMOTE_WRITE};

	for (int i = 0; i < COUNTED_KINDS; i++) {
		if (flags & kinds[i] && endpoint->counters[i])
			return -FI_EINVAL;
	}
	for (int i = 0; i < COUNTED_KINDS; i++) {
		if (flags & kinds[i]) {
			endpoint->counters[i] = counter;
			counter->users++;
		}
	}
	return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&endpoint->domain->lock);
	if (endpoint->enabled) {
		ret = -FI_EOPBADSTATE;
	} else if (other->fclass == FI_CLASS_CQ) {
		ret = bind_queue(endpoint, (struct queue *)other, flags);
	} else if (other->fclass == FI_CLASS_CNTR) {
		ret = bind_counter(endpoint, (struct counter *)other, flags);
	} else if (other->fclass == FI_CLASS_AV && !endpoint->peers) {
		endpoint->peers = (struct address_vector *)other;
		endpoint->peers->users++;
		ret = 0;
	}
	pthread_mutex_unlock(&endpoint->domain->lock);
	return ret;
}

static int endpoint_enable(struct endpoint *endpoint)
{
	int ret;

	if (!endpoint->peers)
		return -FI_ENOAV;
	ret = endpoint->enabled ? 0 : channel_listen(endpoint);
	endpoint->enabled = !ret;
	return ret;
}

static int endpoint_default_flags(struct endpoint *endpoint, int command, uint64_t *flags)
{
	if ((*flags & (FI_TRANSMIT | FI_RECV)) != FI_TRANSMIT)
		return -FI_EINVAL;
	if (command == FI_SETOPSFLAG)
		endpoint->attributes.op_flags = *flags & ~FI_TRANSMIT;
	else
		*flags = endpoint->attributes.op_flags;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int ret = -FI_ENOSYS;

	pthread_mutex_lock(&endpoint->domain->lock);
	if (command == FI_ENABLE)
		ret = endpoint_enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		ret = endpoint_default_flags(endpoint, command, argument);
	pthread_mutex_unlock(&endpoint->domain->lock);
	return ret;
}

static void endpoint_unbind(struct endpoint *endpoint)
{
	if (endpoint->peers)
		endpoint->peers->users--;
	if (endpoint->transmit_queue)
		endpoint->transmit_queue->users--;
	if (endpoint->receive_queue)
		endpoint->receive_queue->users--;
	endpoint->transmit_queue = NULL;
	for (int i = 0; i < COUNTED_KINDS; i++) {
		if (endpoint->counters[i])
			endpoint->counters[i]->users--;
		endpoint->counters[i] = NULL;
	}
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	pthread_mutex_lock(&endpoint->domain->lock);
	/* Unbound first, so that unfinished operations are discarded without a report. */
	endpoint_unbind(endpoint);
	while (!LIST_EMPTY(&endpoint->channels))
		channel_close(LIST_FIRST(&endpoint->channels));
	endpoint->domain->users--;
	pthread_mutex_unlock(&endpoint->domain->lock);
	free(endpoint);
	return 0;
}

static int endpoint_name(fid_t fid, void *buffer, size_t *length)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	size_t room = *length;

	*length = sizeof(endpoint->address);
	if (room)
		memcpy(buffer, &endpoint->address, MIN(room, *length));
	return room < *length ? -FI_ETOOSMALL : 0;
}

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_calls = {
	.size = sizeof(endpoint_calls),
	.cancel = UNSUPPORTED,
	.getopt = UNSUPPORTED,
	.setopt = UNSUPPORTED,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm connection_calls = {
	.size = sizeof(connection_calls),
	.setname = UNSUPPORTED,
	.getname = endpoint_name,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	struct endpoint *endpoint = calloc(1, sizeof(*endpoint));

	if (!endpoint)
		return -FI_ENOMEM;
	if (getrandom(&endpoint->address, sizeof(endpoint->address), 0) < 0) {
		free(endpoint);
		return -FI_EIO;
	}
	endpoint->fid.fid = (struct fid){FI_CLASS_EP, context, &endpoint_fid_ops};
	endpoint->fid.ops = &endpoint_calls;
	endpoint->fid.cm = &connection_calls;
	endpoint->fid.atomic = &atomic_calls;
	endpoint->domain = (struct domain *)domain;
	endpoint->attributes = info_transmit_limits();
	if (info->tx_attr) {
		endpoint->attributes.op_flags = info->tx_attr->op_flags;
		endpoint->attributes.msg_order = info->tx_attr->msg_order;
		endpoint->attributes.comp_order = info->tx_attr->comp_order;
	}
	domain_hold(endpoint->domain);
	*fid = &endpoint->fid;
	return 0;
}
