/* Each test is of hints that none of the library's own settings change. */
#include "prov/api/caller.h"

#include <errno.h>
#include <string.h>

#define BTL_MR_MODE (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

static bool has_all(uint64_t bits, uint64_t wanted)
{
	return (bits & wanted) == wanted;
}

static bool is_mpich(const struct fi_info *hints)
{
	return (hints->mode & ~FI_CONTEXT2) == (FI_CONTEXT | FI_ASYNC_IOV | FI_RX_CQ_DATA) &&
	       (hints->caps & FI_RMA) && (hints->tx_attr->op_flags & FI_COMPLETION) &&
	       hints->rx_attr->op_flags == FI_COMPLETION &&
	       (hints->tx_attr->msg_order & FI_ORDER_SAS) &&
	       hints->domain_attr->resource_mgmt == FI_RM_ENABLED;
}

static bool is_open_mpi_mtl(const struct fi_info *hints)
{
	return hints->mode == (FI_CONTEXT | FI_CONTEXT2) &&
	       (hints->caps & (FI_TAGGED | FI_RMA | FI_ATOMIC)) == FI_TAGGED &&
	       hints->tx_attr->op_flags == FI_COMPLETION &&
	       hints->rx_attr->op_flags == FI_COMPLETION &&
	       hints->tx_attr->msg_order == FI_ORDER_SAS &&
	       hints->domain_attr->resource_mgmt == FI_RM_ENABLED;
}

static bool is_open_mpi_btl(const struct fi_info *hints)
{
	return hints->mode == (FI_CONTEXT | FI_CONTEXT2) && !(hints->caps & FI_TAGGED) &&
	       (hints->tx_attr->op_flags & ~FI_COMPLETION) == FI_DELIVERY_COMPLETE &&
	       hints->tx_attr->iov_limit == 1 && hints->rx_attr->iov_limit == 1 &&
	       has_all((uint64_t)hints->domain_attr->mr_mode, BTL_MR_MODE) &&
	       hints->domain_attr->control_progress == hints->domain_attr->data_progress;
}

enum rt_caller rt_caller_of(const struct fi_info *hints)
{
	if (!hints || !hints->tx_attr || !hints->rx_attr || !hints->domain_attr ||
	    !hints->ep_attr || hints->ep_attr->type != FI_EP_RDM)
		return RT_CALLER_OTHER;
	if (is_mpich(hints))
		return RT_CALLER_MPICH;
	if (is_open_mpi_mtl(hints))
		return RT_CALLER_OPEN_MPI_MTL;
	if (!is_open_mpi_btl(hints))
		return RT_CALLER_OTHER;
	return hints->domain_attr->mr_mode & FI_MR_ENDPOINT ? RT_CALLER_OPEN_MPI_5_BTL
							    : RT_CALLER_OPEN_MPI_4_BTL;
}

bool rt_caller_is_fi_info(void)
{
	return !strcmp(program_invocation_short_name, "fi_info");
}

uint64_t rt_caller_mode(const struct fi_info *hints)
{
	switch (rt_caller_of(hints)) {
	case RT_CALLER_MPICH:
		return RT_MPICH_MODE;
	case RT_CALLER_OPEN_MPI_4_BTL:
	case RT_CALLER_OPEN_MPI_5_BTL:
		return hints->caps & FI_MSG ? RT_BTL_MODE : 0;
	default:
		return 0;
	}
}
