//! Builds and runs the CUDA-graph peer, where there is an nvcc.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub struct Program(TempDir);

pub fn build() -> Result<Option<Program>> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join("peer.cu"), include_str!("../../peers/scheduling.cu"))?;
    match Command::new("nvcc").args(["-O3", "-arch=native", "peer.cu", "-o", "peer"]).current_dir(&dir).status() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            eprintln!("nvcc is not on the PATH, so CUDA graphs are left out");
            Ok(None)
        }
        status => {
            ensure!(status?.success(), "nvcc failed");
            Ok(Some(Program(dir)))
        }
    }
}

impl Program {
    /// Its lines of case, contestant and microseconds.
    pub fn run(&self) -> Result<String> {
        let output = Command::new(self.0.path().join("peer")).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the CUDA peer failed");
        Ok(String::from_utf8(output.stdout)?)
    }
}
