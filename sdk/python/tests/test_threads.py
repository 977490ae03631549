import concurrent.futures
import pickle
import threading
from datetime import timedelta

import pytest
from conftest import PATIENCE

import picketlock


def test_acquire_and_release_behave_like_threading_lock(picket_client):
    lock, rival = picket_client.lock("a"), picket_client.lock("a")
    assert not lock.locked()
    assert lock.acquire()
    assert lock.locked()
    assert not rival.acquire(blocking=False)
    assert not rival.acquire(timeout=0.05)
    assert not rival.acquire(True, timedelta(milliseconds=50))
    with pytest.raises(ValueError, match="non-blocking"):
        rival.acquire(False, 1)
    with pytest.raises(ValueError, match="negative"):
        rival.acquire(timeout=-2)
    with pytest.raises(RuntimeError):
        rival.release()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(lock.release).result()
    with pytest.raises(RuntimeError):
        lock.release()
    assert rival.acquire(blocking=False)
    assert rival.token > lock.token


def test_a_busy_block_names_the_holder(picket_client):
    with (
        picket_client.lock("a", label="first") as lock,
        pytest.raises(picketlock.BusyError) as busy,
        picket_client.lock("a", timeout=0),
    ):
        pytest.fail("two holders")
    assert pickle.loads(pickle.dumps(busy.value)).holders == (picketlock.Holder(lock.token, "first", ""),)


def test_threads_that_share_a_decorated_function_exclude_each_other(picket_client):
    lock, inside, tokens = picket_client.lock("a"), threading.Lock(), []

    @lock
    def work(n):
        assert inside.acquire(blocking=False)
        tokens.append(lock.token)
        assert picket_client.validate("a", lock.token) == "exclusive"
        inside.release()
        return n

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, range(48))) == list(range(48))
    assert tokens == sorted(set(tokens))
    assert picket_client.validate("a", tokens[-1]) is None


def test_the_decorator_refuses_a_function_that_runs_later():
    async def coroutine():
        pass

    def generator():
        yield

    for function in (coroutine, generator):
        with pytest.raises(TypeError):
            picketlock.Client().lock("a")(function)


def test_a_lost_lock_sets_its_event_and_fails_its_block(admin):
    def work():
        with client.lock("a") as lock:
            admin.revoke("a", lock.token)
            assert lock.lost.wait(PATIENCE)
            assert not lock.held

    with picketlock.Client(ttl=5) as client, pytest.raises(picketlock.LostError, match="revoked"):
        work()


def test_the_release_finds_a_revoke_but_hides_no_error_of_the_block(picket_client, admin):
    def work(error):
        with picket_client.lock("a") as lock:
            admin.revoke("a", lock.token)
            if error:
                raise error

    with pytest.raises(picketlock.LostError):
        work(None)
    with pytest.raises(KeyError):
        work(KeyError())


def test_a_late_holder_does_not_release_its_successor(picket_client, admin):
    lock = picket_client.lock("a")
    lock.acquire()
    admin.revoke("a", lock.token)
    with concurrent.futures.ThreadPoolExecutor(1) as successor:
        assert successor.submit(lock.acquire).result()
        assert successor.submit(lambda: lock.token).result() > lock.token
        with pytest.raises(picketlock.LostError):
            lock.release()
        assert admin.counts("a") == (1, 0)


def test_a_block_may_release_and_acquire_again(picket_client, admin):
    with picket_client.lock("a") as lock:
        lock.release()
        assert admin.counts("a") == (0, 0)
        lock.acquire()
        assert lock.held
    assert admin.counts("a") == (0, 0)
    with picket_client.lock("a") as lock:
        lock.release()


def test_only_the_same_thread_reenters(picket_client):
    lock = picket_client.lock("a", reentrant=True)
    with lock as outer, concurrent.futures.ThreadPoolExecutor() as pool:
        with lock as inner:
            assert inner.token == outer.token
        assert outer.held
        assert not inner.held
        assert not pool.submit(lock.acquire, False).result()
    assert not lock.locked()


def test_an_outage_is_not_a_busy_lock(picket_node):
    picket_node.stop()
    with picketlock.Client(outage_timeout=0.3) as client, pytest.raises(picketlock.UnavailableError):
        client.lock("a").acquire(timeout=0.1)
    with pytest.raises(picketlock.ClosedError):
        client.lock("a").acquire()


@pytest.mark.parametrize("ttl", [None, 600])
def test_closing_the_client_fails_the_block(picket_client, admin, ttl):
    with pytest.raises(picketlock.LostError, match="closed"), picket_client.lock("a", ttl=ttl):
        picket_client.close()
    admin.expect("a", 0, 0)


@pytest.mark.parametrize("held_before", [False, True])
def test_a_rival_neither_sees_nor_ends_the_holders_block(picket_client, admin, held_before):
    def intrude():
        assert not lock.acquire(blocking=False)
        assert not lock.held
        for use in (lambda: lock.token, lock.check, lock.release):
            with pytest.raises(RuntimeError):
                use()

    lock = picket_client.lock("a")
    with concurrent.futures.ThreadPoolExecutor(1) as rival:
        if held_before:
            rival.submit(lock(lambda: None)).result()
        with lock:
            rival.submit(intrude).result()
            assert lock.held
            assert admin.counts("a") == (1, 0)


def test_threads_may_take_turns_to_release_each_others_acquisitions(picket_client, admin):
    lock = picket_client.lock("a")
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        lock.acquire()
        other.submit(lock.release).result()
        other.submit(lock.acquire).result()
        lock.release()
    assert admin.counts("a") == (0, 0)
