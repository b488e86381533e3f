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

pub fn scan(args: ScanArgs) -> Result<Scan> {
    Ok(Scan { is_inclusive: args.inclusive.unwrap_or(Flag::Bool(false)).is_set("inclusive")? })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SortArgs {
    key_bits: Option<u32>,
}

pub fn sort(SortArgs { key_bits }: SortArgs) -> Result<Sort> {
    Ok(Sort { key_bits })
}
