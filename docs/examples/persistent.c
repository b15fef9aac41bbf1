/* At each step, every member adds to one column of member 0's matrix, and all then meet. */
#include "team.h"

enum {
	SIZE = 8,
	COLUMN = 5,
	STEPS = 100,
	KEY = 1,
};

static double matrix[SIZE][SIZE];

static struct fi_ratchet_request *
plan_column(struct member *self, struct fi_ratchet_request_ops *ops, const double *addends)
{
	struct fi_ratchet_atomic sums[SIZE];
	struct fi_ratchet_request *request;

	for (size_t row = 0; row < SIZE; row++)
		sums[row] =
			(struct fi_ratchet_atomic){.size = sizeof(*sums),
						   .datatype = FI_DOUBLE,
						   .op = FI_SUM,
						   .dest_addr = 0,
						   .addr = (row * SIZE + COLUMN) * sizeof(double),
						   .key = KEY,
						   .count = 1,
						   .buf = &addends[row]};
	CHECK(ops->atomics_init(self->ep, sums, SIZE, 0, NULL, &request));
	return request;
}

static void run(struct member *self, struct fi_ratchet_request_ops *ops,
		struct fi_ratchet_request *request)
{
	CHECK(ops->start(request));
	await_completion(self);
}

static int iterate(struct member *self)
{
	struct fi_ratchet_collective barrier = {
		.size = sizeof(barrier), .coll = FI_BARRIER, .coll_addr = self->group};
	struct fi_ratchet_request *update, *meeting;
	struct fi_ratchet_request_ops *ops;
	double addends[SIZE] = {0};
	struct fid_mr *mr;

	CHECK(fi_open_ops(&self->domain->fid, FI_RATCHET_REQUEST_OPS, 0, (void **)&ops, NULL));
	CHECK(fi_mr_reg(self->domain, matrix, sizeof(matrix), FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			NULL));
	CHECK(ops->collective_init(self->ep, &barrier, 0, NULL, &meeting));
	update = plan_column(self, ops, addends);

	run(self, ops, meeting);
	for (int step = 1; step <= STEPS; step++) {
		for (int row = 0; row < SIZE; row++)
			addends[row] = step * row;
		run(self, ops, update);
		run(self, ops, meeting);
	}
	if (!self->rank)
		printf("the column ends with %.0f\n", matrix[SIZE - 1][COLUMN]);
	CHECK(ops->release(update));
	CHECK(ops->release(meeting));
	return fi_close(&mr->fid);
}

int main(void)
{
	return run_team(iterate);
}
