/*
 * Runs the self-test of an origin's own NIC when a peer first turns out to have one. That can take
 * seconds, which the engine must not spend under its lock. Called under that lock.
 */
#ifndef RT_DEVICE_TESTER_H
#define RT_DEVICE_TESTER_H

#include "prov/state/engine.h"

/* Returns NULL until the rail's NIC has been tested. No event marks that. */
const struct rt_nic *rt_tester_ask(struct rt_engine *engine, const struct rt_rail *rail);

/* Waits for a test that is under way. */
void rt_tester_settle(struct rt_tester *tester);

#endif
