//! The Circles model: agents that push their near neighbours away and pull their far ones closer.

use tickgraph::ops::{NeighbourGrid, Random};
use tickgraph::{Algorithm, AlgorithmHandle, Manager, Op, Result, Sequence, Shader, TensorHandle};

pub const RADIUS: f32 = 2.0;
/// The invocations in a workgroup, and those that move one agent.
const LOCAL: u64 = 128;
const TEAM: u64 = 2;

pub struct Circles {
    gpu: Manager,
    /// A row for each agent: x, y, z, and a random label that stays with it. Each step reorders the rows.
    pub agents: TensorHandle<f32>,
    /// How many agents the walks have met, as a low and a high word.
    met: TensorHandle<u32>,
    scatter: AlgorithmHandle,
    sort: AlgorithmHandle,
    advance: AlgorithmHandle,
    census: AlgorithmHandle,
}

impl Circles {
    /// `width`³ agents, spread evenly over a cube of that side.
    pub fn new(gpu: &Manager, width: u16, deterministic: bool) -> Result<Self> {
        let (count, side) = (u64::from(width).pow(3), f32::from(width));
        let (agents, met) = (gpu.zeros::<f32>([count, 4])?, gpu.zeros::<u32>(2)?);
        let scatter = gpu.algorithm(Algorithm::operator(Random::uniform(1, 0.0, side)).bind(&agents))?;

        let cells = NeighbourGrid::new([(side / RADIUS).ceil() as u32; 3], RADIUS).deterministic(deterministic);
        let mut sort = Algorithm::operator(cells).bind(&agents);
        let (grid, sorted) = (gpu.add_output::<u32>(&mut sort, "grid")?, gpu.add_output::<f32>(&mut sort, "sorted")?);

        let walk = |source: &str, output, team: u64| {
            let shader = Shader::glsl(source).define("RADIUS", format!("{RADIUS:?}"));
            let groups = (count * team).div_ceil(LOCAL) as u32;
            let rows = groups.div_ceil(65_535).max(1);
            let walk = Algorithm::new(shader.define("LOCAL", LOCAL).define("TEAM", team));
            gpu.algorithm(walk.bind_all([output, grid.id(), sorted.id()]).workgroups([groups.div_ceil(rows), rows]))
        };
        let advance = walk(include_str!("move.comp"), agents.id(), TEAM)?;
        let census = walk(include_str!("census.comp"), met.id(), 1)?;

        let circles = Self { gpu: gpu.clone(), agents, met, scatter, sort: gpu.algorithm(sort)?, advance, census };
        circles.restart().map(|()| circles)
    }

    /// Puts the agents back where they started.
    pub fn restart(&self) -> Result {
        self.gpu.eval(Op::dispatch(&self.scatter))
    }

    /// So many steps, to run in one submit.
    pub fn steps(&self, steps: u32) -> Sequence {
        (0..steps).fold(Sequence::new(), |sequence, _| sequence.dispatch(&self.sort).dispatch(&self.advance))
    }

    /// Takes `steps`, and gives the mean number of agents in the 27 cells around an agent, itself included.
    pub fn mean_crowd(&self, steps: u32) -> Result<f64> {
        self.met.write(&[0, 0])?;
        let step = self.gpu.sequence(self.steps(1).dispatch(&self.census))?;
        (0..steps).try_for_each(|_| step.eval())?;
        let met = self.met.read()?.iter().rfold(0, |total, &word| total << 32 | u64::from(word));
        Ok(met as f64 / (self.agents.shape()[0] as f64 * f64::from(steps)))
    }
}
