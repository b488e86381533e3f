//! Operands that do not fit.

use tickgraph::ops::{Append, Compact, Reduce, Scan, Sort, cpu};
use tickgraph::{Algorithm, Id, Operator};

use crate::data::{device, list, run};
use crate::support::fails_with;

fn call<const N: usize>(operator: impl Operator, operands: [Id; N]) -> Algorithm {
    Algorithm::operator(operator).bind_all(operands)
}

#[test]
fn each_refusal_names_the_operand_and_what_it_needs() {
    let gpu = device();
    let words = [4, 4, 3, 1, 1].map(|len| gpu.zeros::<u32>(len).unwrap());
    let [four, other_four, three, one, other_one] = words.each_ref().map(|tensor| tensor.id());
    let held = (gpu.zeros::<u16>(4).unwrap(), gpu.zeros::<f32>(4).unwrap(), gpu.zeros::<u32>([2, 2]).unwrap());
    let (shorts, floats, square) = (held.0.id(), held.1.id(), held.2.id());

    for (algorithm, complaint) in [
        (call(Reduce::sum(), [shorts, one]), "numbers of 32 or 64 bits for `x`, not u16 [4]"),
        (call(Reduce::min(), [four, three]), "gives u32 [1] for `out`"),
        (call(Reduce::max(), [four, one, three]), "one u32 for `count`, not u32 [3]"),
        (call(Scan::exclusive(), [four, floats]), "gives u32 [4] for `out`"),
        (call(Scan::exclusive(), [one, other_one, other_one]), "`out` where it overlaps `count`"),
        (call(Sort::new(), [four, three]), "4 rows, one for each key, for `values`"),
        (call(Sort::new(), [four, shorts]), "rows of a multiple of 4 bytes for `values`"),
        (call(Sort::new(), [four, four]), "`keys` where it overlaps `values`"),
        (call(Sort::new(), [square]), "u32 [N] for `keys`"),
        (call(Sort::new().key_bits(33), [four]), "`key_bits` of 33, but u32 keys have 32"),
        (call(Sort::new().key_bits(8), [floats]), "u32 or u64"),
        (call(Compact, [four]), "a tensor bound to `keep`"),
        (call(Compact, [four, floats, other_four, one]), "u32 or i32 [4] for `keep`"),
        (call(Compact, [four, other_four, four]), "a tensor bound to `new_count`"),
        (call(Append, [square, four, one, one]), "rows like those of `x`"),
        (call(Append, [three, four, other_four, one]), "one u32 for `pool_count`"),
        (call(Append, [three, four, one, one]).bind_to("dropped", one), "overlaps `dropped`"),
    ] {
        fails_with(run(&gpu, algorithm), &[complaint]);
    }
}

#[test]
fn the_cpu_refuses_in_the_same_words() {
    fails_with(cpu::scan(&Scan::inclusive(), &list(&[1_u8])), &["`scan`", "numbers of 32 or 64 bits"]);
    fails_with(cpu::reduce(&Reduce::sum(), &list(&[[1_u32; 2]])), &["`sum`", "needs numbers"]);
    fails_with(cpu::sort(&Sort::new(), &list(&[1, 2]), &list(&[1])), &["2 rows, one for each key"]);
    fails_with(cpu::compact(&list(&[1, 2]), &list(&[1])), &["u32 or i32 [2] for `keep`"]);
}
