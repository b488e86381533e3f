//! The plans of a scenario's `run` steps: as text, as JSON, and as graphs.
//!
//! The engine has decided everything by now. This only names its operations as the scenario does, in text that is safe
//! to print.

use serde_json::json;

use crate::scenario::console::printable;
use crate::{Plan, PlannedGroup, PlannedOp};

/// The plan of one `run` step.
pub struct PlannedStep {
    /// Such as `run a, b (line 12)`.
    title: String,
    levels: Vec<Level>,
}

struct Level {
    barrier: Option<Barrier>,
    /// Such as `scale (main[0])`.
    ops: Vec<String>,
    /// The names of the algorithms that are dispatched.
    algorithms: Vec<String>,
    /// Operations that share a pipeline, and whether they are batched.
    groups: Vec<PlannedGroup>,
}

struct Barrier {
    /// The tensor that it is for.
    reason: String,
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
                reason: printable(barrier.tensor.as_deref().unwrap_or("any memory")),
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

/// What `tickgraph plan` prints by default.
pub fn text(steps: &[PlannedStep]) -> String {
    let mut text = String::new();
    for step in steps {
        text += &format!("{}\n", step.title);
        for (index, level) in step.levels.iter().enumerate() {
            if let Some(Barrier { reason, earlier, later }) = &level.barrier {
                let earlier = &step.levels[index - 1].ops[*earlier];
                text += &format!("  barrier on {reason}: {} waits for {earlier}\n", level.ops[*later]);
            }
            text += &format!("  level {index}: {}\n", level.ops.join(", "));
            for PlannedGroup { ops, dispatches, unbatched, .. } in &level.groups {
                let outcome = match unbatched {
                    None => format!("batched into {dispatches}"),
                    Some(reason) => format!("not batched: {}", printable(reason)),
                };
                text += &format!("    {} and {} like it are {outcome}\n", level.ops[ops[0]], ops.len() - 1);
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
    /// Starts a box, from its id and label.
    open: fn(&str, &str) -> String,
    close: &'static str,
    node: fn(&str, &str) -> String,
    /// From the ids of its ends, and its label.
    edge: fn(&str, &str, &str) -> String,
}

impl Notation {
    /// A box for each step, with a box for each level in it, and an edge for each barrier.
    fn draw(&self, steps: &[PlannedStep]) -> String {
        let Self { quote, open, close, node, edge } = self;
        let mut text = String::new();
        for (number, step) in steps.iter().enumerate() {
            let id = |level: usize, op: usize| format!("s{number}_l{level}_op{op}");
            text += &format!("  {}\n", open(&format!("s{number}"), &quote(&step.title)));
            for (index, level) in step.levels.iter().enumerate() {
                text += &format!("    {}\n", open(&format!("s{number}_l{index}"), &quote(&format!("level {index}"))));
                for (position, op) in level.ops.iter().enumerate() {
                    text += &format!("      {}\n", node(&id(index, position), &quote(op)));
                }
                text += &format!("    {close}\n");
                if let Some(Barrier { reason, earlier, later }) = &level.barrier {
                    text += &format!("    {}\n", edge(&id(index - 1, *earlier), &id(index, *later), &quote(reason)));
                }
            }
            text += &format!("  {close}\n");
        }
        text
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
