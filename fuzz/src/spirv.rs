//! Validation, analysis, specialization and batching of SPIR-V. An input is a value for each of four constants, then a module.

use std::path::Path;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickgraph_shader::{
    Arrangement, Binding, BindingKind, Compiler, Interface, Key, Module, Shader, ShaderError, Type, Value,
};

const CONSTANTS: usize = 4;
/// The constants, and the module's header.
const PREAMBLE: usize = CONSTANTS + 5;

/// What the shaders of the repository do not have.
const SOURCES: [&str; 3] = [
    "layout(local_size_x_id = 0, local_size_y = 2) in;
     layout(constant_id = 1) const int N = 4;
     layout(constant_id = 2) const bool WIDE = true;
     layout(constant_id = 3) const uint SHIFT = 1;
     const ivec2 SIDES = ivec2(N, N % 3 + 1).yx;
     struct Body { vec3 at; mat2 turn; };
     layout(binding = 0, row_major) buffer Bodies { uint count; Body bodies[]; };
     layout(binding = 1) uniform Params { vec4 weights[WIDE ? N * 2 : 1]; } params[N / 2];
     layout(push_constant) uniform Push { uvec2 place; mat2x3 frame; float rates[2]; };
     shared Body tile[(gl_WorkGroupSize.x << SHIFT) + SIDES.x];
     float weigh(inout uint i) { return params[1].weights[i++].x * rates[1]; }
     void main() { for (uint i = 0; i < count;) { tile[i].at.x = weigh(i); barrier(); bodies[i] = tile[0]; } }",
    "layout(binding = 0, r32ui) uniform uimage2D counts;
     layout(binding = 1, rgba8) uniform image3D volumes[2];
     layout(set = 1, binding = 0) buffer A { uint a[]; };
     layout(set = 1, binding = 0) buffer B { vec4 b[]; };
     void main() {
         imageStore(volumes[0], imageSize(volumes[1]), b[imageAtomicAdd(counts, ivec2(0), atomicAdd(a[0], 1))]);
     }",
    "#extension GL_EXT_buffer_reference : require
     #extension GL_EXT_scalar_block_layout : require
     #extension GL_EXT_shader_explicit_arithmetic_types : require
     #extension GL_KHR_shader_subgroup_arithmetic : require
     layout(constant_id = 0) const int64_t LONG = 2;
     layout(constant_id = 1) const uint8_t SHORT = uint8_t(3);
     layout(buffer_reference, scalar) buffer Node { f16vec3 value; };
     layout(push_constant, scalar) uniform Push { Node node; uint8_t picks[int(LONG) + int(SHORT)]; };
     void main() { node.value *= float16_t(subgroupAdd(float(picks[1]))); }",
];

/// The shaders of the repository at `root` that need no defines, and some more.
pub fn seeds(root: &Path) -> Vec<Vec<u8>> {
    let compiler = Compiler::new(None);
    let written = SOURCES.map(|source| compiler.compile(&Shader::glsl(format!("#version 460\n{source}"))).unwrap());
    let files = super::files(&root.join("shaders"), "comp").into_iter();
    let modules = files.filter_map(|path| compiler.compile(&Shader::file(path)).ok()).chain(written);
    modules.map(|module| bytes([&[2, 2, 1, 1], module.words()].concat())).collect()
}

/// Panics on a finding. Says whether the module was accepted.
pub fn run(input: &[u8]) -> bool {
    let words = words(input);
    let Some((values, module)) = words.split_at_checked(CONSTANTS) else { return false };
    let module = match Compiler::new(None).compile(&Shader::spirv(module)) {
        Ok(module) => module,
        Err(error @ ShaderError::Compiler { .. }) => panic!("{error}"),
        Err(_) => return false,
    };
    let all = (0..).zip(values).map(|(id, &value)| (Key::Position(id), Value::from(value.cast_signed())));
    let known: Vec<_> = all.filter(|constant| module.specialize(std::slice::from_ref(constant)).is_ok()).collect();
    for constants in [&[][..], &known] {
        let Ok(interface) = module.specialize(constants) else { continue };
        check(&interface);
        drop(module.coverage(&interface));
        for arrangement in [Arrangement::Stacked, Arrangement::Listed] {
            if let Ok(batched) = module.batched(&interface, 3, arrangement) {
                check_batched(&batched.module, constants, &interface);
            }
        }
    }
    true
}

/// The rewritten module is valid by itself, and does to each binding what the original does.
fn check_batched(module: &Module, constants: &[(Key, Value)], original: &Interface) {
    let again = Compiler::new(None).compile(&Shader::spirv(module.words())).unwrap();
    let batched = again.specialize(constants).unwrap();
    assert_eq!((batched.local_size, batched.shared_bytes), (original.local_size, original.shared_bytes));
    assert!(!batched.push_used);
    let uses = |binding: &Binding| (binding.set, binding.binding, binding.reads, binding.writes);
    for binding in original.bindings.iter().filter(|binding| binding.used) {
        assert!(batched.bindings.iter().any(|other| uses(other) == uses(binding)), "{binding}");
    }
}

fn check(interface: &Interface) {
    assert!(!interface.local_size.contains(&0));
    let blocks = interface.bindings.iter().filter_map(|binding| {
        assert!(binding.used || !(binding.reads || binding.writes), "{binding}");
        match &binding.kind {
            BindingKind::Storage(block) | BindingKind::Uniform(block) => Some(block),
            _ => None,
        }
    });
    for block in blocks.chain(&interface.push).filter(|block| block.size() <= 4096) {
        for (path, offset, scalar) in block.leaves() {
            assert!(offset + scalar.size() <= block.size(), "`{path}` lies outside `{block}`");
        }
        assert_eq!(block.pack(&zero(block)).unwrap().len() as u64, block.size());
    }
}

fn zero(ty: &Type) -> Value {
    match ty {
        Type::Scalar(_) | Type::Address => 0.into(),
        Type::Vector { len, .. } => vec![0; *len as usize].into(),
        Type::Matrix { columns, rows, .. } => vec![0; (columns * rows) as usize].into(),
        Type::Array { element, len, .. } => Value::List((0..len.unwrap_or(0)).map(|_| zero(element)).collect()),
        Type::Struct { members, .. } => Value::List(members.iter().map(|member| zero(&member.ty)).collect()),
    }
}

/// Changes one word or one instruction, since changes to bytes hardly ever get past the validator.
pub fn mutate(input: &[u8], seed: u32) -> Vec<u8> {
    let (mut words, mut random) = (words(input), ChaCha8Rng::seed_from_u64(seed.into()));
    let after = |&start: &usize| Some(start + (words.get(start)? >> 16).max(1) as usize);
    let bounds = std::iter::successors(Some(PREAMBLE), after).take_while(|&bound| bound <= words.len());
    let instructions: Vec<_> = bounds.collect::<Vec<_>>().array_windows().map(|&[start, end]| start..end).collect();
    if instructions.is_empty() {
        return input.to_vec();
    }
    let [one, other] = [(); 2].map(|()| instructions[random.random_range(0..instructions.len())].clone());
    let (word, ids) = (random.random_range(one.clone()), words[CONSTANTS + 3].max(1));
    let edge = [0, 1, 2, 3, 4, 8, 16, 64, 1 << 16, 1 << 31, u32::MAX][random.random_range(0..11)];
    match random.random_range(0..12) {
        0 => words[random.random_range(0..PREAMBLE)] = edge,
        1 | 2 => words[word] = edge,
        3 | 4 => words[word] = random.random_range(0..ids),
        5 => words[word] = words[word].wrapping_add_signed(random.random_range(-4..=4)),
        6 => words[word] ^= 1 << random.random_range(0..32),
        7 => words[word] = words[random.random_range(other)],
        8 => words[one.start] = words[one.start] & !0xffff | words[other.start] & 0xffff,
        9 => drop(words.drain(one)),
        10 => drop(words.splice(other.start..other.start, words[one].to_vec())),
        _ => {
            // A copy that defines a new id, if that is its first or second operand.
            let mut copy = words[one.clone()].to_vec();
            copy.get_mut(random.random_range(1..3)).into_iter().for_each(|result| *result = ids);
            words[CONSTANTS + 3] = ids.wrapping_add(1);
            words.splice(one.end..one.end, copy);
        }
    }
    bytes(words)
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

fn bytes(words: Vec<u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
