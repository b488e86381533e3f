//! The plans of a scenario's `run` steps: as text, as JSON, and as graphs.

use serde_json::json;

use crate::scenario::console::printable;
use crate::{Plan, PlannedGroup, PlannedOp};

pub struct PlannedStep {
    /// Such as `run a, b (line 12)`.
    title: String,
    levels: Vec<Level>,
}

struct Level {
    barrier: Option<Barrier>,
    /// Such as `scale (main[0])`.
    ops: Vec<String>,
    algorithms: Vec<String>,
    groups: Vec<PlannedGroup>,
}

struct Barrier {
    tensor: Option<String>,
    /// Positions in the level before, and in this one.
    earlier: usize,
    later: usize,
}

impl PlannedStep {
    /// `sequence_of` names an operation's sequence.
    pub fn new<'a>(title: String, plan: &Plan, sequence_of: impl Fn(&PlannedOp) -> &'a str) -> Self {
        let levels = plan.levels.iter().enumerate().map(|(index, level)| {
            let position = |ops: &[PlannedOp], op| ops.iter().position(|other| other == op).unwrap_or(0);
            let barrier = level.barrier.as_ref().filter(|_| index > 0).map(|barrier| Barrier {
                tensor: barrier.tensor.as_deref().map(printable),
                earlier: position(&plan.levels[index - 1].ops, &barrier.earlier),
                later: position(&level.ops, &barrier.later),
            });
            let ops = level.ops.iter().map(|op| printable(&format!("{} ({}[{}])", op.name, sequence_of(op), op.index)));
            // The parts of one operator count once in a level.
            let mut dispatches: Vec<_> = level.ops.iter().filter(|op| op.algorithm.is_some()).collect();
            dispatches.dedup();
            let algorithms = dispatches.iter().map(|op| op.name.clone()).collect();
            Level { barrier, ops: ops.collect(), algorithms, groups: level.groups.clone() }
        });
        Self { title: printable(&title), levels: levels.collect() }
    }
}

impl Barrier {
    fn reason(&self) -> &str {
        self.tensor.as_deref().unwrap_or("any memory")
    }
}

pub fn text(steps: &[PlannedStep]) -> String {
    let mut text = String::new();
    for step in steps {
        text += &format!("{}\n", step.title);
        for (index, level) in step.levels.iter().enumerate() {
            if let Some(barrier) = &level.barrier {
                let (earlier, later) = (&step.levels[index - 1].ops[barrier.earlier], &level.ops[barrier.later]);
                text += &format!("  barrier on {}: {later} waits for {earlier}\n", barrier.reason());
            }
            text += &format!("  level {index}: {}\n", level.ops.join(", "));
            for PlannedGroup { ops, dispatches, unbatched, .. } in &level.groups {
                let (first, others) = (&level.ops[ops[0]], ops.len() - 1);
                text += &match unbatched {
                    None => format!("    {first} and {others} like it are batched into {dispatches}\n"),
                    Some(reason) => {
                        format!("    {first} and {others} like it are not batched: {}\n", printable(reason))
                    }
                };
            }
        }
    }
    text
}

/// Levels with no dispatch are left out.
pub fn json(steps: &[PlannedStep]) -> String {
    let steps = steps.iter().map(|step| {
        let levels = step.levels.iter().map(|level| &level.algorithms).filter(|algorithms| !algorithms.is_empty());
        json!({ "levels": levels.collect::<Vec<_>>() })
    });
    format!("{}\n", json!({ "steps": steps.collect::<Vec<_>>() }))
}

/// How a graph language spells things. Users' names go only into labels, and through `quote`.
struct Notation {
    quote: fn(&str) -> String,
    open: fn(&str, &str) -> String,
    close: &'static str,
    node: fn(&str, &str) -> String,
    edge: fn(&str, &str, &str) -> String,
}

impl Notation {
    fn draw(&self, steps: &[PlannedStep]) -> String {
        let Self { quote, open, close, node, edge } = self;
        let mut lines = Vec::new();
        for (s, step) in steps.iter().enumerate() {
            let id = |level: usize, op: usize| format!("s{s}_l{level}_op{op}");
            lines.push(format!("  {}", open(&format!("s{s}"), &quote(&step.title))));
            for (l, level) in step.levels.iter().enumerate() {
                lines.push(format!("    {}", open(&format!("s{s}_l{l}"), &quote(&format!("level {l}")))));
                lines.extend(
                    level.ops.iter().enumerate().map(|(o, op)| format!("      {}", node(&id(l, o), &quote(op)))),
                );
                lines.push(format!("    {close}"));
                let barriers = level.barrier.iter();
                lines.extend(
                    barriers
                        .map(|b| format!("    {}", edge(&id(l - 1, b.earlier), &id(l, b.later), &quote(b.reason())))),
                );
            }
            lines.push(format!("  {close}"));
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

pub fn graphviz(steps: &[PlannedStep]) -> String {
    let notation = Notation {
        quote: |text| format!("\"{}\"", text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"")),
        open: |id, label| format!("subgraph cluster_{id} {{ label={label};"),
        close: "}",
        node: |id, label| format!("{id} [label={label}];"),
        edge: |from, to, label| format!("{from} -> {to} [label={label}];"),
    };
    format!("digraph plan {{\n  node [shape=box];\n{}}}\n", notation.draw(steps))
}

pub fn mermaid(steps: &[PlannedStep]) -> String {
    let notation = Notation {
        // Mermaid reads HTML, Markdown and directives even between quotes.
        quote: |text| {
            let is_plain = |c: char| c.is_alphanumeric() || " (),[]".contains(c);
            let escaped = text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) });
            format!("\"{}\"", escaped.collect::<String>())
        },
        open: |id, label| format!("subgraph {id} [{label}]"),
        close: "end",
        node: |id, label| format!("{id}[{label}]"),
        edge: |from, to, label| format!("{from} -->|{label}| {to}"),
    };
    format!("flowchart TB\n{}", notation.draw(steps))
}
