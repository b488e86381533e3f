//! Reads saved files back with VTK and Pillow, which `scripts/test` installs.

use std::process::Command;

use serde_json::Value;

use crate::sandbox::*;

pub const MISSING: &str = "VTK and Pillow are not installed";

pub struct Readers(std::ffi::OsString);

impl Readers {
    pub fn find() -> Option<Self> {
        std::env::var_os("TICKGRAPH_TEST_PYTHON").map(Self)
    }

    /// What `describe.py` finds in the file. A reader's complaint fails the test.
    #[track_caller]
    pub fn read(&self, sandbox: &Sandbox, name: &str) -> Value {
        let script = format!("{ROOT}/tests/scenarios/readers/describe.py");
        let output = Output::of(Command::new(&self.0).arg(script).arg(sandbox.path(name))).passes();
        assert_eq!(output.stderr, "", "{name}");
        output.json()
    }
}
