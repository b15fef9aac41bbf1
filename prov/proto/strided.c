/* A pattern takes one layout record, and a list one for every few thousand blocks. */
#include "prov/proto/strided.h"

#include "prov/conn/outbound.h"

static size_t blocks_in(const struct fi_ratchet_layout *layout)
{
	return layout && layout->blocks ? layout->block_count : 0;
}

/* Returns where the next layout's blocks go. */
static struct fi_ratchet_block *start_walk(struct rt_walk *walk, struct fi_ratchet_layout *copy,
					   struct fi_ratchet_block *blocks,
					   const struct fi_ratchet_layout *layout, uintptr_t base)
{
	if (!layout) {
		rt_walk_start_packed(walk, (const void *)base);
		return blocks;
	}
	*copy = *layout;
	if (layout->blocks)
		copy->blocks =
			memcpy(blocks, layout->blocks, layout->block_count * sizeof(*blocks));
	rt_walk_start(walk, copy, base);
	return blocks + blocks_in(layout);
}

bool rt_strided_open(struct rt_operation *operation, const struct rt_strided_post *post)
{
	size_t count = blocks_in(post->remote) + blocks_in(post->source_layout) +
		       blocks_in(post->result_layout);
	struct rt_strided *strided = malloc(sizeof(*strided) + count * sizeof(*strided->blocks));
	struct fi_ratchet_block *blocks;

	if (!strided)
		return false;
	operation->strided = strided;
	strided->described = strided->described_blocks = 0;
	blocks = start_walk(&strided->remote, &strided->layouts[0], strided->blocks, post->remote,
			    post->address);
	blocks = start_walk(&strided->source, &strided->layouts[1], blocks, post->source_layout,
			    (uintptr_t)post->source);
	start_walk(&strided->result, &strided->layouts[2], blocks, post->result_layout,
		   (uintptr_t)post->result);
	return true;
}

bool rt_strided_emit_layout(struct rt_operation *operation)
{
	struct rt_strided *strided = operation->strided;
	const struct fi_ratchet_layout *layout = strided->remote.layout;
	size_t count = rt_min(blocks_in(layout) - strided->described_blocks, RT_LAYOUT_BLOCKS_MAX);
	struct rt_record record = {
		.head = {.type = RT_RECORD_LAYOUT,
			 .length =
				 (uint32_t)(layout->blocks ? count * sizeof(*layout->blocks)
							   : layout->dimension_count *
								     sizeof(*layout->dimensions))},
		.remote = {operation->remote->key, strided->remote.base,
			   layout->blocks ? 0 : layout->block_length},
	};
	uint8_t *payload = rt_outbound_add(operation->peer, &record);

	assert(strided->described == operation->issued);
	if (!payload)
		return false;
	if (!layout->blocks) {
		memcpy(payload, layout->dimensions, record.head.length);
		strided->described = operation->length;
		return true;
	}
	memcpy(payload, layout->blocks + strided->described_blocks, record.head.length);
	while (count--)
		strided->described += layout->blocks[strided->described_blocks++].length;
	return true;
}
