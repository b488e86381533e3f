"""What could crash or hang the interpreter: lifetimes, exits, forks and values with no end."""

import itertools
import random

import numpy as np
import pytest
from support import ADD, run_python

import tickgraph as tg


def test_an_array_outlives_everything_in_any_order():
    done = run_python("""
        import gc, itertools
        for order in itertools.permutations(["close", "destroy", "drop"]):
            gpu = tg.Manager(validation=True)
            tensor = gpu.tensor(np.arange(1 << 18, dtype="u4"), memory="host")
            arrays = [tensor.map()[::2], np.from_dlpack(tensor)[::2]]
            for step in order:
                if step == "drop":
                    gpu = tensor = None
                elif step == "close" and gpu:
                    gpu.close()
                elif gpu and tensor.is_live:
                    gpu.destroy(tensor)
                gc.collect()
                assert all((array == np.arange(0, 1 << 18, 2)).all() for array in arrays)
            arrays[0][:] = 1
            assert arrays[1].sum() == 1 << 17
        print("ok")
    """)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")


def test_the_driver_is_not_loaded_again_for_each_manager():
    # NVIDIA's does not survive that. The first line shows that the loader would unload this one.
    done = run_python("""
        def libraries():
            return {line.split()[-1] for line in open("/proc/self/maps") if "libvulkan_" in line or "nvidia" in line}
        for _ in range(3):
            with tg.Manager():
                loaded = libraries()
            print(loaded <= libraries())
    """)
    assert done.stdout.split() == ["False", "True", "True"], done.stderr


def test_a_tensor_keeps_its_manager_open():
    values = tg.Manager().zeros(2, memory="device_only")
    values.write([1, 2])
    assert values.is_live and values.numpy().tolist() == [1, 2]


def test_the_interpreter_exits_under_busy_daemon_threads():
    done = run_python("""
        import threading, support
        gpu = tg.Manager()
        mapped = gpu.zeros(4, memory="host").map()
        step = gpu.sequence(gpu.algorithm(support.ADD, [gpu.zeros(4)], push=[1]))
        def forever(call):
            while True:
                call()
        for call in [lambda: step.eval(ticks=10**15), lambda: step.submit().wait(), lambda: gpu.zeros(9).numpy()]:
            threading.Thread(target=forever, args=[call], daemon=True).start()
        while gpu.stats().ticks < 50:
            pass
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_gets_an_error_and_leaves_the_parent_alone():
    done = run_python("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        gpu = tg.Manager()
        values = gpu.zeros(2)
        gpu.sequence(tg.fill(values, 3)).submit()
        if os.fork() == 0:
            for call in (values.numpy, tg.Manager):
                try:
                    call()
                except tg.DeviceError as error:
                    print("spawn" in str(error))
            del gpu, values, call
            sys.exit(0)
        print(os.wait()[1], values.numpy())
    """)
    assert (done.returncode, done.stdout) == (0, "True\nTrue\n0 [3. 3.]\n"), done.stderr


def test_values_and_loops_with_no_end_are_refused(gpu):
    values = gpu.zeros(4)
    endless = []
    endless.append(endless)
    for call in [
        lambda: gpu.algorithm(ADD, [values], push=[endless]),
        lambda: gpu.kernel(ADD)(values, amount=endless),
        lambda: gpu.operator("max_pool", [values], args={"window": endless}),
        lambda: tg.run_scenario("any.toml", {"n": endless}),
    ]:
        with pytest.raises(tg.UsageError, match="nested deeper than the limit"):
            call()
    with pytest.raises(tg.UsageError, match="more than 128 bits"):
        gpu.algorithm(ADD, [values], push=[10**50])

    op = tg.fill(values, 1)
    with pytest.raises(tg.UsageError, match="loops nest 65 deep"):
        for _ in range(100):
            op = tg.repeat(1, op)
    gpu.eval(op)
    assert values.numpy().tolist() == [1] * 4
    with pytest.raises(tg.UsageError, match="above the limit of 1000000"):
        tg.repeat(1, [tg.repeat(1, [tg.fill(values, 1)] * 2000)] * 2000)
    with pytest.raises(tg.UsageError, match="limit"):
        gpu.eval(tg.repeat(2**32 - 1, tg.repeat(2**32 - 1, tg.fill(values, 1))))


def test_any_arguments_give_a_result_or_an_ordinary_exception(gpu, tmp_path, monkeypatch):
    # A panic is a BaseException, and so fails this test.
    monkeypatch.chdir(tmp_path)
    tensor, gone, image = gpu.zeros((2, 4)), gpu.zeros(4, memory="host"), gpu.image([[1.0]])
    add = gpu.algorithm(ADD, [tensor], push=[1])
    step = gpu.sequence(add)
    gpu.destroy(gone)
    pool = [None, -1, 0, 1, 3, 2**63, 2**64, 1.5, float("nan"), "", "f4", "sum", "a\0b", "\ud800", b"x", [], [[]], {}]
    pool += [(0, 2**63), {"a": None}, {0: tensor}, [tensor], [gone, tensor], [image], slice(1, 9), np.zeros(8, "f4")]
    pool += [
        np.zeros((), "V0"),
        np.array([None]),
        tensor,
        tensor[1:],
        gone,
        gone[:0],
        image,
        add,
        step,
        ADD,
        tg.Sampler(),
    ]
    calls = [
        tg.copy,
        tg.fill,
        tg.swap,
        tg.download,
        tg.dispatch,
        tg.repeat,
        tg.Sampler,
        tg.Sampler().of,
        tg.Shader.spirv,
    ]
    calls += [gpu.tensor, gpu.zeros, gpu.image, gpu.algorithm, gpu.operator, gpu.sequence, gpu.dtype_of, gpu.eval]
    calls += [gpu.plan, gpu.named_tensor, gpu.load_checkpoint, gpu.kernel(ADD), step.record]
    calls += [lambda it, keyword=keyword: add.update(**{keyword: it}) for keyword in ("bind", "push", "workgroups")]
    for target in (gpu.zeros((2, 4)), gone, image):
        calls += [target.write, target.numpy, target.view, target.resize, target.__getitem__]
    pairs = list(itertools.product(pool, repeat=2))
    succeeded = 0
    for call in calls:
        for arguments in [(it,) for it in pool] + random.Random(0).sample(pairs, 150):
            try:
                result = call(*arguments)
                if isinstance(result, tg.Op):
                    gpu.eval(result)
                succeeded += 1
            except (tg.Error, TypeError, ValueError, AttributeError):
                pass
    assert succeeded > 100
    assert gpu.tensor([1, 2]).numpy().tolist() == [1, 2]
