// Does many small copies and fills in one dispatch, a workgroup for each piece.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require

layout(local_size_x = 256) in;

struct Piece {
    uvec2 source; // 0 for a fill
    uvec2 target;
    uint words;   // at most the local size
    uint fill;
};

layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Pieces { Piece at[]; };
layout(push_constant) uniform Table { Pieces pieces; };

void main() {
    Piece piece = pieces.at[gl_WorkGroupID.x];
    uint index = gl_LocalInvocationID.x;
    if (index >= piece.words) return;

    uint word = piece.fill;
    if (piece.source != uvec2(0)) word = Words(piece.source).at[index];
    Words(piece.target).at[index] = word;
}
