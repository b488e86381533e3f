//! Turns a scenario's algorithms, sequences and views into the engine's descriptions of them.
//!
//! Names become entities here, and an unknown one is a problem at its place in the file. Whether a binding suits its
//! shader is for the engine to say.

use std::collections::BTreeMap;
use std::path::Path;

use super::resources::split_sampler;
use super::spawned::SpawnedScenario;
use crate::ops::table::operators;
use crate::scenario::files::resolve;
use crate::scenario::format::{self, Literal, Name, Placed, Values, ViewOrName, key};
use crate::scenario::problem::{At, Problem, Result, distance, refuse};
use crate::scenario::values::element_range;
use crate::{Algorithm, Binding, Dispatch, Op, Queue, Sequence, Shader, Uniform, View, Workgroups};

/// The value of a key that may be left out.
type Given = Option<Placed<Literal>>;

/// Looks up a name. `what` says what it should be the name of.
pub fn find<'a, T>(what: &str, named: &'a BTreeMap<String, T>, name: &Name) -> Result<&'a T> {
    named.get(name.as_str()).ok_or_else(|| Problem::unknown(what, name, named.keys()).at(name.span()))
}

/// The shader of an algorithm, or `None` for an operator.
pub fn shader(name: &str, algorithm: &format::Algorithm, folder: &Path) -> Result<Option<Shader>> {
    let format::Algorithm { glsl, wgsl, hlsl, shader, op, .. } = algorithm;
    let mut shader = match (glsl, wgsl, hlsl, shader, op) {
        (Some(glsl), None, None, None, None) => Shader::glsl(glsl.as_str()).include_dir(folder),
        (None, Some(wgsl), None, None, None) => Shader::wgsl(wgsl.as_str()),
        (None, None, Some(hlsl), None, None) => Shader::hlsl(hlsl.as_str()).include_dir(folder),
        (None, None, None, Some(path), None) => Shader::file(resolve(folder, path)),
        (None, None, None, None, Some(_)) => {
            let for_shaders = [
                ("defines", !algorithm.defines.is_empty()),
                ("includes", !algorithm.includes.is_empty()),
                ("entry_point", algorithm.entry_point.is_some()),
                ("constants", !algorithm.constants.is_empty()),
                ("push", !algorithm.push.is_empty()),
                ("workgroups", algorithm.workgroups.is_some()),
                ("subgroup_size", algorithm.subgroup_size.is_some()),
            ];
            return match for_shaders.into_iter().find(|&(_, is_set)| is_set) {
                Some((key, _)) => refuse!("`{key}` is for shaders, and `{name}` is an operator, which takes `args`"),
                None => Ok(None),
            };
        }
        _ => refuse!("algorithm `{name}` needs exactly one of `glsl`, `wgsl`, `hlsl`, `shader` and `op`"),
    };
    if let Some(args) = &algorithm.args {
        refuse!(at args.span(), "`args` is for operators; a shader takes `push` and `constants`");
    }
    for (name, value) in &algorithm.defines {
        shader = match &value.value {
            Literal::Single(value) => shader.define(name.as_str(), value),
            Literal::Text(text) => shader.define(name.as_str(), text),
            _ => refuse!(at value.span(), "a define is a number, a boolean or text"),
        };
    }
    for path in algorithm.includes.iter() {
        shader = shader.include_dir(resolve(folder, path));
    }
    Ok(Some(if let Some(function) = &algorithm.entry_point { shader.entry_point(function.as_str()) } else { shader }))
}

/// The built-in operator called `op`.
fn operator(op: &Name, args: Option<&Placed<Literal>>) -> Result<Algorithm> {
    let operators = operators();
    let Some((_, build)) = operators.iter().find(|(name, _)| *name == op.value) else {
        return Err(Problem::unknown("operator", op, operators.iter().map(|(name, _)| name)).at(op.span()));
    };
    let no_args = Placed { span: op.span(), value: Literal::Table(Vec::new()) };
    args.unwrap_or(&no_args).parse_with(build)
}

/// Each key of a `bind` with what is bound to it. The keys of a list are its positions.
pub fn bound(bind: &Given) -> Result<Vec<(crate::Key, &Placed<Literal>)>> {
    let Some(bind) = bind else { return Ok(Vec::new()) };
    match &bind.value {
        Literal::List(items) => Ok((0_u32..).map(Into::into).zip(items).collect()),
        Literal::Table(entries) => Ok(entries.iter().map(|(name, item)| (key(name), item)).collect()),
        Literal::Text(_) => Ok(vec![(0_u32.into(), bind)]),
        _ => refuse!(at bind.span(), "`bind` is a tensor, a list of tensors, or a table of them by name"),
    }
}

/// A name, or a table whose `tensor`, even if misspelt, is text. A uniform block with such a member is taken for one.
fn is_view(literal: &Literal) -> bool {
    let is_text = |literal: &Literal| matches!(literal, Literal::Text(_));
    match literal {
        Literal::Table(entries) => entries.iter().any(|(name, item)| is_text(item) && distance(name, "tensor") <= 2),
        other => is_text(other),
    }
}

impl SpawnedScenario<'_> {
    /// The description of a shader or an operator, with all that is bound to it.
    pub fn algorithm(&self, name: &str, spec: &format::Algorithm) -> Result<Algorithm> {
        self.adjusted(self.unbound_algorithm(name, spec)?, &spec.bind, &spec.push, &spec.workgroups)
    }

    /// The shader or operator with its constants, and nothing that a `change` step could replace.
    pub(super) fn unbound_algorithm(&self, name: &str, spec: &format::Algorithm) -> Result<Algorithm> {
        let mut algorithm = match shader(name, spec, self.job.folder())? {
            Some(shader) => Algorithm::new(shader),
            None => operator(&spec.op.clone().unwrap_or_default(), spec.args.as_ref())?,
        };
        for (name, value) in &spec.constants {
            algorithm = algorithm.constant(key(name), value.to_value()?);
        }
        if let Some(size) = spec.subgroup_size {
            algorithm = algorithm.subgroup_size(size);
        }
        Ok(algorithm.named(name.to_owned()))
    }

    /// `algorithm` with these bindings, push constants and workgroups in place of its own.
    pub fn adjusted(&self, mut algorithm: Algorithm, bind: &Given, push: &Values, groups: &Given) -> Result<Algorithm> {
        for (key, value) in bound(bind)? {
            algorithm = algorithm.bind_to(key, self.binding(value)?);
        }
        for (name, value) in push {
            let (value, addresses) = self.member_value(name, value)?;
            algorithm = algorithm.push(key(name), value);
            for (path, view) in addresses {
                algorithm = algorithm.push_address(path, view);
            }
        }
        if let Some(counts) = groups {
            algorithm = algorithm.workgroups(self.workgroups(counts)?);
        }
        Ok(algorithm)
    }

    /// A view, an array of views, a sampler, or the members of a uniform block.
    pub(super) fn binding(&self, value: &Placed<Literal>) -> Result<Binding> {
        let view = |literal| match split_sampler(literal)? {
            Some((sampler, image)) => Ok(sampler.of(self.written_view(&image)?)),
            None => self.written_view(literal),
        };
        match &value.value {
            literal if is_view(literal) => Ok(view(value)?.into()),
            Literal::List(items) => Ok(Binding::array(items.iter().map(view).collect::<Result<Vec<_>>>()?)),
            _ if let Some(sampler) = self.lone_sampler(value)? => Ok(sampler.into()),
            Literal::Table(members) => {
                let mut block = Uniform::new();
                for (name, value) in members {
                    let (value, addresses) = self.member_value(name, value)?;
                    block = block.set(key(name), value);
                    for (path, view) in addresses {
                        block = block.set_address(path, view);
                    }
                }
                Ok(block.into())
            }
            _ => {
                refuse!(at value.span(), "bind a tensor's name, a view, a list of those, or a uniform block's members")
            }
        }
    }

    /// One to three counts, or a view that holds them.
    fn workgroups(&self, counts: &Placed<Literal>) -> Result<Workgroups> {
        if is_view(counts) {
            return Ok(Workgroups::indirect(self.written_view(counts)?));
        }
        let list = if let Literal::List(items) = &counts.value { &items[..] } else { std::slice::from_ref(counts) };
        Ok(match list.iter().map(Placed::parse).collect::<Result<Vec<u32>>>()?[..] {
            [x] => x.into(),
            [x, y] => [x, y].into(),
            [x, y, z] => [x, y, z].into(),
            _ => refuse!(at counts.span(), "`workgroups` has {} counts; it takes 1 to 3", list.len()),
        })
    }

    /// A view where the format allows other values too.
    fn written_view(&self, literal: &Placed<Literal>) -> Result<View> {
        self.view(&Placed { span: literal.span(), value: literal.parse()? })
    }

    pub(super) fn view(&self, view: &Placed<ViewOrName>) -> Result<View> {
        let format::View { offset, len, reinterpret, .. } = &view.0;
        let tensor = find("tensor", &self.tensors, &view.tensor_name())?;
        // The engine checks a given length, and does so again after a resize.
        let elements = if len.is_some() { u64::MAX } else { tensor.len() };
        let range = element_range(elements, *offset, *len).at(view.span())?;
        let is_whole = offset.is_none() && len.is_none();
        let part = if is_whole { tensor.entity.into() } else { View::new(tensor.entity, range) };
        Ok(if *reinterpret { part.reinterpreted() } else { part })
    }

    fn views(&self, views: &[Placed<ViewOrName>]) -> Result<Vec<View>> {
        views.iter().map(|view| self.view(view)).collect()
    }

    pub fn sequence(&self, name: &str, spec: &format::Sequence) -> Result<Sequence> {
        let queue = match spec.queue {
            format::Queue::Main => Queue::Main,
            format::Queue::Compute1 => Queue::Compute(1),
            format::Queue::Compute2 => Queue::Compute(2),
            format::Queue::Compute3 => Queue::Compute(3),
            format::Queue::Transfer => Queue::Transfer,
        };
        let mut sequence = Sequence::new().named(name.to_owned()).on(queue);
        for other in spec.after.iter() {
            sequence = sequence.after(find("sequence", &self.sequences, other)?);
        }
        self.with_ops(sequence, &spec.ops)
    }

    /// `sequence` with `ops` in place of its own.
    pub fn with_ops(&self, sequence: Sequence, ops: &[Placed<format::Op>]) -> Result<Sequence> {
        ops.iter().try_fold(sequence.cleared(), |sequence, op| Ok(sequence.then(self.op(op).at(op.span())?)))
    }

    fn op(&self, op: &format::Op) -> Result<Op> {
        Ok(match op {
            format::Op::Dispatch(op) => {
                let mut dispatch = Dispatch::new(find("algorithm", &self.algorithms, &op.dispatch)?);
                for (name, value) in &op.push {
                    let (value, addresses) = self.member_value(name, value)?;
                    dispatch = dispatch.push(key(name), value);
                    for (path, view) in addresses {
                        dispatch = dispatch.push_address(path, view);
                    }
                }
                if let Some(counts) = &op.workgroups {
                    dispatch = dispatch.workgroups(self.workgroups(counts)?);
                }
                Op::dispatch(dispatch)
            }
            format::Op::Copy(op) => Op::copy_to_all(self.view(&op.copy)?, self.views(&op.to)?),
            format::Op::Fill(op) => {
                let view = self.view(&op.fill)?;
                let name = &op.fill.0.tensor;
                Op::fill_bytes(view, self.tensors[name].layout.dtype, self.tensors[name].element(name, &op.value)?)
            }
            format::Op::Upload(op) => Op::upload(self.views(&op.upload)?),
            format::Op::Download(op) => Op::download(self.views(&op.download)?),
            format::Op::Loop(op) => {
                let body = op.ops.iter().map(|inner| self.op(inner).at(inner.span())).collect::<Result<Vec<_>>>()?;
                match &op.until {
                    Some(flag) => Op::repeat_until(self.view(flag)?, op.repeat, body),
                    None => Op::repeat(op.repeat, body),
                }
            }
            format::Op::Swap(op) => match &op.swap[..] {
                [a, b] => Op::swap(find("tensor", &self.tensors, a)?.entity, find("tensor", &self.tensors, b)?.entity),
                other => refuse!("a swap takes 2 tensors, not {}", other.len()),
            },
        })
    }
}
