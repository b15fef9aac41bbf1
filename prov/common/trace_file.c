/* Entries are written in blocks, and with the first one after a second, so a crash loses few. */
#include "prov/common/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITING_INTERVAL UINT64_C(1000000000)
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

enum {
	/* It leaves room for the addresses and the end. */
	ENTRIES_MAX = (RT_TRACE_SIZE_MAX - sizeof(struct rt_trace_header)) /
			      sizeof(struct rt_trace_entry) -
		      RT_TRACE_ADDRESSES - 1,
	/* Slots that an address may have. */
	WAYS = 4,
};

static void tell_cut_short(const struct rt_trace_file *file)
{
	file->tell("FI_RATCHET_TRACE: a trace is cut short: %s", strerror(errno));
}

static void write_out(struct rt_trace_file *file, const void *bytes, size_t size)
{
	errno = ENOSPC;
	if (file->fd < 0 || write(file->fd, bytes, size) == (ssize_t)size)
		return;
	tell_cut_short(file);
	close(file->fd);
	file->fd = -1;
}

int rt_trace_file_open(struct rt_trace_file *file, const char *folder,
		       struct rt_trace_header *header, rt_trace_tell *tell)
{
	char path[PATH_MAX];

	memcpy(header->magic, RT_TRACE_MAGIC, sizeof(header->magic));
	header->pid = (uint64_t)getpid();
	gethostname(header->host, sizeof(header->host) - 1);
	snprintf(path, sizeof(path), "%s/%" PRIu64 "-%016" PRIx64 RT_TRACE_SUFFIX, folder,
		 header->opened, header->identity);

	file->tell = tell;
	file->fd = mkdir(folder, 0777) && errno != EEXIST
			   ? -1
			   : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (file->fd < 0) {
		int error = errno;

		file->tell(
			"FI_RATCHET_TRACE=\"%s\" cannot take a file: %s; use a folder that can be written, or made",
			folder, strerror(error));
		return -error;
	}
	file->written_at = header->opened;
	write_out(file, header, sizeof(*header));
	return 0;
}

static void write_buffer(struct rt_trace_file *file)
{
	write_out(file, file->buffer, file->buffered * sizeof(*file->buffer));
	file->buffered = 0;
}

static struct rt_trace_entry *next_entry(struct rt_trace_file *file, enum rt_trace_kind kind)
{
	if (file->buffered == RT_TRACE_BUFFERED)
		write_buffer(file);
	file->buffer[file->buffered] = (struct rt_trace_entry){.kind = kind};
	return &file->buffer[file->buffered++];
}

void rt_trace_file_add(struct rt_trace_file *file, const struct rt_trace_entry *entry,
		       uint64_t moment)
{
	if (file->entries++ >= ENTRIES_MAX)
		return;
	*next_entry(file, entry->kind) = *entry;
	if (moment - file->written_at < WRITING_INTERVAL)
		return;
	file->written_at = moment;
	write_buffer(file);
}

/* A newcomer wears down the weakest of its slots, so only frequent addresses keep theirs. */
void rt_trace_file_count(struct rt_trace_file *file, uint64_t target, uint64_t key,
			 uint64_t address)
{
	uint64_t hash = ((target * SPREAD + key) * SPREAD + address) * SPREAD >> 32;
	struct rt_trace_address *slots =
		&file->addresses[hash % (RT_TRACE_ADDRESSES / WAYS) * WAYS];
	struct rt_trace_address *weakest = slots;

	for (struct rt_trace_address *slot = slots; slot < slots + WAYS; slot++) {
		if (slot->address == address && slot->key == key && slot->target == target) {
			slot->calls++;
			return;
		}
		if (slot->calls < weakest->calls)
			weakest = slot;
	}
	if (weakest->calls)
		weakest->calls--;
	else
		*weakest = (struct rt_trace_address){target, key, address, 1};
}

void rt_trace_file_close(struct rt_trace_file *file, struct rt_trace_end end)
{
	for (size_t i = 0; i < RT_TRACE_ADDRESSES; i++)
		if (file->addresses[i].calls)
			next_entry(file, RT_TRACE_ADDRESS)->address = file->addresses[i];
	end.spans_dropped += file->entries > ENTRIES_MAX ? file->entries - ENTRIES_MAX : 0;
	next_entry(file, RT_TRACE_END)->end = end;
	write_buffer(file);
	if (file->fd >= 0 && close(file->fd))
		tell_cut_short(file);
}
