//! Plans as indented text.

use super::fusion::FusionSummary;
use super::outline::{Barrier, Row, outlines};
use super::step::PlannedStep;

/// What `tickgraph plan` prints by default.
pub fn text(steps: &[PlannedStep]) -> String {
    let mut page = Page::default();
    for (title, outline) in outlines(steps) {
        page.line(0, &title);
        page.levels(&outline.rows);
        if let Some(fusion) = &outline.fusion {
            page.fusion(fusion);
        }
    }
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, depth: usize, text: &str) {
        self.0 += &format!("{}{text}\n", "  ".repeat(depth));
    }

    fn levels(&mut self, rows: &[Row]) {
        let mut depth = 1;
        for row in rows {
            match row {
                Row::Level(index, level) => {
                    self.line(depth, &format!("level {index}: {}", level.labels.join(", ")));
                    for sentence in &level.batches {
                        self.line(depth + 1, sentence);
                    }
                }
                Row::Barrier(Barrier { tensor, earlier, later, is_between_rounds }) => {
                    let when = if *is_between_rounds { " between rounds" } else { "" };
                    self.line(
                        depth,
                        &format!("barrier on {tensor}{when}: {} waits for {}", later.label, earlier.label),
                    );
                }
                Row::Loop(title) => {
                    self.line(depth, &format!("{title}:"));
                    depth += 1;
                }
                Row::End => depth -= 1,
            }
        }
    }

    fn fusion(&mut self, fusion: &FusionSummary) {
        self.line(1, &format!("{}:", fusion.title));
        for group in &fusion.groups {
            self.line(2, &group.title);
            for note in &group.notes {
                self.line(3, note);
            }
        }
        for apart in &fusion.apart {
            self.line(2, &format!("not fused: {}", apart.pairs));
            self.line(3, &apart.reason);
        }
    }
}
