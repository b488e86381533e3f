//! A step of Circles from its definition, with no grid. The benchmark checks its contestants with this too.

use std::collections::HashMap;

const RADIUS: f64 = 2.0;
/// Vulkan allows a sine an error of 2⁻¹¹, which moves an agent by 0.05 times that.
const SINE_ERROR: f64 = 0.05 / 2048.0;

/// Where `agent` goes.
#[allow(clippy::approx_constant, reason = "the model is defined with 3.141")]
fn moved(agent: &[f32; 4], all: &[[f32; 4]]) -> [f64; 3] {
    let (mut pull, mut near) = ([0.0; 3], 0.0_f64);
    for other in all {
        if (other[0] - agent[0]).abs() > 2.0 * RADIUS as f32 {
            continue;
        }
        let towards = [0, 1, 2].map(|axis| f64::from(other[axis]) - f64::from(agent[axis]));
        let distance = towards.iter().map(|along| along * along).sum::<f64>().sqrt();
        if distance > 0.0 && distance < RADIUS {
            let strength = 0.05 * (-2.0 * 3.141 * distance / RADIUS).sin();
            pull = [0, 1, 2].map(|axis| pull[axis] + strength * towards[axis] / distance);
            near += 1.0;
        }
    }
    [0, 1, 2].map(|axis| f64::from(agent[axis]) + pull[axis] / near.max(1.0))
}

/// Checks that about `samples` of the agents `before` a step are where they should be `after` it, in any row.
pub fn check_step(before: &[f32], after: &[f32], samples: usize) -> Result<(), String> {
    let (before, after) = (before.as_chunks::<4>().0, after.as_chunks::<4>().0);
    let sampled = before.iter().step_by(before.len().div_ceil(samples).max(1));
    // Labels are random, so a few agents share one.
    let mut by_label: HashMap<_, _> = sampled.clone().map(|agent| (agent[3].to_bits(), Vec::new())).collect();
    for agent in after {
        if let Some(namesakes) = by_label.get_mut(&agent[3].to_bits()) {
            namesakes.push(agent);
        }
    }
    for agent in sampled {
        let (wanted, found) = (moved(agent, before), &by_label[&agent[3].to_bits()]);
        let is_near = |(&got, wanted): (&f32, f64)| {
            (f64::from(got) - wanted).abs() <= SINE_ERROR + f64::from(f32::EPSILON) * wanted.abs()
        };
        if !found.iter().any(|got| got.iter().zip(wanted).all(is_near)) {
            return Err(format!("the agent {agent:?} should go to {wanted:?}, but those with its label are {found:?}"));
        }
    }
    Ok(())
}
