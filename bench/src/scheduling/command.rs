//! A benchmark's command line, `[--processes N] [--no-cuda] [CASE...]`, and the table that it prints.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::contest::median;
use super::cuda;

/// Runs `cases` in several processes, each followed by the CUDA peer. With `--processes 0` it runs them in this one.
///
/// Both are given the words that choose the cases, and print a line of case, contestant and microseconds for each.
pub fn run(cases: fn(&[String]) -> Result<()>, cuda_source: &str, cuda_flags: &[&str]) -> Result<()> {
    let mut processes = 3;
    let mut with_cuda = true;
    let mut words = Vec::new();
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--processes" => {
                processes = args.next().and_then(|count| count.parse().ok()).context("--processes takes a number")?;
            }
            "--no-cuda" => with_cuda = false,
            option if option.starts_with("--") => bail!("the options are --processes N and --no-cuda, not {option}"),
            _ => words.push(arg),
        }
    }
    if processes == 0 {
        return cases(&words);
    }
    let peer = if with_cuda { cuda::build(cuda_source, cuda_flags)? } else { None };
    report(processes, &words, peer.as_ref())
}

/// Whether `words` choose the case of this name. With no words, they choose every case.
pub fn is_chosen(case: &str, words: &[String]) -> bool {
    words.is_empty() || words.iter().any(|word| case.contains(word.as_str()))
}

/// Times vary between processes more than within one, so each is a sample.
fn report(processes: usize, words: &[String], peer: Option<&cuda::Program>) -> Result<()> {
    let mut rows = Vec::<(String, String)>::new();
    let mut samples = BTreeMap::<(String, String), Vec<(f64, f64)>>::new();
    for _ in 0..processes {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.args(["--processes", "0"]).args(words).stderr(Stdio::inherit()).output()?;
        let mut lines = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "a benchmark process failed after printing:\n{lines}");
        if let Some(peer) = peer {
            let printed = peer.run(&words.iter().map(String::as_str).collect::<Vec<_>>());
            lines += &printed.with_context(|| format!("the times before CUDA's were:\n{lines}"))?;
        }

        // The first contestant of a case is its yardstick.
        let mut yardsticks = BTreeMap::new();
        for line in lines.lines() {
            let [case, contestant, time] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let row = (case.to_owned(), contestant.to_owned());
            let time = time.parse()?;
            let ratio = time / *yardsticks.entry(case).or_insert(time);
            if !rows.contains(&row) {
                let last_of_case = rows.iter().rposition(|known| known.0 == case);
                rows.insert(last_of_case.map_or(rows.len(), |last| last + 1), row.clone());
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
