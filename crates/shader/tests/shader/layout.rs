//! Bindings, and the types of their blocks.

use tickgraph_shader::{BindingKind, Count, Scalar, ShaderError, Type};

use crate::{block, interface, module};

const MEMBERS: &str = "float a; vec3 b; float c; vec2 d[2]; mat3 e; Pair f[2]; layout(row_major) mat2x3 g; bool h;";

fn block_with(layout: &str) -> Type {
    let interface = interface(&format!(
        "#extension GL_EXT_scalar_block_layout : require
        struct Pair {{ int first; uint second; }};
        layout(binding = 0, {layout} Data {{ {MEMBERS} }};
        void main() {{ float x = a; }}"
    ));
    block(&interface.bindings[0]).clone()
}

fn offsets(ty: &Type) -> Vec<u64> {
    let Type::Struct { members, .. } = ty else { panic!("{ty} is not a struct") };
    members.iter().map(|member| member.offset).collect()
}

#[test]
fn std140_rounds_arrays_and_structs_up_to_16() {
    let ty = block_with("std140) uniform");
    assert_eq!((offsets(&ty), ty.size()), (vec![0, 16, 28, 32, 64, 112, 144, 192], 196));
}

#[test]
fn std430_does_not() {
    let ty = block_with("std430) buffer");
    assert_eq!((offsets(&ty), ty.size()), (vec![0, 16, 28, 32, 48, 96, 112, 136], 140));
}

#[test]
fn the_scalar_layout_has_no_padding() {
    let ty = block_with("scalar) buffer");
    assert_eq!((offsets(&ty), ty.size()), (vec![0, 4, 16, 20, 36, 72, 88, 112], 116));
}

#[test]
fn types_display_as_glsl() {
    let Type::Struct { name, members } = block_with("std430) buffer") else { panic!() };
    let shown: Vec<_> = members.iter().map(|member| format!("{} {}", member.ty, member.name)).collect();
    assert_eq!(name, "Data");
    assert_eq!(shown.join("; "), "float a; vec3 b; float c; vec2[2] d; mat3 e; Pair[2] f; mat2x3 g; uint h");
}

#[test]
fn leaves_have_paths_and_offsets() {
    let leaves = block_with("std430) buffer").leaves();
    assert_eq!(leaves.len(), 1 + 3 + 1 + 4 + 9 + 4 + 6 + 1);
    for (path, offset, scalar) in [
        ("b.z", 24, Scalar::F32),
        ("d[1].y", 44, Scalar::F32),
        ("e[1][2]", 48 + 16 + 8, Scalar::F32),
        ("f[1].first", 104, Scalar::I32),
        ("g[1][2]", 112 + 2 * 8 + 4, Scalar::F32),
        ("h", 136, Scalar::U32),
    ] {
        assert!(leaves.contains(&(path.to_owned(), offset, scalar)), "{path} at {offset} is not in {leaves:?}");
    }
}

#[test]
fn runtime_arrays_have_an_element_and_no_size() {
    let interface = interface(
        "layout(binding = 0) buffer A { vec3 points[]; };
        layout(binding = 1) buffer B { uint count; float grid[][3][2]; };
        void main() {}",
    );
    let [points, mixed] = [0, 1].map(|index| block(&interface.bindings[index]));
    assert_eq!(points.element(), Some((&Type::Vector { scalar: Scalar::F32, len: 3 }, 16)));
    assert_eq!((points.size(), points.uniform_scalar()), (0, Some(Scalar::F32)));
    assert_eq!((mixed.size(), mixed.uniform_scalar(), mixed.element()), (4, None, None));
    let Type::Struct { members, .. } = mixed else { panic!() };
    assert_eq!(members[1].ty.to_string(), "float[][3][2]");
}

#[test]
fn a_linked_list_ends_at_its_address() {
    let interface = interface(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Node;
        layout(buffer_reference) buffer Node { Node next; uint value; };
        layout(push_constant) uniform Push { uint steps; Node head; };
        void main() { head.next.value = steps; }",
    );
    let leaves = interface.push.unwrap().leaves();
    assert_eq!(leaves, [("steps".to_owned(), 0, Scalar::U32), ("head".to_owned(), 8, Scalar::U64)]);
}

#[test]
fn bindings_are_sorted_named_and_counted() {
    let interface = interface(
        "#extension GL_EXT_nonuniform_qualifier : require
        layout(set = 2, binding = 0) buffer Many { float x[]; } many[];
        layout(set = 0, binding = 7) uniform Params { uint n; uint m; };
        layout(set = 0, binding = 3) buffer Few { float y[]; } few[3];
        void main() { many[n].x[0] = 1; }",
    );
    let found: Vec<_> = interface.bindings.iter().map(|binding| (binding.to_string(), binding.count)).collect();
    let expected = [
        ("`few` (set 0, binding 3)", Count::Array(3)),
        ("`Params` (set 0, binding 7)", Count::One),
        ("`many` (set 2, binding 0)", Count::Runtime),
    ];
    assert_eq!(found, expected.map(|(shown, count)| (shown.to_owned(), count)));
    assert_eq!(interface.bindings[0].names, ["few", "y", "Few"]);
    assert!(matches!(interface.bindings[1].kind, BindingKind::Uniform(_)));
}

fn kind_of(declaration: &str) -> BindingKind {
    interface(&format!("layout(binding = 0{declaration} x; void main() {{}}")).bindings.remove(0).kind
}

#[test]
fn image_formats_display_as_they_were_declared() {
    for (format, prefix, scalar, channels, sampled) in [
        ("rgba8", "", Scalar::U8, 4, Scalar::F32),
        ("r32f", "", Scalar::F32, 1, Scalar::F32),
        ("rg16f", "", Scalar::F16, 2, Scalar::F32),
        ("rg16_snorm", "", Scalar::I16, 2, Scalar::F32),
        ("rg16ui", "u", Scalar::U16, 2, Scalar::U32),
        ("r8i", "i", Scalar::I8, 1, Scalar::I32),
    ] {
        let BindingKind::Image(image) = kind_of(&format!(", {format}) uniform {prefix}image3D")) else { panic!() };
        let found = image.format.unwrap();
        assert_eq!((image.dimensions, image.sampled), (3, sampled));
        assert_eq!((found.to_string().as_str(), found.scalar, found.channels), (format, scalar, channels));
    }
}

#[test]
fn other_resources_are_described_as_unsupported() {
    for (declaration, what) in [
        (", r32f) uniform image1D", "a 1D image"),
        (", r32f) uniform imageCube", "a cube image"),
        (") uniform sampler2DShadow", "an image that compares depths"),
        (") uniform sampler2DMS", "a multisampled image"),
    ] {
        assert_eq!(kind_of(declaration), BindingKind::Unsupported(what));
    }
}

#[test]
fn shared_memory_is_laid_out_as_std430_and_counts_only_what_is_used() {
    let interface = interface(
        "struct Hit { vec3 at; float t; bool found; };
        shared bool flag; shared vec3 points[4]; shared Hit hits[2]; shared float idle[1000];
        void main() { flag = true; points[0] = vec3(0); hits[1].t = 0; }",
    );
    assert_eq!(interface.shared_bytes, 16 + 4 * 16 + 2 * 32);
}

#[test]
fn types_that_nest_too_deep_are_refused() {
    let structs: String = (0..70).map(|level| format!("struct S{} {{ S{level} inner; }};\n", level + 1)).collect();
    let code =
        format!("struct S0 {{ float x; }};\n{structs}layout(binding = 0) buffer B {{ S70 s; }}; void main() {{}}");
    let error = crate::compile(&tickgraph_shader::Shader::glsl(format!("#version 450\n{code}"))).unwrap_err();
    assert!(matches!(error, ShaderError::Limit { value: 65, limit: 64, .. }), "{error}");
}

#[test]
fn long_names_count_towards_the_size_of_a_type() {
    let name = "n".repeat(1000);
    let twice = |level| format!("struct S{} {{ S{level} a{name}; S{level} b{name}; }};\n", level + 1);
    let structs: String = (0..16).map(twice).collect();
    let code =
        format!("struct S0 {{ float x; }};\n{structs}layout(binding = 0) buffer B {{ S16 s; }}; void main() {{}}");
    let error = module(&code).specialize(&[]).unwrap_err();
    assert!(matches!(error, ShaderError::Limit { limit: 0x10_0000, .. }), "{error}");
}
