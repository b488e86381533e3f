// slangc pointers.slang -target spirv -g1 -o pointers.spv
[shader("compute")]
[numthreads(1, 1, 1)]
void shift(uint3 id : SV_DispatchThreadID, uniform float* from, uniform RWStructuredBuffer<float> into) {
    into[id.x] = from[id.x + 1];
}
