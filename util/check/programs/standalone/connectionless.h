static inline void open_side(int index)
{
	struct side *side = &sides[index];
	size_t size = sizeof(shared->names[index]);

	open_domain(side);
	side->av = side->is_twin ? side->host->av : NULL;
	if (!side->av)
		TRY(fi_av_open(side->domain,
			       &(struct fi_av_attr){.type = side->info->domain_attr->av_type},
			       &side->av, NULL));
	side->ep = open_endpoint(side, side->info);
	TRY(fi_getname(&side->ep->fid, shared->names[index], &size));
}

static inline void add_peers(struct side *side)
{
	if (side->is_twin)
		memcpy(side->peers, side->host->peers, sizeof(side->peers));
	for (int i = 0; !side->is_twin && i < (side < sides + SERVERS ? SIDES : SERVERS); i++)
		TRY(fi_av_insert(side->av, shared->names[i], 1, &side->peers[i], 0, NULL) - 1);
}

/* Removes the two targets' addresses, and inserts them the other way round. */
static inline void renew_addresses(struct side *side)
{
	int first = side->peers[0] < side->peers[1];

	TRY(fi_av_remove(side->av, side->peers, 2, 0));
	TRY(fi_av_insert(side->av, shared->names[first], 1, &side->peers[first], 0, NULL) - 1);
	TRY(fi_av_insert(side->av, shared->names[!first], 1, &side->peers[!first], 0, NULL) - 1);
}

static inline void poll_events(struct side *side)
{
	(void)side;
}
