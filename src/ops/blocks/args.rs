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
    let is_inclusive = args.inclusive.unwrap_or(Flag::Bool(false)).is_set("inclusive")?;
    Ok(if is_inclusive { Scan::inclusive() } else { Scan::exclusive() })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SortArgs {
    key_bits: Option<u32>,
}

pub fn sort(SortArgs { key_bits }: SortArgs) -> Result<Sort> {
    Ok(key_bits.map_or_else(Sort::new, |bits| Sort::new().key_bits(bits)))
}
