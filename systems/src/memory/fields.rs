//! The fields of a tensor's Rust struct, as far as the user has named them. They are checked against shaders, and have
//! no effect on the tensor's storage.

use std::sync::Arc;

use bytemuck::Pod;

use crate::{DType, Error, Result};

/// Most tensors name none, which costs no allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields(Option<Arc<Vec<Field>>>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    /// In bytes from the start of the struct. It has wrapped around if the field lies before the struct.
    pub offset: u64,
    pub dtype: DType,
    struct_size: u64,
}

impl Fields {
    pub fn list(&self) -> &[Field] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Adds the field that `select` refers to, in place of an earlier one of that name.
    pub fn add<T: Pod, F: Pod>(&mut self, name: &str, select: impl FnOnce(&T) -> &F) {
        let whole = bytemuck::zeroed_box::<T>();
        let offset = std::ptr::from_ref(select(&whole)).addr().wrapping_sub(std::ptr::from_ref(&*whole).addr());
        let list = Arc::make_mut(self.0.get_or_insert_default());
        list.retain(|field| field.name != name);
        list.push(Field {
            name: name.to_owned(),
            offset: offset as u64,
            dtype: DType::of::<F>(),
            struct_size: size_of::<T>() as u64,
        });
    }

    /// Fails unless each field is a part of an element of type `dtype`.
    pub fn check(&self, dtype: DType) -> Result {
        for Field { name, offset, dtype: own, struct_size } in self.list() {
            if *struct_size != dtype.size() {
                let reason = format!("its field `{name}` is of a struct of {struct_size} bytes, but it holds {dtype}");
                return Err(Error::invalid(reason));
            }
            if offset.saturating_add(own.size()) > *struct_size {
                let reason = format!("its field `{name}` does not lie within the {struct_size} bytes of its struct");
                return Err(Error::invalid(reason));
            }
        }
        Ok(())
    }
}
