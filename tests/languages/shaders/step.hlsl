struct Knobs { uint salt; };

RWStructuredBuffer<uint> next : register(u0);
StructuredBuffer<uint> now : register(t0);
[[vk::push_constant]] ConstantBuffer<Knobs> knobs;

[numthreads(64, 1, 1)]
void advance(uint3 id : SV_DispatchThreadID) {
    uint count, stride;
    next.GetDimensions(count, stride);
    if (id.x < count) next[id.x] = now[id.x] * 3 + knobs.salt;
}
