/* Compares hints with an offer, field by field. Zero asks for nothing. */
#include "prov/api/info/hints.h"

#include <string.h>

#include "prov/api/caller.h"
#include "prov/api/limits.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"

static bool met(bool is_met, const char *field)
{
	if (!is_met)
		rt_info("cannot meet the hint %s\n", field);
	return is_met;
}

#define SUBSET(field) met(!(hints->field & ~offer->field), #field)
#define AT_MOST(field) met(hints->field <= offer->field, #field)
#define SAME(field) met(!hints->field || hints->field == offer->field, #field)
#define NAMED(field) met(!hints->field || !strcasecmp(hints->field, offer->field), #field)
#define CONTEXTS_FIT(field) (hints->field == FI_SHARED_CONTEXT || AT_MOST(field))
#define KEY_FITS(attr) met(hints->attr->auth_key_size <= RT_AUTH_KEY_MAX, #attr "->auth_key_size")

/* Applications commonly copy all of `caps` into each side, so a side is held only to the whole. */
#define KNOWN_CAPS(attr) met(!(hints->attr->caps & ~offer->caps), #attr "->caps")

static bool transmit_met(const struct fi_info *hints, const struct fi_info *offer)
{
	return KNOWN_CAPS(tx_attr) && SUBSET(tx_attr->op_flags) && SUBSET(tx_attr->msg_order) &&
	       SUBSET(tx_attr->comp_order) && AT_MOST(tx_attr->inject_size) &&
	       AT_MOST(tx_attr->size) && AT_MOST(tx_attr->iov_limit) &&
	       AT_MOST(tx_attr->rma_iov_limit);
}

static bool receive_met(const struct fi_info *hints, const struct fi_info *offer)
{
	return KNOWN_CAPS(rx_attr) && SUBSET(rx_attr->op_flags) && SUBSET(rx_attr->msg_order) &&
	       SUBSET(rx_attr->comp_order) && AT_MOST(rx_attr->size) && AT_MOST(rx_attr->iov_limit);
}

static bool endpoint_met(const struct fi_info *hints, const struct fi_info *offer)
{
	return SAME(ep_attr->type) && SAME(ep_attr->protocol) &&
	       AT_MOST(ep_attr->protocol_version) && AT_MOST(ep_attr->max_msg_size) &&
	       AT_MOST(ep_attr->max_order_raw_size) && AT_MOST(ep_attr->max_order_war_size) &&
	       AT_MOST(ep_attr->max_order_waw_size) && CONTEXTS_FIT(ep_attr->tx_ctx_cnt) &&
	       CONTEXTS_FIT(ep_attr->rx_ctx_cnt) && KEY_FITS(ep_attr);
}

static bool domain_met(const struct fi_info *hints, const struct fi_info *offer)
{
	return NAMED(domain_attr->name) && SUBSET(domain_attr->caps) &&
	       AT_MOST(domain_attr->mr_key_size) && AT_MOST(domain_attr->cq_data_size) &&
	       AT_MOST(domain_attr->cq_cnt) && AT_MOST(domain_attr->ep_cnt) &&
	       AT_MOST(domain_attr->tx_ctx_cnt) && AT_MOST(domain_attr->rx_ctx_cnt) &&
	       AT_MOST(domain_attr->max_ep_tx_ctx) && AT_MOST(domain_attr->max_ep_rx_ctx) &&
	       AT_MOST(domain_attr->max_ep_stx_ctx) && AT_MOST(domain_attr->max_ep_srx_ctx) &&
	       AT_MOST(domain_attr->cntr_cnt) && AT_MOST(domain_attr->mr_iov_limit) &&
	       AT_MOST(domain_attr->mr_cnt) && KEY_FITS(domain_attr);
}

/* Groups of peers, with their own authorization keys or identifiers. */
static bool asks_for_groups(uint32_t version, const struct fi_info *hints)
{
	struct rt_domain_attr_tail tail = rt_api_get_domain_tail(version, hints->domain_attr);

	return tail.max_ep_auth_key > 1 || tail.max_group_id;
}

bool rt_hints_met(uint32_t version, const struct fi_info *hints, const struct fi_info *offer)
{
	return met(!asks_for_groups(version, hints), "for groups of peers") && SUBSET(caps) &&
	       SAME(addr_format) && SAME(handle) &&
	       (!hints->tx_attr || transmit_met(hints, offer)) &&
	       (!hints->rx_attr || receive_met(hints, offer)) &&
	       (!hints->ep_attr || endpoint_met(hints, offer)) &&
	       (!hints->domain_attr || domain_met(hints, offer)) &&
	       (!hints->fabric_attr || NAMED(fabric_attr->name));
}

/*
 * MPI libraries rank all that they are shown, and other programs relax their hints until something
 * fits. So that installing Ratchet changes nothing for them, only fi_info sees it unasked.
 */
bool rt_hints_select(const struct fi_info *hints)
{
	const char *hinted = hints && hints->fabric_attr ? hints->fabric_attr->prov_name : NULL;
	char *filter = NULL;

	fi_param_get_str(NULL, "provider", &filter);
	return (hinted && strcasestr(hinted, rt_provider.name)) ||
	       (filter && strcasestr(filter, rt_provider.name)) || rt_caller_is_fi_info();
}
