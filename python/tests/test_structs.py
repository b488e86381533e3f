"""Structured arrays, with layouts from shaders. The expected offsets follow from the rules of std430 and std140."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import BALLS

import tickgraph as tg

# Packed, big-endian and in another order than the shader's.
HOST_BALL = [
    ("turn", ">f4", (3, 3)),
    ("speed", ">f8", 3),
    ("spring", [("other", ">u2"), ("rest", "f4")]),
    ("mass", "f4"),
]


def host_balls():
    balls = np.zeros(3, HOST_BALL)
    random = np.random.default_rng(1)
    for name in ("turn", "speed", "mass"):
        balls[name] = random.integers(-4, 5, balls[name].shape)
    balls["spring"]["other"] = [10, 20, 30]
    return balls


def moved(balls):
    # The first index of a stored matrix is its column.
    return np.einsum("ncr,nc->nr", balls["turn"], balls["speed"]) * balls["mass"][:, None]


def test_a_struct_has_the_shaders_offsets(gpu):
    ball = gpu.dtype_of(BALLS, "balls")
    assert {name: field[1] for name, field in ball.fields.items()} == {"mass": 0, "speed": 16, "spring": 28, "turn": 48}
    assert (ball.itemsize, ball["speed"].shape, ball["turn"].shape) == (96, (3,), (3, 4))
    assert gpu.dtype_of(BALLS, 0) == ball
    with pytest.raises(tg.UsageError, match="no binding 'bals'; it has balls"):
        gpu.dtype_of(BALLS, "bals")


def test_structs_are_converted_by_name(gpu):
    data = host_balls()
    made, written = gpu.tensor(data, gpu.dtype_of(BALLS, "balls")), gpu.zeros(3, gpu.dtype_of(BALLS, "balls"))
    written.write(data)
    for balls in (made, written):
        gpu.eval(gpu.algorithm(BALLS, [balls]))
        assert_array_equal(balls.numpy()["speed"], moved(data))
        assert_array_equal(balls.numpy()["spring"]["other"], [11, 21, 31])
    with pytest.raises(tg.UsageError, match=r"has the fields \['mass'\]"):
        written.write(data[["mass"]])


def test_a_kernel_lays_structs_out_and_writes_them_back(gpu):
    data = host_balls()
    expected = moved(data)
    gpu.kernel(BALLS)(balls=data)
    assert_array_equal(data["speed"], expected)
    assert_array_equal(data["spring"]["other"], [11, 21, 31])


def test_a_struct_with_other_offsets_is_refused(gpu):
    ball = gpu.dtype_of(BALLS, "balls")
    formats = [ball[name] for name in ball.names]
    wrong = np.dtype({"names": ball.names, "formats": formats, "offsets": [0, 4, 28, 48], "itemsize": 96})
    with pytest.raises(tg.UsageError, match="`vec3 speed` of 12 bytes at offset 16.*that field at offset 4"):
        gpu.algorithm(BALLS, [gpu.zeros(2, wrong)])


def test_a_struct_fills_a_tensor(gpu):
    pairs = gpu.zeros(3, [("a", "f4"), ("b", "u4")])
    gpu.eval(tg.fill(pairs[1:], (1.5, 7)))
    assert pairs.numpy().tolist() == [(0, 0), (1.5, 7), (1.5, 7)]


def test_arrays_of_vec3_and_std140_arrays_have_their_padding(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Points { vec3 points[]; };
    layout(binding = 1) uniform Gains { float bias; float gains[3]; };
    void main() { uint i = gl_WorkGroupID.x; points[i] = points[i] * vec3(gains[0], gains[1], gains[2]) + bias; }""")
    data = np.arange(6, dtype="f4").reshape(2, 3)
    points = gpu.tensor(data, gpu.dtype_of(shader, "points"))
    gains = gpu.tensor(np.array((1, [2, 3, 4]), [("bias", "f4"), ("gains", "f4", 3)]), gpu.dtype_of(shader, "Gains"))
    assert (points.shape, gains.dtype.itemsize) == ((2, 4), 64)
    gpu.eval(gpu.algorithm(shader, [points, gains], workgroups=2))
    expected = data * [2, 3, 4] + 1
    assert_array_equal(points.numpy()[:, :3], expected)
    points.write(data)
    assert_array_equal(points.numpy(), np.pad(data, [(0, 0), (0, 1)]))
    gpu.kernel(shader)(points=data, bias=1, gains=[2, 3, 4], workgroups=2)
    assert_array_equal(data, expected)


def test_a_block_with_a_header_is_one_struct(gpu):
    shader = tg.Shader.glsl("""#version 450
    struct Item { vec2 at; float size; };
    layout(binding = 0) buffer Scene { float gain; Item items[]; };
    void main() { items[gl_WorkGroupID.x].size *= gain; }""")
    with pytest.raises(tg.UsageError, match=r"ends in `items\[\]`, so give its `length`"):
        gpu.dtype_of(shader, "Scene")
    data = np.zeros((), gpu.dtype_of(shader, "Scene", length=3))
    assert data.nbytes == 8 + 3 * 16
    data["gain"], data["items"]["size"] = 3, [1, 2, 4]
    scene = gpu.tensor(data)
    # The default workgroups cover the items.
    gpu.eval(gpu.algorithm(shader, [scene]))
    assert_array_equal(scene.numpy()["items"]["size"], [3, 6, 12])
    gpu.kernel(shader)(data)
    assert_array_equal(data["items"]["size"], [3, 6, 12])


def test_layouts_follow_the_source_in_wgsl_and_hlsl(gpu):
    wgsl = tg.Shader.wgsl("""struct Ball { mass: f32, speed: vec3f }
    @group(0) @binding(0) var<storage, read_write> balls: array<Ball>;
    @compute @workgroup_size(1) fn main() { balls[0].mass = 1; }""")
    hlsl = tg.Shader.hlsl("""struct Ball { float mass; float4 speed; };
    RWStructuredBuffer<Ball> balls : register(u0);
    [numthreads(1, 1, 1)] void main() { balls[0].mass = 1; }""")
    for shader in (wgsl, hlsl):
        balls = gpu.zeros(2, gpu.dtype_of(shader, "balls"))
        gpu.eval(gpu.algorithm(shader, [balls]))
        assert balls.dtype.names == ("mass", "speed")
        assert_array_equal(balls.numpy()["mass"], [1, 0])


def incrementing(declaration, statement="x[i] += 1"):
    return tg.Shader.glsl(f"""#version 450
    struct Item {{ float _mass; uint count; vec3 at; }};
    layout(binding = 0, std140) buffer Block {{ {declaration} }};
    void main() {{ uint i = gl_WorkGroupID.x; if (i < x.length()) {statement}; }}""")


@pytest.mark.parametrize(
    ("element", "bare", "full"),
    [("float", (), (4,)), ("vec2", (2,), (4,)), ("mat3", (3, 3), (3, 4)), ("mat2", (2, 2), (2, 4))],
)
def test_every_kind_of_padding_is_added(gpu, element, bare, full):
    shader = incrementing(f"{element} x[];")
    dtype = gpu.dtype_of(shader, "x")
    for count in (1, 4):
        data = np.arange(count * np.prod(bare), dtype="f4").reshape(count, *bare)
        expected = np.zeros((count, *full), "f4")
        start = (slice(None), *map(slice, bare)) if bare else (slice(None), 0)
        expected[start] = data
        written = gpu.zeros(count + 1, dtype)[1:]
        written.write(data)
        for tensor in (gpu.tensor(data, dtype), gpu.tensor(data.tolist(), dtype), gpu.tensor(expected, dtype), written):
            assert_array_equal(tensor.numpy(), expected, strict=True)
        gpu.kernel(shader)(data)
        assert_array_equal(data, expected[start] + 1)


def test_a_kernel_pads_a_block_with_a_header(gpu):
    data = np.array((2, np.ones((2, 3))), [("step", "f4"), ("x", "f4", (2, 3))])
    gpu.kernel(incrementing("float step; vec3 x[];", "x[i] += step"))(data)
    assert_array_equal(data["x"], np.full((2, 3), 3))


def test_missing_numbers_are_not_taken_for_padding(gpu):
    item = gpu.dtype_of(incrementing("Item x[];", "x[i].count++"), "x")
    for shape in [(), (2,)]:
        with pytest.raises(tg.UsageError, match=r"field `at` of the data has the shape .*, but must have \(3,\)"):
            gpu.tensor(np.ones(2, [("count", "u4"), ("at", "f4", shape)]), item)
    for element, length in [("vec3", 2), ("vec4", 3)]:
        with pytest.raises(tg.UsageError, match="each element has the shape"):
            gpu.tensor(np.ones((2, length)), gpu.dtype_of(incrementing(f"{element} x[];"), "x"))
    with pytest.raises(tg.UsageError, match=r"the shape \(2, 4\), but the data has \(2, 3\)"):
        gpu.zeros((2, 4)).write(np.ones((2, 3)))


def test_a_field_with_an_underscore_is_padding_only_if_one_side_lacks_it(gpu):
    data = np.array([(3, 1, 0, 9)], [("_mass", "f4"), ("count", "u4"), ("at", "f4", 3), ("_spare", "u1")])
    gpu.kernel(incrementing("Item x[];", "x[i]._mass *= 2"))(data)
    assert (data["_mass"], data["_spare"]) == (6, 9)


def test_tuples_are_checked_as_arrays_are(gpu):
    item = gpu.dtype_of(incrementing("Item x[];", "x[i].count++"), "x")
    made = gpu.tensor([(np.float32(1.5), 2, (3, 4, 5))], item).numpy()
    assert (made["_mass"], made["count"], made["at"].tolist()) == (1.5, 2, [[3, 4, 5]])
    assert gpu.tensor([], item).shape == (0,)
    for data, message in [
        ([(1, 2.7, [3, 4, 5])], "field `count` of the data is float64"),
        ([(1, 2, 3)], r"field `at` of the data has the shape \(\)"),
        ([(1, 2)], "a struct is a tuple of _mass, count, at"),
        ([[1, 2, 3]], r"has the fields \[\]"),
    ]:
        with pytest.raises(tg.UsageError, match=message):
            gpu.tensor(data, item)
