/* Opens and closes domains, and counts the objects that keep one open. */
#include "fabtests/mutants/provider/mutant.h"

#include <sys/epoll.h>

void domain_hold(struct domain *domain)
{
	pthread_mutex_lock(&domain->lock);
	domain->users++;
	pthread_mutex_unlock(&domain->lock);
}

/* Lets an object go, unless it has users of its own. */
int domain_release(struct domain *domain, const size_t *users)
{
	int ret = -FI_EBUSY;

	pthread_mutex_lock(&domain->lock);
	if (!*users) {
		domain->users--;
		ret = 0;
	}
	pthread_mutex_unlock(&domain->lock);
	return ret;
}

static void domain_free(struct domain *domain)
{
	if (domain->poller >= 0)
		close(domain->poller);
	if (domain->lock_file >= 0)
		close(domain->lock_file);
	pthread_mutex_destroy(&domain->lock);
	free(domain);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;
	bool unused;

	pthread_mutex_lock(&domain->lock);
	unused = !domain->users;
	domain->closing = unused;
	progress_wake(domain);
	pthread_mutex_unlock(&domain->lock);
	if (!unused)
		return -FI_EBUSY;
	if (domain->automatic)
		pthread_join(domain->thread, NULL);
	domain_free(domain);
	return 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_domain domain_calls = {
	.size = sizeof(domain_calls),
	.av_open = address_vector_open,
	.cq_open = queue_open,
	.endpoint = endpoint_open,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = counter_open,
	.poll_open = UNSUPPORTED,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = datatype_query,
	.query_collective = UNSUPPORTED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	struct domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	domain->fid = (struct fid_domain){
		{FI_CLASS_DOMAIN, context, &domain_fid_ops}, &domain_calls, &region_calls};
	pthread_mutex_init(&domain->lock, NULL);
	domain->mr_mode = info->domain_attr->mr_mode;
	if (domain->mr_mode == FI_MR_BASIC)
		domain->mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
	domain->automatic = info->domain_attr->data_progress == FI_PROGRESS_AUTO;
	domain->poller = epoll_create1(EPOLL_CLOEXEC);
	domain->lock_file = element_open_lock();
	if (domain->poller < 0 || domain->lock_file < 0 ||
	    (domain->automatic && pthread_create(&domain->thread, NULL, progress_thread, domain))) {
		domain_free(domain);
		return -FI_EIO;
	}
	*fid = &domain->fid;
	return 0;
}
