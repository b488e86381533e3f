//! A step of stable fluids: force, advect, 200 rounds of Jacobi for the pressure, project.

use anyhow::Result;
use tickgraph::{Algorithm, Manager, Op, Sequence, SequenceHandle, Shader, TensorHandle};

use crate::check_close;
use crate::contest::Contestant;
use crate::fluid_on_cpu::{BUOYANCY, DT, Grid, JACOBI_ROUNDS};

/// The steps from rest after which the device is compared with the CPU.
pub const CHECKED_STEPS: usize = 2;

pub fn contestant(gpu: &Manager, expected: Grid) -> Result<Contestant> {
    let side = expected.side as u64;
    let scalars = || gpu.zeros::<f32>([side, side]);
    let [dye, dye_next, p, p_next, div] = [scalars()?, scalars()?, scalars()?, scalars()?, scalars()?];
    let [u, u_next] = [gpu.zeros::<f32>([side, side, 2])?, gpu.zeros([side, side, 2])?];

    let shader = Shader::glsl(include_str!("../../../shaders/fluid.comp")).define("N", side);
    let stage = |entry_point: &str, bound: &[(&'static str, &TensorHandle<f32>)]| {
        let algorithm = Algorithm::new(shader.clone().entry_point(entry_point));
        bound.iter().fold(algorithm, |algorithm, &(name, tensor)| algorithm.bind_to(name, tensor))
    };
    let with_knobs = |algorithm: Algorithm| gpu.algorithm(algorithm.push("dt", DT).push("buoyancy", BUOYANCY));
    let force = with_knobs(stage("force", &[("dye", &dye), ("u", &u)]))?;
    let advect =
        with_knobs(stage("advect", &[("dye", &dye), ("u", &u), ("dye_next", &dye_next), ("u_next", &u_next)]))?;
    let divergence = gpu.algorithm(stage("divergence", &[("div", &div), ("u", &u)]))?;
    let jacobi = gpu.algorithm(stage("jacobi", &[("div", &div), ("p", &p), ("p_next", &p_next)]))?;
    let project = gpu.algorithm(stage("project", &[("p", &p), ("u", &u)]))?;
    let step = Sequence::new()
        .dispatch(&force)
        .dispatch(&advect)
        .swap(&u, &u_next)
        .swap(&dye, &dye_next)
        .dispatch(&divergence)
        .then(Op::repeat(JACOBI_ROUNDS, [Op::dispatch(&jacobi), Op::swap(&p, &p_next)]))
        .dispatch(&project);

    let rest = gpu.sequence(Sequence::new().fill(&dye, 0.0_f32).fill(&u, 0.0_f32).fill(&p, 0.0_f32))?;
    let check = move |step: &mut SequenceHandle, _| {
        rest.eval()?;
        for _ in 0..CHECKED_STEPS {
            step.eval()?;
        }
        check_close("dye", &dye.read()?, &expected.dye, 1e-3)?;
        check_close("p", &p.read()?, &expected.p, 1e-3)?;
        check_close("u", &u.read()?, &expected.velocities(), 1e-3)
    };
    Ok(Contestant::new("tickgraph", gpu.sequence(step)?, |step| Ok(step.eval()?), check))
}
