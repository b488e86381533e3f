//! The crate through its public API. Expected offsets and sizes follow from the layout rules of GLSL.

mod access;
mod batching;
mod cache;
mod features;
mod fusion;
mod glsl;
mod layout;
mod pack;
mod specialization;
mod spirv;
mod values;

use tickgraph_shader::{Binding, BindingKind, Compiler, Interface, Key, Module, Shader, ShaderError, Type, Value};

fn compile(shader: &Shader) -> Result<Module, ShaderError> {
    Compiler::new(None).compile(shader)
}

/// Compiles GLSL that lacks only its `#version` line.
fn module(body: &str) -> Module {
    compile(&Shader::glsl(format!("#version 460\n{body}"))).unwrap_or_else(|error| panic!("{error}"))
}

fn interface(body: &str) -> Interface {
    module(body).specialize(&[]).unwrap()
}

fn assemble(text: &str) -> Vec<u32> {
    assemble_as(5, text)
}

/// Assembles SPIR-V 1.`minor`. shaderc's assembler knows only 1.0, so newer instructions are written as numbers.
fn assemble_as(minor: u32, text: &str) -> Vec<u32> {
    let text = text.replace("OpExecutionModeId", "OpNop !0x0006014b").replace("LocalSizeId", "!38");
    let mut words = shaderc::Compiler::new().unwrap().assemble(&text, None).unwrap().as_binary().to_vec();
    words[1] = 1 << 16 | minor << 8;
    // The `OpNop` only stopped the entry point from taking the numbers for its own operands.
    if let Some(nop) = words.windows(2).position(|pair| pair == [0x0001_0000, 0x0006_014b]) {
        words.remove(nop);
    }
    words
}

fn assembled(text: &str) -> Module {
    compile(&Shader::spirv(&assemble(text))).unwrap_or_else(|error| panic!("{error}"))
}

fn block(binding: &Binding) -> &Type {
    match &binding.kind {
        BindingKind::Storage(ty) | BindingKind::Uniform(ty) => ty,
        other => panic!("{binding} is {other:?}"),
    }
}

fn entry(key: impl Into<Key>, value: impl Into<Value>) -> (Key, Value) {
    (key.into(), value.into())
}
