import signal
import subprocess
import sys
import textwrap

import pytest
from conftest import PATIENCE


def python(program):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate("", PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return output


@pytest.mark.parametrize(
    "wait",
    [
        "picketlock.Client(ttl=600).lock('a').acquire()",
        "asyncio.run(picketlock.AsyncClient(ttl=600).lock('a').acquire())",
    ],
)
def test_ctrl_c_leaves_no_waiter(picket_client, admin, wait):
    # A test that runs in the background inherits an ignored SIGINT.
    program = f"import asyncio, picketlock, signal; signal.signal(signal.SIGINT, signal.default_int_handler); {wait}"
    with picket_client.lock("a"), python(program) as process:
        admin.expect("a", 1, 1)
        process.send_signal(signal.SIGINT)
        assert process.communicate("", PATIENCE)[1].endswith("KeyboardInterrupt\n")
        admin.expect("a", 1, 0)


def test_a_forked_child_has_its_own_session_and_leaves_the_parents_locks(admin):
    process = python("""
        import os, sys, warnings, picketlock
        warnings.simplefilter("ignore", DeprecationWarning)
        with picketlock.Client() as client, client.lock("a", reentrant=True) as a, client.lock("b", ttl=10) as b:
            if os.fork() == 0:
                assert not a.held and b.lost.is_set()
                assert not client.lock("a", reentrant=True).acquire(blocking=False)
                with client.lock("c"):
                    print("the child holds c", flush=True)
                    sys.stdin.readline()
                sys.exit()  # this leaves the parent's blocks, and closes the client
            assert os.wait()[1] == 0
            assert client.validate("a", a.token) and client.validate("b", b.token)
    """)
    assert process.stdout.readline() == "the child holds c\n"
    assert len({session["label"] for session in admin.request("sessions")["sessions"]}) == 2
    finish(process)


def test_a_forked_child_does_not_renew_for_a_dead_parent(admin):
    process = python("""
        import os, sys, warnings, picketlock
        warnings.simplefilter("ignore", DeprecationWarning)
        client = picketlock.Client(ttl=4)
        client.lock("a").acquire()
        if os.fork():
            os._exit(0)
        with client.lock("c"):
            print("the child holds c", flush=True)
            sys.stdin.readline()
    """)
    assert process.stdout.readline() == "the child holds c\n"
    admin.expect("a", 0, 0)
    assert admin.counts("c") == (1, 0)
    finish(process)


def test_a_thread_can_connect_by_name_after_the_main_thread_has_ended(picket_node):
    process = python(f"""
        import threading, picketlock
        client = picketlock.Client("localhost:{picket_node.endpoint.split(":")[1]}")
        def work():
            threading.main_thread().join()
            print(client.lock("a").acquire(blocking=False))
        threading.Thread(target=work).start()
    """)
    assert finish(process) == "True\n"


def test_a_signal_handler_may_close_the_client_in_the_middle_of_a_call(picket_node):
    process = python("""
        import faulthandler, signal, sys, picketlock
        faulthandler.dump_traceback_later(50, exit=True)
        def interrupt(frame, event, argument):
            if event == "call" and frame.f_code.co_name == "call_soon_threadsafe":
                sys.setprofile(None)
                signal.raise_signal(signal.SIGTERM)
        client = picketlock.Client()
        signal.signal(signal.SIGTERM, lambda *_: client.close())
        sys.setprofile(interrupt)
        try:
            client.lock("a").acquire()
        except picketlock.ClosedError:
            print("closed")
    """)
    assert finish(process) == "closed\n"
