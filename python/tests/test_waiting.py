"""Tickets, threads and Ctrl-C. A gate holds a run up until the test opens it, so nothing depends on speed."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ADD, gate

import tickgraph as tg

pytestmark = pytest.mark.tickgraph(fusion="off")


@contextmanager
def closed_gate(gpu):
    sequence, opening, rounds = gate(gpu)
    try:
        yield sequence, opening, rounds
    finally:
        opening[0] = 1


@contextmanager
def ctrl_c_soon(seconds=0.2):
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_a_ticket_times_out_and_can_be_waited_for_again(gpu):
    with closed_gate(gpu) as (held, _, _):
        ticket = held.submit()
        with pytest.raises(tg.WaitTimeoutError, match="still pending after 30ms"):
            ticket.wait(0.03)
        with pytest.raises(tg.UsageError, match="`timeout` is NaN"):
            ticket.wait(float("nan"))
        assert not ticket.done()
    ticket.wait(float("inf"))
    assert ticket.done()


def test_the_event_loop_runs_while_a_ticket_is_awaited(gpu):
    values = gpu.zeros(2)
    add = gpu.sequence(gpu.algorithm(ADD, [values], push=[1]))
    args = {"kernel_size": [4], "is_open": [True]}
    bad = gpu.operator("spline_basis", [gpu.tensor([[2.0]])], args=args, outputs=["basis", "weight_index"])
    failing = gpu.sequence(bad)

    async def main():
        with closed_gate(gpu) as (held, _, _):
            ticket = held.submit()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(ticket, 0.1)
            assert not ticket.done()
        await asyncio.gather(ticket, *(add.submit() for _ in range(10)))
        with pytest.raises(tg.UsageError, match="pseudo"):
            await failing.submit()

    asyncio.run(main())
    assert_array_equal(values.numpy(), [10, 10])


WAITS = {
    "eval": lambda gpu, held, rounds: held.eval(),
    "ticks": lambda gpu, held, rounds: held.eval(ticks=6),
    "ticket": lambda gpu, held, rounds: held.submit().wait(),
    "read": lambda gpu, held, rounds: (held.submit(), rounds.numpy()),
    "finish": lambda gpu, held, rounds: (held.submit(), gpu.finish()),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_the_work_stays_pending(gpu, wait):
    # The signal comes from a Python thread, so this also shows that the wait has released the GIL.
    with closed_gate(gpu) as (held, _, rounds):
        probe = gpu.sequence(tg.download(rounds))
        with ctrl_c_soon():
            WAITS[wait](gpu, held, rounds)
        ticket = probe.submit()
        assert not ticket.done()
    ticket.wait()
    assert rounds.numpy()[0] > 0


def test_ctrl_c_ends_ticks_that_never_block(gpu):
    values = gpu.zeros(1)
    step = gpu.sequence(gpu.algorithm(ADD, [values], push=[1]))
    with ctrl_c_soon():
        step.eval(ticks=10**15)
    done = values.numpy()[0]
    step.eval()
    assert values.numpy()[0] == done + 1


def test_ctrl_c_ends_a_wait_for_another_threads_call(gpu):
    with ThreadPoolExecutor() as pool, closed_gate(gpu) as (held, opening, _):
        other = pool.submit(held.eval)
        with ctrl_c_soon():
            while True:
                gpu.stats()
        assert not other.done()
        opening[0] = 1
        other.result()


def test_ctrl_c_ends_a_scenario(tmp_path):
    path = tmp_path / "long.toml"
    path.write_text("""steps = [{ run = "main", ticks = 4000000000 }]
    tensors.x = { shape = [1] }
    sequences.main.ops = [{ fill = "x", value = 1 }]""")
    with ctrl_c_soon():
        tg.run_scenario(path)


def test_ctrl_c_ends_steps_that_never_wait(tmp_path):
    path = tmp_path / "long.toml"
    path.write_text("""steps = [{ repeat = 4000000000, steps = [{ write = "x", fill = 1 }] }]
    tensors.x = { shape = [1] }""")
    # The signal must come after the device has opened, whose waits would notice it.
    with ctrl_c_soon(seconds=2):
        tg.run_scenario(path)


def test_a_signal_handler_that_uses_the_waiting_manager_gets_an_error(gpu):
    previous = signal.signal(signal.SIGALRM, lambda *_: gpu.stats())
    try:
        with closed_gate(gpu) as (held, _, _), pytest.raises(tg.UsageError, match="cannot be used inside"):
            signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
            held.eval()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_threads_share_a_manager_a_sequence_and_a_kernel(gpu):
    shared = gpu.zeros(4)
    step, kernel = gpu.sequence(gpu.algorithm(ADD, [shared], push=[1])), gpu.kernel(ADD)

    def work(number):
        own = np.zeros(number + 1, "f4")
        for _ in range(10):
            tensor = gpu.tensor(own)
            gpu.eval(gpu.algorithm(ADD, [tensor], push=[number]))
            own = tensor.numpy()
            kernel(own, amount=1)
            step.eval(ticks=2)
            step.submit().wait()
        return own

    with ThreadPoolExecutor(6) as pool:
        for number, own in enumerate(pool.map(work, range(6))):
            assert_array_equal(own, np.full(number + 1, 10 * (number + 1)))
    assert_array_equal(shared.numpy(), np.full(4, 6 * 10 * 3))
