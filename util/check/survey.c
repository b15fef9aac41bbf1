/* A child asks, so a provider that crashes or hangs here is left to the tests. */
#include "util/check/survey.h"

#include "util/check/hints.h"
#include "util/common/child.h"
#include "util/common/clock.h"

enum fact {
	FACT_LIBFABRIC,
	FACT_PROVIDER,
	FACT_DOMAIN,
	FACT_ENDPOINT,
	FACT_ORDERS,
	FACT_LIMITS,
	FACT_COUNT,
};

struct survey {
	/* Empty if the provider is there. */
	char complaint[512];
	char facts[FACT_COUNT][256];
};

#define SAY(text, ...) snprintf(text, sizeof(text), __VA_ARGS__)

static bool has_entry(const struct options *options, const char *domain, const char *source)
{
	struct fi_info *hints = endpoint_hints(options->provider, 0);
	struct endpoint endpoint;

	hints->mode = ~UINT64_C(0);
	hints->domain_attr->mr_mode = ~(OLD_MR_BASIC | OLD_MR_SCALABLE);
	hints->domain_attr->threading = FI_THREAD_UNSPEC;
	hints->domain_attr->name = domain ? strdup(domain) : NULL;
	hints->ep_attr->type = FI_EP_UNSPEC;
	hints->tx_attr->op_flags = 0;
	return !endpoint_find(&endpoint, hints, source);
}

static void find_complaint(const struct options *options, struct survey *survey)
{
	if (!has_entry(options, NULL, NULL) && !has_entry(options, NULL, options->source))
		SAY(survey->complaint,
		    "the provider \"%.80s\" is missing, or has nothing to offer here. fi_info -l lists those that "
		    "libfabric has loaded, and FI_LOG_LEVEL=info says more",
		    options->provider);
	else if (options->source && !has_entry(options, NULL, options->source))
		SAY(survey->complaint, "the provider \"%.80s\" has no domain at %.80s",
		    options->provider, options->source);
	for (size_t i = 0; !*survey->complaint && i < options->domain_name_count; i++)
		if (!has_entry(options, options->domain_names[i], options->source))
			SAY(survey->complaint, "the provider \"%.80s\" has no domain \"%.80s\"",
			    options->provider, options->domain_names[i]);
}

static void describe_orders(const struct fi_info *info, struct survey *survey)
{
	static const char *const names[ORDER_COUNT] = {"rar", "raw", "war", "waw"};
	char *text = survey->facts[FACT_ORDERS];

	for (enum order order = 0; order < ORDER_COUNT; order++) {
		size_t size = hints_order_size(info, order), length = strlen(text);

		snprintf(text + length, sizeof(*survey->facts) - length,
			 !size		    ? "%s%s no"
			 : size == SIZE_MAX ? "%s%s any size"
					    : "%s%s below %zu bytes",
			 order ? ", " : "", names[order], size);
	}
}

static void describe(const struct options *options, struct survey *survey)
{
	struct fi_info *hints = endpoint_hints(options->provider, FI_ATOMIC), *info;
	struct endpoint endpoint;

	hints->domain_attr->name =
		options->domain_name_count ? strdup(options->domain_names[0]) : NULL;
	hints->domain_attr->data_progress = options->plan.progress;
	if (endpoint_fit_hints(hints, options->plan.endpoint_type, options->source))
		return;
	hints_ask_for_orders(hints, options->source);
	if (endpoint_find(&endpoint, hints, options->source))
		return;
	info = endpoint.info;
	SAY(survey->facts[FACT_PROVIDER], "%s %u.%u", info->fabric_attr->prov_name,
	    FI_MAJOR(info->fabric_attr->prov_version), FI_MINOR(info->fabric_attr->prov_version));
	SAY(survey->facts[FACT_DOMAIN], "%s, in fabric %s", info->domain_attr->name,
	    info->fabric_attr->name);
	SAY(survey->facts[FACT_ENDPOINT], "%s, %s progress, %s delivery completion",
	    info->ep_attr->type == FI_EP_MSG ? "msg" : "rdm",
	    info->domain_attr->data_progress == FI_PROGRESS_AUTO ? "automatic" : "manual",
	    hints->tx_attr->op_flags ? "with" : "without");
	describe_orders(info, survey);
	SAY(survey->facts[FACT_LIMITS],
	    "inject_size %zu, iov_limit %zu, rma_iov_limit %zu, queue %zu",
	    info->tx_attr->inject_size, info->tx_attr->iov_limit, info->tx_attr->rma_iov_limit,
	    info->tx_attr->size);
}

bool survey_provider(const struct options *options, struct report *report)
{
	static const char *const names[FACT_COUNT] = {"libfabric", "provider", "domain",
						      "endpoint",  "orders",   "limits"};
	struct child child = child_start();
	struct survey survey = {0};
	bool has_answered;

	if (!child.pid) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		SAY(survey.facts[FACT_LIBFABRIC], "%s", fi_tostr("", FI_TYPE_VERSION));
		find_complaint(options, &survey);
		describe(options, &survey);
		_exit(!socket_send(child.socket, &survey, sizeof(survey)));
	}
	has_answered = socket_receive(child.socket, &survey, sizeof(survey),
				      clock_now() + 2 * options->plan.timeout + 5 * SECOND);
	child_finish(&child, SECOND);
	for (enum fact fact = 0; has_answered && report && fact < FACT_COUNT; fact++)
		if (*survey.facts[fact])
			report_add_fact(report, names[fact], "%s", survey.facts[fact]);
	if (has_answered && *survey.complaint)
		warnx("%s", survey.complaint);
	return !has_answered || !*survey.complaint;
}
