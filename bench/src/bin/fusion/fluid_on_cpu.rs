//! Stable fluids on the CPU: the reference for this benchmark, and for the test of `scenarios/fluid.toml`.

pub const DT: f32 = 0.5;
pub const BUOYANCY: f32 = 0.1;
pub const JACOBI_ROUNDS: u32 = 200;

/// The fields of a square grid.
#[derive(Clone)]
pub struct Grid {
    pub side: i32,
    pub dye: Vec<f32>,
    pub p: Vec<f32>,
    u_x: Vec<f32>,
    u_y: Vec<f32>,
}

impl Grid {
    /// The fluid that many steps after it was at rest.
    pub fn after(side: i32, steps: usize) -> Self {
        let zeros = vec![0.0; (side * side) as usize];
        let mut grid = Self { side, dye: zeros.clone(), p: zeros.clone(), u_x: zeros.clone(), u_y: zeros };
        for _ in 0..steps {
            grid.force();
            grid.advect();
            grid.project();
        }
        grid
    }

    /// Both components for each cell, as the device holds them.
    pub fn velocities(&self) -> Vec<f32> {
        self.u_x.iter().zip(&self.u_y).flat_map(|(&x, &y)| [x, y]).collect()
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
