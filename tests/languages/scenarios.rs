//! The languages in scenario files.

use crate::path;
use crate::sandbox::{Sandbox, refused};

#[test]
fn an_error_in_inline_source_is_shown_at_its_line_of_the_scenario() {
    let wgsl = "[algorithms.a]\nwgsl = '''\n// $5\n@compute @workgroup_size(1)\nfn main() { let a = oops; }\n'''";
    refused(wgsl, &["`a` does not compile", "5 | fn main() { let a = oops; }"]);
    let hlsl = "[algorithms.a]\nhlsl = '''\n// $5\n[numthreads(1, 1, 1)]\nvoid main() { oops; }\n'''";
    refused(hlsl, &["`a` does not compile", "5 | void main() { oops; }"]);
    refused("algorithms.a = { wgsl = '', hlsl = '' }", &["exactly one of"]);
}

#[test]
fn a_struct_tensor_takes_slang_members_in_either_spelling() {
    let sandbox = Sandbox::new();
    sandbox.write("values.spv", std::fs::read(path("values.spv")).unwrap());
    let turn = "turn[0][0],turn[0][1],turn[1][0],turn[1][1]\n1,2,3,5,4,6\n";
    sandbox.write("plain.csv", format!("masses[0],masses[1],{turn}"));
    sandbox.write("wrapped.csv", format!("masses.data[0],masses.data[1],{turn}"));
    for source in [
        "data = [{ masses = [1, 2], turn = [[3, 4], [5, 6]] }]",
        "data = [{ masses = { data = [1, 2] }, turn = [3, 4, 5, 6] }]",
        "file = 'plain.csv'",
        "file = 'wrapped.csv'",
    ] {
        let scenario = format!(
            "tensors.bodies = {{ dtype = 'struct', shape = [1], {source} }}
             tensors.result = {{ shape = [6] }}
             sequences.main.ops = [{{ dispatch = 'a' }}]
             steps = [{{ run = 'main' }}, {{ expect = 'result', values = [2, 0, 0, 0, 2, 5] }}]
             [algorithms.a]
             shader = 'values.spv'
             bind = [{{ weights = [1, 2], square = [0, 0, 0, 0], wide = [0, 0, 0, 0, 0, 0] }}, 'bodies', 'result']"
        );
        sandbox.run(&scenario).passes();
    }
}

#[test]
fn a_struct_tensor_takes_the_members_of_a_wgsl_struct() {
    let scenario = "tensors.state = { dtype = 'struct', data = [{ a = 2, b = 0 }] }
         sequences.main.ops = [{ dispatch = 'a' }]
         steps = [{ run = 'main' }, { expect = 'state', member = 'b', values = [6] }]
         [algorithms.a]
         bind = ['state']
         wgsl = '''struct State { a: f32, b: u32 }
                   @group(0) @binding(0) var<storage, read_write> state: State;
                   @compute @workgroup_size(1) fn main() { state.b = u32(state.a) * 3; }'''";
    Sandbox::new().run(scenario).passes();
}
