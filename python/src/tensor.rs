//! Tensors and views of them, as bytes. One class serves both, and keeps its tensor from being collected.

use std::ops::Range;

use pyo3::prelude::*;
use tickgraph::bindings::UntypedTensor;
use tickgraph::{DType, Memory, PackedFormat, Scalar, Tensor};
use tickgraph_systems::internal::{with_field_at, with_header, with_view_shape};

use crate::buffer::{Bytes, copy_of};
use crate::calls::{blocking, detached};
use crate::errors::{UsageError, unknown_choice};
use crate::mapped::{MappedBytes, is_mapped};

/// The name of a number type, or the size of a struct.
#[derive(FromPyObject, IntoPyObject)]
pub enum Element {
    Number(String),
    Struct(u64),
}

impl Element {
    pub fn dtype(&self) -> PyResult<DType> {
        match self {
            Self::Number(name) => {
                name.parse::<Scalar>().map(DType::from).map_err(|error| UsageError::new_err(error.to_string()))
            }
            Self::Struct(size) => Ok(DType::Struct(*size)),
        }
    }
}

/// All of a new tensor but its values.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Description {
    element: Element,
    shape: Vec<u64>,
    /// The path, the offset and the type of each field, and the size of its struct.
    fields: Vec<(String, u64, Element, u64)>,
    /// The offset and the stride of the array that ends a block.
    header: Option<(u64, u64)>,
    memory: String,
    name: Option<String>,
    image: Option<String>,
    normalized: bool,
    packed: Option<String>,
}

impl Description {
    /// The tensor, which holds zeros unless there are `bytes`.
    pub fn tensor(self, bytes: Option<Vec<u8>>) -> PyResult<Tensor> {
        let dtype = self.element.dtype()?;
        let mut tensor = match bytes {
            Some(bytes) => Tensor::from_bytes(dtype, self.shape, bytes),
            None => Tensor::zeros_of(dtype, self.shape),
        };
        tensor = tensor.with_memory(memory(&self.memory)?);
        for (path, offset, element, struct_size) in self.fields {
            tensor = with_field_at(tensor, path, offset, element.dtype()?, struct_size);
        }
        if let Some((offset, stride)) = self.header {
            tensor = with_header(tensor, offset, stride);
        }
        tensor = match self.image.as_deref() {
            None => tensor,
            Some("2d") => tensor.image_2d(),
            Some("3d") => tensor.image_3d(),
            Some("2d_array") => tensor.image_2d_array(),
            Some(other) => return Err(unknown_choice("kind", other, "'2d', '3d' or '2d_array'")),
        };
        if self.normalized {
            tensor = tensor.normalized();
        }
        if let Some(format) = self.packed {
            tensor = tensor.packed(packed_format(&format)?);
        }
        Ok(self.name.into_iter().fold(tensor, Tensor::named))
    }
}

fn memory(name: &str) -> PyResult<Memory> {
    match name {
        "device" => Ok(Memory::Device),
        "host" => Ok(Memory::Host),
        "device_and_host" => Ok(Memory::DeviceAndHost),
        "device_only" => Ok(Memory::DeviceOnly),
        "scratch" => Ok(Memory::Scratch),
        _ => Err(unknown_choice("memory", name, "'device', 'host', 'device_and_host', 'device_only' or 'scratch'")),
    }
}

fn packed_format(name: &str) -> PyResult<PackedFormat> {
    let formats = [PackedFormat::Rgb10A2, PackedFormat::Rgb10A2Uint, PackedFormat::Rg11B10Float, PackedFormat::Rgb9E5];
    let found = formats.into_iter().find(|format| format.to_string() == name);
    found.ok_or_else(|| unknown_choice("packed", name, "'rgb10_a2', 'rgb10_a2ui', 'r11f_g11f_b10f' or 'rgb9_e5'"))
}

#[pyclass(frozen, module = "tickgraph._native")]
#[derive(Clone)]
pub struct View {
    pub tensor: UntypedTensor,
    elements: Option<Range<u64>>,
    /// The shape of a range of rows.
    rows: Option<Vec<u64>>,
    is_reinterpreted: bool,
    sampler: Option<tickgraph::Sampler>,
}

impl View {
    pub fn whole(tensor: UntypedTensor) -> Self {
        Self { tensor, elements: None, rows: None, is_reinterpreted: false, sampler: None }
    }

    /// As the engine binds, copies or fills it.
    pub fn to_engine(&self) -> tickgraph::View {
        let mut view = self.tensor.view(self.elements.clone());
        if let Some(shape) = &self.rows {
            view = with_view_shape(view, shape);
        }
        if self.is_reinterpreted {
            view = view.reinterpreted();
        }
        match self.sampler {
            Some(sampler) => sampler.of(view),
            None => view,
        }
    }
}

#[pymethods]
impl View {
    /// `start` and `stop` count from the start of the tensor. `rows` is its shape, if it is a range of rows.
    fn part(&self, start: u64, stop: u64, rows: Option<Vec<u64>>) -> Self {
        Self { elements: Some(start..stop), rows, ..self.clone() }
    }

    fn reinterpreted(&self) -> Self {
        Self { is_reinterpreted: true, ..self.clone() }
    }

    fn sampled(&self, sampler: &Sampler) -> Self {
        Self { sampler: Some(sampler.0), ..self.clone() }
    }

    fn read(&self, py: Python<'_>, out: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut buffer = Bytes::of(out)?;
        let out = buffer.as_mut_slice()?;
        if is_mapped(py, out) && self.tensor.is_mapped() {
            return blocking(py, || {
                let mut apart = copy_of(out)?;
                self.tensor.read(self.elements.clone(), &mut apart).map(|()| out.copy_from_slice(&apart))
            });
        }
        blocking(py, || self.tensor.read(self.elements.clone(), out))
    }

    fn write(&self, py: Python<'_>, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let buffer = Bytes::of(data)?;
        let bytes = buffer.as_slice();
        if is_mapped(py, bytes) && self.tensor.is_mapped() {
            return blocking(py, || self.tensor.write(self.elements.clone(), &copy_of(bytes)?));
        }
        blocking(py, || self.tensor.write(self.elements.clone(), bytes))
    }

    fn map(&self, py: Python<'_>) -> PyResult<MappedBytes> {
        Ok(MappedBytes::new(py, blocking(py, || self.tensor.map(self.elements.clone()))?))
    }

    fn resize(&self, py: Python<'_>, shape: Vec<u64>) -> PyResult<()> {
        blocking(py, || self.tensor.resize(shape.into()))
    }

    /// That of the whole tensor.
    fn shape(&self) -> Vec<u64> {
        self.tensor.shape()
    }

    fn element(&self) -> Element {
        match self.tensor.dtype() {
            DType::Scalar(scalar) => Element::Number(scalar.name().to_owned()),
            other => Element::Struct(other.size()),
        }
    }

    fn is_mapped(&self) -> bool {
        self.tensor.is_mapped()
    }

    fn is_live(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.tensor.is_live())
    }

    fn is_stale(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.tensor.is_stale())
    }
}

#[pyclass(frozen, module = "tickgraph._native")]
pub struct Sampler(pub tickgraph::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(filter: &str, address: &str) -> PyResult<Self> {
        let sampler = match filter {
            "nearest" => tickgraph::Sampler::nearest(),
            "linear" => tickgraph::Sampler::linear(),
            _ => return Err(unknown_choice("filter", filter, "'nearest' or 'linear'")),
        };
        match address {
            "clamp" => Ok(Self(sampler)),
            "repeat" => Ok(Self(sampler.repeat())),
            "mirror" => Ok(Self(sampler.mirror())),
            _ => Err(unknown_choice("address", address, "'clamp', 'repeat' or 'mirror'")),
        }
    }
}
