enum {
	DONE,
	AWAITS_ENTRY,
	AWAITS_COUNT,
	FAILED
};

static struct call {
	struct fi_context2 context;
	struct side *side;
	int server, counter;
	atomic_int state;
} calls[CALLS];

/* What an entry must not say of a call that only reads, or only writes. */
static const uint64_t wrong_directions[CALLS] = {WRONG_DIRECTIONS};

static inline void take_error(struct side *side)
{
	struct fi_cq_err_entry entry = {0};
	struct call *call = NULL;

	if (fi_cq_readerr(side->cq, &entry, 0) < 1 || (side < sides + SERVERS && !HAS_OWN_CALLS))
		return;
	for (struct call *other = calls; other < calls + CALLS; other++)
		if (other->state == (entry.op_context == other ? AWAITS_ENTRY : AWAITS_COUNT) &&
		    (!call || entry.op_context == other))
			call = other;
	if (!call || !MAY_FAIL || entry.err <= 0)
		FAIL("the error %d (%s) for %s", entry.err, fi_strerror(abs(entry.err)),
		     call ? "a call" : "no call in flight");
	side->failed[call->counter]++;
	call->state = FAILED;
}

static inline void read_queue(struct side *side, int milliseconds)
{
	static const size_t words[] = {1, 1, 3, 5, 6};
	size_t size = words[side->cq_attr.format];
	uint64_t entries[6 * BATCH + 6] = {0};
	ssize_t count = milliseconds ? fi_cq_sread(side->cq, entries, BATCH, NULL, milliseconds)
			: BATCH > 5
				? fi_cq_readfrom(side->cq, entries, BATCH, (fi_addr_t[BATCH]){0})
				: fi_cq_read(side->cq, entries, BATCH);

	if (count == -FI_EAVAIL)
		take_error(side);
	if (count > BATCH || entries[BATCH * size])
		FAIL("a read of a queue overran its buffer");
	for (uint64_t *entry = entries; count-- > 0; entry += size) {
		struct call *call = (struct call *)entry[0];

		if (call < calls || call >= calls + CALLS || call->state != AWAITS_ENTRY)
			FAIL("an entry for a call that is not in flight, or asked for none");
		if (CHECKS_FLAGS &&
		    (!(entry[1] & FI_ATOMIC) ||
		     (entry[1] & (FI_READ | FI_WRITE)) == wrong_directions[call - calls]))
			FAIL("the entry of call %d has the flags %#llx", (int)(call - calls),
			     (unsigned long long)entry[1]);
		if (side->is_strict && call - calls < side->latest[call->server])
			FAIL("call %d completed out of order", (int)(call - calls));
		side->latest[call->server] = (int)(call - calls);
		call->state = DONE;
	}
}

static inline void poll_sides(void)
{
	for (struct side *side = sides; side < sides + SIDES; side++) {
		if (side->cq && !side->has_thread && !side->is_twin) {
			poll_events(side);
			read_queue(side, 0);
		}
	}
}

static inline void bide(double start, const char *what, int number)
{
	if (now() - start > TIMEOUT)
		FAIL("%s %d has stood still for %g s", what, number, (double)TIMEOUT);
	sched_yield();
}

static inline struct call *begin_call(int number, int index, int server, int fetches)
{
	struct side *side = sides[index].is_twin ? sides[index].host : &sides[index];

	calls[number] = (struct call){.side = side,
				      .server = server,
				      .counter = fetches && !(side->counted[0] & FI_READ)};
	return &calls[number];
}

/* Returns whether the call is to be made again. */
static inline int is_refused(struct call *call, ssize_t ret, double start)
{
	if (ret && ret != -FI_EAGAIN && !MAY_FAIL)
		FAIL("call %d was refused: %s", (int)(call - calls), fi_strerror((int)-ret));
	if (ret)
		call->state = FAILED;
	call->side->posted[call->counter] += !ret;
	if (ret != -FI_EAGAIN)
		return 0;
	poll_sides();
	bide(start, "FI_EAGAIN for call", (int)(call - calls));
	return 1;
}

#define POST(number, index, server, fetches, first_state, function) \
	do { \
		struct call *call = begin_call(number, index, server, fetches); \
		struct side *side = &sides[index]; \
		double start = now(); \
\
		do \
			call->state = first_state; \
		while (is_refused(call, function, start)); \
	} while (0)

static inline int is_counted(struct side *side, int counter)
{
	uint64_t value = fi_cntr_read(side->counters[counter]),
		 due = side->posted[counter] - side->failed[counter];

	if (value > due)
		FAIL("a counter stands at %llu, and not %llu", (unsigned long long)value,
		     (unsigned long long)due);
	return value == due;
}

/* Returns whether the call has succeeded. */
static inline int await(int number)
{
	struct call *call = &calls[number];
	struct side *side = call->side;
	int milliseconds = side->cq_attr.wait_obj && !MAY_FAIL ? (int)(TIMEOUT * 1000) + 10 : 0;
	uint64_t due = side->posted[call->counter];

	for (double start = now(); call->state == AWAITS_ENTRY || call->state == AWAITS_COUNT;
	     bide(start, "call", number)) {
		if (call->state == AWAITS_ENTRY)
			read_queue(side, milliseconds);
		else if (milliseconds &&
			 !fi_cntr_wait(side->counters[call->counter], due, milliseconds) &&
			 !is_counted(side, call->counter))
			FAIL("fi_cntr_wait returned below its threshold");
		else if (is_counted(side, call->counter))
			call->state = DONE;
		for (struct side *other = sides; call->state != DONE && other < sides + SIDES;
		     other++)
			if (other->cq && !other->has_thread && !other->is_twin &&
			    (other != side || MAY_FAIL))
				read_queue(other, 0);
		if (NAPS && call->state != DONE)
			usleep(100);
	}
	return call->state == DONE;
}

static inline void await_counts(struct side *side)
{
	double start = now();

	for (int i = 0; i < 2 && side->counters[i] && !side->is_twin; i++)
		for (;
		     !is_counted(side, i) || fi_cntr_readerr(side->counters[i]) != side->failed[i];
		     poll_sides())
			bide(start, "counter", i);
	memset(side->latest, 0, sizeof(side->latest));
}

enum pace {
	AWAY,
	POLLING,
	/* Polls after each nap. */
	NAPPING,
	/* Sleeps, and then polls from about an instant that all servers share. */
	PULSING
};

/* The pace at which calls meet differs with the machine, so a race has each for 50 ms in turn. */
static inline enum pace racing_pace(void)
{
	return (long long)(now() * 20) % 2 ? PULSING : POLLING;
}

/* Two calls may meet only if one server starts a little after the other. In microseconds. */
static inline double draw_lag(void)
{
	long bits = random();

	return bits % 2 ? 0 : (double)((bits >> 16) % 1024 >> bits / 2 % 8) / 64;
}

static inline void pause_for(enum pace pace)
{
	long long pulse = ((long long)(now() * 1e6 + 50) / 200 + 1) * 200, waking = pulse - 50;
	double start = (double)pulse + draw_lag();

	if (pace == PULSING)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){waking / 1000000, waking % 1000000 * 1000},
				NULL);
	else if (pace == NAPPING)
		usleep(100);
	else
		sched_yield();
	while (pace == PULSING && now() * 1e6 < start)
		continue;
}

/* Pulsing servers wait, for a while, until each origin has made its first calls of the round. */
static inline int is_held(void)
{
	return PACE == PULSING && shared->posters < PARTIES - 1 && now() < shared->release;
}

/* A barrier: the first of all processes, the second of those that run the rounds. */
static inline void meet(int barrier, enum pace pace)
{
	int parties = barrier ? PARTIES : PROCESSES;
	int goal = (shared->arrivals[barrier]++ / parties + 1) * parties;

	for (pause_for(pace); shared->arrivals[barrier] < goal; pause_for(pace))
		for (int i = 0; pace && i < (pace == PULSING ? 24 * !is_held() : 1); i++)
			poll_sides();
}

static inline void introduce(void)
{
	meet(0, AWAY);
	for (struct side *side = sides; side < sides + SIDES; side++)
		if (side->cq)
			add_peers(side);
	meet(0, POLLING);
}

static inline void bind_processor(int place)
{
	cpu_set_t allowed, chosen = {0};

	sched_getaffinity(getppid(), sizeof(allowed), &allowed);
	place %= CPU_COUNT(&allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !place--)
			CPU_SET(cpu, &chosen);
	sched_setaffinity(0, sizeof(chosen), &chosen);
}

static inline void *serve(void *side)
{
	bind_processor(side == sides ? 1 : (int)((struct side *)side - sides));
	for (;; pause_for(PACE))
		for (int i = 0; i < 24 && !is_held(); i++)
			read_queue(side, 0);
	return NULL;
}

/* Runs each function in a process, until one ends or the time is up. */
static inline int supervise(void (*const functions[])(int), double seconds)
{
	int status = 0, rounds = 0;
	pid_t pids[PROCESSES], ended = 0;
	double start = now(), moved = start;

	shared = (void *)map(sizeof(*shared), MAP_SHARED, -1);
	for (int i = 0; i < PROCESSES; i++) {
		pids[i] = fork();
		TRY(pids[i] < 0 ? -errno : 0);
		if (pids[i])
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_TIMERSLACK, 1);
		signal(SIGSEGV, SIG_DFL);
		signal(SIGABRT, SIG_DFL);
		srandom((unsigned int)getpid());
		functions[i](i);
		for (double end = now() + 0.2; now() < end; sched_yield())
			poll_sides();
		meet(1, AWAY);
		_exit(0);
	}
	for (; !ended && now() - moved < 2 * TIMEOUT + 2 && moved - start < seconds;
	     usleep(10000)) {
		ended = waitpid(-1, &status, WNOHANG);
		moved = shared->rounds != rounds ? now() : moved;
		rounds = shared->rounds;
	}
	for (int i = 0; i < PROCESSES; i++)
		if (pids[i] != ended)
			kill(pids[i], SIGTERM);
	if (WIFSIGNALED(status))
		FAIL("a process died of signal %d", WTERMSIG(status));
	if (!ended && moved - start < seconds)
		FAIL("a process is stuck");
	if (!status)
		printf("no failure in %d rounds\n", shared->rounds);
	return WEXITSTATUS(status);
}
