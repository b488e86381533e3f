"""The cases with tickgraph's Python package."""

from contest import TICKS_PER_BATCH, WIDTH, Floats, measure, measure_roundtrips, ramp

import tickgraph as tg

ADD_ONE = tg.Shader.glsl("""#version 450
layout(local_size_x = 256) in;
layout(binding = 0) buffer Values { float values[]; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < values.length()) values[i] += 1.0; }""")


def main() -> None:
    gpu = tg.Manager()
    print(gpu.device.name)
    tensor = gpu.zeros(WIDTH)
    sequence = gpu.sequence([tg.upload(tensor), gpu.algorithm(ADD_ONE, [tensor]), tg.download(tensor)])
    kernel = gpu.kernel(ADD_ONE)

    def into_the_same_array(values: Floats) -> Floats:
        tensor.write(values)
        sequence.eval()
        return tensor.numpy(values)

    def into_a_new_array(values: Floats) -> Floats:
        tensor.write(values)
        sequence.eval()
        return tensor.numpy()

    def through_a_kernel(values: Floats) -> Floats:
        kernel(values)
        return values

    measure_roundtrips("write, eval, numpy(out)", into_the_same_array)
    measure_roundtrips("write, eval, numpy()", into_a_new_array)
    measure_roundtrips("kernel(array)", through_a_kernel)

    state = gpu.tensor(ramp())
    step = gpu.sequence(gpu.algorithm(ADD_ONE, [state]))
    measure("tick", "eval(ticks=N)", TICKS_PER_BATCH, lambda: step.eval(ticks=TICKS_PER_BATCH), state.numpy)


if __name__ == "__main__":
    main()
