//! Shaders, algorithms, and the settings that make or change one.
//!
//! Settings are converted while the thread has the GIL, and applied without it.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tickgraph::{AlgorithmHandle, Binding, Key, Uniform, Value, Workgroups};

use crate::calls::{blocking, detached};
use crate::errors::unknown_choice;
use crate::tensor::{Sampler, View};
use crate::values::{constants, entries, key, value};

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Shader(pub tickgraph::Shader);

#[pymethods]
impl Shader {
    #[new]
    fn new(
        kind: &str,
        code: &Bound<'_, PyAny>,
        defines: Vec<(String, String)>,
        includes: Vec<(String, String)>,
        include_dirs: Vec<PathBuf>,
        entry_point: Option<String>,
        label: Option<String>,
    ) -> PyResult<Self> {
        use tickgraph::Shader;
        let mut shader = match kind {
            "glsl" => Shader::glsl(code.extract::<String>()?),
            "wgsl" => Shader::wgsl(code.extract::<String>()?),
            "hlsl" => Shader::hlsl(code.extract::<String>()?),
            "file" => Shader::file(code.extract::<PathBuf>()?),
            "spirv" => Shader::spirv_bytes(code.extract()?),
            _ => return Err(unknown_choice("kind", kind, "'glsl', 'wgsl', 'hlsl', 'file' or 'spirv'")),
        };
        shader = defines.into_iter().fold(shader, |shader, (name, value)| shader.define(name, value));
        shader = includes.into_iter().fold(shader, |shader, (name, text)| shader.include(name, text));
        shader = include_dirs.into_iter().fold(shader, Shader::include_dir);
        shader = entry_point.into_iter().fold(shader, Shader::entry_point);
        Ok(Self(label.into_iter().fold(shader, Shader::label)))
    }

    fn name(&self) -> String {
        self.0.to_string()
    }
}

/// What a push constant or a member of a uniform block is given.
pub enum Member {
    Value(Value),
    Address(tickgraph::View),
}

pub fn members(dict: &Bound<'_, PyDict>) -> PyResult<Vec<(Key, Member)>> {
    let member = |item: &Bound<'_, PyAny>| match item.cast::<View>() {
        Ok(view) => Ok(Member::Address(view.get().to_engine())),
        Err(_) => value(item).map(Member::Value),
    };
    entries(dict).iter().map(|(name, item)| Ok((key(name)?, member(item)?))).collect()
}

/// Three counts, or a view that holds them.
pub fn workgroups(object: &Bound<'_, PyAny>) -> PyResult<Workgroups> {
    match object.cast::<View>() {
        Ok(view) => Ok(Workgroups::indirect(view.get().to_engine())),
        Err(_) => Ok(object.extract::<[u32; 3]>()?.into()),
    }
}

fn binding(object: &Bound<'_, PyAny>) -> PyResult<Binding> {
    if let Ok(view) = object.cast::<View>() {
        return Ok(view.get().to_engine().into());
    }
    if let Ok(sampler) = object.cast::<Sampler>() {
        return Ok(sampler.get().0.into());
    }
    if let Ok(dict) = object.cast::<PyDict>() {
        let set = |uniform: Uniform, (key, member)| match member {
            Member::Value(value) => uniform.set(key, value),
            Member::Address(view) => uniform.set_address(key, view),
        };
        return Ok(members(dict)?.into_iter().fold(Uniform::new(), set).into());
    }
    let views: Vec<Bound<'_, View>> = object.extract()?;
    Ok(Binding::array(views.iter().map(|view| view.get().to_engine())))
}

/// [`Settings`] as Python gives them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenSettings<'py> {
    bind: Bound<'py, PyDict>,
    push: Bound<'py, PyDict>,
    constants: Bound<'py, PyDict>,
    workgroups: Option<Bound<'py, PyAny>>,
    subgroup_size: Option<u32>,
    name: Option<String>,
}

/// What to set on an algorithm. The rest stays.
pub struct Settings {
    bind: Vec<(Key, Binding)>,
    push: Vec<(Key, Member)>,
    constants: Vec<(Key, Value)>,
    workgroups: Option<Workgroups>,
    subgroup_size: Option<u32>,
    name: Option<String>,
}

impl Settings {
    pub fn new(given: GivenSettings<'_>) -> PyResult<Self> {
        let bind = entries(&given.bind).into_iter().map(|(name, item)| Ok((key(&name)?, binding(&item)?)));
        Ok(Self {
            bind: bind.collect::<PyResult<_>>()?,
            push: members(&given.push)?,
            constants: constants(&given.constants)?,
            workgroups: given.workgroups.as_ref().map(workgroups).transpose()?,
            subgroup_size: given.subgroup_size,
            name: given.name,
        })
    }

    pub fn apply(self, mut algorithm: tickgraph::Algorithm) -> tickgraph::Algorithm {
        use tickgraph::Algorithm;
        for (key, binding) in self.bind {
            algorithm = algorithm.bind_to(key, binding);
        }
        for (key, member) in self.push {
            algorithm = match member {
                Member::Value(value) => algorithm.push(key, value),
                Member::Address(view) => algorithm.push_address(key, view),
            };
        }
        for (key, value) in self.constants {
            algorithm = algorithm.constant(key, value);
        }
        algorithm = self.workgroups.into_iter().fold(algorithm, Algorithm::workgroups);
        algorithm = self.subgroup_size.into_iter().fold(algorithm, Algorithm::subgroup_size);
        self.name.into_iter().fold(algorithm, Algorithm::named)
    }
}

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Algorithm(pub AlgorithmHandle);

#[pymethods]
impl Algorithm {
    fn update(&self, py: Python<'_>, settings: GivenSettings<'_>) -> PyResult<()> {
        let settings = Settings::new(settings)?;
        blocking(py, || self.0.update(|algorithm| settings.apply(algorithm)))
    }

    fn is_live(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.0.is_live())
    }
}
