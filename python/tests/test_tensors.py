"""Values in and out: types, orders, views, mapped memory and the array protocols."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ADD

import tickgraph as tg

GLSL_TYPES = {"f2": "float16_t", "f4": "float", "f8": "double"} | {
    f"{kind}{size}": f"{name}{8 * size}_t" for kind, name in [("i", "int"), ("u", "uint")] for size in (1, 2, 4, 8)
}


def test_every_number_type_is_computed_on(gpu):
    source = """#version 450
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(binding = 0) buffer Values { T values[]; };
    void main() { values[gl_WorkGroupID.x] = values[gl_WorkGroupID.x] * T(3) + T(1); }"""
    for dtype, name in GLSL_TYPES.items():
        data = np.arange(7, dtype=dtype)
        if data.dtype.kind != "f":
            data[-1] = np.iinfo(dtype).max // 3 - 1
        values = gpu.tensor(data)
        gpu.eval(gpu.algorithm(tg.Shader.glsl(source, defines={"T": name}), [values]))
        assert_array_equal(values.numpy(), data * 3 + 1, strict=True)


def test_bools_complex_numbers_and_odd_shapes_survive_the_device(gpu):
    for data in [
        np.array([True, False, True]),
        np.array([1 + 2j, 3 - 4j], "c8"),
        np.array([1 + 2j], "c16"),
        np.array(2.5, "f4"),
        np.zeros((0, 3), "i2"),
        np.array([(1, 2.0)], [("Odd", "u1"), ("b", "f8")]),
    ]:
        source, target = gpu.tensor(data), gpu.zeros(data.shape, data.dtype, memory="device_only")
        gpu.eval(tg.copy(source, target))
        assert_array_equal(target.numpy(), data, strict=True)
        target.write(np.zeros_like(data))
        assert_array_equal(target.numpy(), np.zeros_like(data), strict=True)


def test_pythons_own_numbers_get_32_bits(gpu):
    assert [gpu.tensor(it).dtype for it in ([1.5], [[1, 2]], 3, [True], [np.float64(1)])] == [
        "f4",
        "i4",
        "i4",
        "?",
        "f8",
    ]
    assert_array_equal(gpu.tensor([1, 2**64 - 1], "u8").numpy(), np.array([1, 2**64 - 1], "u8"), strict=True)
    assert gpu.zeros(2).dtype == np.float32


def awkward_arrays():
    base = np.arange(48, dtype="f4").reshape(6, 8)
    unaligned = np.zeros(base.nbytes + 1, "u1")[1:].view("f4").reshape(6, 8)
    unaligned[:] = base
    return {
        "strided": base.copy()[::2, 1::3],
        "reversed": base.copy()[::-1, ::-1],
        "fortran": np.asfortranarray(base),
        "swapped": base.astype(base.dtype.newbyteorder()),
        "all at once": np.asfortranarray(base.astype(base.dtype.newbyteorder()))[::-2],
        "flat and strided": base.copy().reshape(-1)[::5],
        "unaligned": unaligned,
    }


def test_arrays_of_any_order_give_the_right_values(gpu):
    for name, data in awkward_arrays().items():
        expected = np.array(data.tolist(), "f4") + 1
        made, written = gpu.tensor(data), gpu.zeros(data.shape)
        written.write(data)
        gpu.eval(gpu.algorithm(ADD, [it], push=[1]) for it in (made, written))
        assert_array_equal(made.numpy(), expected, name, strict=True)
        assert written.numpy(out=data) is data
        assert_array_equal(data, expected, name)
    assert_array_equal(gpu.tensor(np.broadcast_to(np.float32(3), (2, 2))).numpy(), np.full((2, 2), 3))


def test_data_that_does_not_fit_is_refused_and_changes_nothing(gpu):
    values = gpu.tensor(np.arange(6, dtype="u1").reshape(2, 3), name="values")
    for data, message in [
        (np.zeros(5, "u1"), "tensor `values`: it takes 6 elements, but the data has 5"),
        (np.zeros((3, 2), "u1"), r"shape \(2, 3\), but the data has \(3, 2\)"),
        (np.zeros(6, "f4"), "the data is float32, but the tensor holds uint8"),
        ([0, 1, 2, 3, 4, 256], "has 256, but uint8 goes from 0 to 255"),
        ([-1] * 6, "has -1"),
        (np.array([None] * 6), "is object"),
        ([[1], [2, 3]], "not an array"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            values.write(data)
    frozen = np.zeros(6, "u1")
    frozen.flags.writeable = False
    for out in [np.zeros(5, "u1"), np.zeros(6, "i1"), np.zeros((3, 2), "u1"), np.empty(6, object), frozen]:
        with pytest.raises(tg.UsageError):
            values.numpy(out)
    assert_array_equal(values.numpy().ravel(), np.arange(6))


def test_types_and_shapes_that_no_tensor_has_are_refused(gpu):
    for dtype in [object, "U3", "M8[s]", np.longdouble, [("inner", [("pointer", object)])]]:
        with pytest.raises(tg.UsageError, match="a tensor cannot hold"):
            gpu.zeros(1, dtype)
    for shape, message in [(-1, "is -1"), (2**64, "must be from 0 to"), ((2**40, 2**40), "above the limit of")]:
        with pytest.raises(tg.UsageError, match=message):
            gpu.zeros(shape)
    with pytest.raises(tg.UsageError, match="`memory` is 'fast', but must be 'device'"):
        gpu.zeros(1, memory="fast")
    with pytest.raises(tg.UsageError, match="cannot read or write scratch"):
        gpu.zeros(1, memory="scratch").numpy()


def test_views_reach_only_their_elements(gpu):
    expected = np.arange(256, dtype="f4").reshape(4, 64)
    values = gpu.tensor(expected)
    gpu.finish()
    before = gpu.stats().bytes_uploaded
    values[1:].view(2, 4).write([-1, -2])
    gpu.finish()
    assert gpu.stats().bytes_uploaded - before == 8
    gpu.eval(
        gpu.algorithm(ADD, [values[2:3]], push=[0.5]), tg.fill(values.view(0, 3), 9), tg.copy(values[2:3], values[-1:])
    )
    expected[1, 2:4] = [-1, -2]
    expected[2] += 0.5
    expected[0, :3] = 9
    expected[3] = expected[2]
    assert_array_equal(values.numpy(), expected)
    assert_array_equal(values[1:3].numpy(), expected[1:3], strict=True)
    assert (len(values), values[3:1].shape) == (4, (0, 64))
    with pytest.raises(tg.UsageError, match=r"elements 60..70 are not within its 64"):
        values[:1].view(60, 70)
    with pytest.raises(TypeError, match="range of the first axis"):
        values[::2]


def test_a_reinterpreted_view_copies_bits(gpu):
    data = np.array([1.0, -2.5], "f4")
    floats, words = gpu.tensor(data), gpu.zeros(2, "u4")
    with pytest.raises(tg.UsageError, match="holds u32"):
        gpu.eval(tg.copy(floats, words))
    gpu.eval(tg.copy(floats.reinterpreted(), words))
    assert_array_equal(words.numpy(), data.view("u4"))


def test_resizing_keeps_what_fits(gpu):
    values = gpu.tensor([1.0, 2.0, 3.0])
    tail = values[1:]
    add = gpu.sequence(gpu.algorithm(ADD, [values], push=[1]))
    values.resize((2, 2))
    add.eval()
    assert_array_equal(values.numpy(), [[2, 3], [4, 1]])
    values.resize(1)
    with pytest.raises(tg.UsageError, match="1..3 are not within its 1"):
        tail.numpy()


@pytest.mark.parametrize("memory", ["host", "device_and_host"])
def test_mapped_memory_is_shared_with_no_copy(gpu, memory):
    values = gpu.zeros((2, 3), memory=memory)
    mapped = values.map()
    for array in [np.asarray(values), np.asarray(values, copy=False), np.from_dlpack(values), values[1:].map()]:
        assert np.shares_memory(array, mapped)
    for array in [values.numpy(), np.array(values), np.from_dlpack(values, copy=True)]:
        assert not np.shares_memory(array, mapped)
    mapped[1] = 5
    gpu.sequence(gpu.algorithm(ADD, [values], push=[1])).submit()
    # This waits for the run.
    assert_array_equal(np.asarray(values), [[1, 1, 1], [6, 6, 6]])
    assert mapped[1, 0] == 6
    assert gpu.stats().bytes_uploaded == gpu.stats().bytes_downloaded == 0


def test_mapped_memory_is_written_from_itself_and_read_into_itself(gpu):
    # Large enough for the engine to copy with several threads.
    expected = np.arange(1 << 22, dtype="u4")
    values = gpu.tensor(expected, memory="host")
    mapped = np.from_dlpack(values)
    values[3:].write(mapped[:-3])
    expected[3:] = expected[:-3].copy()
    assert np.array_equal(mapped, expected)
    values[:-5].numpy(out=values[5:].map())
    expected[5:] = expected[:-5].copy()
    assert np.array_equal(mapped, expected)


def test_other_memory_is_copied_by_the_protocols(gpu):
    values = gpu.tensor([1.0, 2.0])
    assert_array_equal(np.from_dlpack(values), np.array([1, 2], "f4"), strict=True)
    assert_array_equal(np.asarray(values, "f8"), np.array([1, 2], "f8"), strict=True)
    assert np.sum(values) == 3
    with pytest.raises(ValueError, match="no copy"):
        np.asarray(values, copy=False)
    with pytest.raises(BufferError, match="no copy"):
        np.from_dlpack(values, copy=False)
    with pytest.raises(tg.UsageError, match="can be mapped"):
        values.map()


def test_data_may_come_through_dlpack_alone(gpu):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    data = np.arange(6, dtype="i2").reshape(2, 3).T
    assert_array_equal(gpu.tensor(Foreign(data)).numpy(), data, strict=True)


def test_a_mapped_array_keeps_its_memory_from_other_tensors(gpu):
    values = gpu.tensor(np.full(64, 7, "u4"), memory="host")
    before_resize = values.map()
    values.resize(32)
    before_destroy = np.from_dlpack(values)
    gpu.destroy(values)
    gpu.finish()
    others = [gpu.tensor(np.full(size, 1, "u4"), memory="host") for size in (64, 32) * 8]
    assert (before_resize == 7).all() and (before_destroy == 7).all()
    before_resize[:] = 9
    assert all((other.numpy() == 1).all() for other in others)
    held = gpu.memory_usage().bytes
    del before_resize, before_destroy
    assert gpu.memory_usage().bytes < held


def test_a_destroyed_tensor_keeps_its_last_host_values(gpu):
    fetched, unfetched = gpu.tensor([1.0, 2.0], name="fetched"), gpu.tensor([1.0, 2.0])
    adds = [gpu.algorithm(ADD, [it], push=[1]) for it in (fetched, unfetched)]
    step = gpu.sequence([*adds, tg.download(fetched)])
    step.eval()
    gpu.destroy("fetched", unfetched)
    assert (fetched.is_live, fetched.is_stale, unfetched.is_stale) == (False, False, True)
    assert_array_equal(fetched[1:].numpy(), [3])
    assert_array_equal(unfetched.numpy(), [1, 2])
    with pytest.raises(tg.UsageError, match="tensor `fetched`: it was destroyed"):
        step.eval()
    with pytest.raises(tg.UsageError, match="it was destroyed"):
        fetched.write([0, 0])
    gpu.destroy(step, *adds)
    assert not step.is_live and not adds[0].is_live


def test_what_python_drops_is_freed_unless_it_is_used_or_named(gpu):
    start = gpu.memory_usage().bytes
    out = gpu.zeros(1024)
    op = tg.copy(gpu.tensor(np.ones(1024, "f4")), out)
    gpu.tensor(np.array([1j], "c8"), name="kept")
    gc.collect()
    step = gpu.sequence(op)
    del op
    step.eval()
    assert (out.numpy() == 1).all()
    assert_array_equal(gpu.named_tensor("kept").numpy(), np.array([1j], "c8"), strict=True)
    gpu.destroy("kept")
    del step, out
    assert gpu.memory_usage().bytes == start


def test_images_are_stored_to_and_sampled(gpu):
    texels = np.arange(24, dtype="u1").reshape(2, 3, 4) * 10
    image = gpu.image(texels, normalized=True)
    invert = tg.Shader.glsl("""#version 450
    layout(binding = 0, rgba8) uniform image2D image;
    void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(image, at, 1.0 - imageLoad(image, at)); }""")
    gpu.eval(gpu.algorithm(invert, [image]))
    assert_array_equal(image.numpy(), 255 - texels, strict=True)

    sample = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Result { vec2 result; };
    layout(binding = 1) uniform sampler2D combined;
    layout(binding = 2) uniform texture3D volume;
    layout(binding = 3) uniform sampler plain;
    void main() {
        result = vec2(textureLod(combined, vec2(0.5), 0).x, textureLod(sampler3D(volume, plain), vec3(1.25), 0).x);
    }""")
    result, ramp = gpu.zeros(2), tg.Sampler("linear").of(gpu.image([[2.0, 8.0]]))
    volume = gpu.image([[[3.0]], [[4.0]]], kind="3d")
    gpu.eval(gpu.algorithm(sample, [result, ramp, volume, tg.Sampler(address="repeat")], workgroups=1))
    assert_array_equal(result.numpy(), [5, 3])


def test_a_packed_texel_buffer_is_unpacked(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Result { uvec4 result; };
    layout(binding = 1) uniform usamplerBuffer texels;
    void main() { result = texelFetch(texels, 0); }""")
    result, texels = gpu.zeros(4, "u4"), gpu.tensor([5 | 6 << 10 | 7 << 20 | 2 << 30], "u4", packed="rgb10_a2ui")
    gpu.eval(gpu.algorithm(shader, [result, texels], workgroups=1))
    assert_array_equal(result.numpy(), [5, 6, 7, 2])


@pytest.mark.tickgraph(memory_budget=4096)
def test_a_tensor_past_the_budget_fails_alone(gpu):
    first = gpu.zeros(1024)
    with pytest.raises(tg.OutOfMemoryError, match="memory budget of 4096 bytes"):
        gpu.zeros(1)
    del first
    gpu.finish()
    assert_array_equal(gpu.tensor([1]).numpy(), [1])


def test_a_list_of_integers_keeps_its_values_or_is_refused(gpu):
    assert gpu.tensor([np.uint64(2**60 + 1), 1], "u8").numpy().tolist() == [2**60 + 1, 1]
    assert gpu.tensor([2**70], "f4").numpy().tolist() == [2**70]
    for data, dtype, message in [
        ([1, np.int64(-1)], "u8", "has -1, but uint64"),
        ([1, np.float32(2.5)], "u8", "is float64"),
        ([2**63, 1], None, f"has {2**63}, but int32"),
        ([2**63], None, f"has {2**63}, but int32"),
        ([10**5000], "f8", "an integer of 16610 bits"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            gpu.tensor(data, dtype)


def test_a_list_that_holds_itself_is_refused(gpu):
    endless = []
    endless.append(endless)
    for dtype in (None, "f4", "f4,f4"):
        with pytest.raises(tg.UsageError):
            gpu.tensor(endless, dtype)


def test_zeros_take_what_numpys_do(gpu):
    assert_array_equal(gpu.zeros(np.array(3), None).numpy(), np.zeros(3, "f4"), strict=True)
    assert_array_equal(gpu.zeros(3, (">u2", 2)).numpy(), np.zeros((3, 2), "=u2"), strict=True)
