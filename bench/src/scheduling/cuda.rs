//! Builds and runs a CUDA peer, where there is an nvcc.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub struct Program(TempDir);

pub fn build(source: &str, flags: &[&str]) -> Result<Option<Program>> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join("peer.cu"), source)?;
    match Command::new("nvcc")
        .args(["-O3", "-arch=native", "peer.cu", "-o", "peer"])
        .args(flags)
        .current_dir(&dir)
        .status()
    {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            eprintln!("nvcc is not on the PATH, so CUDA is left out");
            Ok(None)
        }
        status => {
            ensure!(status?.success(), "nvcc failed");
            Ok(Some(Program(dir)))
        }
    }
}

impl Program {
    /// What it prints.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        let output = Command::new(self.0.path().join("peer")).args(args).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the CUDA peer failed");
        Ok(String::from_utf8(output.stdout)?)
    }
}
