/* Puts frames and records in words. Regions' keys are shown, but no secret and no data. */
#include "prov/wire/log.h"

#include <inttypes.h>
#include <stdio.h>

#include "prov/base/log.h"
#include "prov/wire/wire.h"

static const struct {
	const char *name;
	const char *words[3];
} types[RT_RECORD_TYPE_END] = {
	[RT_RECORD_CHECK] = {"check", {"key", "address", "extent"}},
	[RT_RECORD_WRITE] = {"write", {"key", "address"}},
	[RT_RECORD_READ] = {"read", {"key", "address"}},
	[RT_RECORD_ATOMIC] = {"atomic", {"key", "address"}},
	[RT_RECORD_ABORT] = {"abort", {0}},
	[RT_RECORD_RESULT] = {"result", {"request"}},
	[RT_RECORD_NAK] = {"NAK", {"request"}},
	[RT_RECORD_EAGER] = {"eager", {"tag"}},
	[RT_RECORD_RTS] = {"RTS", {"tag", "size", "id"}},
	[RT_RECORD_CTS] = {"CTS", {"id", "size"}},
	[RT_RECORD_PAYLOAD] = {"payload", {"id"}},
	[RT_RECORD_CREDIT] = {"credit", {0}},
	[RT_RECORD_RAILS] = {"rails", {0}},
	[RT_RECORD_LOOKUP] = {"lookup", {"key"}},
	[RT_RECORD_REGION] = {"region", {"key"}},
	[RT_RECORD_INVALIDATE] = {"invalidate", {"key"}},
	[RT_RECORD_INVALIDATED] = {"invalidated", {"key"}},
	[RT_RECORD_ZCOPY] = {"zcopy", {"key", "address", "extent"}},
	[RT_RECORD_ZCOPY_PAYLOAD] = {"zcopy payload", {"id", "size"}},
	[RT_RECORD_LINK_CLOSE] = {"link close", {0}},
	[RT_RECORD_LAYOUT] = {"layout", {"key", "address", "block"}},
	[RT_RECORD_VECTOR] = {"vector", {"key"}},
	[RT_RECORD_IDLE] = {"idle", {0}},
};

static void log_record(uint64_t peer, uint32_t sequence, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;
	char details[200] = "";
	size_t used = 0;

	for (size_t i = 0; i < rt_record_words(head->type); i++)
		used += (size_t)snprintf(details + used, sizeof(details) - used, " %s=0x%" PRIx64,
					 types[head->type].words[i], record->words[i]);
	if (head->type == RT_RECORD_ATOMIC && head->datatype < RT_DATATYPE_COUNT)
		snprintf(details + used, sizeof(details) - used, " datatype=%s op=%u",
			 rt_datatypes[head->datatype].name, head->op);
	if (head->type == RT_RECORD_NAK && head->op && head->op < RT_NAK_END)
		snprintf(details + used, sizeof(details) - used, ": %s", rt_nak_text(head->op));
	rt_debug("peer %016" PRIx64 ":   record %" PRIu32 ": %s flags=0x%x length=%" PRIu32 "%s\n",
		 peer, sequence, types[head->type].name, head->flags, head->length, details);
}

RT_COLD void rt_log_frame(uint64_t peer, const char *action, const char *rail, const void *frame,
			  size_t size)
{
	struct rt_frame_header header;
	struct rt_record record;
	size_t offset = sizeof(header), used;

	if (size < sizeof(header))
		return;
	memcpy(&header, frame, sizeof(header));
	rt_debug("peer %016" PRIx64 ": %s a frame on %s: bytes=%zu sequence=%" PRIu32
		 " ack=%" PRIu32 " served=%" PRIu32 " flags=0x%" PRIx32 "\n",
		 peer, action, rail, size, header.sequence, header.ack, header.served,
		 header.flags);
	if (header.flags & RT_FRAME_STAMPED)
		size -= rt_min(size, sizeof(struct rt_stamp));
	while (!(header.flags & RT_FRAME_RELAY) && offset < size &&
	       (used = rt_record_parse((const char *)frame + offset, size - offset, &record))) {
		log_record(peer, header.sequence + (uint32_t)(offset - sizeof(header)), &record);
		offset += used;
	}
}
