//! `tickgraph check` and `tickgraph plan`, which need no device.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::{ParamArgs, PassArgs, for_each_case, print_to_stderr, report_problem};
use crate::harness::{check_all_used, scenario_files, without_dot};
use crate::scenario::{Document, Engine, Job, Problem, Result, Setting, Setup, Template, plan, print, printable};

#[derive(Args)]
pub struct Check {
    /// Scenario files, and folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    params: ParamArgs,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        // Fusion finds no mistakes, since what cannot be fused runs as it is.
        let mut engine = Engine::without_device(Setup { no_fusion: true, ..Setup::default() })?;
        let (folders, files): (Vec<_>, Vec<_>) = self.paths.iter().cloned().partition(|path| path.is_dir());
        let settings = self.params.settings()?;
        let mut status = 0;
        // Those of all the files so far.
        let mut parameters = Vec::new();
        for file in &files {
            status = status.max(Self::check(file, false, &settings, &mut parameters, &mut engine));
        }
        if !folders.is_empty() {
            for file in scenario_files(&folders)? {
                status = status.max(Self::check(without_dot(&file), true, &settings, &mut parameters, &mut engine));
            }
            check_all_used(&settings, &parameters)?;
        }
        Ok(status.into())
    }

    /// Gives the exit status. A file that `was_found` in a folder takes only the settings that it has parameters for.
    fn check(
        file: &Path,
        was_found: bool,
        settings: &[Setting],
        parameters: &mut Vec<String>,
        engine: &mut Engine,
    ) -> u8 {
        let document = match Document::read(file) {
            Ok(document) => document,
            Err(problem) => return report_problem(None, &problem),
        };
        let mut settings = settings.to_vec();
        if !settings.is_empty() {
            let own = document.template().map(|template| template.params.names()).unwrap_or_default();
            settings.retain(|setting| !was_found || own.contains(&setting.name));
            parameters.extend(own);
        }
        for_each_case(&document, &settings, |template, case, label| {
            // Some problems show no line, and so would not say which of the files has them.
            let locate = |problem: Problem| {
                let is_unplaced = was_found && problem.span.is_none();
                problem.note_if(is_unplaced, format_args!("in `{}`", file.display()))
            };
            Job::new(template, &settings, case).and_then(|job| job.check(engine)).map_err(locate)?;
            print(format_args!("ok {}\n", printable(&format!("{}{label}", file.display()))))
        })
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
        let settings = self.params.settings()?;
        let status = for_each_case(&document, &settings, |template, case, label| {
            if case == 1 {
                let hint = format!("that was the first case of the matrix; pick another, such as {label}, with --set");
                print_to_stderr(&hint);
            }
            if case == 0 { self.show(template, &settings) } else { Ok(()) }
        });
        Ok(status.into())
    }

    fn show(&self, template: &Template, settings: &[Setting]) -> Result<()> {
        let job = Job::new(template, settings, 0)?;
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
