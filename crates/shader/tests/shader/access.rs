//! What the entry point reads and writes.

use std::fmt::Write;

use tickgraph_shader::{Interface, Shader};

use crate::{assemble, assembled, compile, interface};

/// One word for each binding: `r`, `w`, `rw`, `used` if no data is touched, or `-`.
fn accesses(interface: &Interface) -> String {
    let words = interface.bindings.iter().map(|binding| match (binding.used, binding.reads, binding.writes) {
        (true, true, true) => "rw",
        (true, true, false) => "r",
        (true, false, true) => "w",
        (true, false, false) => "used",
        (false, false, false) => "-",
        (false, ..) => panic!("{binding} is accessed but not used"),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn of_glsl(extensions: &str, code: &str) -> String {
    let buffers: String = (0..)
        .zip("abcd".chars())
        .map(|(index, name)| format!("layout(binding = {index}) buffer Block{index} {{ uint {name}[]; }};\n"))
        .collect();
    accesses(&interface(&format!("{extensions}\n{buffers}{code}")))
}

#[test]
fn loads_and_stores_decide_without_qualifiers() {
    assert_eq!(of_glsl("", "void main() { b[0] = a[0]; c[0] += 1; }"), "r w rw -");
}

#[test]
fn an_index_is_read_and_a_length_touches_no_data() {
    assert_eq!(of_glsl("", "void main() { b[a[0]] = c.length(); }"), "r w used -");
}

#[test]
fn only_functions_that_are_reached_count() {
    let code = "void never() { d[0] = 1; }
        void inner(inout uint x) { x += a[0]; }
        void outer(out uint x) { x = 1; inner(b[0]); }
        void main() { outer(c[0]); }";
    assert_eq!(of_glsl("", code), "r rw w -");
}

#[test]
fn atomics_read_or_write_or_both() {
    let code = "void main() {
        uint x = atomicLoad(a[0], gl_ScopeDevice, 0, 0);
        atomicStore(b[0], x, gl_ScopeDevice, 0, 0);
        atomicAdd(c[0], 1);
        atomicCompSwap(d[0], 1, 2);
    }";
    assert_eq!(of_glsl("#extension GL_KHR_memory_scope_semantics : require", code), "r w rw rw");
}

#[test]
fn printing_a_value_only_reads_it() {
    let code = r#"void main() { debugPrintfEXT("%u", a[0]); }"#;
    assert_eq!(of_glsl("#extension GL_EXT_debug_printf : require", code), "r - - -");
}

#[test]
fn images_are_traced_through_handles_and_calls() {
    let interface = interface(
        "layout(binding = 0, r32ui) uniform uimage2D source;
        layout(binding = 1) writeonly uniform uimage2D targets[2];
        layout(binding = 2, r32ui) uniform uimage2D counter;
        layout(binding = 3, r32ui) uniform uimage2D measured;
        layout(binding = 4, r32ui) uniform uimage2D idle;
        void put(writeonly uimage2D image, uvec4 texel) { imageStore(image, ivec2(0), texel); }
        void main() {
            put(targets[1], imageLoad(source, imageSize(measured)));
            imageAtomicAdd(counter, ivec2(0), 1);
        }",
    );
    assert_eq!(accesses(&interface), "r w rw used -");
}

#[test]
fn aliases_on_one_binding_are_merged() {
    let interface = interface(
        "layout(binding = 0) buffer Idle { int idle[]; };
        layout(binding = 0) readonly buffer Floats { float floats[]; };
        layout(binding = 0) writeonly buffer Vectors { vec4 vectors[]; };
        void main() { float x = floats[9]; vectors[0] = vec4(x); }",
    );
    assert_eq!(accesses(&interface), "rw");
    assert_eq!(interface.bindings[0].names, ["floats", "Floats", "vectors", "Vectors", "idle", "Idle"]);
}

#[test]
fn addresses_are_reported_only_where_they_are_handled() {
    let with = |statement: &str| {
        interface(&format!(
            "#extension GL_EXT_buffer_reference : require
            layout(buffer_reference) buffer Node {{ uint value; }};
            layout(push_constant) uniform Push {{ Node node; uint plain; }};
            layout(binding = 0) buffer Out {{ uint result; }};
            void main() {{ {statement} }}"
        ))
    };
    let flags = |interface: Interface| (interface.uses_addresses, interface.push_used);
    assert_eq!(flags(with("node.value = 1;")), (true, true));
    assert_eq!(flags(with("result = plain;")), (false, true));
    assert_eq!(flags(with("result = 1;")), (false, false));
}

/// Four buffers `%a` to `%d` of one float each, pointers `%pa` to `%pd` into them, and then `body`.
fn with_pointers(functions: &str, body: &str) -> String {
    let each =
        |line: &dyn Fn(usize, char) -> String| "abcd".char_indices().map(|(i, c)| line(i, c)).collect::<String>();
    let decorations = each(&|i, c| format!("OpDecorate %{c} DescriptorSet 0\nOpDecorate %{c} Binding {i}\n"));
    let variables = each(&|_, c| format!("%{c} = OpVariable %block_ptr StorageBuffer\n"));
    let pointers = each(&|_, c| format!("%p{c} = OpAccessChain %ptr %{c} %zero\n"));
    format!(
        r#"OpCapability Shader
        OpCapability VariablePointers
        OpExtension "SPV_KHR_variable_pointers"
        %std = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %a %b %c %d
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        {decorations}
        %void = OpTypeVoid
        %bool = OpTypeBool
        %int = OpTypeInt 32 1
        %float = OpTypeFloat 32
        %block = OpTypeStruct %float
        %block_ptr = OpTypePointer StorageBuffer %block
        %ptr = OpTypePointer StorageBuffer %float
        %ptr_ptr = OpTypePointer Function %ptr
        %main_type = OpTypeFunction %void
        %pass_type = OpTypeFunction %ptr %ptr
        %zero = OpConstant %int 0
        %one = OpConstant %float 1
        %true = OpConstantTrue %bool
        {variables}
        {functions}
        %main = OpFunction %void None %main_type
        %start = OpLabel
        %slot = OpVariable %ptr_ptr Function
        {pointers}
        {body}
        OpReturn
        OpFunctionEnd"#
    )
}

fn of_assembly(functions: &str, body: &str) -> String {
    accesses(&assembled(&with_pointers(functions, body)).specialize(&[]).unwrap())
}

#[test]
fn a_select_or_copy_reaches_every_source() {
    let body = "%copy = OpCopyObject %ptr %pa
        %either = OpSelect %ptr %true %copy %pb
        OpStore %either %one";
    assert_eq!(of_assembly("", body), "w w used used");
}

#[test]
fn a_phi_reaches_a_source_that_comes_later_in_a_loop() {
    let body = "OpBranch %head
        %head = OpLabel
        %current = OpPhi %ptr %pa %start %next %again
        %value = OpLoad %float %current
        OpLoopMerge %done %again None
        OpBranchConditional %true %done %again
        %again = OpLabel
        %next = OpSelect %ptr %true %current %pc
        OpBranch %head
        %done = OpLabel";
    assert_eq!(of_assembly("", body), "r used r used");
}

#[test]
fn pointers_pass_into_and_out_of_functions() {
    let functions = "%pass = OpFunction %ptr None %pass_type
        %parameter = OpFunctionParameter %ptr
        %label = OpLabel
        %value = OpLoad %float %parameter
        %other = OpAccessChain %ptr %d %zero
        OpReturnValue %other
        OpFunctionEnd";
    let body = "%returned = OpFunctionCall %ptr %pass %pb
        OpStore %returned %one";
    assert_eq!(of_assembly(functions, body), "used r used w");
}

#[test]
fn copy_memory_writes_its_target_and_reads_its_source() {
    assert_eq!(of_assembly("", "OpCopyMemory %pa %pb"), "w r used used");
}

#[test]
fn a_pointer_that_escapes_is_read_and_written() {
    assert_eq!(of_assembly("", "OpStore %slot %pb\n%part = OpExtInst %float %std Modf %one %pd"), "used rw used rw");
}

#[test]
fn a_literal_is_not_mistaken_for_a_pointer() {
    // Between them, these weights equal every id in the module.
    let mut body = String::new();
    for weight in 1..40 {
        let (then, merge) = (format!("%then{weight}"), format!("%merge{weight}"));
        writeln!(body, "OpSelectionMerge {merge} None\nOpBranchConditional %true {then} {merge} {weight} 1").unwrap();
        writeln!(body, "{then} = OpLabel\nOpBranch {merge}\n{merge} = OpLabel").unwrap();
    }
    assert_eq!(of_assembly("", &body), "used used used used");
}

#[test]
fn a_long_chain_of_pointers_is_followed_to_its_end() {
    let mut body = "%p0 = OpCopyObject %ptr %pc\n".to_owned();
    for link in 0..20_000 {
        writeln!(body, "%p{} = OpCopyObject %ptr %p{link}", link + 1).unwrap();
    }
    let words = assemble(&with_pointers("", &(body + "OpStore %p20000 %one")));
    assert_eq!(accesses(&compile(&Shader::spirv(&words)).unwrap().specialize(&[]).unwrap()), "used used w used");
}

#[test]
fn an_image_taken_from_a_loaded_array_is_read_and_written() {
    let module = assembled(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %images
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %images DescriptorSet 0
        OpDecorate %images Binding 0
        %void = OpTypeVoid
        %uint = OpTypeInt 32 0
        %uvec2 = OpTypeVector %uint 2
        %uvec4 = OpTypeVector %uint 4
        %two = OpConstant %uint 2
        %origin = OpConstantNull %uvec2
        %texel = OpConstantNull %uvec4
        %image = OpTypeImage %uint 2D 0 0 0 2 R32ui
        %array = OpTypeArray %image %two
        %pointer = OpTypePointer UniformConstant %array
        %images = OpVariable %pointer UniformConstant
        %type = OpTypeFunction %void
        %main = OpFunction %void None %type
        %start = OpLabel
        %both = OpLoad %array %images
        %second = OpCompositeExtract %image %both 1
        OpImageWrite %second %origin %texel
        OpReturn
        OpFunctionEnd"#,
    );
    assert_eq!(accesses(&module.specialize(&[]).unwrap()), "rw");
}

#[test]
fn a_function_that_decodes_matrix_elements_is_reached() {
    let source = "#version 460
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_NV_cooperative_matrix2 : require
        #extension GL_EXT_buffer_reference : require
        layout(binding = 0) buffer Codes { float codes[]; };
        layout(binding = 1) buffer Book { float book[]; };
        layout(buffer_reference) buffer Block { uint code; };
        float decode(const in Block block, const in uint at[2], const in uint within[2]) { return book[block.code]; }
        void main() {
            coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> m;
            coopMatLoadTensorNV(m, codes, 0, createTensorLayoutNV(2), decode);
        }";
    let mut options = shaderc::CompileOptions::new().unwrap();
    options.set_target_env(shaderc::TargetEnv::Vulkan, shaderc::EnvVersion::Vulkan1_3 as u32);
    let compiler = shaderc::Compiler::new().unwrap();
    match compiler.compile_into_spirv(source, shaderc::ShaderKind::Compute, "x", "main", Some(&options)) {
        Ok(spirv) => {
            let module = compile(&Shader::spirv(spirv.as_binary())).unwrap();
            assert_eq!(accesses(&module.specialize(&[]).unwrap()), "r r");
        }
        // A shaderc from before 2025.
        Err(error) => assert!(error.to_string().contains("extension not supported"), "{error}"),
    }
}
