/* Every member adds a patch to member 0's matrix in one call, and then reads its diagonal. */
#include "team.h"

enum {
	SIZE = 8,
	PATCH = 4,
	KEY = 1,
};

static double matrix[SIZE][SIZE];

static void meet(struct member *self)
{
	CHECK(fi_barrier(self->ep, self->group, NULL));
	await_completion(self);
}

/* The patch is packed here, so it needs no layout. */
static void add_patch(struct member *self, struct fi_ratchet_strided_ops *ops, size_t corner)
{
	struct fi_ratchet_layout rows = {
		.block_length = PATCH * sizeof(double),
		.dimension_count = 1,
		.dimensions = {{.count = PATCH, .stride = sizeof(matrix[0])}},
	};
	double patch[PATCH * PATCH];
	struct fi_ratchet_strided call = {.size = sizeof(call),
					  .datatype = FI_DOUBLE,
					  .op = FI_SUM,
					  .dest_addr = 0,
					  .addr = (corner * SIZE + corner) * sizeof(double),
					  .key = KEY,
					  .remote_layout = &rows,
					  .buf = patch};

	for (int i = 0; i < PATCH * PATCH; i++)
		patch[i] = 1;
	CHECK(ops->atomic(self->ep, &call, FI_COMPLETION));
	await_completion(self);
}

static void print_diagonal(struct member *self, struct fi_ratchet_strided_ops *ops)
{
	struct fi_ratchet_layout diagonal = {
		.block_length = sizeof(double),
		.dimension_count = 1,
		.dimensions = {{.count = SIZE, .stride = sizeof(matrix[0]) + sizeof(double)}},
	};
	double values[SIZE];
	struct fi_ratchet_strided call = {.size = sizeof(call),
					  .dest_addr = 0,
					  .key = KEY,
					  .remote_layout = &diagonal,
					  .result = values};

	CHECK(ops->read(self->ep, &call, FI_COMPLETION));
	await_completion(self);
	printf("the diagonal is");
	for (size_t i = 0; i < SIZE; i++)
		printf(" %.0f", values[i]);
	printf("\n");
}

static int work(struct member *self)
{
	struct fi_ratchet_strided_ops *ops;
	struct fid_mr *mr;

	CHECK(fi_open_ops(&self->domain->fid, FI_RATCHET_STRIDED_OPS, 0, (void **)&ops, NULL));
	CHECK(fi_mr_reg(self->domain, matrix, sizeof(matrix), FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
			KEY, 0, &mr, NULL));
	meet(self);
	add_patch(self, ops, (size_t)self->rank);
	meet(self);
	if (self->rank == MEMBERS - 1)
		print_diagonal(self, ops);
	meet(self);
	return fi_close(&mr->fid);
}

int main(void)
{
	return run_team(work);
}
