// slangc values.slang -target spirv -o values.spv
struct Params {
    float weights[2];
    row_major float2x2 square;
    column_major float2x3 wide;
};
struct Body {
    float masses[2];
    float2x2 turn;
};

ConstantBuffer<Params> params;
StructuredBuffer<Body> bodies;
RWStructuredBuffer<float> result;

[shader("compute")]
[numthreads(1, 1, 1)]
void main() {
    result[0] = params.weights[1];
    result[1] = params.square[0][1];
    result[2] = params.wide[0][1];
    result[3] = params.wide[1][2];
    result[4] = bodies[0].masses[1];
    result[5] = bodies[0].turn[0][1];
}
