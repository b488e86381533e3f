//! A step of stable fluids: force, advect, 200 rounds of Jacobi for the pressure, project.

use anyhow::Result;
use tickgraph::{Algorithm, Manager, Op, Sequence, SequenceHandle, Shader, TensorHandle};

use crate::check_close;
use crate::contest::Contestant;

const DT: f32 = 0.5;
const BUOYANCY: f32 = 0.1;
const JACOBI_ROUNDS: u32 = 200;
/// The steps from rest after which the device is compared with the CPU.
const CHECKED_STEPS: usize = 2;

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
        let velocities: Vec<f32> = expected.u_x.iter().zip(&expected.u_y).flat_map(|(&x, &y)| [x, y]).collect();
        check_close("u", &u.read()?, &velocities, 1e-3)
    };
    Ok(Contestant::new("tickgraph", gpu.sequence(step)?, |step| Ok(step.eval()?), check))
}

/// The same fluid on the CPU.
#[derive(Clone)]
pub struct Grid {
    side: i32,
    dye: Vec<f32>,
    p: Vec<f32>,
    u_x: Vec<f32>,
    u_y: Vec<f32>,
}

impl Grid {
    pub fn expected(side: i32) -> Self {
        let zeros = vec![0.0; (side * side) as usize];
        let mut grid = Self { side, dye: zeros.clone(), p: zeros.clone(), u_x: zeros.clone(), u_y: zeros };
        for _ in 0..CHECKED_STEPS {
            grid.force();
            grid.advect();
            grid.project();
        }
        grid
    }

    fn force(&mut self) {
        let side = self.side as f32;
        let is_source = |x, y| (x as f32 - 0.5 * (side - 1.0)).hypot(y as f32 - 0.15 * side) < 0.08 * side;
        self.dye = self.each(|x, y| if is_source(x, y) { 1.0 } else { self.at(&self.dye, x, y) });
        self.u_y =
            self.each(|x, y| if y == 0 { 0.0 } else { self.u_y(x, y) + DT * BUOYANCY * self.at(&self.dye, x, y) });
    }

    fn advect(&mut self) {
        let velocity = |[x, y]: [f32; 2]| {
            [bilinear([x + 0.5, y], |x, y| self.u_x(x, y)), bilinear([x, y + 0.5], |x, y| self.u_y(x, y))]
        };
        let back = |x: f32, y: f32| {
            let [along_x, along_y] = velocity([x, y]);
            [x - DT * along_x, y - DT * along_y]
        };
        let dye = self.each(|x, y| bilinear(back(x as f32, y as f32), |x, y| self.at(&self.dye, x, y)));
        let u_x = self.each(|x, y| if x == 0 { 0.0 } else { velocity(back(x as f32 - 0.5, y as f32))[0] });
        self.u_y = self.each(|x, y| if y == 0 { 0.0 } else { velocity(back(x as f32, y as f32 - 0.5))[1] });
        self.u_x = u_x;
        self.dye = dye;
    }

    fn project(&mut self) {
        let div = self.each(|x, y| self.u_x(x + 1, y) - self.u_x(x, y) + self.u_y(x, y + 1) - self.u_y(x, y));
        for _ in 0..JACOBI_ROUNDS {
            let p = |x, y| self.at(&self.p, x, y);
            let around = |x, y| p(x - 1, y) + p(x + 1, y) + p(x, y - 1) + p(x, y + 1);
            self.p = self.each(|x, y| mix(p(x, y), 0.25 * (around(x, y) - self.at(&div, x, y)), 0.9));
        }
        self.u_x = self.each(|x, y| self.u_x(x, y) - (self.at(&self.p, x, y) - self.at(&self.p, x - 1, y)));
        self.u_y = self.each(|x, y| self.u_y(x, y) - (self.at(&self.p, x, y) - self.at(&self.p, x, y - 1)));
    }

    fn each(&self, value: impl Fn(i32, i32) -> f32) -> Vec<f32> {
        let mut field = Vec::with_capacity(self.p.len());
        for y in 0..self.side {
            field.extend((0..self.side).map(|x| value(x, y)));
        }
        field
    }

    fn at(&self, field: &[f32], x: i32, y: i32) -> f32 {
        field[(y.clamp(0, self.side - 1) * self.side + x.clamp(0, self.side - 1)) as usize]
    }

    fn u_x(&self, x: i32, y: i32) -> f32 {
        if x >= self.side { 0.0 } else { self.at(&self.u_x, x, y) }
    }

    fn u_y(&self, x: i32, y: i32) -> f32 {
        if y >= self.side { 0.0 } else { self.at(&self.u_y, x, y) }
    }
}

fn mix(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}

fn bilinear([x, y]: [f32; 2], value: impl Fn(i32, i32) -> f32) -> f32 {
    let [left, low] = [x.floor() as i32, y.floor() as i32];
    let along_row = |row| mix(value(left, row), value(left + 1, row), x - x.floor());
    mix(along_row(low), along_row(low + 1), y - y.floor())
}
