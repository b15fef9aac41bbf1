/* The tests that need no generated calls. The first side is the target's, and the second the
 * origin's. */
static uint64_t words[2];

static inline void fetch_add(void)
{
	POST(0, 1, 0, 1, AWAITS_ENTRY,
	     fi_fetch_atomic(side->ep, words, 1, *side->descs, words + 1, *side->descs,
			     side->peers[0], shared->vectors[0][0].addr, shared->vectors[0][0].key,
			     FI_UINT64, FI_SUM, call));
}

/* fi_query_atomic agrees with the valid calls. */
static inline void queries(void)
{
	static const size_t sizes[] = {
		1,  1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16, sizeof(long double), 2 * sizeof(long double),
		16, 16};
	static const uint64_t flags[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};

	for (int i = 0; i < 3 * 16 * (FI_MSWAP + 1); i++) {
		int kind = i % 3, type = i / 3 % 16, op = i / 48;
		struct fi_atomic_attr answer = {0};
		size_t count = 0;

		if ((kind == 2) != (op >= FI_CSWAP) ||
		    (kind == 0	 ? fi_atomicvalid
		     : kind == 1 ? fi_fetch_atomicvalid
				 : fi_compare_atomicvalid)(sides[1].ep, type, op, &count))
			continue;
		if (fi_query_atomic(sides[1].domain, type, op, &answer, flags[kind]) ||
		    answer.count != count || answer.size != sizes[type])
			FAIL("datatype %d, operation %d: the query gives %zu of %zu bytes, and not %zu of %zu",
			     type, op, answer.count, answer.size, count, sizes[type]);
	}
}

/* With FI_PROGRESS_AUTO a call completes while its target makes none. */
static inline void progress(void)
{
	fetch_add();
	await(0);
	shared->balance = 1;
	usleep(100000);
	fetch_add();
	await(0);
}

static inline void *sleep_on_counter(void *threshold)
{
	double start = now();

	fi_cntr_wait(sides[1].counters[1], (uintptr_t)threshold, (int)(TIMEOUT * 1000) + 10);
	if (now() - start > TIMEOUT)
		FAIL("fi_cntr_wait slept until its timeout, for count %d",
		     (int)(uintptr_t)threshold);
	return NULL;
}

static inline void *sleep_on_queue(void *unused)
{
	double start = now();

	read_queue(&sides[1], (int)(TIMEOUT * 1000) + 10);
	bide(start, "fi_cq_sread for call", 0);
	return unused;
}

/* Another thread's completion, call, addition or error ends fi_cntr_wait. */
static inline void wakeups(void)
{
	pthread_t thread;

	for (int count = 1; count <= 100; count++) {
		pthread_create(&thread, NULL, sleep_on_counter,
			       (void *)(uintptr_t)(fi_cntr_read(sides[1].counters[1]) + 1));
		usleep(count < 100 ? 500 : 100000);
		if (count == 100)
			fi_cntr_adderr(sides[1].counters[1], 1);
		else if (count % 3 == 0)
			fi_cntr_add(sides[1].counters[1], 1 + count % 2 * 2);
		else
			fetch_add();
		while (count % 3 == 1 && calls[0].state == AWAITS_ENTRY)
			read_queue(&sides[1], 0);
		pthread_join(thread, NULL);
		while (calls[0].state == AWAITS_ENTRY)
			read_queue(&sides[1], 0);
	}
	pthread_create(&thread, NULL, sleep_on_queue, NULL);
	usleep(10000);
	fetch_add();
	pthread_join(thread, NULL);
}

static inline void *keep_adding(void *end)
{
	uintptr_t count = 0;

	for (; now() < *(double *)end; count++)
		TRY(fi_cntr_add(sides[1].counters[1], 1));
	return (void *)count;
}

/* fi_cntr_add races with completions. */
static inline void additions(void)
{
	double end = now() + 1;
	pthread_t thread;
	void *count;

	pthread_create(&thread, NULL, keep_adding, &end);
	while (now() < end)
		for (fetch_add(); calls[0].state == AWAITS_ENTRY;)
			read_queue(&sides[1], 0);
	pthread_join(thread, &count);
	sides[1].posted[1] += (uintptr_t)count;
	await_counts(&sides[1]);
}

static inline void take_part(int index)
{
	sides[index] = (struct side){.caps = FI_ATOMIC, .domain_name = DOMAIN_NAME};
	if (index && HAS_SLEEPERS)
		sides[index] = (struct side){.caps = FI_ATOMIC,
					     .domain_name = DOMAIN_NAME,
					     .counted = {FI_WRITE, FI_READ},
					     .cq_attr.wait_obj = FI_WAIT_UNSPEC};
	sides[index].cq_attr.format = FI_CQ_FORMAT_CONTEXT;
	open_side(index);
	if (!index)
		publish(0, 0,
			enroll(sides, words, sizeof(words), FI_REMOTE_READ | FI_REMOTE_WRITE, 1),
			(uint8_t *)words, 0);
	introduce();
	if (index) {
		give_buffers(&sides[1], words, sizeof(words));
		TEST();
		shared->rounds++;
	}
	for (; !shared->rounds; sched_yield())
		if (!shared->balance)
			poll_sides();
}

int main(void)
{
	unsetenv("FI_PROVIDER");
	return supervise((void (*const[])(int)){take_part, take_part}, 60);
}
