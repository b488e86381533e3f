//! `tickgraph check` and `tickgraph plan`, which need no device.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::{ParamArgs, PassArgs, for_each_case, print_to_stderr, report_problem};
use crate::scenario::{Document, Engine, Job, Result, Setup, Template, plan, print, printable};

#[derive(Args)]
pub struct Check {
    /// Scenario files
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    params: ParamArgs,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        // Fusion finds no mistakes, since what cannot be fused runs as it is.
        let mut engine = Engine::without_device(Setup { no_fusion: true, ..Setup::default() })?;
        let statuses = self.files.iter().map(|file| match Document::read(file) {
            Ok(document) => for_each_case(&document, &self.params, |template, case, label| {
                Job::new(template, &self.params.set, case)?.check(&mut engine)?;
                print(format_args!("ok {}\n", printable(&format!("{}{label}", file.display()))))
            }),
            Err(problem) => report_problem(None, &problem),
        });
        Ok(statuses.max().unwrap_or(0).into())
    }
}

#[derive(Args)]
pub struct Plan {
    /// A scenario file
    file: PathBuf,
    /// Print the algorithms at each level, and the fused groups, as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print a Graphviz graph
    #[arg(long, group = "form")]
    dot: bool,
    /// Print a Mermaid flowchart
    #[arg(long, group = "form")]
    mermaid: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    params: ParamArgs,
}

impl Plan {
    pub fn execute(self) -> Result<ExitCode> {
        let document = Document::read(&self.file)?;
        let status = for_each_case(&document, &self.params, |template, case, label| {
            if case == 1 {
                let hint = format!("that was the first case of the matrix; pick another, such as {label}, with --set");
                print_to_stderr(&hint);
            }
            if case == 0 { self.show(template) } else { Ok(()) }
        });
        Ok(status.into())
    }

    fn show(&self, template: &Template) -> Result<()> {
        let job = Job::new(template, &self.params.set, 0)?;
        let setup = job.setup(&self.passes.setup());
        let steps = job.plan(&mut Engine::without_device(setup)?)?;
        print(match (self.json, self.dot, self.mermaid) {
            (true, ..) => plan::json(&steps),
            (_, true, _) => plan::graphviz(&steps),
            (.., true) => plan::mermaid(&steps),
            _ => plan::text(&steps),
        })
    }
}
