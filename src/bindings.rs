//! What the Python package needs of this crate beyond its public interface. None of it is promised.

use std::path::Path;

use serde::de::{Deserializer, Error};

pub use crate::cli::{command_line_with, device_as_json};
pub use crate::harness::process::set_worker_command;
pub use crate::manager::untyped::{UntypedTensor, close, eval_ticks, reflect};
pub use crate::scenario::{Cause, FinalValues};

use crate::Algorithm;
use crate::harness::{Case, Conditions, DEFAULT_TIMEOUT, Pool, discover};
use crate::ops::table::operators;
use crate::scenario::tune::saved_settings;
use crate::scenario::{Document, Engine, Job, Problem, RunContext, Setting, Setup, Validation};

/// How a scenario's device is opened.
pub struct ScenarioOptions {
    /// An index, or part of a name.
    pub device: Option<String>,
    /// `None` validates if the layer is installed.
    pub validation: Option<bool>,
    /// As `--sanitize`.
    pub sanitize: bool,
    /// As `--trap-nan`.
    pub trap_nan: bool,
}

impl From<ScenarioOptions> for Setup {
    fn from(ScenarioOptions { device, validation, sanitize, trap_nan }: ScenarioOptions) -> Self {
        let validation = match validation {
            None => Validation::IfInstalled,
            Some(true) => Validation::On,
            Some(false) => Validation::Off,
        };
        Self { device, validation, sanitize, trap_nan, ..Self::default() }
    }
}

/// One case of a scenario file, as a test.
pub struct TestCase(Case);

impl TestCase {
    /// The cases of one file. A file that is invalid has one, which fails.
    pub fn of_file(path: &Path) -> Result<Vec<Self>, String> {
        let cases = discover(&[path.to_owned()], &[]).map_err(|problem| problem.one_line())?;
        Ok(cases.into_iter().map(Self).collect())
    }

    /// The file's path, and then the case's parameters.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

/// The worker processes of `tickgraph test`.
pub struct TestPool(Pool);

impl TestPool {
    /// It starts no worker yet.
    pub fn new(options: ScenarioOptions, paranoid: bool, bless: bool) -> Self {
        Self(Pool::new(Conditions { setup: options.into(), paranoid, bless, timeout: DEFAULT_TIMEOUT }))
    }

    /// The outcome's name in the JSON report, a line about it, the details, what the case printed, and any warning.
    pub fn run(&self, case: &TestCase) -> (String, String, String, String, Option<String>) {
        let verdict = self.0.run(&case.0);
        let warning = verdict.layer_warning().map(str::to_owned);
        (verdict.outcome.to_string(), verdict.message, verdict.details, verdict.output, warning)
    }
}

/// Refuses a name that is no feature or extension.
pub fn check_feature(name: &str) -> Result<(), String> {
    crate::scenario::check_feature(name).map_err(|problem| problem.one_line())
}

/// The algorithm of the built-in operator that scenarios call `name`, with their `args`.
pub fn operator<'de, D: Deserializer<'de>>(name: &str, args: D) -> Result<Algorithm, D::Error> {
    let operators = operators::<D>();
    match operators.iter().find(|(known, _)| *known == name) {
        Some((_, build)) => build(args),
        None => Err(Error::custom(Problem::unknown("operator", name, operators.iter().map(|row| row.0)).one_line())),
    }
}

/// The parameters that `--tuned` and `--point` set, with each value as TOML.
pub fn tuned_params(path: &Path, point: Option<usize>) -> Result<Vec<(String, String)>, String> {
    let settings = saved_settings(path, point).map_err(|problem| problem.one_line())?;
    Ok(settings.into_iter().map(|Setting { name, value }| (name, value)).collect())
}

/// Runs one case of a scenario in this process, and gives its tensors. `case` may be left out if there is only one.
///
/// `params` has each value as TOML. A failure comes with the text that the command line would print.
pub fn run_scenario(
    path: &Path,
    params: Vec<(String, String)>,
    case: Option<usize>,
    options: ScenarioOptions,
) -> Result<Vec<FinalValues>, (Cause, String)> {
    let document = Document::read(path).map_err(|problem| (problem.cause, problem.render("", "")))?;
    let settings: Vec<_> = params.into_iter().map(|(name, value)| Setting { name, value }).collect();
    run_case(&document, &settings, case, &options.into()).map_err(|problem| (problem.cause, document.render(&problem)))
}

fn run_case(
    document: &Document,
    settings: &[Setting],
    case: Option<usize>,
    setup: &Setup,
) -> Result<Vec<FinalValues>, Problem> {
    let template = document.template()?;
    let names = template.params.names();
    if let Some(unknown) = settings.iter().find(|setting| !names.contains(&setting.name)) {
        return Err(Problem::unknown("parameter", &unknown.name, &names));
    }
    let cases = template.params.with(settings)?.labels().len();
    let case = match case {
        None if cases == 1 => 0,
        Some(case) if case < cases => case,
        None => return Err(Problem::invalid(format!("the matrix has {cases} cases; set its parameters, or `case`"))),
        Some(case) => return Err(Problem::invalid(format!("`case` is {case}, but the matrix has {cases} cases"))),
    };
    let job = Job::new(&template, settings, case)?;
    let mut engine = Engine::open(job.setup(setup)).map_err(|problem| job.locate(problem))?;
    let mut context = RunContext { resumes: true, final_values: Some(Vec::new()), ..RunContext::default() };
    let outcome = job.run(&mut engine, &mut context);
    outcome.and(engine.close())?;
    Ok(context.final_values.unwrap_or_default())
}
