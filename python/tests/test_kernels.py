"""Shaders that are called like functions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ADD, BLUR_GLSL, blur_wgsl, blurred
from test_tensors import awkward_arrays

import tickgraph as tg

SIGNAL = np.arange(8, dtype="f4") ** 2


def test_a_keyword_finds_its_place_in_any_kind_of_declaration(gpu):
    for shader in [
        tg.Shader.glsl(BLUR_GLSL),
        tg.Shader.glsl(BLUR_GLSL.replace("push_constant", "binding = 2")),
        tg.Shader.glsl(
            BLUR_GLSL.replace("push_constant) uniform Knobs { float side; }", "constant_id = 0) const float side = 0")
        ),
        tg.Shader.wgsl(blur_wgsl()),
        tg.Shader.wgsl(blur_wgsl("override side: f32;")),
        tg.Shader.wgsl(blur_wgsl("var<immediate> side: f32;")),
        tg.Shader.wgsl(blur_wgsl("struct K { side: f32 } @group(1) @binding(0) var<uniform> k: K;", "k.side")),
    ]:
        blur, out = gpu.kernel(shader), np.zeros(8, "f4")
        for side in (0.25, np.float32(0.125)):
            blur(signal=SIGNAL, blurred=out, side=side)
            assert_array_equal(out, blurred(SIGNAL, side))


def test_tensors_arrays_and_lists_mix(gpu):
    blur, tensor, array = gpu.kernel(tg.Shader.glsl(BLUR_GLSL)), gpu.zeros(8), np.zeros(8, "f4")
    blur(SIGNAL.astype(int).tolist(), tensor, side=0.25)
    blur(tensor, blurred=array, side=0.25)
    assert_array_equal(array, blurred(SIGNAL, 0.25, 2))
    blur(tensor[:4], memoryview(array)[:4], side=0)
    assert_array_equal(array[:4], blurred(SIGNAL, 0.25)[:4])


def test_arrays_of_any_order_change_in_place(gpu):
    add = gpu.kernel(ADD)
    for name, data in awkward_arrays().items():
        expected = np.array(data.tolist()) + 2
        add(values=data, amount=2)
        assert_array_equal(data, expected, name)
    whole = np.zeros(6, "f4")
    add(values=whole[1::2], amount=1)
    assert_array_equal(whole, [0, 1, 0, 1, 0, 1])


def test_an_array_that_is_given_twice_is_one_tensor(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer A { float a[]; };
    layout(binding = 1) buffer B { float b[]; };
    void main() { a[0] = 5; b[1] = 6; }""")
    kernel, data, other = gpu.kernel(shader), np.zeros(2, "f4"), np.zeros(2, "f4")
    kernel(a=data, b=data, workgroups=1)
    assert_array_equal(data, [5, 6])
    data[:] = 0
    kernel(a=data, b=other, workgroups=1)
    assert_array_equal([data, other], [[5, 0], [0, 6]])


def test_a_repeated_call_is_replayed_and_fetches_only_what_is_written(gpu):
    blur, out = gpu.kernel(tg.Shader.glsl(BLUR_GLSL)), np.zeros(8, "f4")
    for _ in range(5):
        blur(signal=SIGNAL, blurred=out, side=0.25)
    before = gpu.stats()
    for scale in range(20):
        blur(signal=SIGNAL * scale, blurred=out, side=0.25)
        assert_array_equal(out, blurred(SIGNAL * scale, 0.25))
    after = gpu.stats()
    assert after.recordings - before.recordings < 4
    assert after.bytes_downloaded - before.bytes_downloaded == 20 * out.nbytes
    blur(signal=SIGNAL, blurred=out, side=0.5)
    assert gpu.stats().pipelines == 1


def test_a_list_that_changes_between_calls_is_seen(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Result { vec2 result; };
    layout(push_constant) uniform Knobs { vec2 given; };
    void main() { result = given; }""")
    kernel, result = gpu.kernel(shader), np.zeros(2, "f4")
    for given in ([1, 2], np.array([1.0, 2.0])):
        kernel(result, given=given)
        given[1] = 3
        kernel(result, given=given)
        assert_array_equal(result, [1, 3])


def test_an_array_stands_for_an_image(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0, r8) uniform image2D image;
    void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(image, at, 1.0 - imageLoad(image, at)); }""")
    texels = np.arange(6, dtype="u1").reshape(2, 3)
    gpu.kernel(shader)(image=texels)
    assert_array_equal(texels, 255 - np.arange(6).reshape(2, 3))


def test_a_kernels_own_tensors_stay_out_of_checkpoints(gpu, tmp_path):
    add, state, array = gpu.kernel(ADD), gpu.tensor([1.0], name="state"), np.zeros(1, "f4")
    add(array, amount=1)
    gpu.save_checkpoint(tmp_path / "saved")
    state.write([2])
    add(array, amount=1)
    gpu.load_checkpoint(tmp_path / "saved")
    add(array, amount=1)
    assert (state.numpy()[0], array[0]) == (1, 3)


def test_wrong_arguments_are_named(gpu):
    blur, out = gpu.kernel(tg.Shader.glsl(BLUR_GLSL)), np.zeros(8, "f4")
    for call, message in [
        (
            lambda: blur(signal=SIGNAL, blurred=out, sid=1),
            "no `sid`; beside its constants, it has signal, blurred, side",
        ),
        (lambda: blur(SIGNAL, signal=SIGNAL, blurred=out, side=1), "`signal` is given twice"),
        (lambda: blur(SIGNAL, out, out, side=1), "2 bindings, but 3 are given"),
        (lambda: blur(SIGNAL, [0.0] * 8, side=1), "writes `blurred`, so it takes a tensor or a writable array"),
        (lambda: blur(SIGNAL, np.broadcast_to(out, 8), side=1), "writable array"),
        (lambda: blur(SIGNAL.astype("f8"), out, side=1), "holds f64"),
        (lambda: blur(SIGNAL, side=1), "blurred"),
        (lambda: blur(SIGNAL, out), "side"),
    ]:
        with pytest.raises(tg.Error, match=message):
            call()
    assert not out.any()


def test_pythons_own_numbers_get_the_shaders_type(gpu):
    blur = gpu.kernel(tg.Shader.glsl(BLUR_GLSL))
    for signal, expected in [(2.5, [2.5]), (range(3), [0, 1, 2])]:
        out = np.zeros(len(expected), "f4")
        blur(signal, out, side=0)
        assert out.tolist() == expected
