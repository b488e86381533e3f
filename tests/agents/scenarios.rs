//! The operators and includes from scenario files, and the reaction-diffusion scenario.

use tickgraph::ops::cpu::philox4x32;

use crate::sandbox::{Sandbox, refused, run, tour};

#[test]
fn a_scenario_builds_a_grid_and_walks_it() {
    run("
        tensors = { at.data = [[0.5, 0], [3.5, 0], [-0.5, 0], [1.5, 0]], grid = {}, order = {}, met.shape = [4] }
        sequences.main.ops = [{ dispatch = 'build' }, { dispatch = 'walk' }]
        steps = [{ run = 'main' }, { expect = 'order', values = [2, 0, 3, 1] }, { expect = 'met', values = [3, 1, 2, 2] }]
        [algorithms.build]
        op = 'neighbour_grid'
        args = { cells = [5, 1], side = 1, origin = [-1, 0], deterministic = true }
        bind = { positions = 'at', grid = 'grid', order = 'order' }
        [algorithms.walk]
        bind = ['met', 'at', 'grid']
        glsl = '''
        #version 450
        #include \"tickgraph/grid.glsl\"
        layout(binding = 0) buffer Met { float met[]; };
        layout(binding = 1) buffer At { vec2 at[]; };
        layout(binding = 2) buffer Grid { uint grid[]; };
        void main() { GRID_FOR_NEIGHBOURS(slot, grid, at[gl_WorkGroupID.x]) met[gl_WorkGroupID.x]++; }
        '''")
    .passes();
}

#[test]
fn a_scenario_draws_random_numbers() {
    let scenario = |dtype: &str, args: &str, check: &str| {
        format!(
            "tensors.out = {{ dtype = '{dtype}', shape = [1, 2] }}
             algorithms.fill = {{ op = 'random', bind = ['out'], args = {{ seed = 0, {args} }} }}
             sequences.main.ops = [{{ dispatch = 'fill' }}]
             steps = [{{ run = 'main' }}, {{ expect = 'out', {check} }}]"
        )
    };
    run(&scenario("u32", "step = 0", "values = [0x6627e8d5, 0xe169c58d]")).passes();
    run(&scenario("f32", "uniform = [0, 0x1000000]", "values = [0x6627e8, 0xe169c5]")).passes();
    run(&scenario("f32", "normal = [3, 0]", "fill = 3")).passes();
    refused(&scenario("f32", "uniform = [0, 1], normal = [0, 1]", "fill = 0"), &["not both"]);
}

const WIDTH: usize = 44;
const HEIGHT: usize = 30;

/// The scenario's `u` and `v` after `steps`.
fn gray_scott(steps: usize) -> Vec<[f64; 2]> {
    let is_seeded =
        |x, y| f64::from(philox4x32([(y / 6 * WIDTH + x / 6) as u32, 0, 0, 0], [1, 0])[0]) < 0.06 * 2_f64.powi(32);
    let places = || (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (x, y)));
    let start = places().map(|(x, y)| if is_seeded(x, y) { [0.5, 0.25] } else { [1.0, 0.0] }).collect();
    (0..steps).fold(start, |cells: Vec<_>, _| {
        let at = |x: usize, y: usize| cells[y % HEIGHT * WIDTH + x % WIDTH];
        let next = |(x, y)| {
            let ([u, v], kill) = (at(x, y), 0.0565 + 0.01 * x as f64 / WIDTH as f64);
            let around = [at(x + 1, y), at(x + WIDTH - 1, y), at(x, y + 1), at(x, y + HEIGHT - 1)];
            let [du, dv] = around.iter().fold([0.0; 2], |[du, dv], cell| [du + cell[0] - u, dv + cell[1] - v]);
            [u + 0.16 * du - u * v * v + 0.035 * (1.0 - u), v + 0.08 * dv + u * v * v - (0.035 + kill) * v]
        };
        places().map(next).collect()
    })
}

#[test]
fn reaction_diffusion_follows_the_cpu_and_writes_its_frames() {
    let (sandbox, wanted) = (Sandbox::new(), gray_scott(3 * 67));
    assert!(wanted.iter().any(|&[_, v]| v > 0.2), "the pattern has died out");
    sandbox.write(
        "wanted.bin",
        bytemuck::cast_slice(&wanted.as_flattened().iter().map(|&x| x as f32).collect::<Vec<_>>()),
    );
    let scenario = std::fs::read_to_string(tour("reaction_diffusion")).unwrap()
        + "[[steps]]\nexpect = 'cells'\nfile = 'wanted.bin'\natol = 1e-4\n"
        + "[[steps]]\nexpect = 'picture'\nfile = 'out/reaction-diffusion/002.png'\n";
    let [width, height] = [format!("width={WIDTH}"), format!("height={HEIGHT}")];
    sandbox
        .run_with(&scenario, &["--set", &width, "--set", &height, "--set", "frames=3", "--set", "ticks=67"])
        .passes();
    let [first, second] = [0, 1].map(|frame| sandbox.read(&format!("out/reaction-diffusion/00{frame}.png")));
    assert!(first != second, "the frames do not change");
}
