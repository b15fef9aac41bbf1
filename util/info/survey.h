/* fi_ratchet_info: what it learns about this machine, through the public API alone. */
#ifndef UTIL_INFO_SURVEY_H
#define UTIL_INFO_SURVEY_H

#include <rdma/fi_ext_ratchet.h>

#include "util/common/reference.h"

enum {
	SURVEY_RAILS_MAX = 160,
	SURVEY_TABLES_MAX = 80,
};

/* Who performs each atomic on one kind of memory. A pair that is not offered has no actor. */
struct actor_table {
	/* Empty for a GPU's memory, which is the same in every domain. */
	char domain[FI_RATCHET_NAME_SIZE];
	/* "host", or as the GPU's actor is named. */
	char memory[FI_RATCHET_NAME_SIZE];
	const char *reason;
	struct fi_ratchet_answer pairs[REFERENCE_DATATYPES][REFERENCE_OPS];
};

/* What an application gets that names no domain. */
struct default_domain {
	const char *progress;
	/* Empty if it gets none. */
	char domain[FI_RATCHET_NAME_SIZE];
	char reason[FI_RATCHET_TEXT_SIZE];
};

/* What came of using an extension. */
struct trial {
	bool works;
	char finding[FI_RATCHET_TEXT_SIZE];
};

struct survey {
	struct fi_ratchet_rail rails[SURVEY_RAILS_MAX];
	size_t rail_count;
	struct default_domain defaults[2];
	struct actor_table tables[SURVEY_TABLES_MAX];
	size_t table_count;
	size_t gpu_count;
	struct trial mapped;
	struct trial strided;
};

/* With `near_gpu`, the rails are those of an application with FI_HMEM. Failure ends the process. */
void survey_take(struct survey *survey, bool near_gpu);

/* trial.c. It changes the environment, so it comes last. */
void survey_try_extensions(struct survey *survey);

void survey_print(const struct survey *survey);
void survey_print_json(const struct survey *survey);

#endif
