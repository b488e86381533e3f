"""The roundtrip with slangpy's low-level interface on Vulkan. All that can be made once is, and a step is one submit."""

import numpy as np
import slangpy as spy
from contest import WIDTH, Floats, measure_roundtrips

SOURCE = """
RWStructuredBuffer<float> values;

[shader("compute")]
[numthreads(256, 1, 1)]
void add_one(uint3 id : SV_DispatchThreadID) { if (id.x < values.getCount()) values[id.x] += 1.0; }
"""
BYTES = 4 * WIDTH


def main() -> None:
    device = spy.Device(type=spy.DeviceType.vulkan, enable_debug_layers=False, enable_hot_reload=False)
    print(device.info.adapter_name)
    module = device.load_module_from_source("add_one", SOURCE)
    program = device.link_program([module], [module.entry_point("add_one")])
    pipeline = device.create_compute_pipeline(program)
    usage = spy.BufferUsage
    storage = device.create_buffer(
        size=BYTES, usage=usage.unordered_access | usage.copy_source | usage.copy_destination
    )
    upload = device.create_buffer(size=BYTES, usage=usage.copy_source, memory_type=spy.MemoryType.upload)
    readback = device.create_buffer(size=BYTES, usage=usage.copy_destination, memory_type=spy.MemoryType.read_back)
    root = device.create_root_shader_object(program)
    spy.ShaderCursor(root)["values"] = storage
    one_group = spy.uint3(1, 1, 1)

    def dispatch_and_read(encoder: spy.CommandEncoder) -> Floats:
        compute = encoder.begin_compute_pass()
        compute.bind_pipeline(pipeline, root)
        compute.dispatch_compute(one_group)
        compute.end()
        encoder.copy_buffer(readback, 0, storage, 0, BYTES)
        device.wait_for_submit(device.submit_command_buffer(encoder.finish()))
        values: Floats = readback.to_numpy().view(np.float32)
        return values

    def through_its_own_staging(values: Floats) -> Floats:
        encoder = device.create_command_encoder()
        encoder.upload_buffer_data(storage, 0, values)
        return dispatch_and_read(encoder)

    def through_an_upload_buffer(values: Floats) -> Floats:
        upload.copy_from_numpy(values)
        encoder = device.create_command_encoder()
        encoder.copy_buffer(storage, 0, upload, 0, BYTES)
        return dispatch_and_read(encoder)

    measure_roundtrips("upload_buffer_data", through_its_own_staging)
    measure_roundtrips("upload buffer", through_an_upload_buffer)


if __name__ == "__main__":
    main()
