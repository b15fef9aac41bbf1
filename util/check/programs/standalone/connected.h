static inline void open_side(int index)
{
	struct side *side = &sides[index];
	size_t size = sizeof(shared->names[index]);
	struct fid_pep *listener;

	open_domain(side);
	TRY(fi_eq_open(side->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &side->eq,
		       NULL));
	if (index >= SERVERS)
		return;
	TRY(fi_passive_ep(side->fabric, side->info, &listener, NULL));
	TRY(fi_pep_bind(listener, &side->eq->fid, 0));
	TRY(fi_listen(listener));
	TRY(fi_getname(&listener->fid, shared->names[index], &size));
}

static inline void poll_events(struct side *side)
{
	struct fi_eq_cm_entry entries[32];
	uint32_t event;

	if (fi_eq_read(side->eq, &event, entries, sizeof(entries), 0) < 0)
		return;
	side->is_connected |= event == FI_CONNECTED;
	if (event == FI_CONNREQ)
		TRY(fi_accept(open_endpoint(side, entries->info), NULL, 0));
}

static inline void add_peers(struct side *side)
{
	struct fi_info info = *side->info;

	if (side < sides + SERVERS)
		return;
	info.dest_addr = shared->names[(side - sides) % SERVERS];
	info.dest_addrlen = info.src_addrlen;
	side->ep = open_endpoint(side, &info);
	TRY(fi_connect(side->ep, info.dest_addr, NULL, 0));
	for (; !side->is_connected; sched_yield()) {
		poll_events(side);
		fi_cq_read(side->cq, NULL, 0);
	}
}
