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
    #[serde(default)]
    deterministic: bool,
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

impl GridArgs {
    pub fn operator(self) -> Result<NeighbourGrid> {
        let grid = NeighbourGrid::new(self.cells, self.side).deterministic(self.deterministic);
        Ok(if let Some(origin) = self.origin { grid.origin(origin) } else { grid })
    }
}

impl RandomArgs {
    pub fn operator(self) -> Result<Random> {
        let random = match (self.uniform, self.normal) {
            (None, None) => Random::bits(self.seed),
            (Some([low, high]), None) => Random::uniform(self.seed, low, high),
            (None, Some([mean, deviation])) => Random::normal(self.seed, mean, deviation),
            (Some(_), Some(_)) => return Err(Error::invalid("give `uniform` or `normal`, not both")),
        };
        Ok(random.step(self.step))
    }
}
