//! Circles, the benchmark model of FLAME GPU, on the neighbour grid.
//!
//!     cargo run --release --example circles [WIDTH]

mod model;

const STEPS: u32 = 200;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let width = std::env::args().nth(1).map_or(Ok(22), |width| width.parse())?;
    let circles = model::Circles::new(&tickgraph::Manager::new()?, width, false)?;
    let (agents, crowd) = (circles.agents.shape()[0], circles.mean_crowd(STEPS)?);
    println!("{agents} agents, {STEPS} steps: the 27 cells around an agent held {crowd:.2} agents on average");
    Ok(())
}
