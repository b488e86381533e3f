//! The `args` of the neighbour grid and of the random generator.

use serde::Deserialize;

use super::{NeighbourGrid, Random};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GridArgs {
    cells: Vec<u32>,
    side: f32,
    origin: Option<Vec<f32>>,
    wrap: Option<Wrap>,
    #[serde(default)]
    deterministic: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`wrap` is true, false, or a list of these with one for each axis")]
enum Wrap {
    All(bool),
    ByAxis(Vec<bool>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomArgs {
    seed: u64,
    #[serde(default)]
    step: u32,
    uniform: Option<[f32; 2]>,
    normal: Option<[f32; 2]>,
}

pub fn neighbour_grid(args: GridArgs) -> Result<NeighbourGrid> {
    let wraps = match args.wrap.unwrap_or(Wrap::All(false)) {
        Wrap::All(wraps) => vec![wraps; args.cells.len()],
        Wrap::ByAxis(wraps) => wraps,
    };
    let grid = NeighbourGrid::new(args.cells, args.side).wrap(wraps).deterministic(args.deterministic);
    Ok(if let Some(origin) = args.origin { grid.origin(origin) } else { grid })
}

pub fn random(RandomArgs { seed, step, uniform, normal }: RandomArgs) -> Result<Random> {
    match (uniform, normal) {
        (None, None) => Ok(Random::bits(seed).step(step)),
        (Some([low, high]), None) => Ok(Random::uniform(seed, low, high).step(step)),
        (None, Some([mean, deviation])) => Ok(Random::normal(seed, mean, deviation).step(step)),
        (Some(_), Some(_)) => Err(Error::invalid("give `uniform` or `normal`, not both")),
    }
}
