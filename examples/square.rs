//! Squares three numbers through a `Manager`.

use tickgraph::{Algorithm, Manager, Op, Shader};

const SQUARE: &str = "
    #version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer Values { float values[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i < values.length()) values[i] *= values[i];
    }";

fn main() -> tickgraph::Result {
    let gpu = Manager::new()?;
    let values = gpu.tensor(&[1.0_f32, 2.0, 3.0])?;
    let square = gpu.algorithm(Algorithm::new(Shader::glsl(SQUARE)).bind(&values))?;
    gpu.eval(Op::dispatch(&square))?;
    println!("{:?}", values.read()?);
    Ok(())
}
