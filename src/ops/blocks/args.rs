//! The `args` of the building blocks.

use serde::Deserialize;

use super::{Scan, Sort};
use crate::Result;
use crate::ops::arg_types::Flag;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanArgs {
    inclusive: Option<Flag>,
}

impl ScanArgs {
    pub fn operator(self) -> Result<Scan> {
        Ok(Scan { is_inclusive: self.inclusive.unwrap_or(Flag::Bool(false)).is_set("inclusive")? })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SortArgs {
    key_bits: Option<u32>,
}

impl SortArgs {
    pub fn operator(self) -> Result<Sort> {
        Ok(Sort { key_bits: self.key_bits })
    }
}
