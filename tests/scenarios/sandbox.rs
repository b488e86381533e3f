//! A temporary folder to run the binary in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Tensor `a`, and a sequence `main` that adds one to it.
pub const ADD_ONE: &str = concat!(
    "[tensors.a]\ndata = [1, 2, 3]\n[algorithms.add]\nbind = ['a']\nglsl = '''\n",
    include_str!("../../shaders/add_one.comp"),
    "'''\n[sequences.main]\nops = [{ dispatch = 'add' }]\n"
);

pub struct Sandbox(TempDir);

pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("tickgraph é ").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickgraph"));
        command.args(args).current_dir(self.0.path());
        command.env("TICKGRAPH_CACHE", cache());
        command
    }

    /// The binary, after a shell has run `limits`.
    pub fn limited(&self, limits: &str, args: &[&str]) -> Command {
        self.limited_program(limits, Path::new(env!("CARGO_BIN_EXE_tickgraph")), args)
    }

    pub fn limited_program(&self, limits: &str, program: &Path, args: &[&str]) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -c 0; {limits}; exec \"$0\" \"$@\"")]).arg(program).args(args);
        shell.env("TICKGRAPH_CACHE", cache()).current_dir(self.0.path());
        shell
    }

    pub fn tickgraph(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// Runs `scenario` as `s.toml`, under the validation layer.
    pub fn run_with(&self, scenario: &str, args: &[&str]) -> Output {
        self.write("s.toml", scenario).tickgraph(&[&["run", "s.toml", "--validate"], args].concat())
    }

    pub fn run(&self, scenario: &str) -> Output {
        self.run_with(scenario, &[])
    }

    pub fn check(&self, scenario: &str) -> Output {
        self.write("s.toml", scenario).tickgraph(&["check", "s.toml"])
    }
}

fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("scenario-cache")
}

pub fn run(scenario: &str) -> Output {
    Sandbox::new().run(scenario)
}

/// Checks that `scenario` is invalid, with each of `parts` in the message.
#[track_caller]
pub fn refused(scenario: &str, parts: &[&str]) {
    Sandbox::new().check(scenario).exits(2).says(parts);
}

pub fn tour(name: &str) -> String {
    format!("{ROOT}/scenarios/{name}.toml")
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.exits(0)
    }

    /// Standard error has each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        contains_all(&self.stderr, parts);
        self
    }

    /// Standard output has each of `parts`.
    #[track_caller]
    pub fn prints(self, parts: &[&str]) -> Self {
        contains_all(&self.stdout, parts);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
