//! The random generator, as an include, as an operator and on the CPU.

use tickgraph::Algorithm;
use tickgraph::ops::{Random, cpu};

use crate::run;
use crate::support::{fails_with, glsl, manager};

const SEED: u64 = 0x0123_4567_89ab_cdef;

/// Counter, key and result: the known answers for Philox4x32-10 that its authors publish with Random123.
const KNOWN: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ),
];

#[test]
fn the_include_and_the_cpu_give_the_published_answers() {
    let shader = glsl(
        "#include \"tickgraph/random.glsl\"
         layout(binding = 0) buffer Out { uvec4 result; };
         layout(push_constant) uniform In { uvec4 counter; uvec2 key; };
         void main() { result = philox4x32(counter, key); }",
    );
    let gpu = manager();
    let out = gpu.zeros::<u32>(4).unwrap();
    for (counter, key, result) in KNOWN {
        assert_eq!(cpu::philox4x32(counter, key), result);
        run(&gpu, Algorithm::new(shader.clone()).bind(&out).push("counter", counter).push("key", key)).unwrap();
        assert_eq!(out.read().unwrap(), result);
    }
}

#[test]
fn an_unknown_built_in_include_lists_the_known_ones() {
    let shader = glsl("#include \"tickgraph/rand.glsl\"\nvoid main() {}");
    fails_with(run(&manager(), Algorithm::new(shader).workgroups(1)), &["rand.glsl", "tickgraph/random.glsl"]);
}

#[test]
fn a_row_depends_on_the_seed_the_agent_and_the_step() {
    let bits = cpu::random::<u32>(&Random::bits(SEED).step(9), &[3, 6]).unwrap();
    let draws = [0, 1].map(|draw| cpu::philox4x32([2, 9, draw, 0], [0x89ab_cdef, 0x0123_4567]));
    assert_eq!(bits.data()[12..], draws.as_flattened()[..6]);
}

#[test]
fn the_operator_equals_the_cpu_at_any_shape() {
    let gpu = manager();
    for shape in [&[0][..], &[3, 0], &[1], &[257], &[100, 3], &[33, 4], &[7, 3, 3], &[1, 2000]] {
        let (words, floats) = (gpu.zeros::<u32>(shape).unwrap(), gpu.zeros::<f32>(shape).unwrap());
        let bits = Random::bits(SEED).step(3);
        run(&gpu, Algorithm::operator(bits).bind(&words)).unwrap();
        assert_eq!(words.read().unwrap(), cpu::random::<u32>(&bits, shape).unwrap().data());

        // Vulkan allows a sine an error of 2⁻¹¹, and a radius is below 6 deviations.
        for (operator, atol) in
            [(Random::uniform(SEED, -0.3, 7.1), 0.0), (Random::normal(SEED, 1.0, 0.5), 3.0 / 2048.0)]
        {
            run(&gpu, Algorithm::operator(operator).bind(&floats)).unwrap();
            let wanted = cpu::random::<f32>(&operator, shape).unwrap();
            for (got, wanted) in floats.read().unwrap().into_iter().zip(wanted.data()) {
                assert!((got - wanted).abs() <= atol, "{operator:?} gives {got}, not {wanted}");
            }
        }
    }
}

#[test]
fn the_step_and_the_live_count_can_be_tensors() {
    let gpu = manager();
    let (out, step, count) =
        (gpu.tensor(&[7_u32; 5]).unwrap(), gpu.tensor(&[40_u32]).unwrap(), gpu.tensor(&[3_u32]).unwrap());
    run(&gpu, Algorithm::operator(Random::bits(SEED).step(2)).bind_all([&out, &step, &count])).unwrap();
    let live = cpu::random::<u32>(&Random::bits(SEED).step(42), &[3]).unwrap();
    assert_eq!(out.read().unwrap(), [live.data(), &[7, 7]].concat());
}

#[test]
fn draws_have_the_moments_of_their_distributions() {
    let gpu = manager();
    let out = gpu.zeros::<f32>([25_000, 4]).unwrap();
    let (uniform, normal) = (Random::uniform(1, -1.0, 1.0), Random::normal(1, 0.0, 1.0));
    // The means of the powers from 1 to 8, whose later ones give the standard errors of the first four.
    let uniform_moments = [0.0, 1.0 / 3.0, 0.0, 0.2, 0.0, 1.0 / 7.0, 0.0, 1.0 / 9.0];
    for (operator, moments) in [(uniform, uniform_moments), (normal, [0.0, 1.0, 0.0, 3.0, 0.0, 15.0, 0.0, 105.0_f64])] {
        run(&gpu, Algorithm::operator(operator).bind(&out)).unwrap();
        let values = out.read().unwrap();
        for power in 1..=4 {
            let mean = values.iter().map(|&x| f64::from(x).powi(power as i32)).sum::<f64>() / 1e5;
            let error = ((moments[2 * power - 1] - moments[power - 1].powi(2)) / 1e5).sqrt();
            assert!((mean - moments[power - 1]).abs() < 4.0 * error, "power {power} of {operator:?} is {mean}");
        }
    }
}

#[test]
fn rounding_never_reaches_the_top_of_a_range() {
    let gpu = manager();
    let out = gpu.zeros::<f32>(100).unwrap();
    run(&gpu, Algorithm::operator(Random::uniform(1, 1.0, 1.0_f32.next_up())).bind(&out)).unwrap();
    assert_eq!(out.read().unwrap(), [1.0; 100]);
}

#[test]
fn misuse_is_refused_in_the_same_words_on_the_cpu() {
    let gpu = manager();
    let out = gpu.zeros::<f32>(2).unwrap();
    for (operator, complaint) in [
        (Random::bits(1), "needs u32 for `out`, not f32 [2]"),
        (Random::uniform(1, 2.0, 2.0), "not 2.0 to 2.0"),
        (Random::uniform(1, f32::MIN, f32::MAX), "finite, rising range"),
        (Random::normal(1, 0.0, -1.0), "not 0.0 and -1.0"),
    ] {
        fails_with(cpu::random::<f32>(&operator, &[2]), &[complaint]);
        fails_with(run(&gpu, Algorithm::operator(operator).bind(&out)), &[complaint]);
    }
    let fill = Algorithm::operator(Random::normal(1, 0.0, 1.0)).bind(&out);
    fails_with(run(&gpu, fill.bind_to("step", &out)), &["one u32 for `step`"]);
}
