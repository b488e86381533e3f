// slangc header.slang -target spirv -o header.spv
struct Ball { float masses[2]; };
struct List { float gains[2]; Ball balls[]; };
GLSLShaderStorageBuffer<List, Std430DataLayout> list;

[shader("compute")]
[numthreads(1, 1, 1)]
void weigh(uint3 id : SV_DispatchThreadID) { list.balls[id.x].masses[1] *= list.gains[1]; }
