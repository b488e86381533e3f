//! The values that the CPU implementations take and give.

use std::fmt::Display;

use bytemuck::Pod;

use crate::ops::checks::{Checks, countable};
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// Row-major values with a shape, on the host. A reference to it converts to a [`Tensor`].
#[derive(Clone, Debug, PartialEq)]
pub struct Array<T = f32> {
    pub(super) shape: Vec<u64>,
    pub(super) data: Vec<T>,
}

impl<T: Pod> Array<T> {
    /// Fails unless `shape` has as many elements as `data`.
    pub fn new(shape: impl Into<Vec<u64>>, data: impl Into<Vec<T>>) -> Result<Self> {
        let (shape, data) = (shape.into(), data.into());
        countable("array", &shape)?;
        let (expected, found) = (shape.iter().product::<u64>(), data.len() as u64);
        if expected != found {
            return Err(Error::invalid(format!("an array of shape {shape:?} has {expected} elements, not {found}")));
        }
        Ok(Self { shape, data })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The values.
    pub fn data(&self) -> &[T] {
        &self.data
    }

    /// The values, with no copy.
    pub fn into_data(self) -> Vec<T> {
        self.data
    }

    /// Zeros of a shape that has been checked.
    pub(super) fn zeros(shape: &[u64]) -> Result<Self> {
        let len = shape.iter().product::<u64>();
        let data = bytemuck::try_zeroed_vec(len as usize);
        Ok(Self { shape: shape.to_vec(), data: data.map_err(|()| ErrorKind::HostMemory(len * size_of::<T>() as u64))? })
    }

    /// What lies at `index` along the first axis.
    pub(super) fn row(&self, index: usize) -> &[T] {
        let len = self.data.len() / self.shape[0] as usize;
        &self.data[index * len..][..len]
    }

    pub(super) fn row_mut(&mut self, index: usize) -> &mut [T] {
        let len = self.data.len() / self.shape[0] as usize;
        &mut self.data[index * len..][..len]
    }
}

impl Array {
    /// An array whose element at each position is `value` of it.
    pub(super) fn from_fn(shape: &[u64], value: impl Fn(usize) -> f64) -> Result<Self> {
        let mut array = Self::zeros(shape)?;
        for (position, element) in array.data.iter_mut().enumerate() {
            *element = value(position) as f32;
        }
        Ok(array)
    }

    pub(super) fn at(&self, position: usize) -> f64 {
        self.data[position].into()
    }
}

impl Array<f64> {
    pub(super) fn rounded(&self) -> Result<Array> {
        Array::from_fn(&self.shape, |position| self.data[position])
    }
}

impl<T: Pod> From<&Array<T>> for Tensor {
    fn from(array: &Array<T>) -> Self {
        Self::new(&array.data).with_shape(array.shape())
    }
}

/// The arguments of a CPU implementation, for the checks that its operator makes.
pub(super) struct Arguments<'a> {
    operator: &'a str,
    forms: Vec<(&'a str, DType, &'a [u64])>,
}

impl<'a> Arguments<'a> {
    pub fn new<const N: usize>(operator: &'a str, floats: [(&'a str, &'a Array); N]) -> Self {
        floats.into_iter().fold(Self { operator, forms: Vec::new() }, |all, (name, array)| all.and(name, Some(array)))
    }

    pub fn and<T: Pod>(mut self, name: &'a str, array: Option<&'a Array<T>>) -> Self {
        self.forms.extend(array.map(|array| (name, DType::of::<T>(), array.shape())));
        self
    }
}

impl Checks for Arguments<'_> {
    fn form(&self, name: &str) -> Result<(DType, Vec<u64>)> {
        let found = self.forms.iter().find(|(known, ..)| *known == name);
        found.map(|&(_, dtype, shape)| (dtype, shape.to_vec())).ok_or_else(|| self.refusal(format!("needs `{name}`")))
    }

    fn refusal(&self, complaint: impl Display) -> Error {
        Error::invalid(format!("operator `{}` {complaint}", self.operator))
    }
}
