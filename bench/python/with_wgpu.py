"""The roundtrip with wgpu-py on Vulkan. All that can be made once is, and a step is one submit."""

import os

import numpy as np
import wgpu
from contest import WIDTH, Floats, measure_roundtrips

SOURCE = """
@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(256)
fn add_one(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&values) { values[id.x] += 1.0; }
}
"""
BYTES = 4 * WIDTH


def main() -> None:
    os.environ["WGPU_BACKEND_TYPE"] = "Vulkan"
    adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    print(adapter.info["device"])
    device = adapter.request_device_sync()
    queue = device.queue
    module = device.create_shader_module(code=SOURCE)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "add_one"})
    usage = wgpu.BufferUsage
    storage = device.create_buffer(size=BYTES, usage=usage.STORAGE | usage.COPY_SRC | usage.COPY_DST)
    readback = device.create_buffer(size=BYTES, usage=usage.MAP_READ | usage.COPY_DST)
    entries = [{"binding": 0, "resource": {"buffer": storage}}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def submit(values: Floats) -> None:
        queue.write_buffer(storage, 0, values)
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(1)
        compute.end()
        encoder.copy_buffer_to_buffer(storage, 0, readback, 0, BYTES)
        queue.submit([encoder.finish()])

    def read(values: Floats) -> Floats:
        values[:] = np.frombuffer(readback.read_mapped(copy=False), np.float32)
        readback.unmap()
        return values

    def with_map_sync(values: Floats) -> Floats:
        submit(values)
        # wgpu-py uses this mode itself. A plain READ submits again, for writes that this submit has carried.
        readback.map_sync("READ_NOSYNC")
        return read(values)

    def polling_on_this_thread(values: Floats) -> Floats:
        submit(values)
        mapped = readback.map_async("READ_NOSYNC")
        # This private call spares the wait for wgpu-py's polling thread to wake.
        device._poll_wait()
        mapped.sync_wait()
        return read(values)

    measure_roundtrips("map_sync", with_map_sync)
    measure_roundtrips("map_async and a poll", polling_on_this_thread)


if __name__ == "__main__":
    main()
