/* Each wish is tried with fi_getinfo before it is kept. */
#include "util/check/hints.h"

#include <string.h>

static const uint64_t atomic_orders[ORDER_COUNT] = {FI_ORDER_ATOMIC_RAR, FI_ORDER_ATOMIC_RAW,
						    FI_ORDER_ATOMIC_WAR, FI_ORDER_ATOMIC_WAW};
static const uint64_t general_orders[ORDER_COUNT] = {FI_ORDER_RAR, FI_ORDER_RAW, FI_ORDER_WAR,
						     FI_ORDER_WAW};

static bool is_offered(const struct fi_info *hints, const char *source)
{
	struct endpoint endpoint;

	if (endpoint_find(&endpoint, hints, source))
		return false;
	fi_freeinfo(endpoint.info);
	return true;
}

bool hints_are_met(const struct rank *self, const struct fi_info *hints)
{
	return is_offered(hints, self->options->source);
}

uint64_t hints_order_bits(enum order order)
{
	return atomic_orders[order] | general_orders[order];
}

/* Reads after reads have no size of their own. */
size_t hints_order_size(const struct fi_info *info, enum order order)
{
	const struct fi_ep_attr *ep = info->ep_attr;

	if (!(info->tx_attr->msg_order & info->rx_attr->msg_order & hints_order_bits(order)))
		return 0;
	return order == ORDER_WAW   ? ep->max_order_waw_size
	       : order == ORDER_WAR ? ep->max_order_war_size
				    : ep->max_order_raw_size;
}

/* Each is asked for by its atomic name, and then by its general one. */
void hints_ask_for_orders(struct fi_info *hints, const char *source)
{
	uint64_t granted = 0;

	for (size_t i = 0; i < ORDER_COUNT; i++) {
		for (int general = 0; general < 2; general++) {
			uint64_t asked = granted | (general ? general_orders : atomic_orders)[i];

			hints->tx_attr->msg_order = hints->rx_attr->msg_order = asked;
			if (is_offered(hints, source)) {
				granted = asked;
				break;
			}
		}
	}
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = granted;
}

struct fi_info *hints_make(struct rank *self, const struct needs *needs)
{
	const struct options *options = self->options;
	struct fi_info *hints = endpoint_hints(options->provider, FI_ATOMIC);

	if (options->domain_name_count)
		hints->domain_attr->name = strdup(options->domain_names[0]);
	hints->domain_attr->data_progress = options->plan.progress;
	if (options->plan.iface)
		endpoint_ask_for_hmem(hints);
	if (endpoint_fit_hints(hints, options->plan.endpoint_type, options->source))
		rank_skip(self, "no endpoint has atomics%s",
			  hints->caps & FI_HMEM ? " and FI_HMEM" : "");

	if (needs->automatic_progress && !options->plan.progress) {
		hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
		if (!hints_are_met(self, hints))
			hints->domain_attr->data_progress = FI_PROGRESS_UNSPEC;
	}
	if (needs->extensions) {
		hints->caps |= FI_RMA;
		if (!hints_are_met(self, hints))
			rank_skip(self, "it needs Ratchet's extensions");
	}
	if (needs->endpoints || needs->sleepers) {
		hints->domain_attr->threading = FI_THREAD_SAFE;
		if (!hints_are_met(self, hints))
			rank_skip(self, "FI_THREAD_SAFE is not offered");
	}
	hints_ask_for_orders(hints, options->source);
	return hints;
}
