//! The plans of a scenario's `run` steps: as text, as JSON, and as graphs.
//!
//! The engine has decided everything by now. This only names its operations as the scenario does, in text that is safe
//! to print.

use itertools::Itertools;
use serde_json::json;

use crate::scenario::console::printable;
use crate::{Plan, PlannedGroup, PlannedLevel, PlannedOp};

/// The plan of one `run` step.
pub struct PlannedStep {
    /// Such as `run a, b (line 12)`.
    title: String,
    plan: Plan,
    /// For each operation of each level, such as `scale (main[0])`.
    labels: Vec<Vec<String>>,
}

impl PlannedStep {
    /// `sequence_of` names an operation's sequence.
    pub fn new<'a>(title: String, plan: Plan, sequence_of: impl Fn(&PlannedOp) -> &'a str) -> Self {
        let label = |op: &PlannedOp| printable(&format!("{} ({}[{}])", op.name, sequence_of(op), op.index));
        let labels = plan.levels.iter().map(|level| level.ops.iter().map(label).collect()).collect();
        Self { title: printable(&title), plan, labels }
    }

    /// The barrier before a level: the tensor that it is for, and the positions of its operations in the level before
    /// and in this one.
    fn barrier(&self, index: usize) -> Option<(String, usize, usize)> {
        let before = &self.plan.levels[index.checked_sub(1)?];
        let level = &self.plan.levels[index];
        let barrier = level.barrier.as_ref()?;
        let position = |ops: &[PlannedOp], op| ops.iter().position(|other| other == op).unwrap_or(0);
        let reason = printable(barrier.tensor.as_deref().unwrap_or("any memory"));
        Some((reason, position(&before.ops, &barrier.earlier), position(&level.ops, &barrier.later)))
    }
}

/// What `tickgraph plan` prints by default.
pub fn text(steps: &[PlannedStep]) -> String {
    let mut text = String::new();
    for step in steps {
        text += &format!("{}\n", step.title);
        for (index, labels) in step.labels.iter().enumerate() {
            if let Some((reason, earlier, later)) = step.barrier(index) {
                let earlier = &step.labels[index - 1][earlier];
                text += &format!("  barrier on {reason}: {} waits for {earlier}\n", labels[later]);
            }
            text += &format!("  level {index}: {}\n", labels.join(", "));
            for PlannedGroup { ops, dispatches, unbatched, .. } in &step.plan.levels[index].groups {
                let outcome = match unbatched {
                    None => format!("batched into {dispatches}"),
                    Some(reason) => format!("not batched: {}", printable(reason)),
                };
                text += &format!("    {} and {} like it are {outcome}\n", labels[ops[0]], ops.len() - 1);
            }
        }
    }
    text
}

/// Levels with no dispatch are left out.
pub fn json(steps: &[PlannedStep]) -> String {
    let steps = steps.iter().map(|step| {
        let levels = step.plan.levels.iter().map(algorithms_of).filter(|algorithms| !algorithms.is_empty());
        json!({ "levels": levels.collect::<Vec<_>>() })
    });
    format!("{}\n", json!({ "steps": steps.collect::<Vec<_>>() }))
}

/// The algorithms that a level dispatches. The parts of one operator count once.
fn algorithms_of(level: &PlannedLevel) -> Vec<&str> {
    level.ops.iter().filter(|op| op.algorithm.is_some()).dedup().map(|op| op.name.as_str()).collect()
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
            for (index, labels) in step.labels.iter().enumerate() {
                text += &format!("    {}\n", open(&format!("s{number}_l{index}"), &quote(&format!("level {index}"))));
                for (position, op) in labels.iter().enumerate() {
                    text += &format!("      {}\n", node(&id(index, position), &quote(op)));
                }
                text += &format!("    {close}\n");
                if let Some((reason, earlier, later)) = step.barrier(index) {
                    text += &format!("    {}\n", edge(&id(index - 1, earlier), &id(index, later), &quote(&reason)));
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
