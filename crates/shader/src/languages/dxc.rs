//! Finds the DirectX Shader Compiler, runs it on preprocessed HLSL, and turns its messages into diagnostics.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs, io};

use itertools::Itertools;

use crate::{Diagnostic, Result, ShaderError, source, spirv};

/// The path of the program, or the empty string for none.
const VARIABLE: &str = "TICKGRAPH_DXC";

const ARGUMENTS: [&str; 5] = ["-spirv", "-T", "cs_6_6", "-fspv-target-env=vulkan1.2", "-fspv-debug=line"];

/// An installed DXC. Its hash changes when the program is replaced, and is part of the key of cached SPIR-V.
#[derive(Debug, Hash)]
pub(crate) struct Dxc {
    program: PathBuf,
    size_and_time: Option<(u64, Option<SystemTime>)>,
    /// Whether the user asked for it, so that shaderc must not stand in.
    is_required: bool,
}

impl Dxc {
    /// The program that the variable names, or else `dxc` on the `PATH`.
    pub fn find() -> Option<Self> {
        let named = env::var_os(VARIABLE);
        let is_required = named.is_some();
        let program = match named {
            Some(path) if path.is_empty() => return None,
            Some(path) => path.into(),
            None => {
                let file = format!("dxc{}", env::consts::EXE_SUFFIX);
                // A relative entry would run whatever lies in the working directory.
                let dirs: Vec<_> = env::split_paths(&env::var_os("PATH")?).filter(|dir| dir.is_absolute()).collect();
                dirs.iter().map(|dir| dir.join(&file)).find(|path| path.is_file())?
            }
        };
        let size_and_time = fs::metadata(&program).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
        Some(Self { program, size_and_time, is_required })
    }

    /// `None` if a DXC that was merely found fails with no fault in the shader, as one built without SPIR-V does.
    pub fn compile(&self, name: &str, text: &str, entry_point: &str) -> Result<Option<Vec<u32>>> {
        match self.run(name, text, entry_point) {
            Err(ShaderError::Compiler { .. }) if !self.is_required => Ok(None),
            result => result.map(Some),
        }
    }

    fn run(&self, name: &str, text: &str, entry_point: &str) -> Result<Vec<u32>> {
        let failed = |reason: String| {
            let advice = format!("set {VARIABLE} to the empty string to use shaderc");
            ShaderError::Compiler { reason: format!("{}: {reason} ({advice})", self.program.display()) }
        };
        let cannot_run = |error: io::Error| failed(error.to_string());
        let dir = tempfile::tempdir().map_err(cannot_run)?;
        let [input, output] = ["shader.hlsl", "shader.spv"].map(|file| dir.path().join(file));
        fs::write(&input, for_clang(&format!("#line 1 \"{}\"\n{text}", name.replace('"', "'")))).map_err(cannot_run)?;

        let files: [OsString; 3] = ["-Fo".into(), output.clone().into(), input.into()];
        let mut command = Command::new(&self.program);
        command.args(ARGUMENTS).args(["-E", entry_point]).args(files).stdin(Stdio::null());
        let ended = command.output().map_err(cannot_run)?;
        if ended.status.success() {
            return spirv::words(&source::read(&output).map_err(|error| failed(error.to_string()))?);
        }
        let log = String::from_utf8_lossy(&ended.stderr);
        let diagnostics: Vec<_> = log.lines().filter_map(parse_error_line).collect();
        if diagnostics.is_empty() {
            return Err(failed(format!("{}: {}", ended.status, log.trim())));
        }
        Err(ShaderError::Compile { diagnostics })
    }
}

/// Mends what shaderc's preprocessor prints and DXC reads otherwise: a backslash in a path, and `0.xxx` as `0. xxx`.
fn for_clang(text: &str) -> String {
    let mend = |line: &str| match line.starts_with("#line") {
        true => line.replace('\\', "\\\\"),
        false => line.replace(". x", ".x").replace(". r", ".r"),
    };
    text.lines().map(mend).join("\n") + "\n"
}

/// Reads `file:line:column: error: message`, where the file may hold colons.
fn parse_error_line(text: &str) -> Option<Diagnostic> {
    let (place, message) = text.split_once(": error: ").or_else(|| text.split_once(": fatal error: "))?;
    let (_column, line, file) = place.rsplitn(3, ':').collect_tuple()?;
    Some(Diagnostic { file: file.to_owned(), line: Some(line.parse().ok()?), message: message.trim().to_owned() })
}
