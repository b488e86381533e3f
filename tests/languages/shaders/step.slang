// slangc step.slang -target spirv -o step.spv
[shader("compute")]
[numthreads(64, 1, 1)]
void advance(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<uint> now, uniform RWStructuredBuffer<uint> next,
             uniform uint salt) {
    if (id.x < next.getCount()) next[id.x] = now[id.x] * 3 + salt;
}
