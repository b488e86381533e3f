//! Plans as graphs, for Graphviz and for Mermaid.
//!
//! Steps, loops and levels are boxes, and a barrier is an arrow. A fused group is a node of its own, tied to its members
//! by dashed lines, since boxes cannot overlap and a group may take only part of a level or of a loop.

use std::collections::HashMap;

use super::fusion::FusionSummary;
use super::outline::{Barrier, Row, outlines};
use super::step::PlannedStep;

/// How a graph language spells things. Users' names go only into labels, and through `quote`.
struct Notation {
    quote: fn(&str) -> String,
    /// Starts a box, from its id and label.
    open: fn(&str, &str) -> String,
    close: &'static str,
    node: fn(&str, &str) -> String,
    /// From the ids of its ends, and its label.
    arrow: fn(&str, &str, &str) -> String,
    /// From the ids of its ends.
    dashed: fn(&str, &str) -> String,
}

/// What `tickgraph plan --dot` prints.
pub fn graphviz(steps: &[PlannedStep]) -> String {
    let notation = Notation {
        quote: |text| format!("\"{}\"", text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"")),
        open: |id, label| format!("subgraph cluster_{id} {{ label={label};"),
        close: "}",
        node: |id, label| format!("{id} [label={label}];"),
        arrow: |from, to, label| format!("{from} -> {to} [label={label}];"),
        dashed: |from, to| format!("{from} -> {to} [style=dashed, dir=none];"),
    };
    format!("digraph plan {{\n  node [shape=box];\n{}}}\n", draw(&notation, steps))
}

/// What `tickgraph plan --mermaid` prints.
pub fn mermaid(steps: &[PlannedStep]) -> String {
    let notation = Notation {
        // Mermaid reads HTML, Markdown and directives even between quotes.
        quote: |text| {
            let is_plain = |c: char| c.is_alphanumeric() || " (),[]×".contains(c);
            let escaped = text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) });
            format!("\"{}\"", escaped.collect::<String>())
        },
        open: |id, label| format!("subgraph {id} [{label}]"),
        close: "end",
        node: |id, label| format!("{id}[{label}]"),
        arrow: |from, to, label| format!("{from} -->|{label}| {to}"),
        dashed: |from, to| format!("{from} -.- {to}"),
    };
    format!("flowchart TB\n{}", draw(&notation, steps))
}

fn draw(notation: &Notation, steps: &[PlannedStep]) -> String {
    let mut text = String::new();
    for (number, (title, outline)) in outlines(steps).iter().enumerate() {
        let id = format!("s{number}");
        let mut drawing = Drawing { notation, id: &id, text, depth: 1, edges: Vec::new(), nodes: HashMap::new() };
        drawing.open(&id, title);
        drawing.levels(&outline.rows);
        if let Some(fusion) = outline.fusion.as_ref().filter(|fusion| !fusion.groups.is_empty()) {
            drawing.fusion(fusion);
        }
        for edge in std::mem::take(&mut drawing.edges) {
            drawing.line(&edge);
        }
        drawing.close();
        text = drawing.text;
    }
    text
}

/// The box of one step, as it is being drawn.
struct Drawing<'a> {
    notation: &'a Notation,
    id: &'a str,
    text: String,
    depth: usize,
    /// They come last, since an edge that is written in a box draws both its ends into that box.
    edges: Vec<String>,
    /// The ids of the operations with each label.
    nodes: HashMap<&'a str, Vec<String>>,
}

impl<'a> Drawing<'a> {
    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.depth));
    }

    fn open(&mut self, id: &str, label: &str) {
        self.line(&(self.notation.open)(id, &(self.notation.quote)(label)));
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line(self.notation.close);
    }

    fn node(&mut self, id: &str, label: &str) {
        self.line(&(self.notation.node)(id, &(self.notation.quote)(label)));
    }

    fn op_id(&self, level: usize, position: usize) -> String {
        format!("{}_l{level}_op{position}", self.id)
    }

    fn levels(&mut self, rows: &'a [Row]) {
        for (number, row) in rows.iter().enumerate() {
            match row {
                Row::Level(index, level) => {
                    self.open(&format!("{}_l{index}", self.id), &format!("level {index}"));
                    for (position, label) in level.labels.iter().enumerate() {
                        let id = self.op_id(*index, position);
                        self.node(&id, label);
                        self.nodes.entry(label).or_default().push(id);
                    }
                    self.close();
                }
                Row::Barrier(Barrier { tensor, earlier, later, is_between_rounds }) => {
                    let [from, to] = [earlier, later].map(|op| self.op_id(op.level, op.position));
                    let label = if *is_between_rounds { &format!("{tensor}, between rounds") } else { tensor };
                    self.edges.push((self.notation.arrow)(&from, &to, &(self.notation.quote)(label)));
                }
                Row::Loop(title) => self.open(&format!("{}_loop{number}", self.id), title),
                Row::End => self.close(),
            }
        }
    }

    fn fusion(&mut self, fusion: &FusionSummary) {
        self.open(&format!("{}_fusion", self.id), &fusion.title);
        for (number, group) in fusion.groups.iter().enumerate() {
            let id = format!("{}_group{number}", self.id);
            let notes: String = group.notes.iter().map(|note| format!("; {note}")).collect();
            self.node(&id, &format!("{}{notes}", group.title));
            for member in group.labels.iter().filter_map(|label| self.nodes.get(label.as_str())).flatten() {
                self.edges.push((self.notation.dashed)(member, &id));
            }
        }
        self.close();
    }
}
