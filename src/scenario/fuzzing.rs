//! The way in for the fuzz targets.

use std::path::Path;

use super::engine::{Engine, Setup};
use super::load::{Document, Job};
use super::problem::Result;
use super::report::plan;
use crate::Options;

/// Does what `tickgraph plan` does, for a scenario's first and last cases, and keeps its world between files.
pub struct Planner(Engine);

impl Planner {
    /// One with no device and no cache.
    pub fn new() -> Option<Self> {
        Engine::open_with(Setup::default(), Options::default().without_device().cache_dir(None)).ok().map(Self)
    }

    /// The last plan, or the first problem, as it would be shown.
    pub fn plan(&mut self, path: &Path) -> Result<String, String> {
        let document = Document::read(path).map_err(|problem| problem.render("", ""))?;
        self.plan_cases(&document).map_err(|problem| document.render(&problem))
    }

    fn plan_cases(&mut self, document: &Document) -> Result<String> {
        let template = document.template()?;
        let last = template.params.with(&[])?.labels().len() - 1;
        if last > 0 {
            Job::new(&template, &[], 0)?.check(&mut self.0)?;
        }
        Ok(plan::text(&Job::new(&template, &[], last)?.plan(&mut self.0)?))
    }
}
