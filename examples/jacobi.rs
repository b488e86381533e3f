//! Solves Poisson's equation in one submit. The device stops when the residual is small enough.

use std::f32::consts::PI;

use tickgraph::{Algorithm, Manager, Op, Shader};

const N: u32 = 15;
const TOLERANCE: f32 = 0.01;
const MOST_ROUNDS: u32 = 400;

/// sin πx · sin πy at each inner point, which solves the equation for 2π² times itself.
fn bump() -> Vec<f32> {
    let wave = |index: u32| (PI * (index + 1) as f32 / (N + 1) as f32).sin();
    (0..N * N).map(|point| wave(point % N) * wave(point / N)).collect()
}

/// The solution, and the sweeps that it took.
fn solve(gpu: &Manager) -> tickgraph::Result<(Vec<f32>, u32)> {
    let load = gpu.tensor(&bump().iter().map(|value| 2.0 * PI * PI * value).collect::<Vec<_>>())?;
    let (current, next) = (gpu.zeros::<f32>(u64::from(N * N))?, gpu.zeros::<f32>(u64::from(N * N))?);
    let progress = gpu.zeros::<u32>(3)?;
    let entry = |name| {
        let shader = Shader::glsl(include_str!("../shaders/jacobi.comp")).entry_point(name);
        Algorithm::new(shader)
            .bind_all([&current, &next, &load])
            .bind(&progress)
            .constant("N", N)
            .push("tolerance", TOLERANCE)
    };
    let (sweep, judge) = (gpu.algorithm(entry("sweep"))?, gpu.algorithm(entry("judge").workgroups(1))?);

    let two_sweeps = Op::repeat(2, [Op::dispatch(&sweep), Op::swap(&current, &next)]);
    gpu.eval(Op::repeat_until(progress.view(0..1), MOST_ROUNDS, [two_sweeps, Op::dispatch(&judge)]))?;
    Ok((current.read()?, progress.read()?[1]))
}

fn main() -> tickgraph::Result {
    let (solution, sweeps) = solve(&Manager::new()?)?;
    let error = solution.iter().zip(bump()).map(|(found, exact)| (found - exact).abs()).fold(0.0, f32::max);
    println!("stopped after {sweeps} sweeps, within {error:.4} of the exact solution");
    Ok(())
}

/// The bump is an eigenvector of the method, so each sweep shrinks the residual by exactly cos πh.
#[test]
fn it_stops_when_theory_says_with_the_values_that_theory_gives() {
    use std::f64::consts::PI;
    let log = tickgraph::ValidationLog::default();
    let gpu = Manager::with_options(tickgraph::Options::default().validation(&log)).unwrap();
    let (solution, sweeps) = solve(&gpu).unwrap();

    let (h, first_residual) = (1.0 / f64::from(N + 1), 2.0 * PI * PI);
    let shrink = (PI * h).cos();
    // A round is judged by the residual that it starts with.
    let rounds = (0..).find(|round| first_residual * shrink.powi(2 * round) <= TOLERANCE.into()).unwrap() + 1;
    assert!(sweeps.abs_diff(2 * rounds as u32) <= 2 && sweeps < 2 * MOST_ROUNDS, "{sweeps} sweeps for {rounds} rounds");
    let height = first_residual * h * h / (4.0 * (1.0 - shrink)) * (1.0 - shrink.powi(sweeps as i32));
    assert!(
        solution.iter().zip(bump()).all(|(&found, bump)| (f64::from(found) - height * f64::from(bump)).abs() < 2e-5)
    );
    assert_eq!(gpu.stats().unwrap().submits, 3, "the solve, and two reads");
    assert_eq!(log.take(), Vec::<String>::new());
}

#[test]
fn the_sanitizer_finds_nothing() {
    let gpu = Manager::with_options(tickgraph::Options::default().sanitize(true).trap_nan(true)).unwrap();
    assert!(solve(&gpu).unwrap().1 < 2 * MOST_ROUNDS);
}
