// Where an element of a row-major tensor of four axes lies in another, whose axes are `pitches` apart.
uint strided(uint index, uvec4 sizes, uvec4 pitches) {
    uint position = 0;
    [[unroll]] for (int axis = 3; axis > 0; axis--) {
        position += index % sizes[axis] * pitches[axis];
        index /= sizes[axis];
    }
    return position + index * pitches[0];
}
