/*
 * atomics/mapped.[ch] and the reuse of a slot in prov/mapped/arena.c, for spin. Origins add to a
 * region by words and by vectors, read it, and may be killed at any step. Meanwhile the
 * owner closes the region and gives its slot to another. Spin checks that:
 *
 *   - no update is lost;
 *   - no origin updates, or is told that it has read, a region other than the one that it named;
 *   - no living process is left waiting.
 *
 * Memory is sequentially consistent here, as are the code's accesses to keys and its taking of locks.
 * Each macro under an #ifdef plants a fault, which fabtests/suites/model.sh requires spin to find.
 */
#define ORIGINS 3
#define STRIPES 2
#define NOBODY 0

/* The header. Origin n's token is n. */
byte key = 1;
byte holder[STRIPES];
/* Each stripe has one element. */
byte element[STRIPES];
bool is_dead[ORIGINS + 1];

/* For the assertions: whose bytes the slot holds, and how often each element has been added to. */
byte tenant = 1;
byte additions[STRIPES];

#define is_alive(token) (token != NOBODY && !is_dead[token])

/* A death with no lock held is like an end, and one between local steps like one before them. */
inline may_die() {
	if
	:: is_dead[token] = true; goto done
	:: skip
	fi
}

inline take() {
	holder[stripe] = token; has_lock = true; seen = 0
}

/* rt_stripe_lock_contend. A waiter that could only spin is blocked, so that spin sees a hang. */
inline contend() {
	do
	:: atomic { holder[stripe] == NOBODY -> take(); break }
#ifndef NO_TAKE_OVER
	:: atomic { is_dead[holder[stripe]] -> seen = holder[stripe] };
		atomic {
			if
#ifdef TAKE_OVER_BY_A_STORE
			:: take(); break
#else
			:: holder[stripe] == seen -> take(); break
			:: else -> seen = 0
#endif
			fi
		}
#endif
	:: holder[stripe] != NOBODY && key != named -> goto done
	od
}

inline unlock() {
	atomic {
		may_die();
		holder[stripe] = NOBODY;
		has_lock = false
	}
}

inline end_unless_open() {
	if
	:: key == named
	:: key != named && !has_lock -> goto done
	:: key != named && has_lock -> unlock(); goto done
	fi
}

/* rt_stripe_lock. */
inline lock() {
#ifdef KEY_CHECKED_ONLY_BEFORE_THE_LOCK
	end_unless_open();
	contend()
#else
	contend();
	end_unless_open()
#endif
}

inline store(value) {
	atomic {
		may_die();
		assert(tenant == named);
		element[stripe] = value;
		additions[stripe]++;
		assert(element[stripe] == additions[stripe]);
		seen = 0
	}
}

/* rt_mapped_apply_word: a processor atomic. The faults spare it the race with a close. */
inline add_word() {
#if defined(BARE_WORDS) || defined(WORDS_ONLY_WAIT)
#ifdef WORDS_ONLY_WAIT
	!is_alive(holder[stripe]);
#endif
	atomic { end_unless_open(); store(element[stripe] + 1) }
#else
	lock();
	store(element[stripe] + 1);
	unlock()
#endif
}

/* rt_mapped_run: a plain load and a plain store, under one lock at a time. */
inline add_part_of_vector() {
	lock();
	seen = element[stripe];
	store(seen + 1);
	unlock()
}

/* read_unlocked. */
inline read() {
	end_unless_open();
	seen = tenant;
#ifndef READ_WITHOUT_A_SECOND_LOOK
	end_unless_open();
#endif
	assert(seen == named)
}

proctype origin(byte token) {
	byte named, stripe, seen;
	bool has_lock;

	/* It has the key of the first region, or has seen that of the second. */
	atomic {
		named = (key == 2 -> 2 : 1);
		/* A negative stride takes the stripes in the other order. */
		select(stripe : 0 .. 1)
	};
	if
	:: add_word()
	:: read()
	:: add_part_of_vector(); stripe = 1 - stripe; add_part_of_vector()
	fi;
done:
	atomic { named = 0; stripe = 0; seen = 0; has_lock = false }
}

/* rt_mapped_close, rt_mapped_is_vacant, and the next allocation. */
proctype owner() {
	key = 0;
#ifndef REUSE_AT_ONCE
	!is_alive(holder[0]);
	!is_alive(holder[1]);
#endif
	atomic {
		tenant = 2;
		element[0] = 0; element[1] = 0;
		additions[0] = 0; additions[1] = 0
	};
	key = 2
}

/* The region may also stay open, since closing it would end any wait. */
init {
	atomic {
		run origin(1); run origin(2); run origin(3);
		if
		:: run owner()
		:: skip
		fi
	}
}
