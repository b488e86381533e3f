//! The fields of a tensor's Rust struct, as far as the user has named them, and its header if it has one. They are
//! checked against shaders, and have no effect on the tensor's storage.

use std::sync::Arc;

use bytemuck::Pod;

use crate::{DType, Error, Result};

/// Most tensors name none, which costs no allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields(Option<Arc<Described>>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Described {
    list: Vec<Field>,
    header: Option<Header>,
}

/// How a tensor divides into a header and the array after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    pub bytes: u64,
    pub item: DType,
}

impl Header {
    /// The number of items in a tensor of `size` bytes.
    pub fn items(self, size: u64) -> u64 {
        size.saturating_sub(self.bytes).checked_div(self.item.size()).unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    /// In bytes from the start of the struct. It has wrapped around if the field lies before the struct.
    pub offset: u64,
    pub dtype: DType,
    pub struct_size: u64,
}

impl Fields {
    pub fn list(&self) -> &[Field] {
        self.0.as_deref().map_or(&[], |described| &described.list)
    }

    pub fn header(&self) -> Option<Header> {
        self.0.as_ref()?.header
    }

    pub fn set_header(&mut self, header: Header) {
        Arc::make_mut(self.0.get_or_insert_default()).header = Some(header);
    }

    /// Adds the field that `select` refers to, in place of an earlier one of that name.
    pub fn add<T: Pod, F: Pod>(&mut self, name: &str, select: impl FnOnce(&T) -> &F) {
        let whole = bytemuck::zeroed_box::<T>();
        let offset = std::ptr::from_ref(select(&whole)).addr().wrapping_sub(std::ptr::from_ref(&*whole).addr());
        self.insert(Field {
            name: name.to_owned(),
            offset: offset as u64,
            dtype: DType::of::<F>(),
            struct_size: size_of::<T>() as u64,
        });
    }

    pub fn insert(&mut self, field: Field) {
        let list = &mut Arc::make_mut(self.0.get_or_insert_default()).list;
        list.retain(|earlier| earlier.name != field.name);
        list.push(field);
    }

    /// Fails unless each field is a part of an element of type `dtype`, or else of the header or an item.
    pub fn check(&self, dtype: DType) -> Result {
        for Field { name, offset, dtype: own, struct_size } in self.list() {
            let sizes = self.header().map_or([dtype.size(); 2], |header| [header.bytes, header.item.size()]);
            if !sizes.contains(struct_size) {
                let held = match self.header() {
                    Some(Header { bytes, item }) => {
                        format!("a header of {bytes} bytes, and items that are each {item}")
                    }
                    None => dtype.to_string(),
                };
                let reason = format!("its field `{name}` is of a struct of {struct_size} bytes, but it holds {held}");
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
