"""Shaders, algorithms, sequences, loops, operators, checkpoints and reports."""

import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ADD, BLUR_GLSL, ROOT, blur_wgsl, blurred

import tickgraph as tg


def test_ticks_replay_one_step(gpu):
    signal = np.random.default_rng(0).random(200, "f4")
    x, y = gpu.tensor(signal), gpu.zeros(200)
    blur = gpu.algorithm(tg.Shader.glsl(BLUR_GLSL), bind={"signal": x, "blurred": y}, push={"side": 0.25})
    step = gpu.sequence([blur, tg.swap(x, y)])
    step.eval(ticks=0)
    assert gpu.stats().ticks == 0
    step.eval(ticks=101)
    assert_allclose(x.numpy(), blurred(signal, 0.25, 101), rtol=1e-5)
    assert gpu.stats().ticks == 101 and gpu.stats().recordings < 8
    with pytest.raises(tg.UsageError, match="`ticks` is -1"):
        step.eval(ticks=-1)


def test_every_language_gives_the_same_values(gpu, tmp_path):
    hlsl = """StructuredBuffer<float> signal : register(t0);
    RWStructuredBuffer<float> blurred : register(u1);
    [numthreads(8, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
        blurred[id.x] = SIDE * (signal[(id.x + 7) % 8] + signal[(id.x + 1) % 8]) + (1 - 2 * SIDE) * signal[id.x];
    }"""
    (tmp_path / "side.glsl").write_text("const float side = SIDE;")
    included = BLUR_GLSL.replace("layout(push_constant) uniform Knobs { float side; };", "#include <side.glsl>")
    (tmp_path / "blur.wgsl").write_text(blur_wgsl("const side = 0.125;"))
    signal = np.arange(8, dtype="f4") ** 2
    for shader in [
        tg.Shader.hlsl(hlsl, defines={"SIDE": 0.125}),
        tg.Shader.wgsl(blur_wgsl("const side = 0.125;"), entry_point="blur"),
        tg.Shader.glsl(included, defines={"SIDE": 0.125}, include_dirs=[tmp_path]),
        tg.Shader.glsl(included, includes={"side.glsl": "const float side = 0.125;"}),
        tmp_path / "blur.wgsl",
    ]:
        out = gpu.zeros(8)
        gpu.eval(gpu.algorithm(shader, {"signal": gpu.tensor(signal), "blurred": out}))
        assert_array_equal(out.numpy(), blurred(signal, 0.125))


def test_spirv_is_taken_as_bytes(gpu):
    def op(code, *operands):
        return [(len(operands) + 1) << 16 | code, *operands]

    # The smallest compute module: a `main` that returns.
    words = [0x07230203, 0x10000, 0, 5, 0, *op(17, 1), *op(14, 0, 1), *op(15, 5, 1, 0x6E69616D, 0)]
    words += [*op(16, 1, 17, 1, 1, 1), *op(19, 2), *op(33, 3, 2), *op(54, 2, 1, 0, 3), *op(248, 4), *op(253), *op(56)]
    code = np.array(words, "<u4").tobytes()
    gpu.eval(gpu.algorithm(tg.Shader.spirv(code), workgroups=1))
    assert gpu.stats().pipelines == 1
    with pytest.raises(tg.ShaderError):
        gpu.algorithm(tg.Shader.spirv(code[:-8]), workgroups=1)


def test_errors_have_the_engines_messages(gpu):
    values = gpu.zeros(4, name="values")
    with pytest.raises(tg.ShaderError, match=r"broken.comp:2.*nothing") as caught:
        gpu.algorithm(tg.Shader.glsl("#version 450\nvoid main() { nothing(); }", label="broken.comp"))
    assert type(pickle.loads(pickle.dumps(caught.value))) is tg.ShaderError
    with pytest.raises(tg.ShaderError, match="missing.comp"):
        gpu.algorithm("missing.comp")
    with pytest.raises(tg.ShaderError, match="amont"):
        gpu.algorithm(ADD, [values], push={"amont": 1})
    with pytest.raises(tg.UsageError, match="algorithm `add`: the shader has f32 .* holds i32"):
        gpu.algorithm(ADD, [gpu.tensor([1])], push=[1], name="add")
    with pytest.raises(TypeError, match="binding 0 is given ndarray"):
        gpu.algorithm(ADD, [np.zeros(4)], push=[1])
    with pytest.raises(tg.UsageError, match="has 4 counts"):
        gpu.algorithm(ADD, [values], push=[1], workgroups=(1, 1, 1, 1))
    with tg.Manager(without_device=True) as other, pytest.raises(tg.UsageError, match="another manager"):
        other.algorithm(ADD, [values], push=[1])
    with pytest.raises(tg.DeviceError, match="no such thing"):
        tg.Manager("no such thing")
    assert all(issubclass(getattr(tg, name), tg.Error) for name in tg.__all__ if name.endswith("Error"))


def test_constants_uniforms_arrays_and_addresses_reach_the_shader(gpu):
    shader = tg.Shader.glsl("""#version 450
    #extension GL_EXT_buffer_reference : require
    layout(constant_id = 3) const int OFFSET = 0;
    struct Light { vec2 colour; bool on; };
    layout(buffer_reference) buffer Floats { float at[]; };
    layout(binding = 0) buffer Result { float result[]; };
    layout(binding = 1) uniform Scene { Light light; mat2 turn; };
    layout(binding = 2) buffer Parts { float part; } parts[2];
    layout(push_constant) uniform Pointers { Floats far; uint large; };
    void main() {
        vec2 turned = turn * light.colour;
        float all[6] = {turned.x, turned.y, float(light.on), parts[1].part, far.at[1], int(large - 4000000000u) + OFFSET};
        for (int i = 0; i < 6; i++) result[i] = all[i];
    }""")
    result, columns = gpu.zeros(6), np.array([[1, 2], [3, 4]], "f8")
    scene = {"light": {"colour": (5, np.float32(6)), "on": np.True_}, "turn": columns}
    bind = {"result": result, "Scene": scene, 2: [gpu.tensor([7.0]), gpu.tensor([8.0])]}
    push = {"far": gpu.tensor([9.0, 10.0]), "large": 4_000_000_001}
    gpu.eval(gpu.algorithm(shader, bind, push=push, constants={3: 10}, workgroups=1))
    assert_array_equal(result.numpy(), [*(columns.T @ [5, 6]), 1, 8, 10, 11])


def test_updates_and_overrides_change_later_runs(gpu):
    first, second = gpu.zeros(128), gpu.zeros(128)
    add = gpu.algorithm(ADD, {"values": first}, push={"amount": 1})
    step = gpu.sequence([add, tg.dispatch(add, push={"amount": 10}, workgroups=1)])
    step.eval()
    add.update(bind={"values": second}, push={"amount": 2})
    with pytest.raises(tg.Error):
        add.update(push={"amount": [1, 2]})
    step.eval()
    assert_array_equal(first.numpy(), np.repeat([11, 1], 64))
    assert_array_equal(second.numpy(), np.repeat([12, 2], 64))
    gpu.eval(tg.dispatch(add, workgroups=gpu.tensor([1, 1, 1], "u4")))
    assert_array_equal(second.numpy(), np.repeat([14, 2], 64))


def test_sequences_keep_their_order(gpu):
    source, target = gpu.zeros(2), gpu.zeros(2)
    produce = gpu.named_sequence("produce").record(tg.fill(source, 3)).record([gpu.algorithm(ADD, [source], push=[1])])
    consume = gpu.sequence(tg.copy(source, target), after=[produce], queue="transfer")
    gpu.eval(consume, gpu.named_sequence("produce"))
    assert_array_equal(target.numpy(), [4, 4])
    produce.clear()
    gpu.eval([gpu.algorithm(ADD, [source], push=[1]), produce], gpu.sequence(tg.copy(source, target), queue=1), ticks=3)
    assert_array_equal(target.numpy(), [7, 7])


def test_loops_count_rounds_and_stop_at_a_flag(gpu):
    count, flag = gpu.zeros(1), gpu.zeros(1, "u4")
    add = gpu.algorithm(ADD, [count], push=[1])
    gpu.eval(tg.repeat(3, [add, tg.repeat(4, add)]))
    assert count.numpy()[0] == 15
    check = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Count { float count; };
    layout(binding = 1) buffer Flag { uint flag; };
    void main() { flag = uint(count >= 20); }""")
    gpu.eval(tg.repeat(100, [add, gpu.algorithm(check, [count, flag])], until=flag))
    assert count.numpy()[0] == 20


def test_operators_match_numpy(gpu):
    random = np.random.default_rng(2)
    x, w = random.integers(-3, 4, (2, 3, 6, 6)).astype("f4"), random.integers(-3, 4, (4, 3, 3, 3)).astype("f4")
    conv = gpu.operator("conv2d", [gpu.tensor(x), gpu.tensor(w)], args={"pad": 1, "stride": (1, 2)}, outputs=["out"])
    clip = gpu.operator("clipped_relu", {"x": conv.outputs["out"]}, args={"hi": 20}, outputs="out")
    keys = random.integers(0, 1000, 500, "u4")
    to_sort, total = gpu.tensor(keys), gpu.zeros(1, "u4")
    gpu.eval(conv, clip, gpu.operator("sort", [to_sort]), gpu.operator("sum", {"x": to_sort, "out": total}))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = np.einsum("nchwij,kcij->nkhw", windows[:, :, :, ::2], w).clip(0, 20)
    assert_array_equal(clip.outputs["out"].numpy(), expected, strict=True)
    assert_array_equal(to_sort.numpy(), np.sort(keys))
    assert total.numpy()[0] == keys.sum()


def test_an_output_follows_the_type_and_shape_of_its_inputs(gpu):
    square = gpu.operator("multiply", dict.fromkeys("ab", gpu.tensor([2, 3])), outputs="out")
    square.update(bind=dict.fromkeys("ab", gpu.tensor([[0.5, 1.5, 3]])))
    gpu.eval(square)
    assert_array_equal(square.outputs["out"].numpy(), np.array([[0.25, 2.25, 9]], "f4"), strict=True)


def test_an_output_of_structs_has_their_fields(gpu):
    data = np.array([(1, 2), (3, 4), (5, 6)], [("a", "f4"), ("b", "u4")])
    compact = gpu.operator("compact", [gpu.tensor(data), gpu.tensor([1, 0, 1], "u4")], outputs=["out", "new_count"])
    gpu.eval(compact)
    assert compact.outputs["new_count"].numpy().item() == 2
    assert_array_equal(compact.outputs["out"][:2].numpy(), data[[0, 2]], strict=True)


def test_operators_refuse_unknown_names_and_arguments(gpu):
    x = gpu.zeros((1, 1, 2, 2))
    for op, args, message in [
        ("rellu", {}, "relu"),
        ("max_pool", {"windo": 2}, "windo"),
        ("max_pool", {"window": -1}, "whole number"),
        ("max_pool", {"window": 2**70}, "does not fit in an int64"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            gpu.operator(op, [x], args=args, outputs="out")


def test_a_failure_ends_a_run_of_many_ticks(gpu):
    args = {"kernel_size": [4], "is_open": [True]}
    basis = gpu.operator("spline_basis", [gpu.tensor([[2.0]])], args=args, outputs=["basis", "weight_index"])
    with pytest.raises(tg.UsageError, match="pseudo"):
        gpu.eval(basis, ticks=1000)
    assert gpu.stats().ticks < 10


def test_a_checkpoint_restores_another_manager(gpu, tmp_path):
    path, data = tmp_path / "state.safetensors", np.arange(6, dtype="f4").reshape(2, 3)
    gpu.eval(gpu.algorithm(ADD, [gpu.tensor(data, name="values")], push=[1]))
    gpu.save_checkpoint(path)
    with tg.Manager() as other:
        restored = other.zeros((2, 3), name="values")
        other.load_checkpoint(path)
        assert_array_equal(restored.numpy(), data + 1)
        path.write_bytes(path.read_bytes()[:-1])
        for broken in (path, tmp_path / "missing"):
            with pytest.raises(tg.CheckpointError, match=broken.name):
                other.load_checkpoint(broken)


def test_a_plan_needs_no_device():
    with tg.Manager(without_device=True) as gpu:
        x, y, z = (gpu.zeros(1 << 20) for _ in range(3))
        first, second = (gpu.algorithm(ADD, [it], push=[1], name=name) for it, name in [(x, "first"), (y, "second")])
        blur = gpu.algorithm(tg.Shader.glsl(BLUR_GLSL), [x, z], push=[0.25], name="blur")
        plan = gpu.plan(first, blur, second)
    assert plan.levels == (("first", "second"), ("blur",))
    assert [pair[:2] for pair in plan.unfused] == [("first", "blur")]
    assert str(plan).startswith("level 0: first, second\nlevel 1: blur\n")


def test_timings_and_the_device_are_reported(gpu):
    step = gpu.sequence(tg.repeat(3, gpu.algorithm(ADD, [gpu.zeros(4)], push=[1], name="add")), timed=True)
    assert step.timings() == []
    step.eval()
    assert [(it.index, it.name, it.count) for it in step.timings()] == [(0, "add", 3)]
    assert gpu.device.name in [device.name for device in tg.devices()]
    assert gpu.device.limits["storage_alignment"] <= 256


@pytest.mark.tickgraph(debug=True)
def test_printed_lines_go_to_logging(gpu, caplog):
    shader = tg.Shader.glsl("""#version 450
    #extension GL_EXT_debug_printf : require
    void main() { debugPrintfEXT("the answer is %d", 6 * 7); }""")
    with caplog.at_level(logging.INFO, "tickgraph.printf"):
        gpu.eval(gpu.algorithm(shader, workgroups=1))
        gpu.finish()
    assert any(it.name == "tickgraph.printf" and "the answer is 42" in it.message for it in caplog.records)


def test_warnings_go_to_logging(gpu, caplog):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Points { vec3 points[]; };
    void main() { points[gl_WorkGroupID.x] *= 2; }""")
    gpu.algorithm(shader, [gpu.zeros(12)], workgroups=3, name="double")
    assert [(it.name, it.levelname) for it in caplog.records if "double" in it.message] == [("tickgraph", "WARNING")]


@pytest.mark.tickgraph(trap_nan=True)
def test_the_sanitizer_raises(gpu):
    with pytest.raises(tg.SanitizerError, match="NaN"):
        gpu.eval(gpu.algorithm(ADD, [gpu.zeros(4)], push=[float("nan")]))


def test_a_closed_manager_refuses_work_and_its_tensors_keep_their_values():
    with tg.Manager() as gpu:
        values, mapped = gpu.tensor([1.0]), gpu.tensor([2.0], memory="host")
        step = gpu.sequence([gpu.algorithm(ROOT / "shaders/add_one.comp", [values]), tg.download(values)])
        ticket = step.submit()
    ticket.wait()
    assert (values.numpy()[0], np.asarray(mapped)[0], values.is_live) == (2, 2, False)
    for call in [step.eval, step.submit, gpu.finish, gpu.stats, mapped.map, lambda: gpu.zeros(1)]:
        with pytest.raises(tg.UsageError, match="the manager is closed"):
            call()
    gpu.close()


def test_a_set_has_no_positions(gpu):
    with pytest.raises(TypeError, match="`bind` must be a dict or a list, not set"):
        gpu.operator("relu", {gpu.zeros(1), gpu.zeros(1)})


def test_operators_see_rows_with_their_shape_and_take_their_options(gpu):
    def result(op, bind, **args):
        algorithm = gpu.operator(op, bind, args=args, outputs="out")
        gpu.eval(algorithm)
        return algorithm.outputs["out"].numpy()

    # Each row has 256 bytes, so it starts where any device can bind it.
    random = np.random.default_rng(2)
    x, w, bias = (random.integers(-3, 4, shape).astype("f4") for shape in [(4, 4, 4, 4), (64, 5), (5,)])
    rows, flat = gpu.tensor(x)[1:3], x[1:3].reshape(2, 64)
    assert_array_equal(result("relu", [rows]), np.maximum(x[1:3], 0), strict=True)
    assert_array_equal(result("concat", [rows, rows[1:]], axis=0), x[[1, 2, 2]], strict=True)
    assert_array_equal(result("transpose", [rows], axes=(0, 2, 3, 1)), x[1:3].transpose(0, 2, 3, 1), strict=True)
    dense = {"x": rows, "w": gpu.tensor(w), "bias": gpu.tensor(bias), "residual": gpu.tensor(w[:2])}
    relu6 = {"clipped_relu": {"hi": 6}}
    assert_array_equal(result("gemm", dense, flat=True, activation=relu6), np.clip(flat @ w + bias + w[:2], 0, 6))
    conv = {"x": rows, "w": gpu.tensor(w[:4].T.reshape(5, 4, 1, 1)), "bias": gpu.tensor(bias)}
    assert_array_equal(result("conv2d", conv, layout="nhwc"), x[1:3] @ w[:4] + bias, strict=True)
