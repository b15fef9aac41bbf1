/*
 * The handover of a region between the NIC and the processor (prov/device/handover.c, prov/proto/rkey.c).
 * Each actor adds to an element by a load and a store, so two at once would lose an update. Records
 * overtake each other. An origin may stand still for any time, may give an atomic up that is still
 * on its way, and may be given up by the target and go on. The target may give a recall up, or hand
 * back, at any moment. Each macro plants a fault.
 */
#define ORIGINS 2
#define ATOMICS 2
#define RECALLS 2

mtype = { NIC, RECALLING, CPU, NONE, HELD, RECALLED, RETURNED, GONE };

/* Each is between its load and its store. */
bit nic_is_busy, cpu_is_busy;

/* The target's. A key of 0 is none. */
mtype custody = NIC;
byte key = 1, keys = 1, recalls, unreturned;
bit has_strays, has_piece;
mtype lease[ORIGINS] = NONE;
byte invalidations[ORIGINS];

/* The records on their way: lookups, leases by their count of invalidations, recalls and returns. */
bit lookup[ORIGINS];
byte granted[ORIGINS * (RECALLS + 1)];
byte recall[ORIGINS];
bit returned[ORIGINS], returned_stray[ORIGINS];

/* The keys of the atomics on their way to the NIC: one that is awaited, and one that is not. */
byte flight[ORIGINS], stray[ORIGINS];

inline grant(o)
{
	lease[o] = HELD;
	granted[o * (RECALLS + 1) + invalidations[o]] = key
}

inline hand_back()
{
	if
	:: !key -> keys++; key = keys
	:: else
	fi;
	custody = NIC;
	for (i : 0 .. ORIGINS - 1) {
		if
		:: lease[i] == RETURNED -> grant(i)
		:: else
		fi
	};
	i = 0
}

inline add_on_nic(given)
{
	if
	:: atomic { given && given == key -> nic_is_busy = 1; assert(!cpu_is_busy) };
		atomic { nic_is_busy = 0; given = 0 }
	:: atomic { given && given != key -> given = 0 }
	fi
}

active proctype nic()
{
end:	do
	:: add_on_nic(flight[0])
	:: add_on_nic(flight[1])
	:: add_on_nic(stray[0])
	:: atomic { has_piece -> nic_is_busy = 1; assert(!cpu_is_busy) };
		atomic { nic_is_busy = 0; has_piece = 0 }
	od
}

active [ORIGINS] proctype origin()
{
	byte o = _pid - 1, known, seen, left = ATOMICS - (_pid - 1), n;
	bit has_asked, owes, has_failed;

end:	do
	:: atomic { left && !known && !has_asked -> has_asked = 1; lookup[o] = 1 }
	:: atomic { left && known && !flight[o] && !owes -> flight[o] = known; left-- }
	:: atomic { !o && flight[o] && !has_failed && !nic_is_busy -> stray[o] = flight[o]; flight[o] = 0; has_failed = 1 }
	:: atomic {
		if
		:: granted[o * (RECALLS + 1)] -> n = 0
		:: granted[o * (RECALLS + 1) + 1] -> n = 1
		:: granted[o * (RECALLS + 1) + 2] -> n = 2
		fi;
		if
#ifndef STALE_LEASE_TAKEN
		:: n < seen -> known = 0
		:: else -> known = granted[o * (RECALLS + 1) + n]
#else
		:: known = granted[o * (RECALLS + 1) + n]
#endif
		fi;
		granted[o * (RECALLS + 1) + n] = 0; has_asked = 0; n = 0
	}
	:: atomic { recall[o] -> seen = recall[o]; recall[o] = 0; known = 0; has_asked = 0; owes = 1 }
#ifdef RETURN_IN_FLIGHT
	:: atomic { owes -> owes = 0; returned[o] = 1; returned_stray[o] = has_failed }
#elif defined(FAILURE_UNTOLD)
	:: atomic { owes && !flight[o] -> owes = 0; returned[o] = 1 }
#else
	:: atomic { owes && !flight[o] -> owes = 0; returned[o] = 1; returned_stray[o] = has_failed }
#endif
	:: !left && !flight[o] && !owes && !recall[o] && timeout -> break
	:: lease[o] == GONE && timeout -> break
	/* An origin that is left waiting for a lease would be a hang. */
	:: left && lease[o] != GONE && timeout -> assert(!has_asked)
	od
}

inline take_lookup(o)
{
	lookup[o] = 0;
	if
	:: lease[o] == NONE -> lease[o] = RETURNED
	:: else
	fi;
	if
#ifdef LEASE_AT_ANY_TIME
	:: key && (lease[o] == RETURNED || lease[o] == HELD) -> grant(o)
#else
	:: custody == NIC && (lease[o] == RETURNED || lease[o] == HELD) -> grant(o)
#endif
	:: else
	fi
}

inline take_return(o)
{
	if
	:: lease[o] == RECALLED ->
		lease[o] = RETURNED;
		unreturned--;
		has_strays = has_strays | returned_stray[o];
#ifndef LATE_RETURN_UNANSWERED
		if
		:: custody == NIC -> grant(o)
		:: else
		fi
#endif
	:: else
	fi;
	returned[o] = 0;
	returned_stray[o] = 0
}

inline recall_all()
{
	custody = RECALLING;
	recalls++;
#ifndef NO_RECALL
	for (i : 0 .. ORIGINS - 1) {
		if
		:: lease[i] == HELD ->
			lease[i] = RECALLED;
			invalidations[i]++;
			recall[i] = invalidations[i];
			unreturned++
		:: else
		fi
	};
	i = 0
#endif
}

#ifdef LOOPBACK_UNAWAITED
#define IS_QUIET (!unreturned)
#else
#define IS_QUIET (!unreturned && !has_piece)
#endif

active proctype target()
{
	byte i;
	bit has_looped_back;

end:	do
	:: atomic { lookup[0] -> take_lookup(0) }
	:: atomic { lookup[1] -> take_lookup(1) }
	:: atomic { returned[0] -> take_return(0) }
	:: atomic { returned[1] -> take_return(1) }
	:: atomic { custody == NIC && !has_looped_back -> has_looped_back = 1; has_piece = 1 }
	:: atomic { custody == NIC && !unreturned && recalls < RECALLS -> recall_all() }
	:: atomic { custody == RECALLING && unreturned -> hand_back() }
	/* Closing a registration waits for the access that the NIC has begun. */
	:: atomic { custody == RECALLING && IS_QUIET && !(has_strays && nic_is_busy) ->
		key = (has_strays -> 0 : key); has_strays = 0; custody = CPU }
	:: atomic { custody == CPU -> cpu_is_busy = 1; assert(!nic_is_busy) };
		cpu_is_busy = 0
	:: atomic { custody == CPU -> hand_back() }
	:: atomic { lease[1] != GONE ->
#ifndef LOST_KEY_KEPT
		has_strays = has_strays | (lease[1] == HELD || lease[1] == RECALLED);
#endif
		unreturned = unreturned - (lease[1] == RECALLED);
		lease[1] = GONE
	}
	od
}
