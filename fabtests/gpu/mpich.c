/* The calls by which MPICH 5's ofi netmod comes to use device buffers. */
#include "fabtests/gpu/fixture.h"

#define API_VERSION FI_VERSION(1, 17)

/* It surveys with no hints, and then asks for the capabilities that it was shown. */
static struct fi_info *ask_as_mpich(bool enables_hmem)
{
	struct fi_info *hints = fixture_hints(), *all, *shown, *info;

	setenv("FI_PROVIDER", "ratchet", 1);
	assert_ok(fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, &all));
	for (shown = all; shown && strcmp(shown->fabric_attr->prov_name, "ratchet") != 0;)
		shown = shown->next;
	if (!shown || !(shown->caps & FI_HMEM) || shown->domain_attr->mr_mode != FI_MR_HMEM)
		give_up("expected to be shown FI_HMEM and FI_MR_HMEM");

	hints->caps = shown->caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
				    FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
	hints->rx_attr->op_flags = FI_COMPLETION;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->cq_data_size = 4;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->av_type = FI_AV_TABLE;
	hints->domain_attr->mr_mode = FI_MR_ENDPOINT | (enables_hmem ? FI_MR_HMEM : 0);
	assert_ok(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	fi_freeinfo(all);
	return info;
}

static void by_default_it_gets_no_hmem(void **state)
{
	struct fi_info *info = ask_as_mpich(false);

	assert_false((info->caps | info->tx_attr->caps | info->rx_attr->caps) & FI_HMEM);
	assert_int_equal(info->domain_attr->mr_mode, 0);
	fi_freeinfo(info);
}

static struct fid_mr *register_as_mpich(struct fid_domain *domain, void *memory, size_t size)
{
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){memory, size},
				  .iov_count = 1,
				  .access = REMOTE_ACCESS,
				  .requested_key = 0,
				  .iface = FI_HMEM_CUDA};
	struct fid_mr *mr;

	assert_ok(fi_mr_regattr(domain, &attr, 0, &mr));
	return mr;
}

static void with_its_setting_it_moves_device_buffers_that_all_ask_for_key_0(void **state)
{
	struct fi_info *info = ask_as_mpich(true);
	uint8_t *from = device_memory(MIB), *to = device_memory(MIB);
	uint8_t *expected = fill_device(from, MIB, 1);
	struct fid_mr *source, *sink;
	struct node host = {0}, *node;
	fi_addr_t self;

	assert_true(info->caps & FI_HMEM);
	assert_int_equal(info->domain_attr->mr_mode, FI_MR_HMEM | FI_MR_PROV_KEY | FI_MR_ALLOCATED);
	assert_ok(fi_fabric(info->fabric_attr, &host.fabric, NULL));
	assert_ok(fi_domain(host.fabric, info, &host.domain, NULL));
	node = node_open(&(struct node_options){.hmem = true, .host_node = &host});
	self = node_add(node, node);
	source = register_as_mpich(host.domain, from, MIB);
	sink = register_as_mpich(host.domain, to, MIB);

	POST(fi_trecv(node->ep, to, MIB, fi_mr_desc(sink), self, 1, 0, NULL));
	POST(fi_tsend(node->ep, from, MIB, fi_mr_desc(source), self, 1, NULL));
	await_completions(node, 2);
	assert_device_equal(to, expected, MIB);

	assert_ok(fi_close(&source->fid));
	assert_ok(fi_close(&sink->fid));
	fixture_close(state);
	assert_ok(fi_close(&host.domain->fid));
	assert_ok(fi_close(&host.fabric->fid));
	fi_freeinfo(info);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_gpu_test(by_default_it_gets_no_hmem),
		bare_gpu_test(with_its_setting_it_moves_device_buffers_that_all_ask_for_key_0),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
