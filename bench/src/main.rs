//! The scheduling and transfer benchmarks, beside hand-written Vulkan, wgpu and CUDA graphs.
//!
//! `tickgraph-bench [--processes N] [CASE...]` runs the cases whose names contain one of the words. The
//! `break-even` cases run only when named.

mod scheduling;

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use scheduling::contest::median;

fn main() -> Result<()> {
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let option: Vec<String> = words
        .drain(..if words.first().is_some_and(|word| word == "--processes") { words.len().min(2) } else { 0 })
        .collect();
    match option.get(1).map_or(Ok(3), |count| count.parse()).context("--processes takes a number")? {
        0 => scheduling::run(&words),
        processes => report(processes, &words),
    }
}

/// Times vary between processes more than within one, so each is a sample.
fn report(processes: usize, words: &[String]) -> Result<()> {
    let mut rows = Vec::<(String, String)>::new();
    let mut samples = BTreeMap::<(String, String), Vec<(f64, f64)>>::new();
    let cuda = scheduling::cuda::build(include_str!("../peers/scheduling.cu"), &[])?;
    for _ in 0..processes {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.args(["--processes", "0"]).args(words).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "a benchmark process failed");
        let mut lines = String::from_utf8(output.stdout)?;
        lines.extend(cuda.as_ref().map(|program| program.run(&[])).transpose()?);

        // The first contestant of a case is its yardstick.
        let mut yardsticks = BTreeMap::new();
        for line in lines.lines() {
            let [case, contestant, time] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            if contestant == "CUDA graph" && !yardsticks.contains_key(case) {
                continue;
            }
            let (row, time) = ((case.to_owned(), contestant.to_owned()), time.parse()?);
            let ratio = time / *yardsticks.entry(case).or_insert(time);
            if !rows.contains(&row) {
                rows.insert(
                    rows.iter().rposition(|known| known.0 == case).map_or(rows.len(), |last| last + 1),
                    row.clone(),
                );
            }
            samples.entry(row).or_default().push((time, ratio));
        }
    }

    println!("| Case | Contestant | µs | × the first | µs in each process |\n|---|---|--:|--:|---|");
    for row in rows {
        let (times, ratios): (Vec<_>, Vec<_>) = samples[&row].iter().copied().unzip();
        let each: Vec<_> = times.iter().map(|time| format!("{time:.1}")).collect();
        println!("| {} | {} | {:.1} | {:.3} | {} |", row.0, row.1, median(times), median(ratios), each.join(", "));
    }
    Ok(())
}
