/*
 * The answer to a further link of a session that is up. A peer gives one from a new session only if
 * it drops the old one just as the link opens, which no test of two endpoints can time.
 */
#include "fabtests/common/test.h"
#include "prov/engine/engine.h"
#include "prov/engine/regions.h"
#include "prov/engine/teardown.h"
#include "prov/wireup/handshake.h"
#include "prov/wireup/hello.h"
#include "prov/wireup/peers.h"

enum {
	SESSION = 5,
	PROOF = 9,
};

static struct rt_engine engine;
static struct rt_regions regions;
static struct rt_peer *peer;

static int start(void **state)
{
	static const struct rt_plan no_rails;
	struct rt_engine_options options = {.plan = &no_rails, .regions = &regions};

	assert_ok(rt_engine_open(&engine, &options));
	rt_lock(&engine.lock);
	peer = rt_peer_new(&engine, 1);
	assert_non_null(peer);
	peer->session.peer_id = SESSION;
	rt_peer_set_state(peer, RT_PEER_UP);
	return 0;
}

static int finish(void **state)
{
	rt_unlock(&engine.lock);
	rt_engine_close(&engine);
	return 0;
}

static bool is_taken(uint64_t session, uint64_t echoed_proof)
{
	struct rt_rail rail = {0};
	struct rt_link link = {.rail = &rail, .opened_here = true, .proof = {{PROOF}}};
	struct rt_hello offer = {.proof = {{echoed_proof}}};
	struct rt_hello hello = rt_hello_make(&engine, peer, &rail, RT_PURPOSE_FRAMES, &offer);
	struct rt_cm_data answer;

	hello.session_id = session;
	rt_hello_seal(&engine, hello, &answer);
	return rt_handshake_take_answer(peer, &link, &answer);
}

static void an_answer_from_the_same_session_is_taken(void **state)
{
	assert_true(is_taken(SESSION, PROOF));
	assert_int_equal(peer->state, RT_PEER_UP);
}

static void an_answer_from_a_new_session_is_a_reset(void **state)
{
	assert_false(is_taken(SESSION + 1, PROOF));
	assert_int_equal(peer->error, -FI_ECONNRESET);
}

static void an_answer_to_another_offer_is_a_refusal(void **state)
{
	assert_false(is_taken(SESSION, PROOF + 1));
	assert_int_equal(peer->error, -FI_ECONNREFUSED);
}

#define answer_test(function) cmocka_unit_test_setup_teardown(function, start, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		answer_test(an_answer_from_the_same_session_is_taken),
		answer_test(an_answer_from_a_new_session_is_a_reset),
		answer_test(an_answer_to_another_offer_is_a_refusal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
